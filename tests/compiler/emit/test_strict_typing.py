"""Generated expressions pass a strict type checker."""

import subprocess
import sys

from kit import END, section, workflow


def test_a_loop_over_an_empty_list_passes_mypy(project):
    when = [{"if": "all(x == 1 for x in [])", "goto": "end"}]
    project.add("w", workflow(section("A", "branch", when=when, otherwise="end"), END))
    project.json("compile")
    command = [sys.executable, "-m", "mypy", "--strict", "generated"]
    done = subprocess.run(
        command, check=False, cwd=project.root, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
