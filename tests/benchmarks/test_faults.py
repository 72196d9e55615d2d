"""The short form of the fault benchmark, and proof that its judges can fail."""

import shutil

import pytest

from benchmarks.faults import SCENARIOS, measure
from benchmarks.faults_forks import Forks
from benchmarks.faults_loop import Loop
from benchmarks.faults_trial import HARMS, Command

ACKNOWLEDGED = {"status": "waiting"}


def harms(trial):
    return {harm for harm in HARMS if trial.counts[harm]}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_kills_failed_writes_and_races_do_no_harm(tmp_path, scenario):
    trial = SCENARIOS[scenario](tmp_path, seed=1)
    counts = measure(trial, kills=6, writes=3, races=2)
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
