"""Tracing a value to the step that set it, and going back there."""

from collections.abc import Sequence
from typing import NamedTuple

from .context import Context
from .heap import Key
from .kind import caller_in
from .state import Binding, Frame
from .tables import read_table


class Origin(NamedTuple):
    """Where a value was set. Its binding has no `step` if it is an input."""

    frame: Frame
    workflow: str
    name: str
    binding: Binding


class Cause(NamedTuple):
    """What is known of a mistake. Nothing here is a guess: unknown parts are None."""

    value: str | None = None
    set_by: str | None = None
    set_in: str | None = None
    set_at: int | None = None


def trace(context: Context, name: str) -> Origin:
    """Follow a value up through the calls that merely passed it on."""
    frames = context.frames()
    origin = Origin(next(frames), context.workflow.name, name, context.bindings[name])
    for frame in frames:
        if "step" in origin.binding:
            break
        is_under = context.heap.get(origin.frame["call"])["under"]
        passed = None if is_under else caller_in(context, frame).passes(origin.name)
        if passed is None:
            break
        binding = context.bindings_of(frame)[passed]
        origin = Origin(frame, context.workflow_of(frame).name, passed, binding)
    return origin


def suspects_among(context: Context, names: Sequence[str]) -> list[str]:
    """The values to blame when a check names none: what it read, inputs aside."""
    bound = [name for name in dict.fromkeys(names) if name in context.bindings]
    return [name for name in bound if "step" in context.bindings[name]] or bound


def cause_of(context: Context, suspects: Sequence[str]) -> Cause:
    value = suspects[0] if len(suspects) == 1 else None
    origins = [trace(context, name) for name in suspects]
    origins = [origin for origin in origins if "step" in origin.binding]
    if len({origin.binding["clock"] for origin in origins}) != 1:
        return Cause(value)
    _, workflow, _, binding = origins[0]
    return Cause(value, binding["step"], workflow, binding["clock"])


def latest(context: Context, suspects: Sequence[str]) -> Origin | None:
    """The suspect that a step set last."""
    origins = [trace(context, name) for name in suspects]
    set_by_steps = [origin for origin in origins if "step" in origin.binding]
    return max(set_by_steps, key=lambda origin: origin.binding["clock"], default=None)


def is_gone(context: Context, origin: Origin) -> bool:
    """Whether a migration has removed the step that set the value."""
    step = origin.binding.get("step")
    return step is not None and step not in context.workflow_of(origin.frame).steps


def with_later_inputs(context: Context, values: Key, present: Key) -> Key:
    """Earlier values of a call, with the inputs that a migration has added since."""
    earlier: dict[str, Binding] = read_table(context.heap, values)
    added = {
        name: binding
        for name, binding in read_table(context.heap, present).items()
        if "step" not in binding and name not in earlier
    }
    return context.heap.put(earlier | added) if added else values


def go_back(context: Context, origin: Origin, feedback: str) -> None:
    """Return to the step that set a value, with the values that it began with."""
    binding = origin.binding
    context.log("back", to=binding["visit"], target=binding["step"])
    values = with_later_inputs(context, binding["before"], origin.frame["values"])
    context.switch(origin.frame | {"values": values})
    context.go(binding["step"], feedback)
