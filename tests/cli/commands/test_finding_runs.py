"""Keys, `runs`, and what `status` and `list` say of runs."""

import json
import re
from datetime import timedelta

import pytest
import statemark as sm
from kit import END, action, branch, fork, script, section, workflow


@pytest.fixture
def desk(project):
    inputs = {"who": "str", "n": {"type": "int", "default": 1}}
    project.add("w", workflow(action("A", "b"), action("B", "end"), END, inputs=inputs))
    project.add("other", workflow(action("A", "end"), END))
    return project


def found(project, *filters):
    return [each["run"] for each in project.json("runs", *filters)["runs"]]


def test_a_key_gives_its_run_as_it_stands_even_once_it_has_ended(desk):
    run = desk.answer(desk.json("start", "w", "who=a", "--key", "k"), "b")
    assert (
        desk.json("start", "w", "who=a", "n=1", "--key", "k")["ticket"] == run["ticket"]
    )
    desk.answer(run, "end")
    assert desk.json("start", "w", "who=a", "--key", "k")["status"] == "finished"
    assert desk.json("start", "other", "--key", "k")["run"] == "r2"


def test_a_key_says_whether_its_run_is_new(desk):
    start = "start", "w", "who=a", "--key"
    assert [desk.json(*start, "k")["is_new"] for _ in range(2)] == [True, False]
    assert desk.cli(*start, "k").out.startswith(
        "No new run was started: this key belongs to r1"
    )
    assert "No new run was started" not in desk.cli(*start, "other").out
    machine, store = desk.module("w").MACHINE(), sm.Store(desk.root / ".statemark")
    runs = [
        machine.start(who="a", run_key=key, store=store) for key in ("k", "new", None)
    ]
    assert [run.is_new for run in runs] == [False, True, True]


def test_a_key_with_other_inputs_is_refused_and_names_them(desk):
    desk.json("start", "w", "who=a", "--key", "k")
    error = desk.json("start", "w", "who=a", "n=2", "--key", "k", code=1)["error"]
    assert error["code"] == "key-taken" and "`n`" in error["message"]
    assert found(desk) == ["r1"]


@pytest.mark.parametrize("key", ["", " ", "a\nb", "k" * 501])
def test_a_key_that_is_likely_a_mistake_is_refused(desk, key):
    assert (
        desk.json("start", "other", "--key", key, code=1)["error"]["code"]
        == "bad-value"
    )


def test_the_same_start_holds_after_its_file_is_gone_and_a_default_has_changed(project):
    def add(default):
        inputs = {"file": "path", "n": {"type": "int", "default": default}}
        project.add("w", workflow(action("A", "end"), END, inputs=inputs))

    start = ("start", "w", "file=in.txt", "--key", "k")
    project.write("in.txt", "")
    for default in (1, 2):
        add(default)
        assert project.json(*start)["run"] == "r1"
    (project.root / "in.txt").unlink()
    assert project.json(*start)["run"] == "r1"
    assert project.json(*start, "n=2", code=1)["error"]["code"] == "bad-value"


def test_a_change_in_the_middle_of_the_stack_is_noticed(desk):
    desk.add("middle", workflow(action("A", "end"), END))
    run = desk.json("start", "w", "who=a")
    for name in ("middle", "other"):
        run = desk.json("start", name, "--under", run["ticket"])
    desk.add("middle", workflow(action("A", "end", text="New."), END))
    assert [each["run"] for each in desk.json("migrate", "--all")["runs"]] == ["r1"]


def test_racing_starts_run_the_first_script_once(project):
    once = script("Once", "echo x >> ran", "a", "end")
    project.add("w", workflow(once, action("A", "end"), END))
    racers = [project.spawn("start", "w", "--key", "k", "--json") for _ in range(4)]
    assert {json.loads(each.communicate()[0])["run"] for each in racers} == {"r1"}
    assert project.read("ran") == "x\n"


def test_a_key_in_python_needs_a_store_and_yields_to_an_input(project):
    project.add("w", workflow(action("A", "end"), END, inputs={"run_key": "str"}))
    machine, store = project.module("w").MACHINE(), sm.Store(project.root / "state")
    runs = [machine.start(run_key="mine", run_key_="k", store=store) for _ in range(2)]
    [row] = store.find(key="k")
    assert {run.id for run in runs} == {row.id} and row.inputs == {"run_key": "mine"}
    with pytest.raises(sm.Refused, match="store"):
        machine.start(run_key="mine", run_key_="k")


@pytest.mark.parametrize(
    ("filters", "runs"),
    [
        ("", "r4 r3 r2 r1"),
        ("--status finished", "r1"),
        ("--status parked", "r4"),
        ("--status waiting --workflow w", "r3 r2"),
        ("--workflow workflows/other.md", "r4 r1"),
        ("--step b", "r3"),
        ("--key \udcff", ""),
        ("--limit 99999999999999999999", "r4 r3 r2 r1"),
        ("--key k", "r2"),
        ("--key k --status failed", ""),
        ("--limit 2", "r4 r3"),
        ("--since 1h", "r4 r3 r2 r1"),
        ("--since 0", ""),
    ],
)
def test_filters(desk, filters, runs):
    desk.answer(desk.json("start", "other"), "end")
    desk.json("start", "w", "who=a", "--key", "k")
    desk.answer(desk.json("start", "w", "who=b"), "b")
    desk.json("park", desk.json("start", "other")["run"])
    assert found(desk, *filters.split()) == runs.split()


