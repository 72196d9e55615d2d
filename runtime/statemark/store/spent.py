"""Workflows that were written for runs that have ended."""

import json
from collections.abc import Collection

from .database import Database


def only_called_by_ended_runs(database: Database, names: Collection[str]) -> set[str]:
    sql = """SELECT json_extract(event.value, '$.workflow') AS name
        FROM runs JOIN commits ON run = runs.id, json_each(events) AS event
        WHERE name IN (SELECT value FROM json_each(?))
        GROUP BY name HAVING NOT max(is_open OR name = runs.workflow)"""
    return {name for (name,) in database.query(sql, json.dumps([*names]))}
