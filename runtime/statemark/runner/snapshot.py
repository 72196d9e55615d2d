"""A run in memory as plain JSON, and back. The format is described in docs/design/formats.md."""

import json
from collections.abc import Mapping
from typing import Any

from ..engine.commands import Edit
from ..engine.context import Context
from ..engine.effects import Work
from ..engine.heap import Heap, text_key
from ..engine.linker import link
from ..engine.state import State, UnknownFields
from ..errors import Refused
from ..migration.versions import relink, substance, versions_of
from ..model.headers import digest
from .host import Host
from .local import Runner

FORMAT = 3


def take(runner: Runner) -> dict[str, Any]:
    context = runner.context
    if runner.heap.backing is not None:
        raise Refused(
            "stored", "This run is in a store already. Open it there by its id."
        )
    *_, bottom = context.frames()
    pin = context.heap.get(bottom["call"])["workflow"]
    snapshot = {
        "format": FORMAT,
        "workflow": pin["name"],
        "shapes": _shapes(context, pin),
        "state": context.state.to_json(),
        "heap": runner.heap.entries,
        "log": context.events,
    }
    return dict(json.loads(json.dumps(snapshot)))


def restore(host: Host, name: str, snapshot: Mapping[str, Any]) -> Runner:
    try:
        version = snapshot["format"]
        if version > FORMAT:
            message = f"The snapshot has format {version}; this statemark reads up to {FORMAT}."
            raise Refused("snapshot-too-new", message)
        if snapshot["workflow"] != name:
            raise Refused(
                "misfit",
                f"This is a snapshot of `{snapshot['workflow']}`, not of `{name}`.",
            )
        snapshot = json.loads(json.dumps(snapshot))
        heap = Heap()
        heap.entries.update(snapshot["heap"])
        for key, text in heap.entries.items():
            if not isinstance(text, str) or text_key(text, key[0]) != key:
                raise ValueError(f"the data under {key} was altered")
        log = snapshot["log"]
        if not isinstance(log, list) or not all(isinstance(e, dict) for e in log):
            raise TypeError("the log is not a list of events")
        runner = Runner(host, State(), heap)
        runner.run_now(
            runner.execute(Edit(lambda root: _take_up(root, name, snapshot)))
        )
        runner.context.events[:0] = log  # only now, or a listener would hear it again
    except UnknownFields as fields:
        message = f"The snapshot is from a newer statemark: its state has {fields}."
        raise Refused("snapshot-too-new", message) from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Refused(
            "bad-snapshot", f"This is not a whole snapshot ({error!r})."
        ) from None
    return runner


def _take_up(context: Context, name: str, snapshot: Mapping[str, Any]) -> Work[None]:
    pin = yield from link(context, name)
    context.state = State.from_json({"token": context.state.token, **snapshot["state"]})
    context.cursor = context.state.cursor
    *_, bottom = context.frames()
    saved = context.heap.get(bottom["call"])["workflow"]
    # Both sides are measured now, since the parts of a step may gain fields.
    before, after = yield from versions_of(context, saved, pin)
    if snapshot["shapes"].keys() != before.keys():
        raise ValueError("its shapes are not those of its workflows")
    for each in {**after, **before}:
        if substance(before.get(each)) != substance(after.get(each)):
            raise Refused(
                "misfit",
                f"`{each}` has changed in more than its wording since this snapshot.",
            )
    relink(context, pin)
    # A lost value should fail here, and not in whichever later step first reads it.
    for frame in context.frames():
        for binding in context.bindings_of(frame).values():
            context.heap.text(binding["value"])


def _shapes(context: Context, pin: Any) -> dict[str, str]:
    return {
        name: digest(json.dumps(substance(workflow), sort_keys=True))
        for name, workflow in context.program(pin).items()
    }
