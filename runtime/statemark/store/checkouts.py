"""Work in git checkouts that deleting a folder would lose."""

import os
import subprocess
from pathlib import Path

# A hook's, which would point git at another repository.
_LOCAL_VARIABLES = ("GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


def unsaved_work(folder: str) -> str | None:
    """Describe the first such work below the folder. Links are not followed."""
    for place, folders, files in () if os.path.islink(folder) else os.walk(folder):
        marker = Path(place, ".git")
        if ".git" in folders:
            folders.remove(".git")
        # Some caches hold an empty `.git`, to keep git from looking further up.
        elif ".git" not in files or not marker.exists() or not marker.stat().st_size:
            continue
        try:
            problem = _unsaved_in(Path(place), Path(folder))
        except (OSError, subprocess.CalledProcessError):
            problem = "that git can't read"
        if problem:
            return f"a git checkout {problem} ({place})"
    return None


def _unsaved_in(checkout: Path, folder: Path) -> str | None:
    if _git(checkout, "status", "--porcelain", "--untracked-files=normal"):
        return "with uncommitted work"
    repository = checkout / _git(checkout, "rev-parse", "--git-common-dir")
    if repository.resolve().is_relative_to(folder.resolve()):
        refs = ["--branches", "--glob=refs/stash*", "--not", "--remotes"]
    else:  # a linked worktree, whose branches outlast it
        refs = ["--not", "--branches", "--tags", "--remotes"]
    if _git(checkout, "rev-list", "-1", "--ignore-missing", "HEAD", *refs, "--"):
        return "with commits that exist nowhere else"
    return None


def _git(checkout: Path, *arguments: str) -> str:
    env = {key: each for key, each in os.environ.items() if key not in _LOCAL_VARIABLES}
    command = ["git", "--no-optional-locks", "--git-dir=.git", "--work-tree=."]
    done = subprocess.run(
        [*command, "-c", "core.fsmonitor=", *arguments],
        cwd=checkout,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
    )
    return os.fsdecode(done.stdout).strip()
