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
    """For an operation on `(context, ticket, …)`: in a forked run, it goes to that branch.

    Past the step's deadline it gives a refusal, which the loop raises once the expiry is saved.
    """

    @wraps(operation)
    def routed(context: Context, ticket: int, *arguments: Any) -> Work[Any]:
        if context.state.branches and not context.path:
            from .forks import at_ticket

            return (yield from at_ticket(context, ticket, routed, *arguments))
        if context.cursor.since is not None:
            from .timing import refusal_if_late

            if refusal := (yield from refusal_if_late(context, ticket)):
                return refusal
        return (yield from operation(context, ticket, *arguments))

    return routed


def complete(context: Context, job: str, result: Result) -> Work[None]:
    """Take a script's result, unless the run has moved on without it."""
    if context.cursor.job == job:
        context.cursor.job = None
        yield from present_step(context).complete(context, result)
        yield from advance(context)


def begin(context: Context, reference: str, inputs: Mapping[str, Any]) -> Work[None]:
    """Make a new run ready for `advance`."""
    stack.push(context, *(yield from prepare_call(context, reference, inputs)))


def prepare_call(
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
        context.state.parked, context.state.park_reason = False, ""
        context.log("resumed")
    if context.wake_at is not None:
        from .timing import wake

        yield from wake(context)
    yield from advance(context)


def park(context: Context, reason: str = "") -> Work[None]:
    """Set the run aside. Like `abort`, it does nothing to a run that has ended."""
    if context.is_open and (reason or not context.state.parked):
        context.state.parked, context.state.park_reason = True, reason
        context.log("parked", **({"message": reason} if reason else {}))
    yield from ()


def abort(
    context: Context,
    by: str | None = None,
    undo: bool = True,
    results: Mapping[str, Result] = {},
) -> Work[None]:
    """If there is something to undo, the run is left ready for `advance` to do that first."""
    if not context.is_open:
        return
    state, step = context.state, context.step
    if state.undoable or state.branches or step.undo or step.irreversible:
        from .aborting import begin_to_abort

        if (yield from begin_to_abort(context, by, undo, results)):
            return
    end_as_aborted(context)


def end_as_aborted(context: Context) -> None:
    state, root = context.state, context.state.cursor  # whichever branch asks
    root.status, root.stop, root.job, root.fork = "aborted", None, None, None
    state.branches, state.parked = None, False
    context.log("aborted")
