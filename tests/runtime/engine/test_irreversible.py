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
        gate("Last", "ship", code="test -d workflows"),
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


@pytest.mark.parametrize("code", [124, 130, 137, 143])
def test_a_killed_tool_leaves_the_outcome_unknown(project, code):
    run = shipped(project, f"exit {code}")
    assert run["stop"]["reason"] == "outcome-unknown"
    assert f"exited with {code}" in run["text"]


@pytest.mark.parametrize("code, routes", [(1, {}), (255, {}), (137, {"137": "end"})])
def test_a_plain_or_foreseen_exit_code_takes_its_route(project, code, routes):
    assert shipped(project, f"exit {code}", goto_on_code=routes)["step"] == "end"


@pytest.mark.parametrize("written", ["id=abc", "", "{"])
def test_a_person_supplies_the_output_that_a_success_lacks(project, written):
    then = f"echo '{written}' > \"$STATEMARK_OUTPUT\""
    run = shipped(project, then, outputs={"id": "int"})
    assert run["stop"]["reason"] == "outcome-unknown" and "succeeded" in run["text"]
    assert project.resolve(run, "done", "id=7")["step"] == "pick"
    assert (project.cli("get", "r1", "id").out, project.read("shipped")) == (
        "7\n",
        "1\n",
    )


def test_a_line_end_does_not_make_a_new_action(project):
    pick = action("Pick", "check", outputs={"n": "str"})
    ship = script("Ship", f"echo {var('n')} >> shipped", "pick", irreversible=True)
    project.add("w", workflow(pick, gate("Check", "ship", "n != ''"), ship, END))
    run = project.answer(project.json("start", "w"), "check", "n=a\n")
    assert project.answer(run, "check", "n=a", code=3)["stop"]["reason"] == "repeat"


@pytest.mark.parametrize("is_gate", [False, True])
def test_a_lost_result_is_tried_twice_more_and_then_takes_a_person(project, is_gate):
    code = "echo x >> runs; echo hi; until find . -name '*.out' -delete -print | grep -q .; do :; done"
    step = gate("Lose", "end", code=code) if is_gate else script("Lose", code)
    project.add("w", workflow(step, END))
    run = project.json("start", "w", code=3)
    assert (run["stop"]["reason"], project.read("runs")) == ("limit", "x\n" * 3)
    project.resolve(run, "retry", code=3)
    assert project.read("runs") == "x\n" * 6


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
