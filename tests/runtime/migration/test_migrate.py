"""A run keeps its versions until it is migrated."""

import pytest
from kit import END, action, gate, section, var, workflow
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
