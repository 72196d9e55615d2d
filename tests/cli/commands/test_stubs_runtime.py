"""Under which name `statemark stubs` imports a vendored runtime."""

import subprocess
import sys

import pytest
from kit import END, action, workflow


@pytest.mark.parametrize(
    ("other", "imported"),
    [("b", "statemark_runtime"), ("statemark_runtime/b", "_statemark")],
)
def test_it_takes_the_public_name_unless_a_workflow_has_it(project, other, imported):
    for name in ("a", other):
        project.add(name, workflow(action("Work", "end"), END))
    project.json("compile", "--vendor-runtime")
    project.json("stubs", "a", "mine.py")
    assert f"from generated import {imported} as sm\n" in project.read("mine.py")
    argv = [sys.executable, "-S", "-c", "import mine; mine.sm.Request"]
    subprocess.run(argv, cwd=project.root, check=True)
