"""Simulating sleeps, deadlines and undos."""

import pytest
from kit import END, FAIL, action, branch, fork, script, section, undo, workflow
from statemark.testing import LATE, assert_covered, paths, replay, simulate

HOUR = 3600
POLL = {"every": "1m", "deadline": "14d", "goto_on_deadline": "gave_up"}


def machine(project, *sections):
    project.add("w", workflow(*sections))
    return project.module("w").MACHINE


@pytest.fixture
def order(project):
    return machine(
        project,
        script("Hold", "true", "nap", "fail", text=undo("true")),
        section("Nap", "wait", duration="2h", next="ci"),
        section(
            "CI",
            "wait",
            code="true",
            next="approve",
            goto_on_code={"1": "fail"},
            **POLL,
        ),
        action(
            "Approve",
            "end",
            kind="ask_human",
            deadline="48h",
            goto_on_deadline="gave_up",
        ),
        section("Gave up", "finish", "Too late.", outcome="failed"),
        END,
        FAIL,
    )


def test_the_clock_jumps_over_sleeps_and_between_polls(order):
    trial = simulate(
        order, scripts={"hold": 0, "ci": [8, 8, 0]}, people={"approve": "end"}
    )
    trial.assert_path("hold", "nap", "ci", "approve", "end")
    assert trial.elapsed == 2 * HOUR + 120


def test_a_step_with_no_answer_stays_open_before_its_deadline(order):
    trial = simulate(order, scripts={"hold": 0, "ci": 0})
    trial.assert_status("needs_person", at="approve")


@pytest.mark.parametrize(
    ("ci", "hours"), [(0, 2 + 48), (LATE, 2 + 14 * 24), ([8, LATE], 2 + 14 * 24)]
)
def test_late_lets_the_deadline_pass_and_the_failure_undoes(order, ci, hours):
    scripts = {"hold": 0, "ci": ci, "undo_hold": 0}
    trial = simulate(order, scripts=scripts, people={"approve": LATE})
    trial.assert_path(..., "gave_up", "undo_hold").assert_status("failed")
    assert trial.elapsed == hours * HOUR


def test_an_undo_needs_its_fake_and_may_fail(order):
    with pytest.raises(AssertionError, match="`undo_hold` has no fake"):
        simulate(order, scripts={"hold": 0, "ci": 1})
    scripts = {"hold": 0, "ci": 1, "undo_hold": [1, 0]}
    simulate(order, scripts=scripts).assert_status("needs_person", at="undo_hold")
    simulate(order, scripts=scripts, people={"undo_hold": "retry"}).assert_status(
        "failed"
    )


def test_late_is_refused_where_there_is_no_deadline(project):
    plain = machine(
        project, script("S", "true", "a", "fail"), action("A", "end"), END, FAIL
    )
    with pytest.raises(AssertionError, match="`s` is no `wait`"):
        simulate(plain, scripts={"s": LATE})
    with pytest.raises(AssertionError, match="`a` has no deadline"):
        simulate(plain, scripts={"s": 0}, answers={"a": LATE})


def test_endless_sleeping_fails_the_test(order, monkeypatch):
    monkeypatch.setattr("statemark.testing.simulation.MAX_SLEEPS", 20)
    with pytest.raises(AssertionError, match="after 20 sleeps"):
        simulate(order, scripts={"hold": 0, "ci": 8})


def test_paths_take_deadlines_and_routed_codes(order):
    found = paths(order)
    assert {"ci -> gave_up", "approve -> gave_up", "ci -> fail"} <= {
        str(move) for path in found for move in path.transitions
    }
    assert_covered(order, [replay(order, path) for path in found])


def test_a_trial_goes_on_without_real_sleep(project):
    nap = section("Nap", "wait", duration="14d", next="end")
    trial = simulate(machine(project, action("A", "nap"), nap, END))
    assert trial.run.next("nap").status == "sleeping"
    assert trial.run.resume(wait=True).status == "finished"


@pytest.mark.parametrize(
    ("deadline", "status"), [("1h", "needs_person"), ("3h", "waiting")]
)
def test_a_sibling_that_sleeps_uses_up_a_branchs_time(project, deadline, status):
    project.add("nap", workflow(section("Nap", "wait", duration="2h", next="end"), END))
    ask = branch("Ask", text="Work.", deadline=deadline)
    both = fork(branch("Sleep", "call", workflow="nap"), ask)
    trial = simulate(machine(project, both, END, FAIL)).assert_status(status)
    assert trial.elapsed == 2 * HOUR


def test_a_failed_forks_undo_is_no_transition(project):
    held = branch("Hold", "run_script", undo("true"), code="true")
    both = machine(
        project,
        fork(held, branch("Ask", text="Work."), failed="mend"),
        action("Mend", "end"),
        END,
    )
    trials = [replay(both, path) for path in paths(both)]
    assert any("undo_hold" in trial.path for trial in trials)
    assert_covered(both, trials)
