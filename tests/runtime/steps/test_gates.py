"""Gates, and what a person can do when a run stops."""

import json

import pytest
from kit import END, FAIL, action, eventually, gate, script, section, var, workflow

PICK = action("Pick", "check", outputs={"n": "int"})
USE = action("Use", "end", text=f"Use {var('n')}.")
POSITIVE = {"layer": "validation", "require": "n > 0", "message": "Not positive."}
SMALL = {"require": "n < 10", "message": "Too large."}
EVEN = {"require": "n % 2 == 0", "message": "Odd."}


def picked(project, n, *rules, code=None, **keys):
    check = gate("Check", "use", *rules, code=code, **keys)
    project.add("w", workflow(PICK, check, USE, END))
    return project.answer(project.json("start", "w"), "check", f"n={n}", code=None)


def test_validation_comes_first_and_is_retried_a_bounded_number_of_times(project):
    run = picked(project, -1, EVEN, POSITIVE, retries=1)
    assert run["step"] == "pick" and "Not positive." in run["text"].split("\n")[0]
    run = project.answer(run, "check", "n=-1", code=3)
    assert run["stop"]["reason"] == "retries-used"


def test_a_business_rule_stops_at_once_and_only_a_person_goes_on(project):
    run = picked(project, 12, SMALL)
    assert list(run["stop"].values()) == ["rejected", "Too large.", "n", "pick", 1]
    for command in ("next", "resolve"):
        refusal = project.json(command, run["ticket"], "override", code=1)
        assert refusal["error"]["code"] == "needs-person"


@pytest.mark.parametrize(
    "words, status, shown",
    [
        (["correct", "n=4"], "waiting", "Use 4."),
        (["correct", "n=20"], "needs_person", "Too large."),
        (["override"], "needs_person", "Odd."),
        (["retry", "--note", "Less."], "waiting", "Less.\nGate `check` rejected"),
        (["fail"], "failed", "Too large."),
        (["abort"], "aborted", ""),
    ],
)
def test_each_answer_to_a_rejection(project, words, status, shown):
    run = project.resolve(picked(project, 13, SMALL, EVEN), *words, code=None)
    assert run["status"] == status and shown in run["text"]


@pytest.mark.parametrize("words", [["override"], ["correct", "n=2"]])
def test_a_note_outlasts_the_gate(project, words):
    ticket = picked(project, 12, SMALL)["ticket"]
    out = project.cli("resolve", ticket, *words, "--note", "Mind it.", person=True).out
    assert out.count("Mind it.") == 1


def test_goto_is_refused_where_it_means_nothing(project):
    run = project.resolve(picked(project, 12, SMALL), "retry", "--goto", "use", code=1)
    assert run["error"]["code"] == "bad-target"


@pytest.mark.parametrize(
    "code, message",
    [
        ("./missing", "No such file"),
        ("kill -9 $$", "signal 9"),
        ("#!/no/such/interpreter\ntrue", "interpreter"),
    ],
)
def test_a_broken_script_fails_closed(project, code, message):
    run = picked(project, 1, code=code)
    assert run["status"] == "needs_person" and message in run["stop"]["message"]


def test_a_transient_failure_repeats_the_gate_and_blames_nothing(project):
    run = picked(project, 1, code="echo >> tries; exit 75", retry_delay=0)
    assert (run["stop"]["reason"], run["stop"]["value"]) == ("retries-used", None)
    assert project.read("tries") == "\n" * 3


def test_a_script_names_the_value_at_fault(project):
    code = 'echo blame=n > "$STATEMARK_OUTPUT"; echo Bad shape.; exit 65'
    run = picked(project, 1, code=code)
    assert run["step"] == "pick" and "Bad shape." in run["text"]


@pytest.mark.parametrize("code, tries", [(75, 2), (1, 1)])
def test_a_script_step_retries_only_transient_failures(project, code, tries):
    text = f"echo >> tries; exit {code}"
    step = script("Try", text, failed="fail", retries=1, retry_delay=0)
    project.add("w", workflow(step, END, FAIL))
    project.json("start", "w", code=4)
    assert project.read("tries") == "\n" * tries


