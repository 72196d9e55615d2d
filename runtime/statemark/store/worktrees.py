"""Run numbers that keep the stores of a repository's git worktrees apart."""

import os
from pathlib import Path

_LOWEST, _HIGHEST = 10_000_000, 89_999_999


def first_run_number(folder: Path) -> int:
    """1, but random in a linked worktree: a sandbox may not let them share a counter."""
    if not _is_in_linked_worktree(folder.resolve()):
        return 1
    return _LOWEST + int.from_bytes(os.urandom(8)) % (_HIGHEST - _LOWEST)


def _is_in_linked_worktree(folder: Path) -> bool:
    for each in (folder, *folder.parents):
        try:
            pointer = os.fsdecode((each / ".git").read_bytes())
        except IsADirectoryError:
            return False
        except OSError:
            continue
        # A submodule has such a file too, but no `commondir`. It goes by its superproject.
        git_folder = each / pointer.removeprefix("gitdir:").strip()
        if os.path.exists(git_folder / "commondir"):
            return True
    return False
