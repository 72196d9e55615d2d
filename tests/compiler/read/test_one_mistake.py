"""A mistake in a file gets one diagnostic, on its line, with a useful hint."""

import pytest
from kit import END, FAIL, action, script, section, var, workflow


def only_finding(project):
    """The one diagnostic's code, the text of its line, and its hint."""
    (found,) = project.json("check", code=1)["diagnostics"]
    lines = (project.root / found["file"]).read_bytes().splitlines()
    return found["code"], lines[found["line"] - 1].decode("latin-1"), found["hint"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_bad_byte_is_reported_on_its_line(project, line_end):
    text = workflow(action("A", "end", text="Café"), END)
    project.add("w", text.replace("\n", line_end).encode("latin-1"))
    assert only_finding(project)[:2] == ("bad-encoding", "Café")


def test_a_python_boolean_in_toml_gets_the_right_spelling(project):
    text = workflow(action("A", "end", irreversible=False), END)
    project.add("w", text.replace("false", "False"))
    assert "lower case: false" in only_finding(project)[2]


def test_a_repeated_json_key_is_reported_at_the_second(project):
    block = '{\n"kind": "output",\n"next": "a",\n"next": "end"\n}'
    project.add("w", workflow(f"## A\n\n```json statemark\n{block}\n```", END))
    assert only_finding(project)[:2] == ("bad-config", '"next": "end"')


def test_a_goto_in_place_of_next_is_one_mistake(project):
    project.add("w", workflow(action("A", "end", kind="output"), END))
    assert only_finding(project)[0] == "misplaced-goto"


def test_a_script_fence_that_lacks_its_last_word_is_told_so(project):
    text = workflow(script("A", "true"), END)
    project.add("w", text.replace("statemark script", "statemark"))
    assert "`bash statemark script`" in only_finding(project)[2]


def call(heading, following, **keys):
    return section(heading, "call", goto_on_success=following, **keys)


def test_a_workflow_name_in_workflow_from_points_to_the_right_key(project):
    project.add("w", workflow(call("A", "end", workflow_from="review"), END))
    assert 'workflow = "review"' in only_finding(project)[2]


USES = {
    "workflow_from": call("Use", "end", workflow_from="x"),
    "arithmetic": script("Use", f"echo $(( {var('x')} + 1 ))"),
    "fetch": action("Use", "end", text='{{ fetch("x") }}'),
}

SOURCES = {
    "saved": (call("A", "use", workflow_from="w", save={"x": "y"}), "type-mismatch"),
    "null": (section("A", "set", with_={"x": "None"}, next="use"), "type-mismatch"),
    "no callee": (call("A", "use", workflow="no", save={"x": "y"}), "unknown-workflow"),
    "syntax": (section("A", "set", with_={"x": "1 +"}, next="use"), "bad-expression"),
    "no name": (section("A", "set", with_={"x": "z"}, next="use"), "bad-expression"),
    "bad type": (action("A", "use", outputs={"x": "wrong"}), "bad-config"),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("source", SOURCES)
def test_undeclared_json_is_checked_unless_a_mistake_made_it(project, source, use):
    step, code = SOURCES[source]
    project.add("w", workflow(step, USES[use], END, inputs={"w": "workflow"}))
    assert only_finding(project)[0] == code


@pytest.mark.parametrize(
    "steps",
    [
        [section("A", "output", afterwards="end")],
        [section("A", "output", next="end", goto_on_timeout="end")],
        [
            action("A", "b", gives={"n": "int"}),
            section("B", "set", with_={"m": "n"}, next="end"),
        ],
        [section("A", "gate", next="end", tests=[{"require": "1 < 2"}])],
        [script("A", "true", goto_on_crash="fail"), FAIL],
    ],
)
def test_an_unknown_key_is_one_error(project, steps):
    project.add("w", workflow(*steps, END))
    assert [code for code, _ in project.findings()] == ["unknown-key"]


def test_an_unknown_key_names_what_is_missing_and_hides_nothing_else(project):
    wrong = section("B", "set", with_={"m": "absent"}, next="end")
    project.add("w", workflow(section("A", "output", afterwards="end"), END))
    assert "needs `next`" in project.json("check", code=1)["diagnostics"][0]["hint"]
    stray = section("A", "output", next="b", colour="red")
    project.add("w", workflow(stray, wrong, END))
    assert [code for code, _ in project.findings()] == ["unknown-key", "bad-expression"]
