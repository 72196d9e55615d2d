"""Workflows that run otherwise than they read get a warning, on the line to change."""

import pytest
from kit import END, action, gate, script, var, workflow


def marked(project, text):
    """Each finding's code, and the line that it points at."""
    project.add("w", text)
    return [(code, text.split("\n")[line - 1]) for code, line in project.findings("w")]


def codes(project, *sections, **keys):
    return [code for code, _ in marked(project, workflow(*sections, **keys))]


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
