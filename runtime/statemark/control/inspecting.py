"""Reading one value of a run."""

from collections.abc import Callable
from typing import Any

from ..engine.context import Context
from ..engine.queries import FetchRecord
from ..errors import Refused, did_you_mean, listing
from ..model.describing import field_of
from ..model.types import Type


def whole_value(
    context: Context, name: str, field: str | None, fetch: Callable[[FetchRecord], Any]
) -> Any:
    key, declared = find_value(context, name)
    value = context.heap.get(key)
    if declared.kind == "ref":
        value = fetch(FetchRecord(name, declared.fetch, value))
    return value if field is None else field_of(name, value, field)


def find_value(context: Context, name: str) -> tuple[str, Type]:
    """The value of that name in the innermost call that has one."""
    known: dict[str, None] = {}
    for frame in context.frames():
        bindings = context.bindings_of(frame)
        if name in bindings:
            return bindings[name]["value"], context.workflow_of(frame).types[name]
        known |= dict.fromkeys(bindings)
    if context.cursor.status == "finished" and name in context.workflow.outputs:
        return (
            context.heap.get(context.state.result or "")[name],
            context.workflow.outputs[name],
        )
    hint = did_you_mean(name, known) or f" It has: {listing(known)}."
    raise Refused("unknown-value", f"This run has no value `{name}`.{hint}")
