"""Parallel steps on Temporal: overlap, tickets, stops, lost workers and replay."""

import json
import os

import pytest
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
    var,
    workflow,
)
from statemark import Refused

from tests.cluster.histories import assert_replays, handle_of

WAIT = "echo $$ >> begun; until test -e go; do sleep 0.05; done"
SLOW = branch("Slow", "run_script", code=WAIT)
LAST = action("Last", "end")
# Each of the three ends only once all of them have begun.
MEETING = """
import pathlib, time

def meet(name):
    pathlib.Path(f"{name}.here").touch()
    deadline = time.monotonic() + 20
    while len(list(pathlib.Path().glob("*.here"))) < 3:
        assert time.monotonic() < deadline
        time.sleep(0.05)

class Handlers:
    def asked(self, step):
        meet("asked")
        return {"choice": "done", "outputs": {"path": step.branch}}

    def called(self, step):
        meet("called")
        return {"n": 1}
"""
# A worker whose runs continue as new early.
BRIEF = """
from statemark_temporal import serve

serve.__kwdefaults__["most_history"] = 120

class Handlers:
    def work(self, step):
        return {"choice": "note", "outputs": {"twice": 2 * step.values["item"]}}
"""


# So that a client looks at the run before it has learnt of the worker's handlers.
SLOW_TO_BEGIN = """
import asyncio
from statemark_temporal.worker import Activities
from temporalio import activity

real = Activities.describe

@activity.defn(name="statemark.host")
async def describe(self):
    await asyncio.sleep(1)
    return await real(self)

Activities.describe = describe
"""


@pytest.fixture(autouse=True)
def no_script_is_left_waiting(project):
    yield
    project.write("go", "")


def add_fork(project, *branches, **keys):
    project.add("w", workflow(fork(*branches, ok="last", **keys), LAST, END, FAIL))


def places(run):
    return {each["branch"]: each for each in run["open"]}


def begun(project, count):
    eventually(lambda: len(project.read("begun").split()) >= count)
    return list(map(int, project.read("begun").split()))


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_a_script_a_handler_and_a_function_overlap(project, deploy, connect):
    code = "touch ran.here; until test $(ls *.here | wc -l) = 3; do sleep 0.05; done"
    add_fork(
        project,
        branch("Ran", "run_script", code=code, timeout=20),
        branch("Asked", outputs={"path": "str"}),
        branch("Called", "function", outputs={"n": "int"}),
    )
    project.write("app.py", MEETING)
    deploy("--handlers", "app:Handlers")
    cluster = connect()
    run = cluster.start("w")
    assert (run.step, run.values) == ("last", {"path": "asked", "n": 1})
    assert_replays(cluster, run.id)


def test_a_branch_is_answered_while_a_sibling_runs(project, deploy, connect):
    add_fork(
        project,
        SLOW,
        branch("A", text="Apples.", outputs={"n": "int"}),
        branch("B", text="Beans."),
    )
    deploy()
    run, other = project.json("start", "w"), project.json("start", "w")
    a, b = places(run).values()
    begun(project, 2)
    shown = project.cli("status", b["ticket"]).out
    assert "Beans." in shown and "Apples." not in shown

    after = project.cli("next", a["ticket"], "done", "n=1")
    assert after.code == 0 and "Beans." not in after.out
    before = project.json("status", run["run"])
    assert list(places(before)) == ["b"]
    for ticket in (a["ticket"], f"{run['run']}.99"):
        refused = project.json("next", ticket, "done", "n=2", code=1)
        assert refused["error"]["code"] == "stale-ticket"
    cluster = connect()
    with pytest.raises(Refused, match="no ticket of this run"):
        cluster.open(run["run"]).at(places(other)["b"]["ticket"])
    assert project.json("status", run["run"]) == before

    last = project.spawn("next", b["ticket"], "done", "--json")
    eventually(lambda: project.json("status", run["run"])["status"] == "running")
    project.write("go", "")
    assert json.loads(last.communicate(timeout=30)[0])["step"] == "last"
    assert project.json("get", run["run"], "n")["value"] == 1
    assert_replays(cluster, run["run"])


