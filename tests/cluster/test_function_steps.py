"""Workers perform function steps."""

import pytest
from kit import END, FAIL, gate, section, workflow

DESK = """
import statemark as sm

class Desk:
    async def pay(self, step, *, in_cents):
        if in_cents == 1:
            raise sm.Failed("declined")
        if in_cents == 2 and step.attempt == 1:
            raise sm.Transient("busy")
        return {"receipt": f"{dict(step.values)} on try {step.attempt}"}
"""


@pytest.fixture(autouse=True)
def paying(project):
    pay = section(
        "Pay",
        "function",
        reads=["in-cents"],
        outputs={"receipt": "str"},
        retry_delay=0,
        goto_on_success="end",
        goto_on_failure="fail",
        save_error_to="why",
    )
    inputs = {"in-cents": "int", "other": {"type": "int", "default": 0}}
    project.add(
        "w", workflow(gate("Check", "pay", "other == 0"), pay, END, FAIL, inputs=inputs)
    )
    project.write("desk.py", DESK)


def test_a_worker_calls_the_function(project, deploy):
    deploy("--handlers", "desk:Desk")
    declined = project.json("start", "w", "in-cents=1", code=4)["run"]
    assert project.json("get", declined, "why")["value"] == "declined"
    paid = project.json("start", "w", "in-cents=2")["run"]
    assert project.json("get", paid, "receipt")["value"] == "{'in-cents': 2} on try 2"


def test_without_the_function_the_run_waits(project, deploy):
    deploy()
    run = project.json("start", "w", "in-cents=3")
    assert (run["status"], run["function"]) == ("waiting", "pay")
    assert (
        project.answer(run, "end", "receipt=x", code=1)["error"]["code"] == "no-handler"
    )


def test_a_function_that_does_not_fit_is_not_called(project, deploy):
    project.write("desk.py", DESK.replace("*, in_cents", "*, amount"))
    deploy("--handlers", "desk:Desk")
    stop = project.json("start", "w", "in-cents=3", code=3)["stop"]
    assert stop["reason"] == "error" and "does not fit step `pay`" in stop["message"]
