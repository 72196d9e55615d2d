"""`start` and `drive` show the warnings of a workflow and of its callees, once."""

import pytest
from kit import END, action, section, workflow
from statemark_cli.agents.mcp_server import perform
from statemark_cli.service.settings import Settings

WARNING = "workflows/inner.md:15:1: warning[unreachable-step]"


@pytest.fixture(autouse=True)
def workflows(project):
    project.add("inner", workflow(action("A", "end"), action("Orphan", "end"), END))
    calls = (
        section(name, "call", workflow="inner", goto_on_success=following)
        for name, following in (("One", "two"), ("Two", "end"))
    )
    project.add("w", workflow(*calls, END))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_start_shows_them_once_and_later_commands_do_not(project, is_compiled):
    if is_compiled:
        project.json("compile")
        assert project.json("compile", "--check")["changed"] == []
    printed = project.cli("start", "w")
    assert printed.err.count(WARNING) == 1 and "warning" not in printed.out
    assert project.cli("next", "r1.1", "end").err == ""
    assert project.cli("start", "w", "--under", "r1.2").err.count(WARNING) == 1


def test_drive_shows_them(project):
    printed = project.cli("drive", "w", "--agent", """echo '{"choice": "end"}'""")
    assert (printed.code, printed.err.count(WARNING)) == (0, 1)


def test_mcp_tells_them(project, monkeypatch):
    monkeypatch.chdir(project.root)
    document, text = perform(Settings(), "start", {"name": "w"})
    assert WARNING in document["advice"] and text.count(WARNING) == 1


def test_a_warning_that_was_allowed_since_is_not_shown(project):
    project.json("compile")
    project.write("statemark.toml", 'allow = ["unreachable-step"]')
    assert project.cli("start", "w").err == ""
