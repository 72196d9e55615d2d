"""The folder that holds a project's runs."""

import os
from pathlib import Path


def make_state_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not os.path.lexists(folder / ".gitignore"):
        (folder / ".gitignore").write_text("*\n", encoding="utf-8")


def make_run_dir(folder: Path) -> bool:
    """`folder` is STATE_DIR/runs/NAME. Says whether it is new."""
    if folder.is_dir():
        return False
    make_state_folder(folder.parents[1])
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return True
