"""Searching a store: the runs that match some filters, and those that are due to move."""

import json
import re
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

from ..engine import scheduler
from ..engine.context import Context
from ..engine.forks import all_branches
from ..engine.heap import Key, length
from ..engine.view import cut
from ..errors import Refused, did_you_mean, listing
from ..model.workflow import STATUSES
from ..scripts import jobs
from .database import Database, RunRow, run_number, unknown_run

LONGEST_INPUT = 8_192
_PAGE = 500
_SURROGATE = re.compile("[\\ud800-\\udfff]")
_STEP = "json_extract(last.state, '$.step')"
_IS_FORKED = "json_extract(last.state, '$.branches') IS NOT NULL"
_SELECT = f"""
    SELECT id, workflow, status, {_STEP}, key, started, last.at, first.events, {_IS_FORKED}
    FROM runs
    CROSS JOIN commits AS first ON first.run = id AND first.revision = 1
    CROSS JOIN commits AS last ON last.run = id
        AND last.revision = (SELECT max(revision) FROM commits WHERE run = id)"""


class Found(NamedTuple):
    """A run as `find` lists it. Times are in seconds since 1970."""

    id: str
    workflow: str
    status: str
    step: str
    key: str | None
    started: float
    updated: float
    inputs: dict[str, Any]


def require_filters(status: str | None, limit: int | None) -> None:
    if status is not None and status not in STATUSES:
        hint = did_you_mean(str(status), STATUSES)
        message = f"`{status}` is no status.{hint} The statuses: {listing(STATUSES)}."
        raise Refused("usage", message)
    if limit is not None and limit < 0:
        raise Refused("usage", f"A limit can't be negative, and this is {limit}.")


def timestamp_of(when: timedelta | datetime) -> float:
    """In seconds since 1970. A `timedelta` counts back from now."""
    if isinstance(when, datetime):
        return when.timestamp()
    return time.time() - when.total_seconds()


def find(
    database: Database,
    status: str | None = None,
    workflow: str | None = None,
    step: str | None = None,
    key: str | None = None,
    since: timedelta | datetime | None = None,
    limit: int | None = 50,
) -> list[Found]:
    require_filters(status, limit)
    conditions = {
        # With a key, `+` keeps SQLite from going by the far longer index of statuses.
        f"{'+' * (key is not None)}status = ?": (
            "running" if status == "interrupted" else status
        ),
        "workflow = ?": workflow,
        f"({_STEP} = ? OR {_IS_FORKED})": step,
        "key = ?": key,
        "last.at >= ?": None if since is None else timestamp_of(since),
    }
    given = {sql: each for sql, each in conditions.items() if each is not None}
    if any(_SURROGATE.search(each or "") for each in (workflow, step, key)):
        return []  # SQLite refuses it, so no run has it
    matches = (
        found
        for found, steps in _candidates(database, given, min(limit or _PAGE, _PAGE))
        if status in (None, found.status) and step in (None, *steps)
    )
    return _with_inputs(
        database, list(islice(matches, limit and min(limit, sys.maxsize)))
    )


def find_one(database: Database, run: str) -> Found:
    for found, _ in _candidates(database, {"id = ?": run_number(run)}, 1):
        return _with_inputs(database, [found])[0]
    raise unknown_run(run)


def _candidates(
    database: Database, conditions: Mapping[str, object], page: int
) -> Iterator[tuple[Found, list[str]]]:
    """The runs that meet the conditions, newest first, each with its steps. Inputs are still heap keys."""
    while True:
        where = " AND ".join(conditions) or "1"
        sql = f"{_SELECT} WHERE {where} ORDER BY id DESC LIMIT {page}"
        rows = database.query(sql, *conditions.values())
        for number, workflow, status, step, *rest, events, is_forked in rows:
            run, steps = f"r{number}", [step]
            if status == "running" or is_forked:
                status, steps = _live_status(database, run)
            inputs = json.loads(events)[0]["values"]
            yield Found._make([run, workflow, status, step, *rest, inputs]), steps
        if len(rows) < page:
            return
        conditions, page = {**conditions, "id < ?": rows[-1][0]}, _PAGE


def _with_inputs(database: Database, runs: list[Found]) -> list[Found]:
    keys = {key for run in runs for key in run.inputs.values() if key[0] in "tj"}
    sql = """SELECT key, CASE WHEN length(text) > ? THEN substr(text, 1, ?) ELSE text END
        FROM blobs WHERE part = 0 AND key IN (SELECT value FROM json_each(?))"""
    arguments = LONGEST_INPUT, LONGEST_INPUT, json.dumps([*keys])
    texts = dict(keys and database.query(sql, *arguments))

    def value(key: Key) -> Any:
        text = texts.get(key, "") if key in keys else key[1:]
        if length(key) > LONGEST_INPUT or len(text) < length(key):
            return cut(text, key)
        return text if key[0] in "tT" else json.loads(text)

    return [
        run._replace(inputs={name: value(key) for name, key in run.inputs.items()})
        for run in runs
    ]


def _live_status(database: Database, run: str) -> tuple[str, list[str]]:
    """The run's status and its cursors' steps. Unlike its row, this knows if its scripts are alive."""

    def is_active(job: str | None) -> bool:
        return job is not None and jobs.is_active(database.jobs_folder, job)

    revision, root = database.context(run)
    cursors = [root, *all_branches(root)]
    status = scheduler.status(root, is_active)
    # Its command may have gone on and finished since the state was read.
    if status == "interrupted" and database.head(run)[0] != revision:
        return _live_status(database, run)
    return status, [each.cursor.step for each in cursors]


def due(
    database: Database, now: float, is_wanted: Callable[[str], bool] = bool
) -> Iterator[RunRow]:
    """The runs that `resume` can move. Each is checked only when it is asked for, as resuming takes time."""
    for row in database.maybe_due(now):
        try:
            is_due = is_wanted(row.id) and _is_due(
                database, database.context(row.id)[1], now
            )
        except Refused as refusal:  # whoever opens it is told what is wrong
            is_due = refusal.code != "unknown-run"
        if is_due:
            yield row


def _is_due(database: Database, root: Context, now: float) -> bool:
    """Whether `resume` can move the run, and no process is doing so."""

    def can_move(task: scheduler.Task) -> bool:
        job, folder = task.entry.job, database.jobs_folder
        if job and jobs.is_active(folder, job):
            return jobs.overdue_orphan(folder / job) is not None
        return task.kind != "serve"

    return any(map(can_move, scheduler.tasks(root, now)))


class WaitingRuns:
    """The runs at which a step waits. They are read anew only after another connection's commit."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._version: object = None
        self._revisions: dict[str, int] = {}

    def revisions(self) -> dict[str, int]:
        """Each one's last revision, the oldest run first."""
        sql = """SELECT 'r' || id, (SELECT max(revision) FROM commits WHERE run = id)
            FROM runs WHERE status = 'waiting' ORDER BY id"""
        version = self.database.query("PRAGMA data_version")
        if version != self._version:
            self._revisions, self._version = dict(self.database.query(sql)), version
        return self._revisions


def only_called_by_ended_runs(database: Database, names: Collection[str]) -> set[str]:
    """Those of these workflows that were only ever called, and by runs that have ended."""
    sql = """SELECT json_extract(event.value, '$.workflow') AS name
        FROM runs JOIN commits ON run = runs.id, json_each(events) AS event
        WHERE name IN (SELECT value FROM json_each(?))
        GROUP BY name HAVING NOT max(is_open OR name = runs.workflow)"""
    return {name for (name,) in database.query(sql, json.dumps([*names]))}
