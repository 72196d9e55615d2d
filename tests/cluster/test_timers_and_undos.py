"""Waiting and undo on Temporal: timers with no command running, lost workers and replay."""

import json
import os
from types import SimpleNamespace

import pytest
from kit import (
    END,
    FAIL,
    action,
    branch,
    eventually,
    fork,
    script,
    section,
    undo,
    workflow,
)
from statemark import Refused

from tests.cluster.histories import assert_replays, handle_of

ASK = action("Ask", "end", "fail")
NOTE = script("Note", "echo noted >> effects")
HANG = "echo $$ >> begun; until test -e go; do sleep 0.05; done"
BANK = """
import pathlib, time

class Bank:
    def reserve(self, step):
        return {"hold": "h1"}

    def undo_reserve(self, step, *, hold):
        with open("effects", "a") as effects:
            print("undo", hold, file=effects)
        while not pathlib.Path("go").exists():
            time.sleep(0.05)
"""
RESERVE = section(
    "Reserve", "function", outputs={"hold": "str"}, undo=True, goto_on_success="ask"
)


@pytest.fixture(autouse=True)
def no_script_is_left_waiting(project):
    yield
    project.write("go", "")


def add(project, *steps, name="w"):
    project.add(name, workflow(*steps, END, FAIL, allow=["unreachable-step"]))


def nap(following, duration=1):
    return section("Nap", "wait", duration=duration, next=following)


def undoable(name, following, back=None, **keys):
    text = undo(back or f"echo undo {name} >> effects")
    return script(name, f"echo {name} >> effects", following, text=text, **keys)


def effects(project):
    return project.read("effects").splitlines()


def events(run):
    return [each["event"] for each in run.log()]


def test_a_run_wakes_by_itself_on_another_worker(project, deploy, connect):
    add(project, nap("note", 2), NOTE)
    worker = deploy()
    run = project.json("start", "w")
    worker.kill()
    assert (run["status"], effects(project)) == ("sleeping", [])
    deploy()
    eventually(lambda: effects(project) == ["noted"])
    cluster = connect()
    (woke,) = (e for e in cluster.open(run["run"]).log() if e["event"] == "woke")
    assert woke["at"] >= run["wake_at"]
    assert_replays(cluster, run["run"])


def test_a_parked_run_is_never_due(project, deploy, connect):
    add(project, nap("note"), NOTE)
    add(project, nap("end", 1.5), name="later")
    deploy()
    cluster = connect()
    run = cluster.start("w").park()
    later = project.json("start", "later")
    assert project.json("resume", later["run"], "--wait")["status"] == "finished"
    assert (run.refresh().status, effects(project)) == ("parked", [])
    assert (run.resume().status, effects(project)) == ("finished", ["noted"])
    assert_replays(cluster, run.id)


def test_a_long_sleep_is_a_timer_that_abort_ends(project, deploy, connect):
    add(project, nap("end", "3000d"))
    deploy()
    run = connect().start("w")
    assert (run.resume().status, run.abort().status) == ("sleeping", "aborted")


def test_deadlines_pass_with_no_command_running(project, deploy, connect):
    late = action("Late", "approve", deadline=1, goto_on_deadline="approve")
    add(project, late, action("Approve", "end", kind="ask_human", deadline=1))
    deploy(settings='notify = "tee -a notified"')
    run = project.json("start", "w")
    eventually(lambda: '"limit"' in project.read("notified"))
    refused = project.answer(run, "approve", code=1)
    assert refused["error"]["code"] == "stale-ticket"
    stopped = project.json("status", run["run"])
    assert (stopped["step"], stopped["stop"]["reason"]) == ("approve", "limit")
    assert_replays(connect(), run["run"])


