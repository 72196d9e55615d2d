"""Putting a new store on disk, readable by its owner alone."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from ..scripts.locks import lock
from .schema import upgrade


def create_database(path: Path) -> None:
    """Build the file aside and move it in, so that nobody sees it half made."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.urandom(6).hex()}")
    try:
        draft.touch(0o600)  # SQLite gives its log and its shared memory the same mode
        with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
            connection.execute("PRAGMA fullfsync = ON")
            upgrade(connection)
            connection.execute("PRAGMA journal_mode = WAL")
        _install(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _install(draft: Path, path: Path) -> None:
    """Make the draft the store, unless another process was first."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        lock(folder)
        if not path.exists():
            # SQLite would replay the log of a store that was moved aside into this one.
            with suppress(FileNotFoundError):
                os.replace(f"{path}-wal", f"{draft}.orphaned-wal")
            Path(f"{path}-shm").unlink(missing_ok=True)
            draft.rename(path)
            os.fsync(folder)
    finally:
        os.close(folder)
