"""An operation can be applied again, and a job's result counts only for that job."""

import asyncio
from types import SimpleNamespace as Handlers

import pytest
import statemark as sm
from kit import END, action, gate, script, workflow
from statemark.engine import commands
from statemark.engine.effects import Result


@pytest.fixture(params=["memory", "store"])
def store(request, tmp_path):
    return sm.Store(tmp_path / "state") if request.param == "store" else None


def test_a_result_outlasts_a_change_that_came_in_meanwhile(project, tmp_path):
    project.add("w", workflow(script("Work", "false"), END))
    machine, store, calls = project.module("w").W, sm.Store(tmp_path / "state"), []

    def work(values):
        calls.append(1)
        other = machine.open(store, "r1").runner
        other.context.log("noted")  # as another cursor of the run would
        other.commit()

    run = machine(scripts={"work": work}).start(store=store)
    events = [each["event"] for each in run.log()]
    assert (run.status, calls) == ("finished", [1])
    assert events[events.index("noted") + 1] == "script"


def test_the_result_of_another_job_changes_nothing(project, store):
    project.add("w", workflow(action("Ask", "work"), script("Work", "true"), END))
    run = project.module("w").W().start(store=store)
    before = run.to_json(), run.log()
    run.runner.submit(commands.Complete("", "some job", Result(0)))
    assert (run.to_json(), run.log()) == before


@pytest.mark.parametrize("move", ["refresh", "park"])
def test_a_handlers_answer_survives_other_calls_on_its_run(project, store, move):
    pay = action("Pay", "end", irreversible=True)
    project.add("w", workflow(gate("Check", "pay", code="true"), pay, END))
    run, refusals = project.module("w").W().start(store=store), []

    async def answer(step):
        try:
            getattr(run, move)()
        except sm.Refused as refusal:
            refusals.append(refusal.code)
        return "end"

    assert asyncio.run(run.arun(Handlers(pay=answer))).status == "finished"
    assert refusals == ["busy"] * (move == "park")


def test_a_misspelt_field_of_a_part_is_an_error():
    with pytest.raises(TypeError, match="outcom"):
        sm.Finish(id="x", title="y", outcom="failed")


def test_how_a_module_spells_its_lines_is_no_difference():
    assert sm.Script("a", ("b", "c")).pieces() == sm.Script("a\nbc").pieces()