def test_an_answer_that_the_workers_get_too_late_is_stale(project, deploy, connect):
    add(project, action("Ask", "end", deadline=1, goto_on_deadline="note"), NOTE)
    worker, cluster = deploy(), connect()
    run = cluster.start("w")
    worker.kill()
    order = {"id": "x", "operation": "next", "arguments": [1, "end", {}]}
    handle = handle_of(cluster, run.id)
    cluster.wait(handle.signal("post", order))
    eventually(
        lambda: any(
            each.HasField("timer_fired_event_attributes")
            for each in cluster.wait(handle.fetch_history()).events
        )
    )
    deploy()
    eventually(lambda: effects(project) == ["noted"])
    code, message, _ = cluster.query_of(run.id)("reply", "x")["refusal"]
    assert code == "stale-ticket" and "deadline" in message
    assert_replays(cluster, run.id)


@pytest.mark.parametrize("is_forked", [False, True])
@pytest.mark.parametrize("body", ["time.sleep(600)", "raise OSError"])
def test_a_handler_holds_up_no_deadline(project, deploy, connect, body, is_forked):
    asking = action("Ask", "end", deadline=1, goto_on_deadline="note"), NOTE
    add(project, *asking, name="asking")
    add(project, fork(branch("A", "call", workflow="asking"), branch("B", if_="False")))
    project.write(
        "app.py", f"import time\nclass App:\n    def ask(self, step):\n        {body}\n"
    )
    deploy("--handlers", "app:App")
    cluster = connect()
    run = cluster.submit("w" if is_forked else "asking")
    eventually(lambda: cluster.open(run).status == "finished")
    assert effects(project) == ["noted"]
    assert_replays(cluster, run)


def test_a_sleeping_branch_holds_up_no_other(project, deploy, connect):
    add(project, nap("end", "1d"), name="long")
    add(project, nap("note"), NOTE, name="short")
    calls = (branch(name, "call", workflow=name) for name in ("long", "short"))
    add(project, fork(*calls, branch("A")))
    deploy()
    cluster = connect()
    run = cluster.start("w")
    run.next("done")
    eventually(lambda: run.refresh().to_json()["fork"]["ended"] == 2)
    assert (run.status, effects(project)) == ("sleeping", ["noted"])
    assert_replays(cluster, run.id)


@pytest.mark.parametrize("is_forked", [False, True])
def test_polling_outgrows_neither_history_nor_log(project, deploy, connect, is_forked):
    code = "echo x >> tries; test $(wc -l < tries) = 30"
    poll = section("Poll", "wait", code=code, every=0.01, deadline="14d", next="end")
    add(project, poll, name="polling")
    add(
        project, fork(branch("A", "call", workflow="polling"), branch("B", if_="False"))
    )
    project.write(
        "app.py",
        "from statemark_temporal import serve\n"
        "serve.__kwdefaults__['most_history'] = 60\n"
        "class App: pass\n",
    )
    deploy("--handlers", "app:App")
    cluster = connect()
    run = cluster.start("w" if is_forked else "polling").resume(wait=True)
    assert (run.status, project.read("tries")) == ("finished", "x\n" * 30)
    assert events(run).count("visit") == (5 if is_forked else 2)
    assert 10 <= events(run).count("sleeping") < 20
    assert cluster.wait(handle_of(cluster, run.id).describe()).history_length < 100


def test_a_client_with_handlers_waits_for_a_sleep(
    project, deploy, connect, monkeypatch
):
    class Handlers:
        def ask(self, step):
            return "end"

    add(project, nap("ask"), action("Ask", "end", deadline="1h"))
    deploy()
    run = connect().start("w")
    ahead = SimpleNamespace(time=lambda: 1e12)  # the client's clock does not count
    monkeypatch.setattr("statemark.runner.host.time", ahead)
    assert run.run(Handlers()).status == "sleeping"
    assert run.run(Handlers(), wait=True).status == "finished"
    assert "expired" not in events(run)


