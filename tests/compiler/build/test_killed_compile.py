"""A killed compile leaves no drafts or workers behind."""

import subprocess

from kit import END, STATEMARK, eventually, workflow
from statemark.scripts.locks import is_locked


def test_the_drafts_of_a_killed_compile_are_removed(project):
    project.add("w", workflow(END))
    project.json("compile")
    for name in ("rfc/.statemark-0123456789ab", ".statemark-notes"):
        project.write(f"generated/{name}", "text")
    project.json("compile")
    left = (project.root / "generated").rglob(".statemark-*")
    assert [each.name for each in left] == [".statemark-notes"]


# Its workers inherit the lock, so that is free only once they have all ended.
KILLED_MIDWAY = """
import fcntl, os, signal
from statemark_compiler.build import artifacts
lock = open("lock", "w")
fcntl.flock(lock, fcntl.LOCK_EX)
os.cpu_count = lambda: 2
jobs = [artifacts.Job(f"{n}.py", "x = 1\\n" * 1000, {"w.md": ""}) for n in range(4)]
artifacts.finish_all(jobs, {}, {}, False, lambda done, *_: done and os.kill(os.getpid(), signal.SIGKILL))
"""


def test_the_workers_of_a_killed_compile_end(project):
    done = subprocess.run(
        [STATEMARK[0], "-c", KILLED_MIDWAY], cwd=project.root, check=False
    )
    assert done.returncode == -9
    eventually(lambda: not is_locked(project.root / "lock"))
