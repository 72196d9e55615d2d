"""What a run makes of a script's end: its failure, and the outputs that it wrote."""

from types import SimpleNamespace as Handlers

import pytest
from kit import END, FAIL, action, script, var, workflow

LOUD = "echo out; echo err >&2; exit 3"


def test_a_failure_says_why_in_the_text_the_json_and_the_log(project):
    project.add("w", workflow(script("S", "absent_tool", failed="fail"), END, FAIL))
    assert "absent_tool: command not found" in project.cli("start", "w").out
    run = project.json("status", "r1")
    (failure,) = run["failures"]
    assert (failure["step"], failure["code"], run["messages"]) == ("s", 127, [])
    assert "absent_tool: command not found" in project.cli("log", "r1").out


@pytest.mark.parametrize(
    "shown, outputs",
    [((), ["out\nerr"]), (("o",), ["err"]), (("e",), ["out"]), (("o", "e"), [])],
)
def test_what_the_next_step_shows_is_not_shown_twice(project, shown, outputs):
    fails = script("S", LOUD, failed="fix", save_stdout_to="o", save_stderr_to="e")
    fix = action("Fix", "end", text=" ".join(["Fix.", *map(var, shown)]))
    project.add("w", workflow(fails, fix, END))
    run = project.json("start", "w")
    assert [each["output"] for each in run["failures"]] == outputs
    assert project.answer(run, "end")["failures"] == []


def test_a_handler_is_told_of_the_last_few_failures(project):
    fails = script("S", LOUD, failed="s", max_visits=5, goto_on_exhausted="fix")
    project.add("w", workflow(fails, action("Fix", "end"), END))
    prompts = []
    handlers = Handlers(fix=lambda step: prompts.append(step.prompt) or "end")
    project.module("w").W().run(handlers)
    assert prompts[0].count("`s` failed with exit 3") == 3
    assert "2 earlier failures" in prompts[0]


def written(project, text):
    project.write("text", text)
    write = 'cat text > "$STATEMARK_OUTPUT"'
    step = script("S", write, "wait", "fail", outputs={"a": "str"})
    project.add("w", workflow(step, action("Wait", "end"), END, FAIL))
    return project.json("start", "w", code=None)


@pytest.mark.parametrize(
    "text, value",
    [
        ("a<<END\none\n\na=2\n END\nEND\n", "one\n\na=2\n END"),
        ("a<<EOF\r\nx\r\nEOF\r\n", "x"),
        ("a<<q+/8=\nx\nq+/8=", "x"),
        ("a<<'END'\nEND", ""),
        ("a=1<<2\n", "1<<2"),
    ],
)
def test_an_output_of_several_lines(project, text, value):
    assert written(project, text)["messages"] == []
    assert project.json("get", "r1", "a")["value"] == value


def test_lines_that_are_never_ended_are_refused(project):
    run = written(project, "a<<END\nx\n")
    assert run["step"] == "fail" and "no line 'END'" in run["messages"][0]["text"]


@pytest.mark.parametrize("text", ["a=1\na=2\n", '{"a": "1", "a": "2"}'])
def test_the_last_of_two_equal_names_wins_with_a_notice(project, text):
    assert (
        "`a` to $STATEMARK_OUTPUT 2 times"
        in written(project, text)["messages"][0]["text"]
    )
    assert project.json("get", "r1", "a")["value"] == "2"
