"""Sleeps, deadlines and undo, as the command line shows and moves them."""

import re
import time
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
from statemark import Store
from statemark.store.runner import StoredRunner

HOUR = 3600


@pytest.fixture(autouse=True)
def clock(clock, monkeypatch):
    """`clock.meanwhile` is what happens while a command waits for a person."""

    def sleep(_):
        clock.now += 600
        clock.meanwhile()

    clock.meanwhile = lambda: None
    monkeypatch.setattr("statemark_cli.output.times.time", clock)
    monkeypatch.setattr(
        "statemark_cli.service.operations.time", SimpleNamespace(sleep=sleep)
    )
    return clock


def nap(following="end", duration="3h"):
    return section("Nap", "wait", duration=duration, next=following)


def timed(kind="request_action", following="end"):
    keys = {"deadline": "3h", "goto_on_deadline": "fail"}
    return action("Ask", following, kind=kind, **keys)


def undoable(name, following, code="true", **keys):
    fence = undo(f"{code} && echo {name} >> undone")
    return script(name, "true", following, "fail", text=fence, **keys)


def test_a_sleep_says_when_it_ends_and_how_to_go_on(project, clock):
    project.add("w", workflow(nap(), END))
    started = project.cli("start", "w")
    assert started.code == 0 and "(r1, sleeping)" in started.out
    assert "(in 3 hours)" in started.out and "resume r1 --wait" in started.out
    assert project.cli("status", "r1").out == started.out
    assert re.search(r"sleeps until .* \(in 3 hours\)", project.cli("status").out)
    assert re.search(r"sleeping until \d{4}-", project.cli("log", "r1").out)
    clock.now += 3 * HOUR + 5
    assert "(5 seconds ago). Go on with" in project.cli("status", "r1").out


def test_a_step_shows_its_deadline_and_a_late_answer_the_way_on(project, clock):
    project.add("w", workflow(timed(), END, FAIL))
    assert "(in 3 hours). A later answer is refused." in project.cli("start", "w").out
    clock.now += 4 * HOUR
    assert "so it takes no answer" in project.cli("status", "r1").out
    late = project.cli("next", "r1.1", "end")
    assert late.code == 1 and "has expired" in late.err
    assert "Go on with `statemark resume r1`" in late.out


def test_a_late_person_is_not_asked_first(project, clock):
    project.add("w", workflow(timed("ask_human"), END, FAIL))
    project.json("start", "w", code=3)
    asked = project.cli("resolve", "r1.1", person=True)
    assert "The deadline for your answer" in asked.err
    clock.now += 4 * HOUR
    late = project.cli("resolve", "r1.1", person=True)
    assert "has expired" in late.err and "Your choice" not in late.err


def test_wait_ends_at_a_persons_deadline(project, clock):
    project.add("w", workflow(nap("ask"), timed("ask_human"), END, FAIL))
    began = clock.now
    project.json("start", "w")
    assert project.json("resume", "r1", "--wait", code=4)["step"] == "fail"
    assert clock.now == began + 6 * HOUR


def test_wait_sleeps_on_after_a_persons_answer(project, clock):
    project.add("w", workflow(timed("ask_human", "nap"), nap(), END, FAIL))
    run = project.json("start", "w", code=3)
    clock.meanwhile = lambda: project.resolve(run, "nap")
    assert project.json("resume", "r1", "--wait")["status"] == "finished"


def test_wait_leaves_a_run_that_was_parked_meanwhile(project, monkeypatch):
    project.add("w", workflow(nap(), END))
    project.json("start", "w")
    monkeypatch.setattr(
        "statemark.runner.local.may_go_on", lambda _: project.json("park", "r1")
    )
    assert project.json("resume", "r1", "--wait")["status"] == "parked"


def test_each_branch_shows_its_own_time(project, clock):
    project.add("nap", workflow(nap(), END))
    project.add("ask", workflow(timed(), END, FAIL))
    calls = [branch(name, "call", workflow=name) for name in ("nap", "ask")]
    project.add("w", workflow(fork(*calls, branch("Other", text="Do.")), END, FAIL))
    listed = project.cli("start", "w").out
    assert "Nap: sleeps until" in listed and "Ask: answer by" in listed
    tickets = {
        each["path"]: each["ticket"] for each in project.json("status", "r1")["open"]
    }
    assert "Its deadline is" in project.cli("status", tickets["ask"]).out
    assert "deadline" not in project.cli("status", tickets["other"]).out
    project.json("next", tickets["ask"], "end")
    assert "it sleeps" in project.cli("next", tickets["other"], "done").out
    assert "resume r1 --wait" in project.cli("status", "r1").out
    assert project.json("resume", "r1", "--wait")["status"] == "finished"


