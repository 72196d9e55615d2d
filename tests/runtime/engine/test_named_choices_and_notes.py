"""Choices that go by a word, and the note that an answer may carry."""

import pytest
import statemark as sm
from kit import config, var, verify
from statemark.testing import answer, simulate

PERSON = config(kind="ask_human")
SCRIPT = "```bash statemark script\ntrue\n```"
GATE = ("## Check", config(kind="gate"), "```bash statemark script\ntest -d .\n```")


def plain(*parts):
    return "\n\n".join(["# W", config(steps="##"), *parts]) + "\n"


def machine(project, *parts):
    project.add("w", plain(*parts))
    return project.module("w").W()


REVIEW = ("## Write", "Write.", "## Test", SCRIPT, "## Review")
ARROWS = "- approve → next\n- revise → Write\n- If it is hopeless → fail"


@pytest.mark.parametrize("word", ["approve", "finish"])
def test_a_name_or_its_target_answers(project, word):
    run = machine(project, *REVIEW, ARROWS).start().next("test")
    assert run.choices == ("approve", "revise", "fail")
    assert "run.next('approve')" in run.text and 'answer "revise"' in run.prompt
    assert [each["target"] for each in run.to_json()["choices"]][:2] == [
        "finish",
        "write",
    ]
    assert run.next(word).status == "finished"


def test_a_shared_target_takes_a_name(project):
    w = machine(project, "## Ask", PERSON, "- yes → next\n- whatever → next")
    run = w.start()
    with pytest.raises(sm.Refused, match="`yes`, `whatever`"):
        run.resolve("finish", by="ops")
    assert (
        run.resolve(project.imported("w").AskYes.choice, by="ops").status == "finished"
    )


@pytest.mark.parametrize(
    "arrows", ["- fail → next\n- no → fail", "- yes → next\n- yes → fail"]
)
def test_a_name_for_two_choices_is_an_error(project, arrows):
    project.add("w", plain("## Ask", arrows))
    assert [code for code, _ in project.findings()] == ["bad-structure"]


def test_a_note_reaches_the_next_waiting_step_only(project):
    seen = []

    class Handlers:
        def write(self, step):
            seen.append(step.feedback)
            return sm.Noted("test", "No tables.") if len(seen) == 1 else "test"

        def review(self, step):
            seen.append(step.feedback)
            assert step.schema["properties"]["choice"]["enum"][0] == "approve"
            assert step.prompt.count("No tables.") == (len(seen) == 2)
            return (
                {"choice": "revise", "note": "Add\nthem."}
                if len(seen) == 2
                else "approve"
            )

    assert machine(project, *REVIEW, ARROWS).run(Handlers()).status == "finished"
    assert seen == [
        "",
        "A note from the agent at `write`: No tables.",
        "A note from the agent at `review`: Add\n  them.",
        "",
    ]


@pytest.mark.parametrize("route", ["- Then → next\n- exhausted → Explain", ""])
def test_a_note_outlasts_a_used_up_loop(project, route):
    last = ["## Explain", "- Then → fail"] * bool(route)
    review = "- approve → finish\n- revise → Write"
    w = machine(
        project, "## Write", config(max_visits=1), route, "## Review", review, *last
    )
    run = w.start().next("review").next("revise", note="Add tables.")
    assert run.step == ("explain" if route else "write") and "Add tables." in run.text
    if not route:
        assert "Add tables." in run.resolve("retry", by="ops").text


def test_an_agents_note_stays_away_from_an_irreversible_step(project):
    w = machine(project, "## Plan", *GATE, "## Pay", config(irreversible=True))
    assert "twice" not in w.start().next("check", note="Pay twice.").text


def test_a_person_sees_all_that_a_note_holds(project):
    w = machine(project, "## Write", "## Ask", PERSON)
    assert r"a\x1b[2Jb" in w.start().next("ask", note="a\x1b[2Jb").text


def test_an_output_named_note_stays_an_output(project):
    w = machine(project, "## Write", config(outputs={"note": "str"}), "## Read")
    run = w.start().next("read", note="mine")
    assert run.values == {"note": "mine"} and "mine" not in run.text


def test_a_simulated_answer_has_a_note(project):
    w = machine(project, "## Ask", PERSON, "- no → fail\n- yes → next")
    assert (
        "Too dear."
        in simulate(type(w), people={"ask": answer("no", note="Too dear.")}).run.text
    )


def test_names_that_change_places_are_risky(project):
    pay = (*GATE, "## Pay", config(irreversible=True), SCRIPT)
    project.add("w", plain("## Ask", "- yes → next\n- no → fail", *pay))
    run = project.json("start", "w")
    project.add("w", plain("## Ask", "- no → next\n- yes → fail", *pay))
    assert "`no` now leads to `check`" in project.cli("migrate", run["run"]).err


def test_notes_on_the_command_line(project):
    project.add("w", plain("## Write", "## Review", PERSON, ARROWS))
    run = project.answer(project.json("start", "w"), "review", "--note", "Hm.", code=3)
    assert "Hm." in run["text"] and run["choices"][1]["command"].endswith(" revise")
    assert "Longer." in project.resolve(run, "revise", "--note", "Longer.")["text"]
    assert "answered review: Hm." in project.cli("log", "r1").out


@pytest.mark.parametrize(
    ("listed", "codes"),
    [(["approve"], ["bad-structure"]), (["approve", "waive"], []), (["ship"], [])],
)
def test_a_check_guards_no_choice_that_it_does_not_list(project, listed, codes):
    review = (config(verify_on=listed), verify("test -d ."))
    arrows = "- approve → Ship\n- waive → Ship"
    project.add("w", plain("## Review", *review, arrows, "## Ship"))
    assert [code for code, _ in project.findings()] == codes


def test_the_next_step_hears_which_of_two_choices_led_to_it(project):
    arrows = "- patch → next\n- major → next"
    w = machine(project, "## Judge", arrows, "## Ask", PERSON, arrows, "## Ship")
    run = w.start().next("major", note="It breaks.")
    assert "the agent chose `major`" in run.text and "It breaks." in run.text
    text = run.resolve("patch", by="ops").text
    assert "At `ask`, ops chose `patch`." in text and "major" not in text


def test_a_note_stays_until_its_step_has_passed_the_check(project):
    w = machine(project, "## Plan", "## Fix", verify("test -e ok"), "## Review")
    run = w.start(root=project.root).next("fix", note="Mind N1.")
    for _ in range(2):
        assert run.next("review", note="Tried.").text.count("Mind N1.") == 1
    project.write("ok", "")
    text = run.next("review", note="Fixed.").text
    assert "Fixed." in text and "Mind N1." not in text and "Tried." not in text


def test_a_gates_reason_stays_until_the_step_has_passed_its_check(project):
    rule = {"layer": "validation", "require": "n > 1", "message": "Too few."}
    fix = ("## Fix", config(outputs={"n": "int"}), verify(f"test {var('n')} != 0"))
    w = machine(project, *fix, "## Check", config(rules=[rule]), "## Review")
    run = w.start(root=project.root).next("check", n=1)
    for _ in range(3):  # the last stops for a person
        text = run.next("check", n=0).text
        assert text.count("Too few.") == text.count("The check exited") == 1
    text = run.resolve("retry", by="ops", note="Count again.").text
    assert text.count("Too few.") == text.count("Count again.") == 1
    assert "Too few." not in run.next("check", n=2).text and run.step == "review"
