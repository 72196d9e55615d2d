"""Generated classes, as an application uses them."""

import json

import pytest
from kit import END, Scratch, action, script, section, var, workflow
from statemark import Refused, ScriptResult, Store

SAMPLE = workflow(
    section("Greet", "output", f"Hello {var('who')}.", next="work"),
    action("Work", "probe", outputs={"count": "int"}),
    script("Probe", "echo ran >> probes; pwd", ok="review", save_stdout_to="where"),
    action("Review", "end", "work", text=f"Count: {var('count')}."),
    END,
    inputs={"who": "str", "files": {"type": "list", "default": ["a"]}},
    outputs={"count": "int"},
)


def machine_of(project, source=SAMPLE, name="sample"):
    project.add(name, source)
    return project.module(name).MACHINE


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return machine_of(Scratch(tmp_path_factory.mktemp("api")))


def test_a_run_in_memory(project):
    run = machine_of(project)().start(who="me")
    assert (run.status, run.step, run.choices) == ("waiting", "work", ("probe",))
    assert run.messages == [{"step": "greet", "text": "Hello me."}]
    assert run.next("probe", count=2).text.startswith("Count: 2.")
    assert run.values["where"] == f"{project.root}\n"
    assert (run.next("end").status, run.outputs) == ("finished", {"count": 2})
    assert project.json("status", "r1", code=1)["error"]["code"] == "unknown-run"
    with pytest.raises(Refused):
        run.next("end")


def test_root_says_where_scripts_run(sample, tmp_path):
    sample().start(who="me", root=tmp_path).next("probe", count=1)
    assert (tmp_path / "probes").read_text() == "ran\n"


def test_a_function_can_stand_in_for_a_script(sample):
    machine = sample(scripts={"probe": lambda _: ScriptResult(stdout="here")})
    assert machine.start(who="me").next("probe", count=1).values["where"] == "here"


def test_runs_share_nothing(sample):
    machine, files = sample(), ["x"]
    first, second = machine.start(who="a", files=files), machine.start(who="b")
    files.append("y")
    first.values["files"].append("z")
    second.values["files"].append("z")
    first.next("probe", count=1)
    assert (first.values["files"], second.step) == (["x"], "work")
    assert machine.start(who="c").values["files"] == ["a"]


@pytest.mark.parametrize("inputs", [{"who": 1}, {"who": "a", "files": [object()]}])
def test_ill_typed_inputs_are_refused(sample, inputs):
    with pytest.raises(Refused) as refused:
        sample().start(**inputs)
    assert refused.value.code == "bad-value"


@pytest.mark.parametrize(
    "target, outputs, code",
    [
        ("end", {}, "bad-target"),
        ("probe", {}, "bad-value"),
        ("probe", {"count": True}, "bad-value"),
        ("probe", {"count": 1.5}, "bad-value"),
        ("probe", {"count": 1, "extra": 1}, "bad-value"),
    ],
)
def test_a_refused_answer_changes_nothing(sample, target, outputs, code):
    run = sample().start(who="me")
    before = run.to_json(), run.values
    with pytest.raises(Refused) as refused:
        run.next(target, **outputs)
    assert refused.value.code == code
    assert (run.to_json(), run.values) == before


def test_a_snapshot_is_plain_json_and_repeats_no_script(sample, tmp_path):
    run = sample().start(who="me", root=tmp_path).next("probe", count=2)
    saved = run.snapshot()
    text = json.dumps(saved)
    assert json.loads(text) == saved and saved["format"] == 3
    copy = sample.restore(saved, root=tmp_path)
    assert (copy.to_json(), copy.log()) == (run.to_json(), run.log())
    assert copy.next("end").outputs == {"count": 2}
    assert sample.restore(copy.snapshot()).status == "finished"
    assert (run.step, json.dumps(saved)) == ("review", text)
    assert (tmp_path / "probes").read_text() == "ran\n"


def test_a_snapshot_survives_new_wording(sample, project):
    saved = sample().start(who="me").next("probe", count=2).snapshot()
    reworded = machine_of(project, SAMPLE.replace("Count:", "Total:"))
    assert reworded.restore(saved).text.startswith("Total: 2.")


@pytest.mark.parametrize(
    "old, new, name",
    [('"int"', '"str"', "sample"), ("pwd", "ls", "sample"), ("", "", "other")],
)
def test_a_snapshot_of_another_machine_is_refused(sample, project, old, new, name):
    saved = sample().start(who="me").snapshot()
    with pytest.raises(Refused) as refused:
        machine_of(project, SAMPLE.replace(old, new), name).restore(saved)
    assert refused.value.code == "misfit"


@pytest.mark.parametrize("key", ["format", "shapes", "state", "heap", "log"])
@pytest.mark.parametrize("damage", [None, {}, "text", 99])
def test_a_damaged_snapshot_is_refused(sample, key, damage):
    with pytest.raises(Refused):
        sample.restore(sample().start(who="me").snapshot() | {key: damage})


@pytest.mark.parametrize("replacement", [None, "other text", 1])
def test_a_snapshot_with_a_lost_or_altered_value_is_refused(sample, replacement):
    long = "someone " * 20
    saved = sample().start(who=long).snapshot()
    (key,) = (key for key, text in saved["heap"].items() if text == long)
    del saved["heap"][key]
    if replacement:
        saved["heap"][key] = replacement
    with pytest.raises(Refused) as refused:
        sample.restore(saved)
    assert refused.value.code == "bad-snapshot"


def test_python_and_the_command_line_continue_each_other(project):
    machine = machine_of(project)
    store = Store(project.root / ".statemark")
    run = machine().start(who="me", store=store)
    project.json("next", run.ticket, "probe", "count=2")
    with pytest.raises(Refused) as refused:
        run.next("probe", count=3)
    assert refused.value.code == "stale-ticket"
    machine.open(store, run.id).next("end")
    assert project.json("status", run.id)["outputs"] == {"count": 2}


def test_a_failed_end_has_a_prompt_whatever_its_words(project):
    end = section("Fail", "finish", 'Failed by {{ fetch("doc") }}', outcome="failed")
    project.add("w", workflow(end, inputs={"doc": {"type": "ref", "fetch": "echo"}}))
    assert project.module("w").MACHINE().start(doc="audit").prompt == "Failed by audit"
