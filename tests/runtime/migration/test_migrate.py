"""A run keeps its versions until it is migrated."""

import json

import pytest
from kit import END, FAIL, action, branch, fork, gate, section, var, verify, workflow
from statemark import Refused
from statemark.model.headers import with_header

N = {"n": "int"}


def outer(project, text="Old end.", inputs=None, **keys):
    call = section(
        "Go", "call", workflow="inner", with_={"n": 1}, goto_on_success="end", **keys
    )
    project.add(
        "a", workflow(call, section("End", "finish", text), inputs=inputs or {})
    )


def inner(project, *steps, inputs=N):
    project.add(
        "inner", workflow(*(steps or [action("Work", "end")]), END, inputs=inputs)
    )


@pytest.fixture
def run(project):
    outer(project)
    inner(project)
    return project.json("start", "a")


def test_a_run_keeps_its_version(project, run):
    outer(project, "New end.")
    project.json("compile")
    assert "migrate" in "".join(project.cli("status", run["run"])[1:])
    assert project.answer(run, "end")["text"] == "Old end."


def test_the_whole_stack_moves(project, run):
    outer(project, f"New {var('word')}.", {"word": {"type": "str", "default": "end"}})
    inner(project, action("Work", "end", text="New work."))
    moved = project.json("migrate", run["run"])
    assert "New work." in moved["text"]
    assert "migrate" not in "".join(project.cli("status", run["run"])[1:])
    assert project.answer(run, "end", code=1)["error"]["code"] == "stale-ticket"
    assert project.answer(moved, "end")["text"] == "New end."


def test_a_new_default_arrives_as_any_value(project, run):
    project.add("helper", workflow(END))
    go = section("Go", "call", workflow_from="how", goto_on_success="end")
    how = {"type": "workflow", "default": "helper"}
    inner(project, action("Work", "go"), go, inputs=N | {"how": how})
    assert (
        project.answer(project.json("migrate", run["run"], person=True), "go")["status"]
        == "finished"
    )


@pytest.mark.parametrize(
    ("step", "inputs", "said"),
    [("Toil", N, "`work` is gone"), ("Work", {"n": "float"}, "`n` was int")],
)
def test_what_does_not_fit_is_named(project, run, step, inputs, said):
    inner(project, action(step, "end"), inputs=inputs)
    assert said in project.json("migrate", run["run"], code=1)["error"]["message"]
    assert project.answer(run, "end")["status"] == "finished"


@pytest.mark.parametrize(
    ("declared", "given", "fits"),
    [
        ({"type": "int", "max": 4}, "5", False),
        ({"type": "int", "max": 5}, "5", True),
        ({"type": "str", "pattern": "t-.*"}, "prod", False),
        ({"type": "list", "items": {"type": "str", "pattern": "a"}}, '["b"]', False),
    ],
)
@pytest.mark.parametrize("is_input", [True, False])
def test_a_value_must_fit_its_new_type(project, declared, given, fits, is_input):
    def write(of):
        first = action("First", "work", outputs={} if is_input else {"v": of})
        inputs = {"v": of} if is_input else {}
        project.add("a", workflow(first, action("Work", "end"), END, inputs=inputs))

    write(declared["type"])
    run = project.json("start", "a", *[f"v={given}"] * is_input)
    project.answer(run, "work", *[f"v={given}"] * (not is_input))
    write(declared)
    moved = project.json("migrate", "r1", code=None, person=True)
    assert moved.get("error", {}).get("code") == (None if fits else "misfit")


def test_a_refusal_leaves_a_run_in_memory_as_it_was(project):
    outer(project)
    inner(project)
    run = project.module("a").A().start()
    before = run.snapshot()["state"], run.log(), run.text
    missing = {"file": {"type": "path", "default": "absent"}}
    inner(project, action("Work", "end", text="New work."), inputs=N | missing)
    project.json("compile")
    with pytest.raises(Refused, match="absent"):
        run.migrate()
    assert (run.snapshot()["state"], run.log(), run.text) == before


def test_skipping_a_new_gate_takes_a_person(project, run):
    inner(project, gate("Check", "work", "n > 5"), action("Work", "end"))
    assert (
        project.json("migrate", run["run"], code=1)["error"]["code"] == "needs-person"
    )
    assert (
        project.json("migrate", run["run"], person=True, stdin="y\n")["step"] == "work"
    )


def test_a_mended_expression_runs_after_the_stop_is_answered(project):
    def write(source):
        step = section("Divide", "set", with_={"q": source}, next="end")
        project.add("a", workflow(step, END, outputs={"q": "int"}))

    write("1 // 0")
    run = project.json("start", "a", code=3)
    write("1 // 1")
    run = project.json("migrate", run["run"], code=3)
    assert project.resolve(run, "retry")["outputs"] == {"q": 1}