def test_a_refused_abort_cancels_nothing(project, deploy, connect):
    approve = action("Approve", "tag", "fail", kind="ask_human")
    slow = branch("Slow", "run_script", undo("echo undo slow >> effects"), HANG)
    tag = undoable("tag", "fork", irreversible=True)
    add(project, approve, tag, fork(slow, branch("A")))
    deploy()
    cluster = connect()
    run = cluster.start("w").resolve("tag", by="Kim")
    pid = int(eventually(lambda: project.read("begun")))
    assert project.json("abort", run.id, code=1)["error"]["code"] == "needs-person"
    assert run.refresh().status == "waiting"
    os.kill(pid, 0)
    assert run.abort(by="Kim").status == "aborted"
    assert (effects(project), project.read("begun")) == (
        ["tag", "undo tag"],
        f"{pid}\n",
    )
    assert any("`slow` began but did not" in each["text"] for each in run.messages)
    assert_replays(cluster, run.id)


def test_a_person_aborts_from_a_branch_while_another_runs(project, deploy, connect):
    add(project, action("Ask", "end", deadline=0.1), name="asking")
    slow = branch("Slow", "run_script", code=HANG)
    add(
        project,
        undoable("a", "fork"),
        fork(slow, branch("B", "call", workflow="asking")),
    )
    deploy()
    cluster = connect()
    run = cluster.open(cluster.submit("w"))
    eventually(lambda: run.refresh().stop and project.read("begun"))
    assert run.resolve("abort", by="Kim").status == "aborted"
    assert effects(project) == ["a", "undo a"]
    assert_replays(cluster, run.id)


def test_an_abort_undoes_what_succeeded_while_parked(project, deploy, connect):
    slow = branch("Slow", "run_script", undo("echo undone >> effects"), HANG)
    add(project, fork(slow, branch("A")))
    deploy()
    cluster = connect()
    run = cluster.start("w")
    eventually(lambda: project.read("begun"))
    run.park()
    project.write("go", "")
    eventually(lambda: not cluster.query_of(run.id)("standing")["at_work"])
    assert (run.abort().status, effects(project)) == ("aborted", ["undone"])


@pytest.mark.parametrize(
    "first",
    [
        RESERVE,
        script("Reserve", "true", "ask", text=undo(f"echo undo h1 >> effects; {HANG}")),
    ],
    ids=["function", "script"],
)
def test_an_undo_whose_worker_is_lost_goes_to_a_person(project, deploy, connect, first):
    add(project, undoable("a", "reserve"), first, ASK)
    project.write("app.py", BANK)
    options = ("--handlers", "app:Bank") if first is RESERVE else ()
    worker = deploy(*options)
    run = project.json("start", "w")["run"]
    aborting = project.spawn("abort", run, "--json")
    eventually(lambda: "undo h1" in effects(project))
    worker.kill()
    deploy(*options)
    stopped = json.loads(aborting.communicate(timeout=60)[0])
    assert stopped["stop"]["reason"] == "undo-failed"
    assert "may or may not" in stopped["stop"]["message"]
    assert project.resolve(stopped, "done", code=None)["status"] == "aborted"
    assert effects(project) == ["a", "undo h1", "undo a"]
    assert_replays(connect(), run)


def test_a_clients_undo_function_is_not_called_twice(project, deploy, connect):
    calls = []

    class Bank:
        def reserve(self, step):
            return {"hold": "h1"}

        def ask(self, step):
            return "fail"

        def undo_reserve(self, step, *, hold):
            calls.append(hold)
            raise KeyboardInterrupt

    add(project, RESERVE, ASK)
    deploy()
    cluster = connect()
    run = cluster.start("w")
    with pytest.raises(KeyboardInterrupt):
        run.run(Bank())
    run = cluster.open(run.id).run(Bank())
    assert (run.stop["reason"], calls) == ("undo-failed", ["h1"])


def test_a_terminated_run_says_what_is_not_undone(project, deploy, connect):
    add(project, undoable("a", "ask"), ASK)
    deploy()
    cluster = connect()
    run = cluster.start("w")
    cluster.wait(handle_of(cluster, run.id).terminate())
    assert (run.refresh().status, effects(project)) == ("aborted", ["a"])
    assert run.messages[-1]["text"] == "Not undone: `a`."
    with pytest.raises(Refused, match="aborted"):
        run.next("end")
