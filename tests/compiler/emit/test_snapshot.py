"""The whole text of a module with every kind of step.

After a deliberate change, write it anew and read the diff:

    UPDATE_SNAPSHOT=1 .venv/bin/python -m pytest tests/compiler/emit/test_snapshot.py
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import statemark as sm
from kit import END, workflow
from statemark.model.workflow import Step

FOLDER = Path(__file__).with_name("snapshot")


@pytest.fixture
def machine(project):
    project.add("every_kind", (FOLDER / "every_kind.md").read_bytes())
    project.add("restock", workflow(END, inputs={"line": "str"}))
    return project.module("every_kind").MACHINE


def test_the_module_is_as_recorded(project, machine):
    exported = (getattr(sm, name) for name in sm.__all__)
    kinds = {
        each for each in exported if isinstance(each, type) and issubclass(each, Step)
    }
    assert set(map(type, machine.workflow.steps.values())) == kinds

    recorded = FOLDER / "every_kind.py.txt"
    written = (project.root / "generated/every_kind.py").read_text(encoding="utf-8")
    if os.environ.get("UPDATE_SNAPSHOT"):
        recorded.write_text(written, encoding="utf-8")
    assert written == recorded.read_text(encoding="utf-8")


def test_the_docstring_has_a_line_for_each_transition(machine):
    rows = [line.split() for line in machine.__doc__.splitlines() if " -> " in line]
    assert [(row[0], row[row.index("->") + 1]) for row in rows] == [
        (step.id, edge.target)
        for step in machine.workflow.steps.values()
        for edge in step.edges()
    ]


@pytest.mark.parametrize("tool", ["ruff check --ignore-noqa", "mypy --strict"])
def test_the_module_passes(project, machine, tool):
    command = [sys.executable, "-m", *tool.split(), "generated"]
    done = subprocess.run(
        command, check=False, cwd=project.root, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
