"""The main loop, and the operations that are open to an agent."""

from collections.abc import Mapping
from typing import Any

from ..errors import Refused, count, did_you_mean, listing
from ..model.workflow import Step
from . import stack
from .arrival import admit_all
from .context import Context
from .effects import Result, Work
from .evaluating import ExpressionError
from .kind import present_step
from .linking import link
from .state import Binding, Pin


def advance(context: Context) -> Work[None]:
    """Take steps until the run waits, stops, ends or needs a script's result."""
    cursor = context.cursor
    while cursor.status == "running" and not (cursor.job or context.due):
        step = present_step(context)
        if not cursor.entered:
            if not _within_limits(context, step):
                continue
            if step.irreversible:
                from .irreversible import may_begin

                if not (yield from may_begin(context, step)):
                    continue
            _enter(context, step)
        try:
            if step.has_live_text or context.workflow.has_live_brief:
                from .live_text import prepare

                yield from prepare(context)
            yield from step.run(context)
        except ExpressionError as error:
            context.halt(reason="error", message=f"In step `{step.id}`: {error}")


def _within_limits(context: Context, step: Step) -> bool:
    cursor = context.cursor
    exhausted = step.max_visits is not None and (
        cursor.counts.get(step.id, 0) >= step.max_visits
        and "visits" not in (cursor.waived or ())
    )
    if not exhausted and step.waits_for:
        return True
    if cursor.streak >= context.options.max_automatic_steps:
        message = f"{cursor.streak:,} steps ran in a row with no answer (`max_automatic_steps`)."
        context.halt(reason="limit", message=message, check="streak")
        return False
    cursor.streak += 1
    if exhausted:
        _turn_away(context, step)
    return not exhausted


def _turn_away(context: Context, step: Step) -> None:
    message = f"Step `{step.id}` has had its {count(step.max_visits or 0, 'visit')} (`max_visits`)."
    if step.goto_on_exhausted is None:
        context.halt(reason="limit", message=message, check="visits")
        return
    target = context.workflow.steps[step.goto_on_exhausted]
    is_mute = target.ends_badly and not target.text.lines  # as `fail` is by default
    context.log("exhausted", target=target.id)
    context.go(
        target.id, f"{message}\n{context.cursor.feedback}".strip() if is_mute else ""
    )


def _enter(context: Context, step: Step) -> None:
    cursor = context.cursor
    cursor.entered = True
    cursor.clock += 1
    if step.max_visits is not None:
        context.count(step.id, cursor.counts.get(step.id, 0) + 1)
    if step.irreversible:
        cursor.barrier = cursor.clock
    context.log("visit", kind=step.kind, frame=(cursor.call, cursor.values))


def complete(context: Context, job: str, result: Result) -> Work[None]:
    """Take a script's result, unless the run has moved on without it."""
    if context.cursor.job == job:
        context.cursor.job = None
        yield from present_step(context).complete(context, result)
        yield from advance(context)


def begin(context: Context, reference: str, inputs: Mapping[str, Any]) -> Work[None]:
    """Make a new run ready for `advance`."""
    stack.push(context, *(yield from _prepare(context, reference, inputs)))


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
    cursor = context.cursor
    if context.is_open:
        cursor.status, cursor.stop, cursor.job = "aborted", None, None
        context.state.parked = False
        context.log("aborted")
    yield from ()
