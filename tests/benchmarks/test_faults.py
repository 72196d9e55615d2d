"""The short form of the fault benchmark, and proof that its judges can fail."""

import shutil

import pytest

from benchmarks import faults_workers
from benchmarks.faults import SCENARIOS, measure
from benchmarks.faults_forks import Forks
from benchmarks.faults_loop import Loop
from benchmarks.faults_trial import HARMS, Command
from benchmarks.faults_unattended import Unattended
from benchmarks.faults_undo import Undo
from benchmarks.faults_waits import HOUR, Waits
from benchmarks.faults_worktrees import Worktrees

ACKNOWLEDGED = {"status": "waiting"}


def harms(trial):
    return {harm for harm in HARMS if trial.counts[harm]}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_kills_failed_writes_and_races_do_no_harm(tmp_path, scenario):
    trial = SCENARIOS[scenario](tmp_path, seed=1)
    for _ in range(30):  # a limit may be too high to matter
        if not trial.counts["commands whose write failed"]:
            trial.failed_write()
    counts = measure(trial, kills=6, writes=2, races=2)
    assert harms(trial) == set()
    assert (counts["kills"], counts["races"]) == (6, 2)
    assert counts["commands whose write failed"] and counts["runs finished"]


def test_the_loop_sees_harm(tmp_path):
    trial = Loop(tmp_path, seed=1)
    trial.move(first := trial.next_command())
    (tmp_path / "effects").write_text("t1 note 0\nt1 note 0\nt1 apply 1\nt9 note 0\n")
    trial.judge({first: {}, Command("t9", ()): ACKNOWLEDGED})
    assert harms(trial) == {
        "lost acknowledged answers",
        "effects repeated silently",
        "effects missing",
        "effects of an answer that was not taken",
    }


def test_the_worktrees_see_harm(tmp_path):
    trial = Worktrees(tmp_path, seed=1)
    trial.move(trial.next_command())
    answer = trial.next_command()
    printed = trial.call(*answer.arguments)
    trial.edits.append("draft t0")
    (tmp_path / "left.log").write_text(f"{trial.token}\n" * 2)
    (tmp_path / "right/1").rename(tmp_path / "half")
    (tmp_path / ".git/HEAD").write_text("ref: refs/heads/other\n")
    trial.judge({answer: printed})
    assert harms(trial) == set(HARMS[HARMS.index("work of a branch lost") :][:5])


@pytest.fixture
def forks(tmp_path):
    trial = Forks(tmp_path, seed=1)
    trial.move(trial.next_command())
    return trial


def test_the_forks_see_an_acknowledged_answer_that_was_not_taken(forks):
    forks.judge({forks.next_command(): ACKNOWLEDGED})
    assert harms(forks) == {"lost acknowledged answers"}


def test_the_forks_see_a_lost_run(forks):
    shutil.rmtree(forks.root / ".statemark")
    forks.judge({})
    assert harms(forks) == {"lost runs"}


def test_the_forks_see_a_wrong_value_and_wrong_effects_at_the_join(forks):
    ticket = forks.tickets["parts/0"]
    forks.call("next", ticket, "check", "token=loser")
    winner, loser = (Command(each, ("next", ticket)) for each in ("winner", "loser"))
    with (forks.root / "effects").open("a") as effects:
        effects.write("t1 pay\n")
    forks.judge({winner: ACKNOWLEDGED, loser: {"error": {}}})
    forks.end_run()
    assert harms(forks) == {
        "lost acknowledged answers",
        "effects repeated silently",
        "effects missing",
        "effects of an answer that was not taken",
    }


def write_effects(trial, *lines):
    with (trial.root / "effects").open("a") as effects:
        effects.writelines(f"{line}\n" for line in lines)


def test_the_waits_see_a_late_answer_that_was_taken(tmp_path):
    trial = Waits(tmp_path, seed=1)
    trial.begin_wait("ask")
    trial.call("next", trial.now["ticket"], "after")
    trial.make_due("a late answer")
    trial.judge({trial.command("a late answer"): {}})
    assert harms(trial) == {"expired tickets revived", "effects missing"}


def test_the_waits_see_an_expiry_that_was_told_but_not_saved(tmp_path):
    trial = Waits(tmp_path, seed=1)
    trial.begin_wait("ask")
    trial.make_due("a late answer")
    trial.judge({trial.command("a late answer"): {"error": {"code": "stale-ticket"}}})
    assert "expired tickets revived" in harms(trial)


def test_the_waits_see_a_run_that_sleeps_on(tmp_path):
    trial = Waits(tmp_path, seed=1)
    trial.begin_wait("nap")
    trial.make_due("resume --due")
    trial.shift -= HOUR
    trial.judge({trial.command("resume --due"): {}})
    assert harms(trial) == {
        "due runs that a sweep left",
        "waits that ended at the wrong time",
    }


@pytest.mark.parametrize(
    ("undone", "harm"),
    [
        (["t1 book"], "undos skipped"),
        (["t1 book", "t1 book", "t1 pay"], "undos repeated silently"),
        (["t1 pay", "t1 book"], "undos out of order"),
        (["t1 book", "t1 pay", "t9 pay"], "undos that were not due"),
    ],
)
def test_the_undo_sees_harm(tmp_path, undone, harm):
    trial = Undo(tmp_path, seed=1)
    trial.begin_run()
    trial.call("abort", trial.run, "--no-undo")
    write_effects(trial, *(f"undo {each}" for each in undone))
    trial.judge({trial.abort(): ACKNOWLEDGED})
    assert harms(trial) == {harm}


@pytest.mark.parametrize(
    ("case", "effects", "harm"),
    [
        ("main", ["last 1234"], "parts of a value used as the whole"),
        ("doomed", ["ship"], "irreversible steps in a failed fork"),
        ("acted", ["hold"], "steps that acted and were neither undone nor named"),
        ("items", ["hold 0", "hold 1", "ship"], "undos skipped"),
        ("polled", [], "effects missing"),
        ("killed", ["call", "call"], "effects repeated silently"),
    ],
)
def test_the_unattended_runs_see_harm(tmp_path, case, effects, harm):
    trial = Unattended(tmp_path, seed=1)
    write_effects(trial, *(f"t1 {each}" for each in effects))
    trial.count_harms(case, "t1", {"stop": None}, [])
    assert harms(trial) == {harm}


def test_the_unattended_runs_see_a_stop_untold_and_a_leak(tmp_path):
    trial = Unattended(tmp_path, seed=1)
    (tmp_path / "told").write_text('{"run": "r1", "ticket": "r1.1", "text": "hunter2"}')
    trial.count_harms("doomed", "t1", {}, [{"event": "stopped"}] * 2)
    assert harms(trial) == {
        "stops that were never told",
        "notices with a script's output",
    }


def test_killed_workers_do_no_harm_and_their_judge_sees_harm(tmp_path):
    workers = faults_workers.Workers(tmp_path, seed=1)

    def found():
        return {harm for harm in faults_workers.HARMS if workers.counts[harm]}

    assert workers.measure(kills=3)["kills"] == 3 and found() == set()
    with (workers.root / "effects").open("a") as effects:
        print(0, file=effects)
    workers.sent.append(999)
    workers.judge()
    assert found() == {
        "events lost",
        "irreversible functions repeated",
        "irreversible functions missing",
    }
