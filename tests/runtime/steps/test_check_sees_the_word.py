"""A check's script gets the text that the action after it will get."""

import pytest
from kit import END, action, gate, script, var, verify, workflow

ACT = script("Act", f"echo {var('db')} > acted", irreversible=True)
CHECKS = {
    "quoted": (f'[[ "{var("db")}" != prod ]]', "bash", {}),
    "env": ('[[ "$DB" != prod ]]', "bash", {"env": {"DB": "db"}}),
    "python": (f'assert {var("db")} != "prod"', "python", {}),
}


@pytest.mark.parametrize("is_gate", [False, True])
@pytest.mark.parametrize("code, language, keys", CHECKS.values(), ids=CHECKS)
@pytest.mark.parametrize("given, acted", [("prod\n", ""), ("test\n", "test\n")])
def test_a_line_end_gets_no_value_past(
    project, is_gate, code, language, keys, given, acted
):
    outputs = {"db": "str"}
    if is_gate:
        check = gate("Check", "act", code=code, language=language, **keys)
        steps = [action("Pick", "check", outputs=outputs), check]
    else:
        text = verify(code, language)
        steps = [action("Pick", "act", text=text, outputs=outputs, **keys)]
    project.add("w", workflow(*steps, ACT, END))
    project.write("name", given)
    run = project.json("start", "w")
    project.answer(run, run["choices"][0]["target"], "db=@name", code=None)
    assert project.read("acted") == acted


def test_a_document_keeps_its_last_line_end(project):
    check = gate("Check", "end", code=f'printf %s "{var("patch")}" | cmp - given')
    declared = {"patch": "str"}
    project.add("w", workflow(check, END, inputs=declared, outputs=declared))
    project.write("given", "one\ntwo\n")
    assert project.json("start", "w", "patch=@given")["status"] == "finished"
