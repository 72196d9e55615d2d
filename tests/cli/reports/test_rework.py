"""`report` counts work that came back, and no other loop."""

import pytest
import statemark
from kit import END, FAIL, action, branch, fork, gate, script, section, verify, workflow
from statemark_cli.service.local import LocalBackend
from statemark_cli.service.report import summarise

FAILS_ONCE = "test -e again || { touch again; exit 1; }"
EDIT = action("Edit", "test")


def flaky(failed, ok="end"):
    return script("Test", FAILS_ONCE, ok=ok, failed=failed)


def calling(heading, name, ok="end", **keys):
    return section(heading, "call", workflow=name, goto_on_success=ok, **keys)


def choosing(heading, condition, goto, otherwise="end"):
    when = [{"if": condition, "goto": goto}]
    return section(heading, "branch", when=when, otherwise=otherwise)


def play(project, steps, answers):
    """`answers` are those of whoever is asked, with commas between."""
    project.add("w", workflow(*steps, END, *[FAIL] * ('"fail"' in "".join(steps))))
    run = project.json("start", "w")
    for answer in answers.split(","):
        is_person = run["status"] == "needs_person"
        give = project.resolve if is_person else project.answer
        run = give(run, *answer.split(), code=None)
        assert "error" not in run, run
    return run


def wrong(project):
    steps = project.json("report")["steps"]
    return {each["step"] for each in steps if each["first_try_rate"] < 1}


CAME_BACK = {
    "directly": ([EDIT, flaky("edit")], "test,test", "edit"),
    "through a repair": (
        [EDIT, flaky("fix"), action("Fix", "edit")],
        "test,edit,test",
        "edit",
    ),
    "repaired, and tested again": (
        [action("Plan", "edit"), EDIT, flaky("fix"), action("Fix", "test")],
        "edit,test,test",
        "edit",
    ),
    "repaired by a script": (
        [EDIT, flaky("fix"), script("Fix", "touch formatted", "test", "fail")],
        "test",
        "edit",
    ),
    "reviewed, and repaired twice": (
        [EDIT, action("Test", "fix", "end"), action("Fix", "test")],
        "test,fix,test,fix,test,end",
        "edit fix",
    ),
    "reviewed, and repaired by a script": (
        [EDIT, action("Test", "fix", "end"), script("Fix", "true", "test", "fail")],
        "test,fix,end",
        "edit",
    ),
    "tested, reviewed and repaired": (
        [
            EDIT,
            script("Test", "true", "review"),
            action("Review", "fix", "end"),
            action("Fix", "test"),
        ],
        "test,fix,test,end",
        "edit",
    ),
    "a verdict, and a repair": (
        [
            EDIT,
            action("Test", "route", outputs={"ok": "bool"}),
            choosing("Route", "not ok", "fix"),
            action("Fix", "test"),
        ],
        "test,route ok=false,test,route ok=true",
        "edit",
    ),
    "a repair with no work before it": (
        [
            script(
                "Test",
                FAILS_ONCE + '; echo n=1 > "$STATEMARK_OUTPUT"',
                failed="fix",
                outputs={"n": "int"},
            ),
            action("Fix", "test"),
        ],
        "test",
        "test",
    ),
    "two steps": (
        [action("Plan", "edit"), EDIT, flaky("plan")],
        "edit,test,edit,test",
        "plan edit",
    ),
    "a wait's code": (
        [
            EDIT,
            section(
                "Test",
                "wait",
                code=FAILS_ONCE,
                deadline="1h",
                goto_on_code={"1": "edit"},
                next="end",
            ),
        ],
        "test,test",
        "edit",
    ),
    "a call": (
        [EDIT, calling("Test", "checks", goto_on_failure="edit")],
        "test,test",
        "edit",
    ),
    "a fork": (
        [
            EDIT,
            fork(
                branch("A", "run_script", code=FAILS_ONCE),
                branch("B", "run_script", code="true"),
                heading="Test",
                failed="edit",
            ),
        ],
        "test,test",
        "edit",
    ),
    "a reviewer in a fork, and a repair": (
        [
            EDIT,
            fork(
                branch("Review", "request_action", text="Review it."),
                heading="Test",
                failed="fix",
            ),
            action("Fix", "test"),
        ],
        "test,fail,test,done",
        "edit",
    ),
    "a callee's work": (
        [calling("Make", "item", ok="test"), flaky("make")],
        "end,end",
        "work",
    ),
    "a reviewer": (
        [EDIT, script("Test", "true", "review"), action("Review", "edit", "end")],
        "test,edit,test,end",
        "edit",
    ),
    "a person": (
        [EDIT, action("Test", "edit", "end", kind="ask_human")],
        "test,edit,test,end",
        "edit",
    ),
    "a verdict": (
        [
            EDIT,
            action("Test", "route", outputs={"ok": "bool"}),
            choosing("Route", "not ok", "edit"),
        ],
        "test,route ok=false,test,route ok=true",
        "edit",
    ),
    "a verify": ([action("Edit", "end", text=verify(FAILS_ONCE))], "end,end", "edit"),
    "a retry with no one cause": (
        [
            action("Plan", "edit", outputs={"a": "int"}),
            action("Edit", "test", outputs={"b": "int"}),
            gate("Test", "end", {"require": "a < b", "layer": "validation"}),
        ],
        "edit a=1,test b=0,test b=2",
        "edit",
    ),
    "an inner loop": (
        [
            action("Pick", "edit", "end"),
            EDIT,
            flaky("edit", ok="pick"),
        ],
        "edit,test,test,end",
        "edit",
    ),
}
NO_REWORK = {
    "items": ([calling("Each", "item", for_each={"n": [1, 2]})], "end,end"),
    "a second call": (
        [calling("One", "item", "test"), flaky("two", "two"), calling("Two", "item")],
        "end,end",
    ),
    "a poll": ([EDIT, flaky("nap"), script("Nap", "sleep 0", "test", "fail")], "test"),
    "a review that passes": (
        [EDIT, action("Test", "fix", "end"), action("Fix", "test")],
        "test,end",
    ),
    "a later step's own choice": (
        [EDIT, action("Test", "test", "end")],
        "test,test,end",
    ),
    "its own choice": ([action("Edit", "edit", "end")], "edit,end"),
    "round after success": (
        [action("Pick", "edit", "end"), action("Edit", "pick", "fail")],
        "edit,pick,edit,pick,end",
    ),
    "round after a script": (
        [EDIT, script("Test", FAILS_ONCE + "; exit 1", ok="edit", failed="end")],
        "test",
    ),
    "a counter": (
        [
            section("Begin", "set", with_={"n": 0}, next="edit"),
            action("Edit", "count"),
            section("Count", "set", with_={"n": "n + 1"}, next="more"),
            choosing("More", "n < 2", "edit"),
        ],
        "count,count",
    ),
    "a failure that is let pass": (
        [
            action("Edit", "test", "end"),
            flaky("note", ok="save"),
            section("Note", "output", "Skipped.", next="save"),
            script("Save", "true", "edit", "fail"),
        ],
        "test,end",
    ),
}