def test_blame_and_correction_reach_through_a_call(project):
    inner = workflow(gate("Small", "end", SMALL), END, inputs={"n": "int"})
    call = section(
        "Check", "call", workflow="inner", with_={"n": "n"}, goto_on_success="use"
    )
    pick = action("Pick", "check", "use", outputs={"n": "int"})
    project.add("inner", inner)
    project.add("w", workflow(pick, call, USE, END))
    run = project.answer(project.json("start", "w"), "check", "n=12", code=3)
    assert (run["stop"]["set_by"], run["stop"]["lag"]) == ("pick", 2)
    assert (
        "--goto" in project.resolve(run, "correct", "n=3", code=1)["error"]["message"]
    )
    run = project.resolve(run, "correct", "n=3", "--goto", "check")
    assert run["stack"] == ["w"] and "Use 3." in run["text"]


def test_a_cause_among_several_steps_is_not_guessed(project):
    first = action("First", "pick", outputs={"m": "int"})
    project.add("w", workflow(first, PICK, gate("Check", "end", "m < n"), END))
    run = project.answer(project.json("start", "w"), "pick", "m=2")
    run = project.answer(run, "check", "n=1", code=3)
    assert run["stop"]["set_by"] is None
    assert project.resolve(run, "retry")["step"] == "pick"


def test_limits_and_errors_are_retried(project):
    pick = action("Pick", "divide", outputs={"n": "int"}, max_visits=1)
    divide = section(
        "Divide", "branch", when=[{"if": "1 / n > 1", "goto": "end"}], otherwise="pick"
    )
    project.add("w", workflow(pick, divide, END))
    run = project.answer(project.json("start", "w"), "divide", "n=0", code=3)
    assert run["stop"]["reason"] == "error"
    run = project.resolve(run, "retry", "n=2", code=3)
    assert run["stop"]["reason"] == "limit"
    assert project.resolve(run, "retry")["step"] == "pick"


def test_a_recorded_answer_is_taken_up_by_a_waiting_resume(project):
    run = picked(project, 12, SMALL)
    project.json("park", "r1")
    with project.spawn("resume", "r1", "--wait", "--json") as waiter:
        try:
            eventually(lambda: project.json("status", "r1")["status"] != "parked")
            project.resolve(run, "override", "--record-only")
            assert json.loads(waiter.communicate(timeout=20)[0])["step"] == "use"
        finally:
            waiter.kill()


def test_resolve_explains_and_asks(project):
    ticket = picked(project, 12, SMALL)["ticket"]
    assert project.cli("resolve", ticket, person=True).code == 130  # no input
    printed = project.cli("resolve", ticket, person=True, stdin="correct\nx\n4\n\n")
    for line in ("Too large.", "→ n (set by pick, 1 step ago): 12", "do `pick` again"):
        assert line in printed.err
    assert "Use 4." in printed.out


def test_a_question_asks_for_its_outputs(project):
    ask = action("Ask", "use", "end", kind="ask_human", outputs={"n": "int"})
    project.add("w", workflow(ask, USE, END))
    ticket = project.json("start", "w", code=3)["ticket"]
    printed = project.cli("resolve", ticket, person=True, stdin="use\n7\n\n")
    assert "Use 7." in printed.out


def test_a_ref_is_fetched_afresh_and_a_summary_names_its_source(project):
    text = 'Read `{{ fetch("case", field="log") }}`.'
    gist = {"gist": {"type": "summary", "of": "case"}}
    steps = action("Read", "use", text=text, outputs=gist), action(
        "Use", "end", text=var("gist")
    )
    inputs = {"case": {"type": "ref", "fetch": "cat"}}
    project.add("w", workflow(*steps, END, inputs=inputs))
    project.write("c1", '{"log": "old"}')
    for bad in ("case=c2", "case=--help"):
        assert project.json("start", "w", bad, code=1)["error"]["code"] == "bad-value"
    run = project.json("start", "w", "case=c1")
    assert "statemark get r1 case --field log" in run["text"]
    project.write("c1", '{"log": "new"}')
    assert project.cli("get", "r1", "case", "--field", "log").out.strip() == "new"
    assert "statemark get r1 case" in project.answer(run, "use", "gist=Short")["text"]
