"""Runs in SQLite. The format is described in docs/design/formats.md.

Nothing is overwritten. A change to a run is one new row in `commits`, numbered one
above the row that it was made from, so of two racing changes the primary key admits one.
"""

import json
import marshal
import os
import sqlite3
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from ..engine.context import Context, Options
from ..engine.heap import DIGEST_SIZE, Heap, Key, LongText, length
from ..engine.state import Event, State, UnknownFields
from ..errors import Refused
from ..model.workflow import Workflow
from ..project import modules
from .connection import StoreFile

_CHUNK = 1 << 20
_REVISIONS_AT_ONCE = 8
_SHORT, _MOST_CACHED = 8_192, 512
_PYTHON = f"{sys.implementation.cache_tag}-{sys.hexversion:x}"
_APPEND = (
    "INSERT INTO commits SELECT id, ?, ?, ?, ? FROM runs WHERE id = ? AND started = ?"
)
_LAST_NUMBER = """SELECT max(number) FROM (
    SELECT max(id) AS number FROM runs UNION SELECT max(run) FROM cleaned
)"""
_dump = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
# The range of a linked worktree's first run number.
_LOWEST, _HIGHEST = 10_000_000, 89_999_999


class RunRow(NamedTuple):
    id: str
    workflow: str
    root: str
    started: float
    owner: str | None


class Standing(NamedTuple):
    """The columns of `runs` that repeat a run's state, so that it can be found by them."""

    is_open: bool
    status: str  # "running" whether or not a process is at work on it
    # 0 while a cursor runs, since its process may die at any time.
    wake_at: float | None
    has_stop: bool = False  # some cursor waits for a person


class KeyInUse(Exception):
    """The workflow has a run with this key already."""

    def __init__(self, run: str, inputs: dict[str, Key], heap: Heap) -> None:
        self.run = run
        self.inputs, self.heap = inputs, heap  # of the run that was not made


