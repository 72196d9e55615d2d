"""A caller's brief is part of the instruction of its callee's irreversible agent step."""

import pytest
from kit import config, var

ASK = f"## Ask\n{config(kind='ask_human')}\n"


def plain(*parts):
    return "\n\n".join(["# T", config(steps="##", inputs={"to": "str"}), *parts])


@pytest.mark.parametrize(
    "before, question, found",
    [
        ("", "Go?", ["unchecked-value"]),
        (ASK + var("to"), "Go?", []),
        ("", var("to"), []),
    ],
)
def test_a_value_that_only_the_brief_shows(project, before, question, found):
    for name, callee, brief in ("w", "mid", f"Pay {var('to')}."), ("mid", "pay", ""):
        call = config(kind="call", workflow=callee, **{"with": {"to": "to"}})
        project.add(name, plain(brief, before * bool(brief), f"## Call\n{call}"))
    project.add(
        "pay", plain(ASK + question, f"## Pay\n{config(irreversible=True)}\nPay.")
    )
    diagnostics = project.json("check", code=len(found))["diagnostics"]
    assert [each["code"] for each in diagnostics] == found
