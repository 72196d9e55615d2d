"""Workflows that run otherwise than they read get a warning, on the line to change."""

import pytest
from kit import END, FAIL, action, gate, script, section, var, workflow

OUT = var("out")
PRINT = script("Print", "echo 3", "use", "use", save_stdout_to="out")


def branch(condition, heading="Use", **keys):
    when = [{"if": condition, "goto": "end"}]
    return section(heading, "branch", when=when, otherwise="fail", **keys)


def marked(project, text):
    """Each finding's code, and the line that it points at."""
    project.add("w", text)
    return [(code, text.split("\n")[line - 1]) for code, line in project.findings("w")]


def codes(project, *sections, **keys):
    return [code for code, _ in marked(project, workflow(*sections, **keys))]


@pytest.mark.parametrize(
    "condition, is_trap",
    [
        ("out", True),
        ("not out", True),
        ("len(out) > 0 and out", True),
        ("(1 if out else 2) == 1", True),
        ("all([out, True])", True),
        ("out != ''", False),
        ("(out or 'none') == 'none'", False),
        ("int(out)", False),
    ],
)
def test_printed_text_as_a_condition(project, condition, is_trap):
    found = marked(project, workflow(PRINT, branch(condition), END, FAIL))
    assert [code for code, _ in found] == ["text-as-condition"] * is_trap
    assert all(condition in line for _, line in found)


def test_printed_text_is_followed(project):
    trap = ["text-as-condition"]
    assert codes(project, PRINT, gate("Use", "end", "out"), END) == trap
    copy = section("Use", "set", with_={"copy": "out"}, next="pick")
    assert codes(project, PRINT, copy, branch("copy", "Pick"), END, FAIL) == trap
    call = {"workflow": "callee", "goto_on_success": "end"}
    project.add("callee", workflow(branch("flag"), END, FAIL, inputs={"flag": "str"}))
    passing = section("Use", "call", with_={"flag": "out"}, **call)
    assert codes(project, PRINT, passing, END) == trap
    printing = script("Print", "echo false", save_stdout_to="out")
    project.add("callee", workflow(printing, END, outputs={"out": "str"}))
    call |= {"goto_on_success": "use", "save": {"got": "out"}}
    taking = section("Ask", "call", **call)
    assert codes(project, taking, branch("got"), END, FAIL) == trap
    assert codes(project, PRINT, branch("out", allow=trap), END, FAIL) == []


SHELL = [
    f'[ "{OUT}" = 3 ]',
    f"[ {OUT} = 3 ]",
    f"test 3 = '{OUT}'",
    f'[[ -n x && "{OUT}" == 3 ]]',
    f'[[ "{OUT}" == 3* ]]',
    f"[ \"{OUT}\" = $'3\\n' ]",
    f'[ "{OUT}" = "$OUT" ]',
    f'[ "{OUT}" = "$(echo 3)" ]',
    f'! [ ! "{OUT}" = 3 ]',
    f'x="{OUT}"; [ "$x" = 3 ]',
    f'x={OUT}; [ "$x" = 3 ]',
    f'case "{OUT}" in 3) ;; *) exit 1;; esac',
    f"case {OUT} in 3) ;; *) exit 1;; esac",
    '[ "$OUT" = 3 ]',
    "[ $OUT = 3 ]",
    "[[ ${OUT} = 3 ]]",
    '[[ "$OUT" -eq 3 ]]',
    'OUT=$(echo "$OUT"); [ "$OUT" = 3 ]',
]
PYTHON = [
    f'assert {OUT} == "3"',
    f'assert "{OUT}" in ("3", "4")',
    f'assert {OUT}.strip() == "3"',
    f'assert {OUT} == "3\\n"',
    f'assert "3" in {OUT}',
    'import os; out = os.environ["OUT"]; assert out == "3"',
]


@pytest.mark.parametrize("code", SHELL + PYTHON)
def test_a_line_end_is_reported_just_where_it_fails_the_script(project, code):
    language = "bash" if code in SHELL else "python3"
    use = script(
        "Use",
        f"# Is it 3?\n{code}",
        "end",
        "fail",
        language=language,
        env={"OUT": "out"},
    )
    found = marked(project, workflow(PRINT, use, END, FAIL))
    fails = project.json("start", "w", code=None)["status"] == "failed"
    assert found == [("line-end", code)] * fails


def test_a_line_end_elsewhere(project):
    assert codes(project, PRINT, branch("out == '3\\n'"), END, FAIL) == ["line-end"]
    number = script("Use", f'[ "{OUT}" -eq 3 ]')
    assert codes(project, PRINT, number, END) == ["line-end"]
    assert codes(project, PRINT.replace("echo", "printf"), number, END) == []
    copy = section("Use", "set", with_={"copy": "out"}, next="test")
    test = script("Test", f'[ "{var("copy")}" = 3 ]', "end", "fail")
    assert codes(project, PRINT, copy, test, END, FAIL) == []
    assert project.json("start", "w")["status"] == "finished"


def test_an_older_value(project):
    def count(failed):
        return script("Count", f"count {var('n')}", "use", failed, outputs={"n": "int"})

    rest, head = (branch("n == 0"), END, FAIL), {"inputs": {"n": "int"}}
    [(code, line)] = marked(project, workflow(count("use"), *rest, **head))
    assert code == "older-value" and "n == 0" in line
    assert codes(project, count("fix"), action("Fix", "use"), *rest, **head) == [code]
    assert codes(project, count("fix"), action("Fix", "count"), *rest, **head) == []
    anew = action("Fix", "use", outputs={"n": "int"})
    assert codes(project, count("fix"), anew, *rest, **head) == []
    assert codes(project, count("use"), *rest, **head, allow=[code]) == []


@pytest.mark.parametrize(
    "text, found",
    [
        ("Spare these.\n---", [("accidental-heading", "---")]),
        ("Spare the billing tables\n---", [("accidental-heading", "---")]),
        ("One\ntwo\n-----", [("accidental-heading", "-----")]),
        ("Spare these.\n===", [("bad-structure", "===")]),
        ("Spare these.\n\n---", []),
        ("Notes\n---", []),
        ("Why this step exists\n--------------------", []),
    ],
)
def test_a_rule_under_a_sentence(project, text, found):
    steps = (action("Work", "end"), f"{text}\nMore.", END)
    assert marked(project, workflow(*steps)) == found
    allowing = action("Work", "end", allow=["accidental-heading"])
    assert "accidental-heading" not in codes(project, allowing, *steps[1:])


@pytest.mark.parametrize(
    "language, code, is_known",
    [
        ("console", "true", False),
        ("text", "true", False),
        ("bsah", "true", False),
        ("text", "#!/bin/sh\ntrue", True),
        ("python3.12", "pass", True),
        ("js", "1", True),
    ],
)
def test_an_unknown_interpreter(project, language, code, is_known):
    found = marked(project, workflow(script("Run", code, language=language), END))
    fence = f"```{language} statemark script"
    assert found == ([] if is_known else [("unknown-interpreter", fence)])


@pytest.mark.parametrize("shown", [True, False])
def test_what_a_person_has_approved_is_not_detected_late(project, shown):
    assert codes(
        project,
        action("Plan", "ask", outputs={"n": "int"}),
        action("Ask", "build", kind="ask_human", text=var("n") * shown),
        action("Build", "check", text=var("n")),
        gate("Check", "end", "n > 0"),
        END,
    ) == ([] if shown else ["late-detection"])