@pytest.fixture(autouse=True)
def callees(project):
    inputs = {"n": {"type": "int", "default": 0}}
    project.add("item", workflow(action("Work", "end"), END, inputs=inputs))
    project.add("checks", workflow(flaky("fail"), END, FAIL))


@pytest.mark.parametrize("steps, answers, names", CAME_BACK.values(), ids=CAME_BACK)
def test_work_that_came_back_was_not_right_first_time(project, steps, answers, names):
    assert play(project, steps, answers)["status"] == "finished"
    assert wrong(project) == set(names.split())
    assert project.json("report")["observed_rate"] == 0


@pytest.mark.parametrize("steps, answers", NO_REWORK.values(), ids=NO_REWORK)
def test_other_loops_are_no_rework(project, steps, answers):
    assert play(project, steps, answers)["status"] == "finished"
    figures = project.json("report")
    assert (wrong(project), figures["came_back"]) == (set(), [])
    assert figures["observed_rate"] == 1


def test_a_rewind_undoes_the_work_since(project):
    steps = [action("Plan", "edit"), EDIT, action("Test", "end")]
    play(project, steps, "edit,test")
    project.answer(project.json("rewind", "r1", "edit"), "test")
    assert wrong(project) == {"edit"}
    assert [each["why"] for each in project.json("report")["came_back"]] == ["rewind"]


def test_only_the_branch_that_failed_came_back(project):
    project.add("w", workflow(fork(branch("A"), branch("B"), failed="fork"), END))
    a, b = project.json("start", "w")["open"]
    project.answer(a, "done")
    project.answer(b, "fail")
    assert wrong(project) == {"b"}


def test_items_at_once_keep_their_loops_apart(project):
    project.add("item", workflow(EDIT, flaky("edit"), END, inputs={"n": "int"}))
    each = calling("Each", "item", for_each={"n": [1, 2]}, parallel=2)
    project.add("w", workflow(each, END))
    for item in project.json("start", "w")["open"]:
        project.answer(item, "test")
    assert (wrong(project), len(project.json("report")["came_back"])) == ({"edit"}, 1)


def test_it_is_listed_and_is_no_error(project):
    play(project, *CAME_BACK["a reviewer"][:2])
    project.add("w", workflow(END))  # the run's own version counts
    figures = project.json("report")
    assert (figures["errors"], figures["thrown_away"]) == ([], 0)
    steps = [{"workflow": "w", "step": "edit"}]
    assert figures["came_back"] == [
        {"run": "r1", "steps": steps, "sent_by": "review", "why": "choice"}
    ]
    lines = [line.split() for line in project.cli("report").out.splitlines()]
    assert ["w", "›", "edit", "review", "choice", "1"] in lines


def test_a_log_that_names_no_version_gets_the_present_one(project, monkeypatch):
    play(project, *CAME_BACK["a reviewer"][:2])
    logs = {"r1": project.json("log", "r1")["events"]}  # as Temporal keeps it
    monkeypatch.setattr(LocalBackend, "logs", lambda _: logs)
    assert wrong(project) == {"edit"}
    project.add("w", "Broken.")
    assert wrong(project) == set()


def test_a_function_is_work_and_its_failure_sends_work_back(project):
    routes = {"goto_on_success": "end", "goto_on_failure": "draft"}
    draft = section("Draft", "function", outputs={"n": "int"}, goto_on_success="test")
    project.add("w", workflow(draft, section("Test", "function", **routes), END))
    tries = iter([False, True])

    class Handlers:
        def draft(self, step):
            return {"n": 1}

        def test(self, step):
            if not next(tries):
                raise statemark.Failed("no")

    run = project.module("w").MACHINE().run(Handlers())
    figures = summarise({"r": run.log()})
    assert [each["first_try_rate"] for each in figures["steps"]] == [0]