def test_due_is_quiet_until_a_run_is_due_and_keeps_its_owner(
    project, clock, monkeypatch
):
    assert project.cli("resume", "--due") == (0, "", "")
    project.add("long", workflow(nap(duration="9h"), END))
    project.add("short", workflow(nap("work"), action("Work", "end"), END))
    with monkeypatch.context() as agent:
        agent.setenv("STATEMARK_SESSION", "mine")
        for name in ("long", "short", "short"):
            project.json("start", name)
    project.json("park", "r3")
    assert project.json("resume", "--due") == {"runs": []}
    clock.now += 3 * HOUR
    assert project.cli("resume", "--due") == (0, "r2  short › Work   (r2.1)\n", "")
    with Store(project.root / ".statemark") as store:
        assert store.row("r2").owner == "mine"
    assert project.cli("resume", "--due") == (0, "", "")


def test_a_run_that_cant_be_served_holds_up_no_other(project, clock, monkeypatch):
    def resume(runner, wait, real=StoredRunner.resume):
        if runner.run == "r1":
            raise RuntimeError("out of luck")
        real(runner, wait)

    project.add("w", workflow(nap("fail"), FAIL))
    project.json("start", "w")
    clock.now += 1
    project.json("start", "w")
    clock.now += 3 * HOUR
    monkeypatch.delenv("STATEMARK_DEBUG")
    monkeypatch.setattr(StoredRunner, "resume", resume)
    broken, served = project.json("resume", "--due", code=1)["runs"]
    assert (broken["run"], broken["error"]["code"]) == ("r1", "internal")
    assert (served["run"], served["status"]) == ("r2", "failed")
    assert project.cli("resume", "--due").err.startswith("r1  Refused (internal)")


def test_due_does_not_queue_behind_an_earlier_sweep(project, clock):
    slow = script("Slow", "echo x > begun; until test -e go; do sleep 0.02; done")
    project.add("w", workflow(nap("slow"), slow, END))
    clock.now -= 4 * HOUR
    project.json("start", "w")
    clock.now = time.time()
    with project.spawn("resume", "--due") as earlier:
        try:
            eventually(lambda: project.read("begun"))
            assert project.cli("resume", "--due") == (0, "", "")
        finally:
            project.write("go", "")
        assert "finished" in earlier.communicate()[0]


@pytest.mark.parametrize("words", [(), ("r1", "--due"), ("--due", "--wait")])
def test_resume_takes_a_run_or_due(project, words):
    assert project.json("resume", *words, code=2)["error"]["code"] == "usage"


def test_due_leaves_temporal_to_its_timers(project):
    refused = project.json("--temporal", "localhost:1", "resume", "--due", code=1)
    assert "the server's timers" in refused["error"]["message"]


@pytest.fixture
def approved(project):
    ask = action("Approve", "pay", kind="ask_human")
    pay = undoable("pay", "work", irreversible=True)
    project.add("w", workflow(ask, pay, action("Work", "end"), END, FAIL))
    project.resolve(project.json("start", "w", code=3), "pay")


def test_only_a_person_undoes_what_a_person_approved(project, approved):
    assert project.json("abort", "r1", code=1)["error"]["code"] == "needs-person"
    assert not project.read("undone")
    aborted = project.cli("abort", "r1", person=True)
    assert aborted.code == 0 and "`pay` is undone." in aborted.out
    assert re.search("abort by .+: undoing first", project.cli("log", "r1").out)


def test_no_undo_says_what_is_left(project, approved):
    aborted = project.cli("abort", "r1", "--no-undo")
    assert aborted.code == 0 and not project.read("undone")
    for shown in (aborted, project.cli("status", "r1"), project.cli("log", "r1")):
        assert "Not undone: pay." in shown.out.replace("`", "")


def test_a_person_is_asked_about_an_undo_that_failed(project):
    steps = undoable("a", "b"), undoable("b", "work", "false"), action("Work", "end")
    project.add("w", workflow(*steps, END, FAIL))
    project.json("start", "w")
    stopped = project.json("abort", "r1", code=3)
    asked = project.cli("resolve", stopped["ticket"], stdin="done\n\n", person=True)
    assert "run this undo again" in asked.err
    assert asked.code == 4 and project.read("undone") == "a\n"


def test_a_script_that_another_command_began_has_its_duration(project):
    slow = branch("Slow", "run_script", code="until test -e go; do sleep 0.02; done")
    project.add("w", workflow(fork(slow, branch("Work", text="Do.")), END, FAIL))
    run = project.json("start", "w")
    project.write("go", "")
    told = project.cli("next", run["ticket"], "done").err
    assert re.fullmatch(r"script w › slow: exit 0 \(\d+\.\d s\)\n", told)
