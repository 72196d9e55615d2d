"""What the runs that are kept still use: values in the heap, and other runs' folders."""

import re
from collections.abc import Collection, Iterator

from ..engine.heap import DIGEST_SIZE, Key, length
from .database import Database, run_number

_KEY = re.compile(rf"[tj][0-9]+:[0-9a-f]{{{2 * DIGEST_SIZE}}}")
_FOLDER = re.compile(r"runs/(r[0-9]+)-[0-9a-f]{8}")
_LONGEST_PATH = 4_096
_COMMITS = "SELECT state || events FROM commits WHERE run = ? AND revision > ?"


class InUse:
    """The heap's keys that runs refer to, however indirectly.

    Most are found before the store is locked. Asked again, it reads only newer commits.
    """

    def __init__(self, database: Database) -> None:
        self.database = database
        self.keys: set[Key] = set()
        self._read_up_to: dict[int, int] = {}

    def mark_all_but(self, runs: Collection[str]) -> None:
        query, left_out = self.database.query, set(map(run_number, runs))
        sql = "SELECT id, (SELECT max(revision) FROM commits WHERE run = id) FROM runs"
        for number, last in query(sql):
            read = self._read_up_to.get(number, 0)
            if number not in left_out and last != read:
                for (text,) in query(_COMMITS, number, read):
                    list(_reached(self.database, text, self.keys))
                self._read_up_to[number] = last


def folders_in_use(database: Database) -> dict[str, str]:
    """For each run whose folder an open run's present values name, that open run."""
    sql = "SELECT state FROM commits WHERE run = ? ORDER BY revision DESC LIMIT 1"
    users: dict[str, str] = {}
    seen: set[Key] = set()
    for row in database.runs(only_open=True):
        for (state,) in database.query(sql, run_number(row.id)):
            for text in _reached(database, state, seen, with_paths=True):
                users |= dict.fromkeys(_FOLDER.findall(text), row.id)
    return users


def _reached(
    database: Database, start: str, seen: set[Key], with_paths: bool = False
) -> Iterator[str]:
    """That text, and those that it leads to. Their keys join `seen`."""
    sql = "SELECT text FROM blobs WHERE key = ? ORDER BY part"
    yield start
    pending = _KEY.findall(start)
    while pending:
        key = pending.pop()
        has_keys = key[0] == "j"  # plain text holds none
        may_be_path = with_paths and length(key) <= _LONGEST_PATH
        if key not in seen and (has_keys or may_be_path):
            text = "".join(part for (part,) in database.query(sql, key))
            if not text:
                continue  # a value that only looks like a key, which one may yet become
            pending += _KEY.findall(text) if has_keys else ()
            yield text
        seen.add(key)