@pytest.mark.parametrize(
    "sibling", [[branch("B")], [branch("B", if_="False")]], ids=["open", "joins"]
)
def test_racing_answers_have_one_winner(project, deploy, sibling):
    add_fork(project, branch("A", outputs={"n": "int"}), *sibling)
    deploy()
    run = project.json("start", "w")
    ticket = places(run)["a"]["ticket"]
    racers = [
        project.spawn("next", ticket, "done", f"n={n}", "--json") for n in range(4)
    ]
    replies = [json.loads(each.communicate(timeout=60)[0]) for each in racers]
    codes = [each.get("error", {}).get("code", "") for each in replies]
    assert sorted(codes) == ["", *["stale-ticket"] * 3]
    if "b" in places(run):
        project.answer(places(run)["b"], "done")
    assert project.json("get", run["run"], "n")["value"] == codes.index("")


@pytest.mark.parametrize("how", ["abort", "cancel", "terminate"])
def test_ending_a_fork_ends_its_scripts(project, deploy, connect, how):
    add_fork(project, SLOW, branch("Slower", "run_script", code=WAIT), branch("A"))
    deploy()
    run, cluster = project.json("start", "w"), connect()
    scripts = begun(project, 2)
    handle = handle_of(cluster, run["run"])
    if how == "abort":
        project.json("abort", run["run"])
    else:
        cluster.wait(getattr(handle, how)())
    eventually(lambda: cluster.wait(handle.describe()).close_time)
    ended = project.json("status", run["run"], code=None)
    assert (ended["status"], ended["open"]) == ("aborted", [])
    assert project.answer(run, "done", code=1)["error"]["code"] == "stale-ticket"
    eventually(lambda: not any(map(is_alive, scripts)))


@pytest.mark.parametrize("choice", ["correct", "abort"])
def test_a_person_answers_one_branch_while_another_runs(project, deploy, choice):
    project.add(
        "checked",
        workflow(
            action("Ask", "check", outputs={"n": "int"}),
            gate("Check", "end", "n < 10"),
            END,
        ),
    )
    add_fork(project, SLOW, branch("A", "call", workflow="checked"), branch("B"))
    deploy(settings='notify = "tee -a notified"')
    run = project.json("start", "w")
    (slow,) = begun(project, 1)
    stopped = project.answer(places(run)["a"], "check", "n=11", code=None)
    assert (stopped["step"], places(stopped)["a"]["status"]) == (
        "check",
        "needs_person",
    )
    eventually(lambda: stopped["ticket"] in project.read("notified"))
    if choice == "abort":
        assert project.resolve(stopped, "abort", code=None)["status"] == "aborted"
        eventually(lambda: not is_alive(slow))
        return
    assert list(places(project.resolve(stopped, "correct", "n=2"))) == ["b"]
    assert is_alive(slow)
    project.write("go", "")
    assert project.answer(places(run)["b"], "done")["step"] == "last"


def test_a_parked_fork_keeps_the_results_of_its_scripts(project, deploy):
    add_fork(project, SLOW, branch("A"))
    deploy()
    run = project.json("start", "w")
    (slow,) = begun(project, 1)
    assert project.json("park", run["run"])["status"] == "parked"
    project.write("go", "")
    eventually(lambda: not is_alive(slow))
    assert project.answer(run, "done", code=1)["error"]["code"] == "parked"
    assert project.answer(project.json("resume", run["run"]), "done")["step"] == "last"
    assert begun(project, 1) == [slow]


def test_a_worker_is_killed_during_a_fork(project, deploy, connect):
    act = branch(
        "Act", "run_script", code=f"echo x >> effects; {WAIT}", irreversible=True
    )
    project.add(
        "w",
        workflow(
            gate("Check", "fork", code="true"),
            fork(SLOW, act, branch("A", outputs={"n": "int"}), branch("B"), ok="last"),
            LAST,
            END,
            FAIL,
        ),
    )
    worker = deploy()
    run = project.json("start", "w")
    project.answer(places(run)["a"], "done", "n=4")
    begun(project, 2)
    worker.kill()
    deploy()
    begun(project, 3)  # the script that is safe to repeat
    stop = eventually(
        lambda: places(project.json("status", run["run"], code=None)).get("act")
    )
    assert (
        project.json("status", stop["ticket"], code=None)["stop"]["reason"]
        == "outcome-unknown"
    )
    project.write("go", "")
    project.resolve(stop, "done")
    assert project.answer(places(run)["b"], "done")["step"] == "last"
    assert project.json("get", run["run"], "n")["value"] == 4
    assert project.read("effects") == "x\n"
    assert_replays(connect(), run["run"])