class Database(StoreFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._short_blobs: dict[Key, str] = {}

    def close(self) -> None:
        super().close()
        self._short_blobs.clear()

    def require_run(self, run: str, started: float) -> None:
        """Refuse if the run is gone. A store that took this one's place may have another of its number."""
        number = run_number(run)
        found = self.query("SELECT started FROM runs WHERE id = ?", number)
        if not found and self.query("SELECT 1 FROM cleaned WHERE run >= ?", number):
            raise unknown_run(run)
        if found != [(started,)]:
            raise self._removed()

    # Writing

    def create(
        self,
        workflow: str,
        root: Path,
        key: str | None,
        state: State,
        heap: Heap,
        events: list[Event],
        at: float,
    ) -> str:
        """Save a new run as its first revision, and give its id."""
        place = _stored_root(root, self.path.parent)
        with self._lock:
            self._drop_if_removed()  # a new run loses nothing by that
        with self.transaction() as connection:
            if key is not None and (run := self.with_key(workflow, key)):
                raise KeyInUse(run, events[0]["values"], heap)
            (last,) = connection.execute(_LAST_NUMBER).fetchone()
            number = last + 1 if last else _first_run_number(self.path.parent)
            connection.execute(
                "INSERT INTO runs (id, workflow, root, started, key, is_open, status, wake_at)"
                " VALUES (?, ?, ?, ?, ?, 1, 'running', 0)",
                (number, workflow, place, at, key),
            )
            connection.execute(
                _APPEND, (1, at, _dump(state.to_json()), _dump(events), number, at)
            )
            _save_blobs(connection, heap)
        heap.entries.clear()
        return f"r{number}"

    def commit(
        self,
        run: str,
        started: float,
        revision: int,
        state: State,
        heap: Heap,
        events: list[Event],
        standing: Standing | None,
        at: float,
        notices: Mapping[int, str],
    ) -> None:
        """Append a revision, or raise `Conflict` if another process has written it: see `_failure`.

        `standing` is given only when that has changed. `notices` go to the outbox, by ticket.
        """
        number = run_number(run)
        row = (revision, at, _dump(state.to_json()), _dump(events), number, started)
        if not (heap.entries or standing or notices):
            if not self.write(_APPEND, *row):
                self.require_run(run, started)
            return
        with self.transaction() as connection:
            if not connection.execute(_APPEND, row).rowcount:
                self.require_run(run, started)
            _save_blobs(connection, heap)
            for notice in notices.items():
                sql = "INSERT OR REPLACE INTO outbox VALUES (?, ?, ?, 0)"
                connection.execute(sql, (number, *notice))
            if standing is not None:
                sql = """UPDATE runs SET is_open = ?, status = ?, wake_at = ?,
                    stopped = CASE WHEN ? THEN coalesce(stopped, ?) END WHERE id = ?"""
                connection.execute(sql, (*standing, at, number))
        heap.entries.clear()

    def remark(self, run: str, revision: int, event: Event, at: float) -> None:
        """Add to the log without changing the run."""
        sql = "INSERT INTO remarks SELECT id, ?, ?, ? FROM runs WHERE id = ?"
        self.query(sql, revision, at, _dump(event), run_number(run))

    def set_owner(self, run: str, owner: str | None) -> None:
        self.query("UPDATE runs SET owner = ? WHERE id = ?", owner, run_number(run))

    # Reading

    def runs(self, *, only_open: bool = False) -> list[RunRow]:
        return self._rows(f"{'WHERE is_open' if only_open else ''} ORDER BY id")

    def owners(self, *, only_open: bool) -> dict[str, str | None]:
        """Return each run's owner, oldest first. It is much cheaper than `runs`."""
        sql = f"SELECT 'r' || id, owner FROM runs {'WHERE is_open' * only_open} ORDER BY id"
        return {run: owner for run, owner in self.query(sql)}

    def maybe_due(self, now: float) -> list[RunRow]:
        return self._rows("WHERE wake_at <= ? ORDER BY wake_at, id", now)

    def maybe_stopped(self, limit: int | None) -> list[RunRow]:
        order = f"ORDER BY stopped LIMIT {limit or -1}"
        return self._rows(f"WHERE stopped IS NOT NULL {order}")

    def with_key(self, workflow: str, key: str) -> str | None:
        rows = self._rows("WHERE key = ? AND workflow = ?", key, workflow)
        return rows[0].id if rows else None

    def row(self, run: str) -> RunRow:
        for row in self._rows("WHERE id = ?", run_number(run)):
            return row
        raise unknown_run(run)

    def _rows(self, condition: str, *arguments: object) -> list[RunRow]:
        sql = f"SELECT id, workflow, root, started, owner FROM runs {condition}"
        return [
            RunRow(
                f"r{number}",
                workflow,
                os.path.normpath(os.path.join(self.path.parent, root)),
                *rest,
            )
            for number, workflow, root, *rest in self.query(sql, *arguments)
        ]

    def head(self, run: str) -> tuple[int, State]:
        """The run's last revision and its state."""
        sql = "SELECT revision, state FROM commits WHERE run = ? ORDER BY revision DESC LIMIT 1"
        try:
            ((revision, state),) = self.query(sql, run_number(run))
            return revision, State.from_json(json.loads(state))
        except UnknownFields as fields:
            raise self._too_new(f"run {run} has {fields}") from None
        except (AttributeError, ValueError, TypeError):
            self.row(run)  # which refuses if it has just been cleaned
            raise self.damaged(f"the state of run {run} can't be read") from None

    def context(self, run: str) -> tuple[int, Context]:
        """The run's last revision, and the run as of then. It is for reading only."""
        heap, (revision, state) = Heap(self), self.head(run)
        load = partial(self.workflow, heap=heap)
        return revision, Context(state, heap, load, Options(run))

    def awaited_jobs(self) -> list[str | None]:
        heap = Heap(self)
        states = [self.head(run.id)[1] for run in self.runs(only_open=True)]
        tables = [heap.get(each.branches) for each in states if each.branches]
        jobs = [job for table in tables for _, _, _, job, *_ in table.values()]
        return jobs + [each.cursor.job for each in states]

    def history(self, run: str, first: int = 1, last: int = sys.maxsize) -> list[Event]:
        """The events of these revisions."""
        within = "WHERE run = ? AND revision BETWEEN ? AND ?"
        bounds = run_number(run), first, last
        rows = self.query(
            f"SELECT revision, 0, at, events FROM commits {within} UNION ALL"
            f" SELECT revision, rowid, at, '[' || event || ']' FROM remarks {within}"
            " ORDER BY 1, 2",
            *bounds,
            *bounds,
        )
        try:
            return [
                event | {"at": at}
                for *_, at, events in rows
                for event in json.loads(events)
            ]
        except (ValueError, TypeError):
            raise self.damaged(f"the log of run {run} can't be read") from None

    def newest_first(self, run: str, last: int) -> Iterator[Event]:
        """The events up to revision `last`, in reverse. They are read as they are needed."""
        for end in range(last, 0, -_REVISIONS_AT_ONCE):
            yield from reversed(self.history(run, end - _REVISIONS_AT_ONCE + 1, end))

    def blob(self, key: Key, run: str = "") -> str | LongText:
        """A heap entry. Short ones are cached, as each branch of a fork reads much the same."""
        if text := self._short_blobs.get(key):
            return text
        blob = Blob(key, self.query, partial(self._missing_value, run))
        if length(key) > _SHORT:
            return blob
        if len(self._short_blobs) >= _MOST_CACHED:
            self._short_blobs.clear()
        text = self._short_blobs[key] = "".join(blob.chunks())
        return text

    def _missing_value(self, run: str, cause: object) -> Refused:
        is_cleaned = run and not self._rows("WHERE id = ?", run_number(run))
        return unknown_run(run) if is_cleaned else self.damaged(cause)

    def workflow(self, key: Key, heap: Heap) -> Workflow:
        return modules.load(key, lambda key: self._code(key, heap))

    def _code(self, key: Key, heap: Heap) -> CodeType:
        """A module's bytecode, which is kept so that a step need not compile it."""
        for (cached,) in self.query(
            "SELECT CAST(code AS BLOB) FROM bytecode WHERE key = ? AND python = ?",
            key,
            _PYTHON,
        ):
            # Damaged bytecode could do anything, so it is made again.
            if intact := unseal(cached):
                return marshal.loads(intact)  # type: ignore[no-any-return]
        code = modules.to_code(heap.text(key))
        with suppress(Refused):
            self.query(
                "INSERT OR REPLACE INTO bytecode VALUES (?, ?, ?)",
                key,
                _PYTHON,
                seal(marshal.dumps(code)),
            )
        return code


class ValuesOfRun:
    """The backing of one run's heap. A value that went with its run is not reported as damage."""

    def __init__(self, database: Database, run: str) -> None:
        self.database, self.run = database, run

    def blob(self, key: Key) -> str | LongText:
        return self.database.blob(key, self.run)


class Blob:
    """Text in numbered parts. Whenever all of it is read, it must match its key."""

    def __init__(
        self,
        key: Key,
        query: Callable[..., list[Any]],
        damaged: Callable[[str], Refused],
    ) -> None:
        self.key, self._query, self._damaged = key, query, damaged

    def _parts(self, order: Sequence[int]) -> Iterator[str]:
        sql = "SELECT text FROM blobs WHERE key = ? AND part = ?"
        for part in order:
            rows = self._query(sql, self.key, part)
            if not rows or not isinstance(rows[0][0], str):
                raise self._damaged("part of a value is missing")
            yield rows[0][0]

    def _count(self) -> int:
        sql = "SELECT count(*), max(part) FROM blobs WHERE key = ?"
        rows = self._query(sql, self.key)
        if not rows or rows[0][1] != rows[0][0] - 1:
            raise self._damaged("a value is missing")
        return int(rows[0][0])

    def chunks(self) -> Iterator[str]:
        digest = blake2b(digest_size=DIGEST_SIZE)
        for chunk in self._parts(range(self._count())):
            digest.update(chunk.encode())
            yield chunk
        if not self.key.endswith(digest.hexdigest()):
            raise self._damaged("a value is not what was saved")

    def ends(self, size: int) -> tuple[str, str]:
        head = tail = ""
        parts = range(self._count())
        if len(parts) == 1:
            head = tail = "".join(self.chunks())
        else:
            forward, backward = self._parts(parts), self._parts(parts[::-1])
            while len(head) < size and (chunk := next(forward, None)) is not None:
                head += chunk
            while len(tail) < size and (chunk := next(backward, None)) is not None:
                tail = chunk + tail
        return head[:size], tail[max(len(tail) - size, 0) :]


def _stored_root(root: Path, folder: Path) -> str:
    """The project's root as it is stored: relative if it holds the store, so that it can be moved."""
    real = root.resolve()
    for project, inner in ((root, folder), (real, folder.resolve())):
        place = os.path.relpath(project, inner)
        leads_there = os.path.realpath(os.path.normpath(folder / place)) == str(real)
        if inner.is_relative_to(project) and leads_there:
            return place
    return str(root)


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


def unknown_run(run: str) -> Refused:
    return Refused(
        "unknown-run",
        f"There is no run `{run}`. `statemark status` lists the open ones."
        " Each project, and each git worktree, has runs of its own.",
    )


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


def seal(data: bytes) -> bytes:
    """The data with its checksum appended."""
    return data + blake2b(data, digest_size=DIGEST_SIZE).digest()


def unseal(sealed: bytes | None) -> bytes | None:
    """The data of `seal`, or None if it does not match its checksum."""
    data = (sealed or b"")[:-DIGEST_SIZE]
    return data if seal(data) == sealed else None


def _first_run_number(folder: Path) -> int:
    """1, but random in a linked git worktree: a sandbox may not let worktrees share a counter."""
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
