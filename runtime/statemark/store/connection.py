"""The connection to a store's SQLite file: creating and opening it, and explaining its errors."""

import glob
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import Refused
from ..project.files import make_state_folder
from ..runner.loop import Conflict
from ..scripts.locks import lock
from .schema import APPLICATION_ID, FORMAT, upgrade

_LONGEST_LOG = 4 << 20  # bytes; about SQLite's own 1,000 pages
_SMALL_WRITES = 16  # between two looks at the log's size, which slow the next sync


class StoreFile:
    """One connection, which threads share. `path` is the state folder, or the file."""

    def __init__(self, path: Path) -> None:
        self._owns_folder = not (
            path.is_file() or path.suffix in (".db", ".sqlite", ".sqlite3")
        )
        with suppress(OSError):  # a run's worktree names the store that has the run
            path = (path / os.fsdecode((path / "worktree-of").read_bytes())).resolve()
        self.path = path / "runs.db" if self._owns_folder else path
        self.jobs_folder = self.path.with_name(self.path.name + "-jobs")
        self._lock = threading.RLock()
        self._small_writes = 0
        self._connection: sqlite3.Connection | None = None

    def worker_lock(self, run: str) -> Path:
        return self.path.with_name(f"{self.path.name}-{run}.lock")

    def files(self) -> list[Path]:
        """All that the store has on disk."""
        return [self.path, *self.path.parent.glob(f"{glob.escape(self.path.name)}-*")]

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def __del__(self) -> None:
        if hasattr(self, "_connection"):
            self.close()

    def _connect(self) -> sqlite3.Connection:
        self._file, self._log = self.path.stat(), f"{os.path.realpath(self.path)}-wal"
        if not self._file.st_size:  # SQLite would delete the log beside it
            raise self.damaged("it is empty")
        # To read, SQLite makes a log. With none there, the file itself has every commit.
        is_frozen = self._is_read_only() and not os.path.exists(self._log)
        connection = sqlite3.connect(
            self.path.absolute().as_uri() + "?immutable=1" if is_frozen else self.path,
            timeout=60,
            isolation_level=None,
            check_same_thread=False,
            uri=is_frozen,
        )
        try:
            query = "SELECT * FROM pragma_application_id, pragma_user_version"
            application, version = connection.execute(query).fetchone()
            if application != APPLICATION_ID:
                raise self.damaged("it is not a statemark store")
            if version > FORMAT:
                raise self._too_new(
                    f"store format {version}; this version reads up to {FORMAT}"
                )
            connection.execute("PRAGMA synchronous = FULL")
            # Without it macOS leaves a commit in the drive's cache.
            connection.execute("PRAGMA fullfsync = ON")
            connection.execute("PRAGMA wal_autocheckpoint = 0")  # see `_checkpoint`
            connection.execute(f"PRAGMA journal_size_limit = {_LONGEST_LOG}")
            if version < FORMAT:
                upgrade(connection)
        except BaseException:
            connection.close()
            raise
        if not is_frozen:  # it would never see a later commit
            self._connection = connection
        return connection

    def _is_read_only(self) -> bool:
        folder = next(filter(os.path.exists, self.path.absolute().parents))
        return not os.access(folder, os.W_OK)

    def _checkpoint(self) -> None:
        """Copy a long write-ahead log into the database, while nobody can commit.

        SQLite's automatic checkpoint runs beside writers. Up to 3.51.2, one that resets
        the log at that moment can make a later checkpoint skip commits (the WAL-reset bug).
        """
        connection = self._connection
        if connection is None or connection.in_transaction:
            return
        # The change is saved, and the next one tries again.
        with suppress(sqlite3.Error, OSError):
            if os.path.getsize(self._log) > _LONGEST_LOG:
                with closing(sqlite3.connect(self.path, timeout=1)) as guard:
                    guard.execute("BEGIN IMMEDIATE")
                    connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _create(self) -> None:
        if self._owns_folder:
            make_state_folder(self.path.parent)
        _create_database(self.path)

    def _drop_if_removed(self) -> bool:
        """Close the connection if its file was removed, as SQLite would go on using it. True if so."""
        if self._connection is None:
            return False
        with suppress(FileNotFoundError, NotADirectoryError):
            if os.path.samestat(self._file, os.stat(self.path)):
                return False
        self.close()
        return True

    def _removed(self) -> Refused:
        return Refused(
            "store-failed",
            f"The run store {self.path} was removed or replaced while it was in use, so the"
            " last change is lost. `statemark status` lists the runs that are left."
            " `git clean -x` spares the store if it is given"
            f" `-e {self.path.parent.name if self._owns_folder else self.path.name + '*'}`.",
        )

    def _too_new(self, sign: str) -> Refused:
        message = f"{self.path} was written by a newer statemark ({sign})."
        return Refused(
            "store-too-new", f"{message} Upgrade statemark. The file is untouched."
        )

    def damaged(self, cause: object) -> Refused:
        return Refused(
            "store-damaged",
            f"The run store {self.path} is damaged: {cause}. It is untouched."
            " Restore it from a backup, or move it aside to begin with an empty one.",
        )

    def _failure(self, error: Exception) -> Exception:
        if isinstance(error, sqlite3.IntegrityError):
            return Conflict()
        name = getattr(error, "sqlite_errorname", None)
        if name in ("SQLITE_NOTADB", "SQLITE_ERROR") or "CORRUPT" in (name or ""):
            return self.damaged(error)
        if str(error).startswith("Could not decode"):  # it has no code of its own
            return self.damaged("some of its text is not UTF-8")
        message = f"Can't use the run store {self.path}: {error}. The last change was not saved."
        advice = "Check the disk's free space and permissions, and try again."
        if self._is_read_only():
            advice = (
                "This command may not write to its folder. Under an agent's sandbox, start"
                " the agent in the project's root, or with `--add-dir` and that root."
                " Codex also needs `--sandbox workspace-write`."
            )
        return Refused("store-failed", f"{message} {advice}")

    def query(self, sql: str, *arguments: object) -> list[Any]:
        """Run one statement and give its rows. A store that has no file yet has none."""
        with self._lock:
            rows, has_changed = self._execute(sql, arguments)
            if has_changed:
                self._checkpoint()
            return rows

    def write(self, sql: str, *arguments: object) -> bool:
        """Run one statement that adds little. Says whether it changed a row."""
        with self._lock:
            _, has_changed = self._execute(sql, arguments)
            if self._small_writes % _SMALL_WRITES == 0:
                self._checkpoint()
            self._small_writes += 1
            return has_changed

    def _execute(self, sql: str, arguments: Sequence[object]) -> tuple[list[Any], bool]:
        if self._connection is None and not self.path.exists():
            return [], False
        try:
            connection = self._connection or self._connect()
            changes = connection.total_changes
            rows = connection.execute(sql, arguments).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from None
        if self._drop_if_removed():
            raise self._removed()
        return rows, connection.total_changes != changes

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if self._connection is None and not self.path.exists():
                    self._create()
                with self._connection or self._connect() as connection:
                    connection.execute("BEGIN IMMEDIATE")
                    yield connection
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from None
            if self._drop_if_removed():
                raise self._removed()
            self._checkpoint()


def _create_database(path: Path) -> None:
    """Build a store that only its owner can read, and move it in so that nobody sees it half made."""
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
