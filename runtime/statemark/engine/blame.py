"""Tracing a value to the step that set it, and going back there."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

from ..model.workflow import Step
from .callers import caller_in
from .context import Context
from .heap import Key
from .state import Binding, Frame
from .tables import read_table

if TYPE_CHECKING:
    from .branches import BranchContext


class Origin(NamedTuple):
    """Where a value was set. Its binding has no `step` if it is an input."""

    frame: Frame
    workflow: str
    name: str
    binding: Binding
    peers: tuple[str, ...] = ()  # the branches to ask again along with its own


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
    if len({(each.binding["clock"], each.binding["step"]) for each in origins}) != 1:
        return Cause(value)
    workflow, binding = origins[0].workflow, origins[0].binding
    return Cause(value, binding["step"], workflow, binding["clock"])


def latest(context: Context, suspects: Sequence[str]) -> Origin | None:
    """The suspect that a step set last."""
    origins = [trace(context, name) for name in suspects]
    set_by_steps = [origin for origin in origins if "step" in origin.binding]
    last = max((each.binding["clock"] for each in set_by_steps), default=0)
    # The branches of a join arrive together. One that has acted has the earliest visit.
    tied = [each for each in set_by_steps if each.binding["clock"] == last]
    first = min(tied, key=lambda each: each.binding["visit"], default=None)
    return first and first._replace(peers=tuple(each.binding["step"] for each in tied))


def has_joined(step: Step, origin: Origin) -> bool:
    """Whether the value came from this branch by way of its join."""
    return bool(step.branch_of) and "join" in origin.binding


def is_before_fork(context: Context, origin: Origin) -> bool:
    branch = cast("BranchContext", context)
    return bool(context.path) and not branch.can_go_back_to(
        origin.frame, origin.binding
    )


def is_gone(context: Context, origin: Origin) -> bool:
    """Whether there is no way back to the step that set the value, as after a migration."""
    name, steps = origin.binding.get("step"), context.workflow_of(origin.frame).steps
    if name is None or name not in steps or is_before_fork(context, origin):
        return name is not None
    is_own = origin.frame["step"] == name
    return bool(steps[name].branch_of) and not (is_own or "join" in origin.binding)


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
    step = context.workflow_of(origin.frame).steps[binding["step"]]
    join = context.heap.get(binding["join"]) if has_joined(step, origin) else None
    earlier = join["values"] if join else binding["before"]
    values = with_later_inputs(context, earlier, origin.frame["values"])
    context.switch(origin.frame | {"values": values})
    context.go(step.branch_of or "" if join else step.id, feedback)
    if join:  # the fork is opened again, for this branch alone
        context.cursor.fork = {
            "outcomes": join["outcomes"],
            "asked": origin.peers or [step.id],
        }
