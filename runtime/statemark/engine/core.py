"""The operations that are open to an agent."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeVar

from ..errors import Refused, did_you_mean, listing
from . import stack
from .advancing import advance
from .arrival import admit_all
from .context import Context
from .effects import Result, Work
from .kind import present_step
from .linking import link
from .state import Binding, Pin

_Value = TypeVar("_Value")


def ticketed(operation: Callable[..., Work[_Value]]) -> Callable[..., Work[_Value]]:
    """For an operation on `(context, ticket, …)`: in a forked run, it goes to that branch."""

    @wraps(operation)
    def routed(context: Context, ticket: int, *arguments: Any) -> Work[_Value]:
        if not context.state.branches or context.path:
            return operation(context, ticket, *arguments)
        from .forks import at_ticket

        return at_ticket(context, ticket, operation, *arguments)

    return routed


def complete(context: Context, job: str, result: Result) -> Work[None]:
    """Take a script's result, unless the run has moved on without it."""
    if context.cursor.job == job:
        context.cursor.job = None
        yield from present_step(context).complete(context, result)
        yield from advance(context)


def begin(context: Context, reference: str, inputs: Mapping[str, Any]) -> Work[None]:
    """Make a new run ready for `advance`."""
    stack.push(context, *(yield from _prepare(context, reference, inputs)))


@ticketed
def begin_under(
    context: Context, ticket: int, reference: str, inputs: Mapping[str, Any]
) -> Work[None]:
    """Run a workflow on top of a waiting step, which is shown again afterwards."""
    require_agents_turn(context, ticket)
    if context.cursor.handed_out and context.is_in_force("nothing-under-a-lost-step"):
        context.lose_outcome()
        return
    if not stack.has_room(context):
        message = f"The call stack holds {context.state.max_depth:,} calls already."
        raise Refused("limit", message)
    pin, admitted = yield from _prepare(context, reference, inputs)
    context.cursor.messages, context.cursor.streak = None, 0
    stack.push(context, pin, admitted, under=True)
    yield from advance(context)


def _prepare(
    context: Context, reference: str, inputs: Mapping[str, Any]
) -> Work[tuple[Pin, dict[str, Binding]]]:
    pin = yield from link(context, reference)
    workflow = context.load(context.module(pin))
    owner = f"`{workflow.name}`"
    admitted = yield from admit_all(context, workflow.inputs, inputs, owner, workflow)
    return pin, admitted


@ticketed
def answer(
    context: Context, ticket: int, target: str, given: Mapping[str, Any]
) -> Work[None]:
    require_agents_turn(context, ticket)
    cursor, step = context.cursor, present_step(context)
    declared = step.choices.get(target)
    if declared is None:
        raise bad_target(target, list(step.choices))
    if declared or given:
        values = yield from admit_all(context, declared, given, f"`{target}`")
        context.bind(values, target)
    context.log("answer", target=target)
    if step.irreversible:  # it lasted through any steps that were run under it
        cursor.barrier = cursor.clock
    cursor.messages, cursor.streak = None, 0
    step.leave_by(context, target)
    yield from advance(context)


def bad_target(target: str, choices: list[str]) -> Refused:
    hint = did_you_mean(str(target), choices)
    message = f"`{target}` is not a choice here.{hint} The choices: {listing(choices)}."
    return Refused("bad-target", message)


def require_agents_turn(context: Context, ticket: int) -> None:
    context.require_ticket(ticket)
    if context.cursor.status == "needs_person":
        message = "Only a person can answer this. Fetch one, and wait."
        raise Refused("needs-person", message)
    if context.step.is_function:
        raise Refused("no-handler", "Only the application's function can do this step.")


def resume(context: Context) -> Work[None]:
    if context.state.parked:
        context.state.parked = False
        context.log("resumed")
    yield from advance(context)


def park(context: Context) -> Work[None]:
    """Set the run aside. Like `abort`, it does nothing to a run that has ended."""
    if context.is_open and not context.state.parked:
        context.state.parked = True
        context.log("parked")
    yield from ()


def abort(context: Context) -> Work[None]:
    cursor, state = (
        context.state.cursor,
        context.state,
    )  # the root, whichever branch asks
    if context.is_open:
        cursor.status, cursor.stop, cursor.job = "aborted", None, None
        cursor.fork, state.branches, state.parked = None, None, False
        context.log("aborted")
    yield from ()
