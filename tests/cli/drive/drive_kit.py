"""What the tests of `drive` share."""

import json
import shlex
import sys

import pytest
from kit import REPOSITORY

STAND_IN = shlex.join([sys.executable, "-S", f"{REPOSITORY}/tests/stand_in_agent.py"])
AGENT = ("--agent", f"{STAND_IN} command")
END_IT = {"choice": "end"}


@pytest.fixture(autouse=True, name="programs")
def only_stand_ins(tmp_path, monkeypatch):
    """The only folder on PATH, so that no real agent can be found."""
    folder = tmp_path / "programs"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("CODEX_HOME", str(folder))
    return folder


def play(project, *moves):
    project.write("moves.json", json.dumps(moves))


def calls(project):
    return [json.loads(line) for line in project.read("calls.jsonl").splitlines()]


def install(programs, name):
    (programs / name).write_text(f'#!/bin/sh\nexec {STAND_IN} {name} "$@"\n')
    (programs / name).chmod(0o755)
    for needed in ("bwrap", "socat"):  # by Claude Code's sandbox
        (programs / needed).write_text("#!/bin/sh\n")
        (programs / needed).chmod(0o755)


def after(call, flag):
    return call["arguments"][call["arguments"].index(flag) + 1]
