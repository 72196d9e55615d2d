"""Nothing repeats an irreversible step without a person's word."""

import pytest
from kit import END, action, gate, script, var, workflow

PICK = action("Pick", "check", "end", outputs={"n": "int"})
CHECK = gate("Check", "ship", "n > 0")


def shipped(project, then="", **keys):
    code = f"echo {var('n')} >> shipped; {then}"
    ship = script("Ship", code, ok="pick", irreversible=True, **keys)
    project.add("w", workflow(PICK, CHECK, ship, END))
    return project.answer(project.json("start", "w"), "check", "n=1", code=None)


def test_the_same_values_again_take_a_person(project):
    run = project.answer(shipped(project), "check", "n=2")
    run = project.answer(run, "check", "n=1", code=3)
    assert (run["stop"]["reason"], project.read("shipped")) == ("repeat", "1\n2\n")
    project.resolve(run, "retry")
    assert project.read("shipped") == "1\n2\n1\n"


@pytest.mark.parametrize("choice, times", [("done", 1), ("retry", 2)])
def test_a_script_that_dies_leaves_its_outcome_unknown(project, choice, times):
    run = shipped(project, "[ -e died ] || { touch died; kill -9 $$; }")
    assert run["stop"]["reason"] == "outcome-unknown"
    assert project.resolve(run, choice)["step"] == "pick"
    assert project.read("shipped") == "1\n" * times


@pytest.mark.parametrize("asked", [False, True])
def test_a_file_that_changes_after_its_check_stops_the_run(project, asked):
    steps = [
        gate("Check", "edit", code=f"test -s {var('file')}"),
        action("Edit", "last"),
        gate("Last", "ship", "True"),
        script("Ship", f"cp {var('file')} shipped", irreversible=True),
    ]
    ask = [action("Ask", "check", kind="ask_human")] if asked else []
    project.add("w", workflow(*ask, *steps, END, inputs={"file": "path"}))
    project.write("plan", "checked")
    run = project.json("start", "w", "file=plan", code=None)
    run = project.resolve(run, "check") if asked else run
    project.write("plan", "changed")
    run = project.answer(run, "last", code=3)
    assert (run["stop"]["reason"], project.read("shipped")) == ("changed", "")
    project.resolve(run, "retry")
    assert project.read("shipped") == "changed"


def test_a_waiting_step_lasts_through_what_runs_under_it(project):
    ship = action("Ship", "pick", irreversible=True)
    project.add("w", workflow(PICK, CHECK, ship, END))
    project.add("aside", workflow(action("Look", "end"), END))
    run = project.answer(project.json("start", "w"), "check", "n=1")
    assert "may have begun" not in run["text"]
    assert "may have begun" in project.json("status", "r1")["text"]
    run = project.json("start", "aside", "--under", run["ticket"])
    project.answer(project.answer(run, "end"), "pick")
    refusal = project.json("rewind", "r1", "look", code=1)
    assert refusal["error"]["code"] == "needs-person"


def test_no_retry_goes_back_past_it(project):
    ship = script("Ship", "true", ok="late", irreversible=True)
    late = gate("Late", "end", {"layer": "validation", "require": "n > 5"})
    project.add("w", workflow(PICK, CHECK, ship, late, END))
    run = project.answer(project.json("start", "w"), "check", "n=1", code=3)
    assert "past an irreversible step" in run["stop"]["message"]