def test_what_another_compiler_makes_of_the_same_sources_is_no_change(project):
    steps = [action("Work", "check"), gate("Check", "end", code="true"), END]
    project.add("a", workflow(*steps))
    project.json("compile")
    text = project.read("generated/a.py")
    body = text.split("\n", 3)[3].replace('"true"', '"true "')
    assert '"true "' in body
    sources = {"workflows/a.md": project.read("workflows/a.md")}
    project.write("generated/a.py", with_header(body, sources))
    snapshot = project.imported("a").A().start().snapshot()
    project.json("start", "a")
    machine = project.module("a").A
    assert project.read("generated/a.py") == text
    assert project.json("migrate", "r1")["step"] == machine.restore(snapshot).step


# Values whose type has changed


def error_of(project, *arguments, **options):
    return project.json("migrate", "r1", *arguments, code=1, **options)["error"]


def showing(project, **inputs):
    end = section("End", "finish", " ".join(map(var, inputs)))
    project.add("a", workflow(action("Work", "end"), end, inputs=inputs))


def test_a_value_that_fits_its_new_type_moves_with_a_person(project):
    showing(project, v={"type": "record", "fields": {"a": "int"}})
    project.json("start", "a", 'v={"a": 1}')
    fields = {"a": "int", "b": {"type": "int", "default": 2}}
    showing(project, v={"type": "record", "fields": fields})
    assert error_of(project)["code"] == "needs-person"
    moved = project.json("migrate", "r1", person=True)
    assert json.loads(project.answer(moved, "end")["text"]) == {"a": 1, "b": 2}


def test_a_person_gives_what_does_not_fit(project):
    showing(project, v="str", same="int")
    project.json("start", "a", "v=five", "same=1")
    showing(project, v="int", same="int", new="int")
    assert "migrate RUN new=VALUE" in error_of(project, person=True)["message"]
    assert "RUN v=VALUE" in error_of(project, "new=2", person=True)["message"]
    assert error_of(project, "v=5", "new=2")["code"] == "needs-person"
    for wrong in (["v=x"], ["v=5", "same=3"]):
        assert error_of(project, "new=2", *wrong, person=True)["code"] == "bad-value"
    moved = project.json("migrate", "r1", "v=5", "new=2", person=True)
    assert project.answer(moved, "end")["text"] == "5 1 2"


# Forks


def forked(project, word, *more, size="int"):
    arms = (
        branch("Size", outputs={"size": size}),
        branch("Paid", "wait", event="paid", outputs={"cents": "int"}),
        branch("Inner", "call", workflow="inner", with_={"n": 1}),
    )
    end = section("End", "finish", f"{word} {var('size')} {var('cents')}")
    project.add("a", workflow(fork(*arms, *more), end, FAIL))
    each = section(
        "Each",
        "request_action",
        f"{word} work.",
        for_each={"item": "[1, 2, 3]"},
        parallel=2,
        goto_on_success="end",
        goto_on_failure="fail",
    )
    inner(project, gate("Check", "each", "n > 0"), each, FAIL)


@pytest.mark.parametrize("size", ["int", "str"])
def test_a_fork_moves_with_all_of_its_branches(project, size):
    forked(project, "Old")
    first, item, _ = project.json("start", "a")["open"]
    project.answer(first, "done", "size=7")
    for word in ("Newer", "New"):
        forked(project, word, size=size)
        given = ["size=seven"] * (size == "str" and word == "Newer")
        project.json("migrate", "r1", *given, person=bool(given))
    assert project.answer(item, "done", code=1)["error"]["code"] == "stale-ticket"
    for _ in range(3):
        item = project.json("status", "r1")["open"][0]
        assert "New work." in item["text"]
        project.answer(item, "done", code=None)
    ended = project.json("send", "r1", "paid", "cents=5")
    assert ended["text"] == ("New 7 5" if size == "int" else "New seven 5")


def test_a_fork_that_does_not_fit_stays_as_it_is(project):
    forked(project, "Old")
    first, *_ = project.json("start", "a")["open"]
    project.answer(first, "done", "size=7")
    forked(project, "New", branch("More"))
    assert "have changed while they run" in error_of(project, person=True)["message"]
    forked(project, "New", size={"type": "int", "max": 5})
    assert "`size`" in error_of(project, person=True)["message"]
    assert "Old work." in project.json("status", "r1")["open"][0]["text"]


def test_a_branch_that_has_ended_skips_no_new_check(project):
    def write(text):
        project.add("a", workflow(fork(branch("A", text=text), branch("B")), END, FAIL))

    write("Work.")
    project.answer(project.json("start", "a")["open"][0], "done")
    write("Work.\n\n" + verify("false"))
    assert "without its new check" in error_of(project)["message"]


def test_one_value_replaces_no_two(project):
    keys = {"for_each": {"n": [1, 2]}, "parallel": 2, "goto_on_success": "end"}
    project.add("a", workflow(section("All", "call", workflow="inner", **keys), END))
    inner(project)
    project.json("start", "a")
    inner(project, inputs={"n": "float"})
    assert "several values" in error_of(project, "n=1", person=True)["message"]
