"""Ask git about the project's repository. Nothing here changes it."""

import os
import subprocess
from pathlib import Path

from statemark import Refused


class GitFailed(Refused):
    def __init__(self, reason: str) -> None:
        super().__init__("no-git", reason)


def git(folder: Path, *arguments: str, check: bool = True) -> bytes:
    """Return git's output. If git fails, raise `GitFailed`, or with no `check` return nothing."""
    command = ["git", "--no-optional-locks", "--literal-pathspecs", *arguments]
    try:
        return subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        ).stdout
    except subprocess.CalledProcessError as error:
        reason = f"git says: {error.stderr.decode(errors='replace').strip()}"
    except OSError as error:
        reason = f"git can't be run: {error}"
    if check:
        raise GitFailed(reason)
    return b""


def git_names(folder: Path, *arguments: str, check: bool = True) -> list[str]:
    """Return the names that a command with `-z` prints."""
    return os.fsdecode(git(folder, *arguments, check=check)).split("\0")[:-1]


def repository_of(folder: Path) -> Path | None:
    """Find the top of the repository that holds a folder, without running git."""
    folders = (folder, *folder.parents)
    return next((each for each in folders if os.path.lexists(each / ".git")), None)


def roots_in_other_worktrees(root: Path) -> list[Path]:
    """List the project's root in each other worktree, the main checkout's first."""
    real = root.resolve()
    top = repository_of(real)
    if top is None or (
        (top / ".git").is_dir() and not (top / ".git/worktrees").exists()
    ):
        return []
    command = "--git-dir", str(top / ".git"), "worktree", "list", "--porcelain"
    roots = (
        Path(line.removeprefix("worktree "), real.relative_to(top))
        for line in os.fsdecode(git(top, *command, check=False)).split("\n")
        if line.startswith("worktree ")
    )
    return [each for each in roots if os.path.isdir(each) and each.resolve() != real]


def untracked(root: Path, paths: list[str]) -> set[str]:
    """Find the files at or below these paths that git neither tracks nor ignores."""
    # With the GIT_DIR that a hook may get, git takes its own folder for the top of the work tree.
    folder = Path.cwd() if "GIT_DIR" in os.environ else root
    command = "ls-files", "-z", "--others", "--exclude-standard", "--"
    names = git_names(folder, *command, *(str(root / each) for each in paths))
    return {Path(os.path.relpath(folder / name, root)).as_posix() for name in names}
