"""The short form of the fault benchmark."""

from benchmarks.faults import HARMS, Trial, measure


def test_kills_failed_writes_and_a_race_do_no_harm(tmp_path):
    counts = measure(tmp_path, seed=1, kills=6, writes=3, races=1)
    assert {harm: counts[harm] for harm in HARMS} == dict.fromkeys(HARMS, 0)
    assert (counts["kills"], counts["races"]) == (6, 1)
    assert counts["commands whose write failed"] and counts["runs finished"]


def test_the_benchmark_sees_harm(tmp_path):
    trial = Trial(tmp_path, seed=1)
    (tmp_path / "effects").write_text("t1 note 0\nt1 note 0\nt1 apply 1\nt9 note 0\n")
    trial.judge({"t1": {}, "t9": {"status": "waiting"}})
    assert {harm for harm in HARMS if trial.counts[harm]} == {
        "lost acknowledged answers",
        "effects repeated silently",
        "effects missing",
        "effects of an answer that was not taken",
    }
