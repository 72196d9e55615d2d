"""Finding the project in the other worktrees of its git repository."""

import os
import subprocess
from pathlib import Path


def roots_in_other_worktrees(root: Path) -> list[Path]:
    """The folders that correspond to this project's root, the main checkout's first."""
    real = root.resolve()
    top = next((e for e in (real, *real.parents) if (e / ".git").exists()), None)
    if top is None or (
        (top / ".git").is_dir() and not (top / ".git/worktrees").exists()
    ):
        return []
    command = ["git", "--git-dir", str(top / ".git"), "worktree", "list", "--porcelain"]
    try:
        done = subprocess.run(
            command, cwd=top, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    except FileNotFoundError:
        return []
    roots = (
        Path(line.removeprefix("worktree "), real.relative_to(top))
        for line in os.fsdecode(done.stdout).split("\n")
        if line.startswith("worktree ")
    )
    return [each for each in roots if os.path.isdir(each) and each.resolve() != real]
