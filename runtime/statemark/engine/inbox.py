"""Events from outside: receiving one, and keeping it until a `wait` takes it."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from ..errors import Refused, did_you_mean, listing
from ..model.names import short_hash
from ..model.types import declaration
from ..model.workflow import Step, Workflow
from . import forks, undo
from .callers import known_workflows
from .context import Context
from .effects import Link, Linked, Now, Work
from .heap import Key, read_table, updated
from .scheduler import leaves
from .state import NO_VALUES, Binding
from .values import validate_all

MOST_KEPT = 1000
LONGEST_ID = 500


class Received(TypedDict):
    """An event that has been validated."""

    name: str
    id: str | None
    at: float
    given: list[str]  # the values that the sender gave. The others are defaults
    values: dict[str, Binding]
    shape: str  # a hash of the outputs that it was validated as


class _Row(NamedTuple):
    name: str
    received: Key


def check(
    root: Context, name: str, values: Mapping[str, Any], event_id: str | None
) -> Work[Received | None]:
    """Validate an event. None if the run has seen its id."""
    if event_id is not None and not (
        isinstance(event_id, str) and 0 < len(event_id) <= LONGEST_ID
    ):
        # An empty one is most often an unset variable, and would drop every later event.
        wanted = f"text of 1 to {LONGEST_ID} characters"
        message = f"An event's id is {wanted}. This is {event_id!r:.80}."
        raise Refused("bad-value", message)
    if not _is_wanted(root, event_id):
        return None
    cursors = [root, *forks.all_branches(root)]
    present = ((each.workflow, each.step) for each in cursors)
    steps = [*present, *_all_steps(cursors)]  # the former are tried first
    takers = {
        _shape(step): (w, step) for w, step in steps if step.awaited_event == name
    }
    refusals = []
    for shape, (workflow, step) in takers.items():
        given = yield from _without_new_values(root, workflow, step, values)
        try:
            valid = yield from validate_all(
                root, step.outputs, given, f"The event `{name}`", workflow
            )
        except Refused as refusal:
            refusals.append(refusal)
        else:
            at = yield Now()
            return Received(
                name=name,
                id=event_id,
                at=at,
                given=[*given],
                values=valid,
                shape=shape,
            )
    if refusals:
        raise refusals[0]
    known = sorted({step.awaited_event for _, step in steps if step.awaited_event})
    hint = did_you_mean(str(name), known) or f" Its events: {listing(known)}."
    raise Refused("bad-value", f"No step of this run waits for `{name}`.{hint}")


def _without_new_values(
    root: Context, workflow: Workflow, step: Step, values: Mapping[str, Any]
) -> Work[Mapping[str, Any]]:
    """Drop the values that only the step's present version declares, as a deployed sender must give them."""
    if not (unknown := values.keys() - step.outputs.keys()):
        return values
    try:
        linked: Linked = yield Link(workflow.name)
    except Refused:
        return values
    text = linked["modules"][linked["name"]]
    present = root.load(root.heap.put(text)).steps.get(step.id)
    if not (present and present.awaited_event == step.awaited_event):
        return values
    new = unknown & present.outputs.keys()
    return {name: each for name, each in values.items() if name not in new}


def keep(root: Context, event: Received | None) -> list[str]:
    """Add an event to the inbox, and wake the cursors that wait for it. Gives their paths."""
    if event is None or not _is_wanted(root, event["id"]):
        return []
    add(root, event)
    cursors, woken = forks.Cursors(root), []
    for path, entry in leaves(root).items():
        if entry.status in ("sleeping", "running"):
            place = cursors.open(path)
            if place.step.awaited_event == event["name"]:
                place.cursor.status = "running"
                woken.append(path)
    cursors.save()
    return woken


def add(root: Context, event: Received) -> None:
    state, heap, rows = root.state, root.heap, _rows(root)
    if len(rows) >= MOST_KEPT:
        message = f"This run holds {MOST_KEPT:,} events that no step has taken yet."
        raise Refused("limit", f"{message} Send this one again later.")
    state.inbox = heap.put([*rows, _Row(event["name"], heap.put(event))])
    if event["id"] is not None:
        table, new = state.event_ids or NO_VALUES, {event["id"]: None}
        state.event_ids = updated(heap, table, read_table(heap, table) | new, new)
    values = {name: each["value"] for name, each in event["values"].items()}
    root.log("received", name=event["name"], id=event["id"], values=values)


def take(context: Context, before: float | None) -> Work[dict[str, Binding] | None]:
    """Remove the oldest event that came in time and fits the present step, and give its values."""
    step, rows = context.step, _rows(context)
    for index, row in enumerate(rows):
        if step.awaited_event != row.name:
            continue
        event: Received = context.heap.get(row.received)
        if before is not None and event["at"] >= before:
            break
        values = yield from _as_outputs(context, context.workflow, step, event)
        if values is not None:
            del rows[index]
            context.state.inbox = context.heap.put(rows) if rows else None
            context.log("took", name=event["name"], id=event["id"])
            return values
    return None


def _as_outputs(
    context: Context, workflow: Workflow, step: Step, event: Received
) -> Work[dict[str, Binding] | None]:
    """None if the event is for another step, which declares other outputs."""
    if event["shape"] == _shape(step):
        return event["values"]
    keys = {name: event["values"][name]["value"] for name in event["given"]}
    given = {name: context.heap.get(key) for name, key in keys.items()}
    try:
        return (yield from validate_all(context, step.outputs, given, "", workflow))
    except Refused as refusal:
        if refusal.code != "bad-value":
            raise
        return None


def has_event_for(context: Context) -> bool:
    return any(context.step.awaited_event == row.name for row in _rows(context))


def _all_steps(cursors: Sequence[Context]) -> list[tuple[Workflow, Step]]:
    workflows = {each: None for place in cursors for each in known_workflows(place)}
    return [(each, step) for each in workflows for step in each.steps.values()]


def orphans(cursors: Sequence[Context]) -> Work[list[str]]:
    """The names of the kept events that no step of these cursors' workflows would take."""
    context, steps, names = cursors[0], _all_steps(cursors), set[str]()
    for row in _rows(context):
        event: Received = context.heap.get(row.received)
        for taker in (each for each in steps if each[1].awaited_event == row.name):
            if (yield from _as_outputs(context, *taker, event)) is not None:
                break
        else:
            names.add(row.name)
    return sorted(names)


def _is_wanted(root: Context, event_id: str | None) -> bool:
    """False for a repeat, even of the event that ended the run."""
    if event_id in read_table(root.heap, root.state.event_ids or NO_VALUES):
        return False
    if not root.is_open or undo.is_aborting(root):
        how = "being aborted" if root.is_open else root.cursor.status
        raise Refused("ended", f"This run takes no more events: it is {how}.")
    return True


def _rows(context: Context) -> list[_Row]:
    inbox = context.state.inbox
    return [_Row(*row) for row in context.heap.get(inbox)] if inbox else []


def _shape(step: Step) -> str:
    outputs = {name: declaration(each) for name, each in step.outputs.items()}
    return short_hash(json.dumps(outputs, sort_keys=True))