def test_a_long_fork_continues_as_new(project, deploy, connect):
    project.add(
        "item",
        workflow(
            action("Work", "note", outputs={"twice": "int"}),
            script("Note", f"echo {var('item')} >> effects"),
            END,
            inputs={"item": "int"},
            outputs={"twice": "int"},
        ),
    )
    items = {"type": "list", "items": "int"}
    each = section(
        "Each",
        "call",
        workflow="item",
        for_each={"item": "items"},
        parallel=4,
        save={"all": "twice"},
        goto_on_success="end",
    )
    project.add(
        "each", workflow(each, END, inputs={"items": items}, outputs={"all": items})
    )
    many = branch(
        "Many", "call", workflow="each", with_={"items": "items"}, save={"all": "all"}
    )
    project.add(
        "w",
        workflow(
            fork(many, branch("A")),
            END,
            FAIL,
            inputs={"items": items},
            outputs={"all": items},
        ),
    )
    project.write("app.py", BRIEF + SLOW_TO_BEGIN)
    deploy("--handlers", "app:Handlers")
    cluster = connect()
    run = cluster.start("w", {"items": list(range(40))})
    first = cluster.wait(handle_of(cluster, run.id).describe()).run_id
    (ticket,) = [each.ticket for each in run.open if each.branch == "a"]
    eventually(
        lambda: cluster.wait(handle_of(cluster, run.id).describe()).run_id != first, 60
    )
    assert run.at(ticket).next("done").outputs == {"all": list(range(0, 80, 2))}
    assert sorted(map(int, project.read("effects").split())) == list(range(40))
    assert_replays(cluster, run.id)


def test_a_client_answers_what_the_workers_do_not(project, deploy, connect):
    class Handlers:
        def a(self, step):
            begun(project, 1)
            return {"choice": "done", "outputs": {"n": "x" if step.attempt == 1 else 3}}

        def b(self, step):
            project.write("go", "")
            return {"choice": "done"}

        def last(self, step):
            return {"choice": "end"}

    add_fork(project, SLOW, branch("A", outputs={"n": "int"}), branch("B"))
    deploy()
    run = connect().start("w").run(Handlers())
    assert (run.status, run.values) == ("finished", {"n": 3})


def test_a_late_answer_is_stale_while_a_script_follows_the_join(
    project, deploy, connect, monkeypatch
):
    project.add(
        "w",
        workflow(
            fork(branch("A"), branch("B"), ok="slow"), script("Slow", WAIT), END, FAIL
        ),
    )
    deploy()
    late = connect().start("w").next("done")
    winner = project.spawn("next", late.ticket, "done")
    begun(project, 1)
    monkeypatch.setattr("statemark_temporal.remote._FRESH_SECONDS", 1000)
    with pytest.raises(Refused) as refused:
        late.next("fail")
    project.write("go", "")
    winner.communicate(timeout=30)
    assert (refused.value.code, winner.returncode) == ("stale-ticket", 0)


def test_a_handler_that_raises_holds_up_no_sibling(project, deploy, connect):
    add_fork(project, branch("Asked"), branch("Ran", "run_script", code="touch ran"))
    project.write(
        "app.py",
        "class Handlers:\n    def asked(self, step):\n        return open('answer').read()\n",
    )
    deploy("--handlers", "app:Handlers")
    run = connect().start("w")
    eventually(lambda: run.refresh().to_json()["fork"]["ended"])
    assert [(each.branch, each.status) for each in run.open] == [("asked", "waiting")]
    project.write("answer", "done")
    assert run.resume().step == "last"
