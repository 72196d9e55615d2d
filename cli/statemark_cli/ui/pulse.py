"""A token that changes when a view may have. It costs far less than the view."""

import hashlib
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from statemark import Refused, Store

from ..service.local import LocalBackend
from ..service.settings import Settings

# Some things change with no write to a store: ages, the diff, and a script whose process dies.
_SECONDS_AT_MOST = 5
_MOST_VIEWS = 500


class Pulse:
    def __init__(self) -> None:
        # SQLite counts the commits of others for each connection, so these stay open.
        self._stores: dict[tuple[Path, int], Store] = {}
        self._files: dict[str, list[Path]] = {}
        self._lock = threading.Lock()

    def watch(self, view: str, files: Iterable[Path]) -> None:
        """Note the files that a view shows."""
        if len(self._files) > _MOST_VIEWS:
            self._files.clear()
        self._files[view] = list(files)

    def token(self, settings: Settings, view: str) -> str:
        if not isinstance(settings.backend, LocalBackend):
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
