"""Keep an open tab cheap: tell it when its view may have changed, and read only the new part of a log."""

import hashlib
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from statemark import Refused, Store
from statemark.store.database import Database, run_number

from ..service.backend import BackendRun
from ..service.local import LocalBackend
from ..service.log import RunLog
from ..service.settings import Settings

# Some things change with no write to a store: ages, the diff, and a script whose process dies.
_SECONDS_AT_MOST = 5
_MAX_VIEWS, _MAX_LOGS = 500, 16


class ChangeDetector:
    """Makes a token that changes when a view may have. It costs far less than the view."""

    def __init__(self) -> None:
        # SQLite counts the commits of others for each connection, so these stay open.
        self._stores: dict[tuple[Path, int], Store] = {}
        self._files: dict[str, list[Path]] = {}
        self._lock = threading.Lock()

    def watch(self, view: str, files: Iterable[Path]) -> None:
        """Note the files that a view shows."""
        if len(self._files) > _MAX_VIEWS:
            self._files.clear()
        self._files[view] = list(files)

    def token(self, settings: Settings, view: str) -> str:
        if settings.is_on_temporal:
            return str(time.time())  # only asking Temporal tells
        files = settings.read_all_checkouts(
            lambda each: [Store(each.project.root / each.project.state_dir).path]
        )
        with self._lock:
            keys = [(file, _stamp(file)[0]) for file in files]
            self._stores = {
                key: self._stores.get(key) or Store(key[0]) for key in keys if key[1]
            }
            versions = [(key, _version(each)) for key, each in self._stores.items()]
        stamps = list(map(_stamp, self._files.get(view, ())))
        state = versions, stamps, time.time() // _SECONDS_AT_MOST
        return hashlib.sha256(ascii(state).encode()).hexdigest()


class Logs:
    """The logs of the runs that were last shown."""

    def __init__(self) -> None:
        self._logs: dict[tuple[Path, str, str], _StoredLog] = {}
        self._lock = threading.Lock()

    def read(self, settings: Settings, run: BackendRun) -> RunLog:
        if not isinstance(settings.backend, LocalBackend):
            return RunLog(run.history())
        store = settings.backend.store
        key = store.path, run.id, run.whole.state.token
        with self._lock:
            # Taken out while it is read, so that an error leaves no half-read log behind.
            stored = self._logs.pop(key, None) or _StoredLog(run.id)
            log = stored.read(store.database)
            self._logs = dict([*self._logs.items(), (key, stored)][-_MAX_LOGS:])
        return log


class _StoredLog:
    """Keeps a `RunLog` up to date with the store, and reads only what is new."""

    def __init__(self, run: str) -> None:
        self.run = run
        self._reset()

    def _reset(self) -> None:
        self._log = RunLog()
        self._revision = 0  # the last that was read, which may yet get more remarks
        self._events_of_it = self._remarks_before_it = 0

    def read(self, database: Database) -> RunLog:
        last, _ = database.head(self.run)
        remarks = self._count_remarks(database, before=last)
        if self._count_remarks(database, self._revision) != self._remarks_before_it:
            self._reset()  # a process that was behind has remarked on an older revision
        earlier = database.history(self.run, self._revision, last - 1)
        newest = database.history(self.run, last, last)
        self._log.extend([*earlier, *newest][self._events_of_it :])
        self._revision = last
        self._events_of_it, self._remarks_before_it = len(newest), remarks
        return self._log

    def _count_remarks(self, database: Database, before: int) -> int:
        sql = "SELECT count(*) FROM remarks WHERE run = ? AND revision < ?"
        return int(database.query(sql, run_number(self.run), before)[0][0])


def _stamp(file: Path) -> tuple[int, int]:
    try:
        status = file.stat()
    except OSError:
        return 0, 0
    return status.st_ino, status.st_ctime_ns


def _version(store: Store) -> object:
    try:
        return store.database.query("PRAGMA data_version")
    except Refused:  # the view says what is wrong with it
        return None
