"""`statemark.testing`, as a user's tests meet it."""

import pytest
from kit import END, FAIL, action, gate, script, section, workflow
from statemark import ScriptResult
from statemark.testing import (
    Transition,
    answer,
    assert_covered,
    paths,
    replay,
    simulate,
    uncovered,
)


def machine(project, *sections, **keys):
    project.add("a", workflow(*sections, **keys))
    return project.module("a").MACHINE


@pytest.fixture
def loop(project):
    return machine(
        project,
        script("Build", "touch ran", failed="fix", retries=2, retry_delay=500),
        action("Fix", "build", max_visits=2, goto_on_exhausted="fail"),
        END,
        FAIL,
    )


def test_nothing_runs_sleeps_or_is_written(project, loop, monkeypatch):
    monkeypatch.setattr("time.sleep", pytest.fail)
    before = set(project.root.rglob("*"))
    simulate(loop, scripts={"build": [75, 75, 0]}).assert_path("build", "end")
    with pytest.raises(AssertionError, match="`build` has no fake"):
        simulate(loop)
    trial = simulate(loop, scripts={"build": [1]}).assert_status("waiting", at="fix")
    with pytest.raises(AssertionError, match="`build` has no fake"):
        trial.run.next("build")
    assert set(project.root.rglob("*")) == before


def test_a_record_with_no_fake_is_not_fetched(project):
    inputs = {"ticket": {"type": "ref", "fetch": ["touch"]}}
    made = machine(project, END, inputs=inputs)
    with pytest.raises(AssertionError, match="record 'T1'"):
        simulate(made, {"ticket": "T1"})
    trial = simulate(made, {"ticket": "T1"}, records={"T1": {"size": 3}})
    assert trial.run.get("ticket", "size") == 3
    assert not (project.root / "T1").exists()


def test_failures_say_what_happened(loop):
    trial = simulate(loop, scripts={"build": 1}, answers={"fix": "build"})
    trial.assert_path("build", ..., "fix", "build", "fail").assert_not_visited("end")
    with pytest.raises(AssertionError, match="`end` after `build`.*went to `fix`"):
        trial.assert_path("build", "end")
    with pytest.raises(AssertionError, match="no more steps"):
        trial.assert_path("build", "fix")
    with pytest.raises(AssertionError, match="ended at `fail`"):
        trial.assert_status("finished")
    with pytest.raises(AssertionError, match="no step `ned`"):
        trial.assert_not_visited("ned")
    with pytest.raises(AssertionError, match="`biuld` is no step.*build"):
        simulate(loop, scripts={"biuld": 0})
    with pytest.raises(AssertionError, match="`end` is not a choice"):
        simulate(loop, scripts={"build": 1}, answers={"fix": "end"})
    assert uncovered(loop, [trial]) == [Transition("build", "end")]
    with pytest.raises(AssertionError, match="build -> end"):
        assert_covered(loop, [trial])


def test_paths_use_up_visits_and_cover_everything(loop):
    assert paths(loop) == paths(loop)
    assert paths(loop)[-1].steps == ["build", "fix"] * 2 + ["build", "fail"]
    assert_covered(loop, [replay(loop, path) for path in paths(loop)])


def test_a_branch_is_decided_by_the_values(project):
    arms = [{"if": "size > 3", "goto": "fail"}]
    made = machine(
        project,
        script("Measure", "true", ok="judge", outputs={"size": "int"}),
        section("Judge", "branch", when=arms, otherwise="end"),
        END,
        FAIL,
    )
    (path,) = (each for each in paths(made) if "fail" in each.steps)
    replay(made, path, values={"size": 4}).assert_status("failed")
    with pytest.raises(AssertionError, match="size > 3"):
        replay(made, path, values={"size": 1})


def test_people_answer_and_going_back_is_no_transition(project):
    made = machine(
        project,
        action("Pick", "check", outputs={"size": "int"}),
        gate("Check", "approve", {"require": "size < 3", "message": "Too large."}),
        action("Approve", "end", "pick", kind="ask_human"),
        END,
    )
    answers = {"pick": [answer("check", size=5), answer("check", size=1)]}
    trial = simulate(made, answers=answers, people={"check": "retry", "approve": "end"})
    trial.assert_path("pick", "check", "pick", "check", "approve", "end")
    assert uncovered(made, [trial]) == [Transition("approve", "pick")]
    assert Transition("check", "pick") not in trial.taken()
    assert_covered(made, [replay(made, p, values={"size": 1}) for p in paths(made)])


def test_a_callee_is_faked_too(project):
    project.add("b", workflow(script("Work", "touch ran", failed="fail"), END, FAIL))
    routes = {"goto_on_success": "end", "goto_on_failure": "fail"}
    made = machine(project, section("Go", "call", workflow="b", **routes), END, FAIL)
    trial = simulate(made, scripts={"b:work": ScriptResult(2)})
    trial.assert_path("go", "b:work", "b:fail", "fail")
    assert trial.taken() == [Transition("go", "fail")]
    assert trial.taken("b") == [Transition("work", "fail")]
