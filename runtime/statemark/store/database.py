"""Runs in SQLite. The format is described in docs/runs.md.

Nothing is overwritten. A change to a run is one new row in `commits`, numbered one
above the row that it was made from, so of two racing changes the primary key admits one.
"""

import glob
import json
import marshal
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from ..driving.loop import Conflict
from ..engine.heap import Heap, Key, LongText, length
from ..engine.state import Event, State, UnknownFields
from ..errors import Refused
from ..project import modules
from ..project.state_folder import make_state_folder
from .blobs import Blob, seal, unseal
from .creating import create_database
from .schema import APPLICATION_ID, FORMAT, upgrade
from .worktrees import first_run_number

_CHUNK = 1 << 20
_SHORT, _MOST_REMEMBERED = 8_192, 512
_PYTHON = f"{sys.implementation.cache_tag}-{sys.hexversion:x}"
_APPEND = "INSERT INTO commits VALUES (?, ?, ?, ?, ?)"
_dump = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class RunRow(NamedTuple):
    id: str
    workflow: str
    root: str
    started: float
    owner: str | None


class Standing(NamedTuple):
    """What a run's row repeats of its state, so that runs can be found by it."""

    is_open: bool
    wake_at: float | None


class Database:
    """`path` is the state folder, or the file."""

    def __init__(self, path: Path) -> None:
        self._owns_folder = not (
            path.is_file() or path.suffix in (".db", ".sqlite", ".sqlite3")
        )
        self.path = path / "runs.db" if self._owns_folder else path
        self.jobs_folder = self.path.with_name(self.path.name + "-jobs")
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._short_blobs: dict[Key, str] = {}

    def worker_lock(self, run: str) -> Path:
        return self.path.with_name(f"{self.path.name}-{run}.lock")

    def files(self) -> list[Path]:
        """All that the store has on disk."""
        return [self.path, *self.path.parent.glob(f"{glob.escape(self.path.name)}-*")]

    def close(self) -> None:
        with self._lock:
            self._short_blobs.clear()
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def __del__(self) -> None:
        if hasattr(self, "_connection"):
            self.close()

    # Opening

    def _connect(self) -> sqlite3.Connection:
        self._file = self.path.stat()
        if not self._file.st_size:  # SQLite would delete the log beside it
            raise self._damaged("it is empty")
        connection = sqlite3.connect(
            self.path, timeout=60, isolation_level=None, check_same_thread=False
        )
        try:
            query = "SELECT * FROM pragma_application_id, pragma_user_version"
            application, version = connection.execute(query).fetchone()
            if application != APPLICATION_ID:
                raise self._damaged("it is not a statemark store")
            if version > FORMAT:
                raise self._too_new(
                    f"store format {version}; this version reads up to {FORMAT}"
                )
            connection.execute("PRAGMA synchronous = FULL")
            # Without it macOS leaves a commit in the drive's cache.
            connection.execute("PRAGMA fullfsync = ON")
            if version < FORMAT:
                upgrade(connection)
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        return connection

    def _create(self) -> None:
        if self._owns_folder:
            make_state_folder(self.path.parent)
        create_database(self.path)

    def _drop_if_removed(self) -> bool:
        """SQLite would go on using a file that nobody else can find any more."""
        if self._connection is None:
            return False
        with suppress(FileNotFoundError, NotADirectoryError):
            if os.path.samestat(self._file, self.path.stat()):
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

    def _damaged(self, cause: object) -> Refused:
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
            return self._damaged(error)
        if str(error).startswith("Could not decode"):  # it has no code of its own
            return self._damaged("some of its text is not UTF-8")
        message = f"Can't use the run store {self.path}: {error}. The last change was not saved."
        return Refused(
            "store-failed",
            f"{message} Check the disk's free space and permissions, and try again.",
        )

    def _query(self, sql: str, *arguments: object) -> list[Any]:
        with self._lock:
            if self._connection is None and not self.path.exists():
                return []
            try:
                connection = self._connection or self._connect()
                rows = connection.execute(sql, arguments).fetchall()
            except sqlite3.Error as error:
                raise self._failure(error) from None
            if self._drop_if_removed():
                raise self._removed()
            return rows

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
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

    def require_run(self, run: str, started: float) -> None:
        """A store that has taken this one's place may have another run of that number."""
        if self._query("SELECT started FROM runs WHERE id = ?", run_number(run)) != [
            (started,)
        ]:
            raise self._removed()

    # Writing

    def create(
        self, workflow: str, root: Path, state: State, heap: Heap, events: list[Event]
    ) -> str:
        # Relative when the store is in the project, so that the project can be moved.
        is_within = self.path.is_relative_to(root)
        place = os.path.relpath(root, self.path.parent) if is_within else str(root)
        with self._lock:
            self._drop_if_removed()  # a new run loses nothing by that
        with self._transaction() as connection:
            (last,) = connection.execute("SELECT max(id) FROM runs").fetchone()
            number = last + 1 if last else first_run_number(self.path.parent)
            row = (number, workflow, place, time.time())
            connection.execute(
                "INSERT INTO runs (id, workflow, root, started, is_open)"
                " VALUES (?, ?, ?, ?, 1)",
                row,
            )
            connection.execute(
                _APPEND, (number, 1, time.time(), _dump(state.to_json()), _dump(events))
            )
            _save_blobs(connection, heap)
        heap.entries.clear()
        return f"r{number}"

    def commit(
        self,
        run: str,
        revision: int,
        state: State,
        heap: Heap,
        events: list[Event],
        standing: Standing | None,
    ) -> None:
        """`standing` is given only when that has changed."""
        number = run_number(run)
        row = (number, revision, time.time(), _dump(state.to_json()), _dump(events))
        if not heap.entries and standing is None:
            self._query(_APPEND, *row)
            return
        with self._transaction() as connection:
            connection.execute(_APPEND, row)
            _save_blobs(connection, heap)
            if standing is not None:
                sql = "UPDATE runs SET is_open = ?, wake_at = ? WHERE id = ?"
                connection.execute(sql, (*standing, number))
        heap.entries.clear()

    def remark(self, run: str, revision: int, event: Event) -> None:
        """Add to the log without changing the run."""
        row = (run_number(run), revision, time.time(), _dump(event))
        self._query("INSERT INTO remarks VALUES (?, ?, ?, ?)", *row)

    def set_owner(self, run: str, owner: str | None) -> None:
        self._query("UPDATE runs SET owner = ? WHERE id = ?", owner, run_number(run))

    # Reading

    def runs(self, *, only_open: bool = False) -> list[RunRow]:
        return self._rows(f"{'WHERE is_open' if only_open else ''} ORDER BY id")

    def due(self, now: float) -> list[RunRow]:
        return self._rows("WHERE wake_at <= ? ORDER BY wake_at", now)

    def row(self, run: str) -> RunRow:
        for row in self._rows("WHERE id = ?", run_number(run)):
            return row
        raise Refused(
            "unknown-run",
            f"There is no run `{run}`. `statemark status` lists the open ones."
            " Each project, and each git worktree, has runs of its own.",
        )

    def _rows(self, condition: str, *arguments: object) -> list[RunRow]:
        sql = f"SELECT id, workflow, root, started, owner FROM runs {condition}"
        return [
            RunRow(
                f"r{number}",
                workflow,
                os.path.normpath(os.path.join(self.path.parent, root)),
                *rest,
            )
            for number, workflow, root, *rest in self._query(sql, *arguments)
        ]

    def head(self, run: str) -> tuple[int, State]:
        sql = "SELECT revision, state FROM commits WHERE run = ? ORDER BY revision DESC LIMIT 1"
        try:
            ((revision, state),) = self._query(sql, run_number(run))
            return revision, State.from_json(json.loads(state))
        except UnknownFields as fields:
            raise self._too_new(f"run {run} has {fields}") from None
        except (AttributeError, ValueError, TypeError):
            raise self._damaged(f"the state of run {run} can't be read") from None

    def history(self, run: str) -> list[Event]:
        rows = self._query(
            "SELECT revision, 0, at, events FROM commits WHERE run = ?1 UNION ALL"
            " SELECT revision, rowid, at, '[' || event || ']' FROM remarks WHERE run = ?1"
            " ORDER BY 1, 2",
            run_number(run),
        )
        try:
            return [
                event | {"at": at}
                for *_, at, events in rows
                for event in json.loads(events)
            ]
        except (ValueError, TypeError):
            raise self._damaged(f"the log of run {run} can't be read") from None

    def blob(self, key: Key) -> str | LongText:
        """Short ones are remembered, as each branch of a fork reads much the same."""
        if text := self._short_blobs.get(key):
            return text
        blob = Blob(key, self._query, self._damaged)
        if length(key) > _SHORT:
            return blob
        if len(self._short_blobs) >= _MOST_REMEMBERED:
            self._short_blobs.clear()
        text = self._short_blobs[key] = "".join(blob.chunks())
        return text

    def code(self, key: Key, heap: Heap) -> CodeType:
        """A module's bytecode, which is kept so that a step need not compile it."""
        for (cached,) in self._query(
            "SELECT CAST(code AS BLOB) FROM bytecode WHERE key = ? AND python = ?",
            key,
            _PYTHON,
        ):
            # Damaged bytecode could do anything, so it is made again.
            if intact := unseal(cached):
                return marshal.loads(intact)  # type: ignore[no-any-return]
        code = modules.to_code(heap.text(key))
        with suppress(Refused):
            self._query(
                "INSERT OR REPLACE INTO bytecode VALUES (?, ?, ?)",
                key,
                _PYTHON,
                seal(marshal.dumps(code)),
            )
        return code


def _save_blobs(connection: sqlite3.Connection, heap: Heap) -> None:
    for key, entry in heap.entries.items():
        if isinstance(entry, str):
            chunks: Iterator[str] = (
                entry[at : at + _CHUNK] for at in range(0, len(entry), _CHUNK)
            )
        else:
            chunks = entry.chunks()
        for part, chunk in enumerate(chunks):
            text = chunk if chunk.isascii() else chunk.encode(errors="replace").decode()
            if not connection.execute(
                "INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", (key, part, text)
            ).rowcount:
                break  # it is there already, and whole


def run_number(run: str) -> int:
    digits = run[1:]
    if run[:1] != "r" or not (
        digits.isascii() and digits.isdigit() and len(digits) < 18
    ):
        raise Refused(
            "unknown-run",
            f"`{run}` is not a run. A run looks like r7, a ticket like r7.1.",
        )
    return int(digits)
