"""Starting a stored run, at most once for a key."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from ..driving.host import Host
from ..engine.advancing import advance
from ..engine.heap import Heap, Key
from ..errors import Refused, listing
from .database import Database, KeyInUse
from .driver import StoredDriver

LONGEST_KEY = 500


def require_key(key: object) -> None:
    """An empty one is most often a variable that was not set, which would merge all runs."""
    if not (
        isinstance(key, str)
        and key.strip()
        and key.isprintable()
        and len(key) <= LONGEST_KEY
    ):
        wanted = f"one line of printable text, of 1 to {LONGEST_KEY} characters"
        raise Refused("bad-value", f"A run's key is {wanted}. This is {key!r:.80}.")


def create(
    host: Host,
    database: Database | None,
    reference: str,
    inputs: dict[str, Any],
    key: str | None,
) -> StoredDriver:
    """The run that has this key, which is new if there was none. It has yet to be launched."""
    if key is not None:
        require_key(key)
    if database is None:
        message = "A key is looked up in a store, and this run has none. Pass `store=`."
        raise Refused("usage", message)
    try:
        return StoredDriver.start(host, database, reference, inputs, key)
    except KeyInUse as taken:
        had = database.history(taken.run, last=1)[0]["values"]
        old, new = _read(had, Heap(database)), _read(taken.inputs, taken.heap)
        require_same_inputs(taken.run, str(key), old, new, inputs)
        return StoredDriver(host, database, taken.run)


def launch(driver: StoredDriver) -> StoredDriver:
    """Whoever comes first takes the first steps, as the one who made the run may have died."""
    try:
        if driver.revision == 1:
            driver.act(advance)
    except Refused as refusal:
        if refusal.code != "busy":
            raise
    return driver


def require_same_inputs(
    run: str,
    key: str,
    old: Mapping[str, Any],
    new: Mapping[str, Any],
    given: Collection[str],
) -> None:
    """An input that the workflow has gained or lost since counts only if it was `given`."""

    def spelt(value: object) -> str:  # to Python, `True` is 1
        return json.dumps(value, sort_keys=True)

    differing = [
        name
        for name, value in new.items()
        if (spelt(old[name]) != spelt(value) if name in old else name in given)
    ]
    if differing:
        message = f"The key `{key}` is that of {run}, which was started with another {listing(differing)}."
        raise Refused("key-taken", message)


def _read(keys: Mapping[str, Key], heap: Heap) -> dict[str, Any]:
    return {name: heap.get(key) for name, key in keys.items()}
