"""Small promises of the format: the right line, a useful hint and no follow-on noise."""

import subprocess
import sys
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import END, action, script, section, var, workflow
from statemark import Refused
from statemark.project import settings


def only_finding(project):
    """The one diagnostic's code, the text of its line, and its hint."""
    (found,) = project.json("check", code=1)["diagnostics"]
    lines = (project.root / found["file"]).read_bytes().splitlines()
    return found["code"], lines[found["line"] - 1].decode("latin-1"), found["hint"]


@pytest.mark.parametrize(
    "file, text, line, hint",
    [
        ("statemark.toml", '[temporal]\ntls_ca = "a"\ntls = 1', "tls = 1", ""),
        ("statemark.toml", 'output_dir = "a"\ndir = 1', "dir = 1", "output_dir"),
        ("statemark.toml", 'temporal = "a"', 'temporal = "a"', "is a table"),
        ("statemark.toml", "[tool.statemark]", "[tool.statemark]", "pyproject.toml"),
        ("pyproject.toml", "[tool]\nstatemark = 1", "statemark = 1", ""),
    ],
)
def test_a_wrong_setting_is_reported_on_its_line(project, file, text, line, hint):
    project.write(file, text)
    _, found_line, found_hint = only_finding(project)
    assert found_line == line and hint in (found_hint or "")


def test_a_pyproject_with_no_table_of_tools_is_left_alone(project):
    project.write("pyproject.toml", "tool = 1  # not for statemark")
    assert project.findings() == []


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


def test_a_loop_over_an_empty_list_passes_mypy(project):
    when = [{"if": "all(x for x in [])", "goto": "end"}]
    project.add("w", workflow(section("A", "branch", when=when, otherwise="end"), END))
    project.json("compile")
    command = [sys.executable, "-m", "mypy", "--strict", "generated"]
    done = subprocess.run(
        command, check=False, cwd=project.root, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


def test_the_state_folder_cannot_be_a_workflow_folder(project):
    project.write("statemark.toml", '# Ours\nstate_dir = "workflows"')
    assert project.findings() == [("bad-config", 2)]


@given(
    st.lists(
        st.from_regex(
            r'[ab] = (true|0?1|"[a. \\\\]{0,2}"|\[("a"(, ?)?){0,2}\])|#.?| ?',
            fullmatch=True,
        ),
        max_size=3,
    )
)
def test_plain_settings_read_as_toml_reads_them(lines):
    text = "\n".join(line for line in lines if line.isprintable())
    try:
        expected = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        with pytest.raises(Refused):
            settings._parse("statemark.toml", text)
    else:
        assert settings._parse("statemark.toml", text) == expected
