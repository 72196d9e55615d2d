"""Starting a stored run, at most once for a key, and opening one with a machine."""

import json
from collections.abc import Callable, Collection, Mapping
from copy import copy
from pathlib import Path
from typing import Any

from ..engine.callers import known_workflows
from ..engine.commands import Advance
from ..engine.heap import Heap, Key
from ..errors import Refused, listing
from ..model.values import complete, conform
from ..project.root import project_at
from ..runner.handlers import ScriptFunction
from ..runner.host import Host
from ..runner.stand_ins import keys_of, require_functions
from .database import Database, KeyInUse
from .runner import StoredRunner

LONGEST_KEY = 500


def require_key(key: object) -> None:
    """Refuse a bad key. An empty one is most often an unset variable, which would merge all runs."""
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
    database: Database,
    reference: str,
    inputs: dict[str, Any],
    key: str | None,
    worktree: bool = False,
) -> StoredRunner:
    """Save a new run, or find the one that has this key. `launch` takes its first steps."""
    if key is not None:
        require_key(key)
    try:
        return StoredRunner.start(host, database, reference, inputs, key, worktree)
    except KeyInUse as taken:
        runner = _open_keyed(host, database, taken.run)
        if not _has_same_inputs(runner, inputs):
            new = _read_values(taken.inputs, taken.heap)
            require_same_inputs(taken.run, str(key), _inputs_of(runner), new, inputs)
        return runner
    except Refused as refusal:
        # The run itself may have used up a file that was its input.
        if key is not None and refusal.code == "bad-value":
            run = database.with_key(host.loader.link(reference)["name"], key)
            if run and _has_same_inputs(
                runner := _open_keyed(host, database, run), inputs
            ):
                return runner
        raise


def launch(runner: StoredRunner) -> StoredRunner:
    """Take a new run's first steps. Any caller may, as the one who made the run may have died."""
    try:
        if runner.revision == 1:
            runner.submit(Advance())
    except Refused as refusal:
        if refusal.code != "busy":
            raise
    return runner


def open_run(
    database: Database,
    run: str,
    name: str,
    host_at: Callable[[str | None, Collection[str]], Host],
    scripts: Mapping[str, ScriptFunction],
) -> StoredRunner:
    """Open a run with a machine that may be newer than it.

    `host_at` gives the machine's host at a root, without some of its `scripts`.
    """
    row = database.row(run)
    if row.workflow != name:
        raise Refused("misfit", f"{run} is a run of `{row.workflow}`, not of `{name}`.")
    # A deploy may have removed the folder that the run began in. The machine's own then serves.
    root = row.root if Path(row.root).is_dir() else None
    try:
        host = host_at(root, ())
    except Refused as refusal:
        if refusal.code != "unknown-step":
            raise
        # The run may keep a version in which that step still has its old name.
        stored = known_workflows(database.context(run)[1])
        known = {key for each in stored for key in keys_of(each)}
        kept = {key: each for key, each in scripts.items() if key in known}
        require_functions(kept)
        # A copy, since the machine's other runs share the host.
        host = copy(host_at(root, kept))
        host.scripts = {**host.scripts, **kept}
    return StoredRunner(host, database, run)


def _open_keyed(host: Host, database: Database, run: str) -> StoredRunner:
    """Open the run that has a key, in its own project if another one shares the store."""
    root = Path(database.row(run).root)
    if root != host.project.root and root.is_dir():
        host = copy(host)
        host.project = project_at(root)
    runner = StoredRunner(host, database, run)
    runner.was_keyed = True
    return runner


def _inputs_of(runner: StoredRunner) -> dict[str, Any]:
    runner.refresh()  # which refuses if it has just been cleaned
    return _read_values(
        runner.database.history(runner.run, last=1)[0]["values"], runner.heap
    )


def _has_same_inputs(runner: StoredRunner, inputs: dict[str, Any]) -> bool:
    """Whether these are the run's inputs by its own version, and so with the defaults of its day."""
    *_, bottom = runner.context.frames()
    declared = runner.context.workflow_of(bottom).inputs
    try:
        whole = complete(declared, inputs, "").items()
        given = {name: conform(declared[name], each, name) for name, each in whole}
    except Refused:
        return False
    return _canonical(given) == _canonical(_inputs_of(runner))


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True)  # to Python, `True` is 1


def require_same_inputs(
    run: str,
    key: str,
    old: Mapping[str, Any],
    new: Mapping[str, Any],
    given: Collection[str],
) -> None:
    """Refuse a key that is used again with other inputs. A new input counts only if it was `given`."""
    differing = [
        name
        for name, value in new.items()
        if (
            _canonical(old[name]) != _canonical(value) if name in old else name in given
        )
    ]
    if differing:
        message = f"The key `{key}` is that of {run}, which was started with another {listing(differing)}."
        raise Refused("key-taken", message)


def _read_values(keys: Mapping[str, Key], heap: Heap) -> dict[str, Any]:
    return {name: heap.get(key) for name, key in keys.items()}
