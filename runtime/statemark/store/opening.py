"""Taking up a stored run with a machine, which may be newer than the run's own version."""

from collections.abc import Iterator, Mapping
from copy import copy
from functools import partial
from typing import Any

from ..engine.context import Context, Options
from ..engine.heap import Heap
from ..errors import Refused
from ..model.workflow import Workflow
from ..runner.host import Host
from ..runner.options import configured, scripts_of
from ..runner.stand_ins import keys_of, require_functions
from .database import Database
from .runner import StoredRunner


def open_run(
    machine: Any, database: Database, run: str, root: object, options: Mapping[str, Any]
) -> StoredRunner:
    """`machine` is a generated class or an instance of one."""
    row, name = database.row(run), machine.workflow.name
    if row.workflow != name:
        raise Refused("misfit", f"{run} is a run of `{row.workflow}`, not of `{name}`.")
    root = root or row.root
    try:
        host: Host = configured(machine, options)._host(root)
    except Refused as refusal:
        if refusal.code != "unknown-step":
            raise
        # The run may keep a version in which that step still has its old name.
        known = {key for each in _kept(database, run) for key in keys_of(each)}
        scripts = scripts_of(machine, options)
        kept = {key: each for key, each in scripts.items() if key in known}
        require_functions(kept)
        # A copy, since the machine's other runs share the host.
        host = copy(configured(machine, options, without=kept)._host(root))
        host.scripts = {**host.scripts, **kept}
    return StoredRunner(host, database, run)


def _kept(database: Database, run: str) -> Iterator[Workflow]:
    """The workflows that the run is in or may yet call, as it keeps them."""
    heap = Heap(database)
    load = partial(database.workflow, heap=heap)
    context = Context(database.head(run)[1], heap, load, Options(run))
    for frame in context.frames():
        pins = [heap.get(frame["call"])["workflow"]]
        for binding in context.bindings_of(frame).values():
            pins += binding.get("pins", {}).values()
        for pin in pins:
            yield from context.program(pin).values()
