"""A wrong setting is reported on its line."""

import pytest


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


def test_the_state_folder_cannot_be_a_workflow_folder(project):
    project.write("statemark.toml", '# Ours\nstate_dir = "workflows"')
    assert project.findings() == [("bad-config", 2)]
