"""Shell completion, asked for as the shells ask."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest
from kit import END, action, workflow
from statemark_cli.completion import SOURCES
from statemark_cli.main import cli


def in_bash(project, line):
    """Load the script as the manual says, and call the function that Tab calls."""
    words = shlex.join(["statemark", *line.split(" ")])
    script = f"""
        eval "$(_STATEMARK_COMPLETE=bash_source statemark 2>/dev/null)"
        COMP_WORDS=({words}) COMP_CWORD={line.count(" ") + 1}
        _statemark_completion statemark
        echo "${{COMPREPLY[@]}}"
    """
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=project.root,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stderr == ""
    return done.stdout.split()


@pytest.fixture
def started(project):
    """r1 waits, and r2 has ended."""
    project.add("ask", workflow(action("Ask", "end"), END))
    project.add("brief", workflow(END))
    project.add("a $(name)", workflow(END))
    project.add("notes", "# Not a workflow\n")
    project.json("start", "ask")
    project.json("start", "brief")
    return project


@pytest.mark.parametrize(
    "line, offered",
    [
        ("sta", ["start", "status"]),
        ("start ", ["ask", "brief"]),
        ("check ask b", ["brief"]),
        ("park ", ["r1"]),
        ("log ", ["r1", "r2"]),
        ("next ", ["r1.1"]),
        ("resolve ", []),
        ("next r1.1 ", ["end"]),
        ("next r1.7 ", []),
        ("next nonsense ", []),
    ],
)
def test_bash_offers(started, line, offered):
    assert in_bash(started, line) == offered


def test_the_settings_file_is_the_one_named(project):
    project.write("other/statemark.toml", "")
    project.write("other/workflows/far.md", workflow(END))
    assert in_bash(project, "--config other/statemark.toml start ") == ["far"]


def test_completion_creates_nothing(project):
    before = set(project.root.rglob("*"))
    assert in_bash(project, "next ") == []
    assert set(project.root.rglob("*")) == before


def test_broken_settings_offer_nothing(project):
    project.write("statemark.toml", "[")
    assert in_bash(project, "start ") == []


@pytest.mark.parametrize("shell, current", [("zsh", "2"), ("fish", "")])
def test_other_shells_get_an_answer(started, shell, current):
    asking = {
        "_STATEMARK_COMPLETE": f"{shell}_complete",
        "COMP_WORDS": "statemark next ",
        "COMP_CWORD": current,
    }
    assert "r1.1" in started.spawn(env=os.environ | asking).communicate()[0]


def test_each_source_names_a_real_parameter():
    for name, sources in SOURCES.items():
        command = cli.get_command(click.Context(cli), name)
        assert set(sources) <= {each.name for each in command.params}, name
