"""The commands where Python has no POSIX modules, as on Windows."""

import json
import subprocess
import sys

import pytest
from kit import END, action, script, workflow

MAIN = """
import signal, sys
sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pty"]))
del signal.pthread_sigmask, signal.SIGHUP
from statemark_cli.__main__ import main
main()
"""


@pytest.fixture
def run(project):
    project.add("w", workflow(action("Work", "try"), script("Try", "true"), END))
    return lambda command: subprocess.run(
        [sys.executable, "-c", MAIN, *command.split()],
        cwd=project.root,
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("--help", "drive"),
        ("check", "Checked 1 workflow"),
        ("compile", "Compiled 1 workflow"),
        ("list", "A sample."),
        ("show w", "## Work"),
        ("init", "statemark.toml"),
        ("guide", "statemark next"),
        ("diff --json", '"workflow": "w"'),
    ],
)
def test_building_works(project, run, command, said):
    if command.startswith("diff"):
        author = "-c user.name=test -c user.email=test@example.com"
        for git in ("init -q", f"{author} commit -q --allow-empty -m first"):
            subprocess.run(["git", *git.split()], cwd=project.root, check=True)
    done = run(command)
    assert done.returncode == 0 and said in done.stdout, done.stderr


@pytest.mark.parametrize(
    "command",
    ["start w", "next r1.1 try", "status", "log r1", "report", "drive w --agent true"],
)
def test_a_command_that_needs_posix_says_so(run, command):
    done = run(f"{command} --json")
    assert done.returncode == 1
    assert json.loads(done.stdout)["error"]["code"] == "needs-posix"
