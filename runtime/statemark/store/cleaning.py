"""Deleting ended runs, so that nothing of them is left in the store's files.

One transaction removes the rows, and notes each run in `cleaned`. The folders and the
freed pages are wiped after it, so a kill leaves that work for the next cleaning.
"""

import json
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from ..engine.context import Options
from ..errors import Refused
from ..project.root import project_at
from ..scripts import jobs
from .checkouts import unsaved_work
from .database import Database, run_number
from .marking import InUse, folders_in_use
from .workers import sole_worker

_LAST_COMMIT = "FROM commits WHERE run = id ORDER BY revision DESC LIMIT 1"


def _named(database: Database, runs: Collection[str]) -> list[str]:
    """These runs, if all of them may be deleted."""
    users = folders_in_use(database)
    for run in runs:
        database.row(run)
        if database.query(
            "SELECT 1 FROM runs WHERE id = ? AND is_open", run_number(run)
        ):
            message = f"{run} is still open, so nothing was deleted. `statemark abort {run}` ends it."
            raise Refused("busy", message)
        if user := users.get(f"r{run_number(run)}"):
            message = f"The open run {user} names a file in the folder of {run}, so nothing was deleted."
            raise Refused("busy", message)
    return list(dict.fromkeys(f"r{run_number(run)}" for run in runs))


def _ended_before(database: Database, moment: float) -> list[str]:
    sql = f"SELECT id FROM runs WHERE NOT is_open AND (SELECT at {_LAST_COMMIT}) <= ? ORDER BY id"
    ended = [f"r{number}" for (number,) in database.query(sql, moment)]
    users = folders_in_use(database) if ended else {}
    return [run for run in ended if run not in users]


def delete(
    database: Database, runs: Collection[str], dry_run: bool, force: bool
) -> list[str]:
    with _cleaning(database, dry_run) as in_use:
        runs = _named(database, runs)
        for run, work in ({} if force else _unsaved(database, runs)).items():
            message = f"The folder of {run} holds {work}, so nothing was deleted."
            raise Refused("busy", f"{message} Save that work, or give `--force`.")
        if runs and not dry_run:
            in_use.mark_all_but(runs)
            with database.transaction():
                runs = _named(database, runs)  # `rewind` may have opened one again
                _remove(database, runs, in_use)
    return runs


def prune(database: Database, moment: float, dry_run: bool, force: bool) -> list[str]:
    with _cleaning(database, dry_run) as in_use:
        runs = _ended_before(database, moment)
        kept = {} if force else _unsaved(database, runs)
        runs = [run for run in runs if run not in kept]
        if runs and not dry_run:
            in_use.mark_all_but(runs)
            with database.transaction():
                still = set(_ended_before(database, moment))
                runs = [run for run in runs if run in still]
                _remove(database, runs, in_use)
    return runs


def _unsaved(database: Database, runs: list[str]) -> dict[str, str]:
    return {
        f"r{number}": work
        for number, folder in _folders(database, runs)
        if (work := unsaved_work(folder))
    }


@contextmanager
def _cleaning(database: Database, dry_run: bool) -> Iterator[InUse]:
    """One at a time: each of two would keep what the other's runs use."""
    if dry_run or not database.path.exists():
        yield InUse(database)
        return
    with sole_worker(database.worker_lock("cleaning")):
        try:
            yield InUse(database)
        finally:
            _wipe(database)


def _remove(database: Database, runs: list[str], in_use: InUse) -> None:
    query = database.query
    for number, folder in _folders(database, runs):
        query("INSERT INTO cleaned VALUES (?, ?)", number, folder)
        query("DELETE FROM runs WHERE id = ?", number)
        query("DELETE FROM commits WHERE run = ?", number)
        query("DELETE FROM remarks WHERE run = ?", number)
        query("DELETE FROM outbox WHERE run = ?", number)
    in_use.mark_all_but(())
    for (key,) in query("SELECT DISTINCT key FROM blobs"):
        if key not in in_use.keys:
            query("DELETE FROM blobs WHERE key = ?", key)
    query("DELETE FROM bytecode WHERE key NOT IN (SELECT key FROM blobs)")


def _folders(database: Database, runs: list[str]) -> Iterator[tuple[int, str]]:
    @cache
    def state_dir(root: str) -> str:
        return project_at(Path(root)).state_dir

    for run in runs:
        root, token = database.row(run).root, database.head(run)[1].token
        options = Options(run, root, state_dir=state_dir(root))
        yield run_number(run), options.run_dir(token)


def _wipe(database: Database) -> None:
    pending = database.query("SELECT run, folder FROM cleaned WHERE folder NOT NULL")
    if not pending:
        return
    # A deleted row's text stays in free pages and in the write-ahead log until these.
    try:
        database.query("VACUUM")
        ((is_blocked, _, _),) = database.query("PRAGMA wal_checkpoint(TRUNCATE)")
    except Refused as refusal:
        if refusal.code != "store-failed":
            raise
        raise _unfinished(
            f"{database.path} can't be rewritten. Check the disk's free space"
        ) from None
    if is_blocked:
        raise _unfinished(f"another program keeps reading {database.path}")
    with suppress(FileNotFoundError):
        jobs.sweep(database.jobs_folder, database.awaited_jobs, young_too=True)
    errors = {
        number: error for number, folder in pending if (error := _unremoved(folder))
    }
    with database.transaction():
        sql = "UPDATE cleaned SET folder = NULL WHERE run NOT IN (SELECT value FROM json_each(?))"
        database.query(sql, json.dumps(list(errors)))
        # The highest number stays, so that no id is used again.
        database.query(
            "DELETE FROM cleaned WHERE folder IS NULL AND run < (SELECT max(run) FROM cleaned)"
        )
    for error in errors.values():
        raise _unfinished(error)


def _unremoved(folder: str) -> str | None:
    try:
        if Path(folder).is_symlink():  # what it leads to is not the store's
            Path(folder).unlink()
        else:
            _make_writable(folder)
            shutil.rmtree(folder)
    except OSError as error:
        return (
            f"{folder} can't be removed ({error.strerror})"
            if Path(folder).exists()
            else None
        )
    return None


def _make_writable(folder: str) -> None:
    """Tools such as Go leave read-only folders, from which nothing can be removed."""
    with suppress(PermissionError):  # another user's, which may yet be writable
        os.chmod(folder, 0o700)
    with os.scandir(folder) as entries:
        inner = [each.path for each in entries if each.is_dir(follow_symlinks=False)]
    for each in inner:
        _make_writable(each)


def _unfinished(cause: object) -> Refused:
    message = f"The runs are deleted, but not all of their data is wiped: {cause}."
    return Refused("store-failed", f"{message} The next `clean` goes on with that.")
