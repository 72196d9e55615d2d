"""Events, exceptions and deploys on Temporal."""

import json
import subprocess

import pytest
import statemark as sm
from kit import (
    END,
    FAIL,
    action,
    branch,
    eventually,
    fork,
    gate,
    script,
    section,
    workflow,
)

from tests.cluster.histories import assert_replays, handle_of
from tests.cluster.test_long_runs import BRIEF

CENTS = {"cents": "int", "ref": {"type": "str", "pattern": "[a-z]*", "default": ""}}
HOLD = "touch began; until [ -e go ]; do sleep 0.05; done"


def wait(heading, following="end", outputs=CENTS, **keys):
    return section(
        heading, "wait", event="paid", outputs=outputs, next=following, **keys
    )


def taken(run):
    return [each["id"] for each in run.log() if each["event"] == "took"]


def test_events_are_kept_beside_a_script_and_past_a_lost_worker(
    project, deploy, connect
):
    steps = script("Work", HOLD, "deposit"), wait("Deposit", "rest"), wait("Rest")
    project.add("w", workflow(*steps, END))
    worker, cluster = deploy(), connect()
    run = cluster.open(cluster.submit("w"))
    eventually((project.root / "began").exists)
    for _ in range(2):
        assert run.send("paid", cents=5, ref="x", event_id="a").status == "running"
    with pytest.raises(sm.Refused, match="ref"):
        run.send("paid", cents=5, ref="X")
    project.write("go", "")
    eventually(lambda: run.refresh().status == "sleeping")
    worker.kill()
    deploy()
    assert project.json("send", run.id, "piad", code=1)["error"]["code"] == "bad-value"
    for _ in range(2):
        sent = project.json("send", run.id, "paid", "cents=7", "--id", "b")
        assert sent["status"] == "finished"
    assert (taken(run), run.refresh().values["cents"]) == (["a", "b"], 7)
    assert (
        project.json("send", run.id, "paid", "cents=7", code=1)["error"]["code"]
        == "ended"
    )


def test_a_branch_takes_its_event_while_a_sibling_works(project, deploy, connect):
    paid = branch("Pay", "wait", event="paid", outputs=CENTS)
    project.add(
        "w", workflow(fork(branch("Work", "run_script", code=HOLD), paid), END, FAIL)
    )
    deploy()
    cluster = connect()
    run = cluster.open(cluster.submit("w"))
    eventually((project.root / "began").exists)
    assert run.send("paid", cents=5).to_json()["fork"]["ended"] == 1
    project.write("go", "")
    eventually(lambda: run.refresh().status == "finished")


def test_any_client_can_signal_and_a_deadline_holds(project, server, deploy, connect):
    late = wait("Rest", deadline=1, goto_on_deadline="fail")
    project.add("w", workflow(wait("Deposit", "rest"), late, END, FAIL))
    deploy()
    cluster = connect()
    run = cluster.start("w")
    signal = ["temporal", "workflow", "signal", "--address", server.address]
    signal += [
        "--name",
        "send",
        "--workflow-id",
        cluster.handle_of(run.id).id,
        "--input",
    ]
    for given in (7, {"event": "paid", "values": {"cents": 5}, "event_id": "a"}):
        subprocess.run([*signal, json.dumps(given)], check=True, capture_output=True)
    eventually(lambda: run.refresh().status == "failed")
    assert taken(run) == ["a"]


def test_a_new_function_serves_an_old_run_and_its_exception_is_logged(project, deploy):
    def version(*reads):
        pay = section("Pay", "function", reads=[*reads], goto_on_success="end")
        inputs = {"x": "int", "y": "int"}
        project.add("w", workflow(action("Ask", "pay"), pay, END, inputs=inputs))

    desk = """
class Desk:
    def pay(self, step, *, x, y):
        assert step.attempt == 2, f"secret {x} {y}"
"""
    version("x")
    project.write("desk.py", desk)
    worker = deploy("--handlers", "desk:Desk")
    run = project.json("start", "w", "x=1", "y=2")
    version("x", "y")
    assert project.answer(run, "pay")["status"] == "waiting"
    assert "raised AssertionError: secret 1 2" in project.cli(
        "log", run["run"]
    ).out.replace("\n", "")
    assert project.json("resume", run["run"])["status"] == "finished"
    assert "secret" not in worker.log.read_text()


def test_old_runs_after_a_deploy(project, deploy):
    def version(outputs, **keys):
        pay = section("Pay", "function", reads=["x"], goto_on_success="end", **keys)
        steps = wait("Wait", "check", outputs=outputs), gate("Check", "pay", "x > 0")
        project.add("w", workflow(*steps, pay, END, inputs={"x": "int"}))

    version(CENTS)
    project.write("desk.py", "class Desk:\n    def pay(self, step, *, x): pass\n")
    deploy("--handlers", "desk:Desk")
    run = project.json("start", "w", "x=1")["run"]
    version(CENTS | {"bank": "str"}, irreversible=True)
    sent = project.json("send", run, "paid", "cents=1", "bank=B", code=3)
    assert "not irreversible" in sent["stop"]["message"]


def test_events_are_kept_in_order_across_continuing_as_new(project, deploy, connect):
    steps = action("Ask", "deposit"), wait("Deposit", "rest"), wait("Rest")
    project.add("w", workflow(*steps, END))
    project.write("app.py", BRIEF)
    deploy("--handlers", "app:Handlers")
    cluster = connect()
    run = cluster.start("w")
    first = cluster.describe(run.id)[0].run_id
    for _ in range(6):  # the repeats alone make the history long
        run.send("paid", cents=5, ref="x", event_id="a").send(
            "paid", cents=7, event_id="b"
        )
    ended = cluster.wait(handle_of(cluster, run.id, first).describe())
    assert ended.status.name == "CONTINUED_AS_NEW"
    assert run.next("deposit").status == "finished"
    assert (taken(run), run.values["cents"]) == (["a", "b"], 7)
    assert sum(each["event"] == "received" for each in run.log()) == 2
    assert_replays(cluster, run.id)