def test_a_forked_run_is_found_by_its_branches(project):
    project.add("w", workflow(fork(branch("a"), branch("b"), failed=None), END))
    project.answer(project.json("start", "w"), "done")
    assert found(project, "--step", "a") == []
    assert found(project, "--step", "b", "--status", "waiting") == ["r1"]


@pytest.mark.parametrize(
    ("arguments", "taken"),
    [
        ("runs --status done", "needs_person"),
        ("runs --since yesterday", '"14d"'),
        ("clean --older-than 2w", '"14d"'),
        ("clean --older-than 99999999999999d", '"14d"'),
        ("clean --older-than 14", '"14d"'),
        ("clean", "--older-than"),
        ("migrate", "--all"),
    ],
)
def test_wrong_usage_lists_what_is_taken(project, arguments, taken):
    assert taken in project.json(*arguments.split(), code=2)["error"]["message"]


def test_looking_makes_no_store(project):
    assert project.cli("runs").out == "No run was found.\n"
    assert sm.Store(project.root / ".statemark").find(since=timedelta(days=1)) == []
    assert not (project.root / ".statemark").exists()


def test_a_long_input_is_cut_and_a_cut_list_says_so(desk):
    for _ in range(2):
        desk.json("start", "w", f"who={'long ' * 5000}")
    document = desk.json("runs", "--limit", "1")
    assert document["has_more"] and len(document["runs"][0]["inputs"]["who"]) < 9000
    printed = desk.cli("runs", "--limit", "1")
    assert len(printed.out) < 300 and "There are more" in printed.err


def test_status_tells_runs_apart_and_the_log_has_dates(desk):
    desk.json("start", "w", "who=Ada", "--key", "order-1")
    desk.json("park", "r1", "--reason", "No access\nto staging")
    details = r"started \d+ seconds? ago; key order-1; who=Ada, n=1; parked: No access to staging"
    assert re.search(details, desk.cli("status").out)
    assert "No access" in desk.cli("status", "r1").out
    assert desk.json("resume", "r1")["park_reason"] is None
    assert re.search(r"^\d{4}-\d\d-\d\d \d\d:", desk.cli("log", "r1").out, re.MULTILINE)


def test_migrate_all_names_a_run_whose_source_was_renamed(desk):
    desk.json("start", "other")
    source = desk.root / "workflows/other.md"
    source.rename(source.with_name("renamed.md"))
    [left] = desk.json("migrate", "--all", code=1)["runs"]
    assert (left["run"], left["error"]["code"]) == ("r1", "unknown-workflow")


def test_migrate_all_moves_what_has_changed_and_goes_on_past_a_refusal(desk):
    desk.json("start", "w", "who=a")
    desk.answer(desk.json("start", "w", "who=b"), "b")
    untouched = desk.json("start", "other")
    inputs = {"who": "str", "n": {"type": "int", "default": 1}}
    desk.add("w", workflow(action("B", "end", text="New."), END, inputs=inputs))
    misfit, moved = desk.json("migrate", "--all", code=1)["runs"]
    assert (misfit["run"], misfit["error"]["code"]) == ("r1", "misfit")
    assert moved["run"] == "r2" and "New." in moved["text"]
    desk.answer(untouched, "end")


@pytest.mark.parametrize("is_called", [True, False])
def test_a_runs_own_workflow_is_listed_until_the_run_ends(project, is_called):
    call = section("Do", "call", workflow_from="plan", goto_on_success="end")
    plan = action(
        "Plan", "do", "end", outputs={"plan": "workflow"}, text="In {{ run_dir() }}"
    )
    project.add("w", workflow(plan, call, END))
    run = project.json("start", "w")
    [folder] = project.root.glob(".statemark/runs/*")
    file = (
        ".statemark/work/plan.md"
        if is_called
        else f".statemark/runs/{folder.name}/plan.md"
    )
    for name in (file, ".statemark/mine.md"):
        project.write(name, workflow(END))

    def files():
        return {each["file"] for each in project.json("list")["workflows"]}

    assert file in files()
    project.answer(run, "do" if is_called else "end", f"plan={file}")
    assert files() == {"workflows/w.md", ".statemark/mine.md"}


def test_a_new_agent_is_told_in_one_line_that_runs_are_open(desk):
    event = json.dumps({"hook_event_name": "SessionStart", "session_id": "new"})
    assert desk.cli("hook", stdin=event).out == ""
    desk.json("start", "other")
    [line] = desk.cli("hook", stdin=event).out.splitlines()
    assert "1 open statemark run" in line
