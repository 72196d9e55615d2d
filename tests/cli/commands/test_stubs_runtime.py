"""What `statemark stubs` writes needs no installed runtime where one is vendored."""

import subprocess
import sys

from kit import END, action, workflow


def test_stubs_import_with_a_vendored_runtime_alone(project):
    project.add("a", workflow(action("Work", "end"), END))
    project.json("compile", "--vendor-runtime")
    project.json("stubs", "a", "mine.py")
    code = "import mine; assert mine.WorkRequest.__module__.startswith('generated.')"
    subprocess.run([sys.executable, "-S", "-c", code], cwd=project.root, check=True)
