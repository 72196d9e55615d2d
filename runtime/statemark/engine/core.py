"""The main loop, and the operations that are open to an agent.

A command is a new process, and most commands only pass from one waiting step to the next.
So the rules for anything else are imported where they are needed.
"""

from collections.abc import Mapping
from typing import Any

from ..errors import Refused, count, did_you_mean, listing
from ..parts import (
    RequestAction,
    Step,
    Waiting,
)
from .context import Context, ExpressionError
from .effects import Work
from .state import Binding, Pin


def advance(context: Context) -> Work[None]:
    """Take steps until the run waits, stops or ends."""
    state = context.state
    while state.status == "running":
        step = context.workflow.steps[state.step]
        if not state.entered:
            if not _within_limits(context, step):
                continue
            if step.irreversible:
                from .irreversible import may_begin

                if not (yield from may_begin(context, step)):
                    continue
            _enter(context, step)
        if type(step) is RequestAction:
            context.wait()
            return
        from .steps import perform

        try:
            yield from perform(context, step)
        except ExpressionError as error:
            context.halt(reason="error", message=f"In step `{step.id}`: {error}")


def _within_limits(context: Context, step: Step) -> bool:
    state = context.state
    exhausted = step.max_visits is not None and (
        state.counts.get(step.id, 0) >= step.max_visits
        and "visits" not in (state.waived or ())
    )
    if not exhausted and isinstance(step, Waiting):
        return True
    if state.streak >= context.options.max_automatic_steps:
        message = f"{state.streak:,} steps ran in a row with no answer (`max_automatic_steps`)."
        context.halt(reason="limit", message=message, check="streak")
        return False
    state.streak += 1
    if exhausted and step.goto_on_exhausted is not None:
        context.log("exhausted", target=step.goto_on_exhausted)
        context.go(step.goto_on_exhausted)
    elif exhausted:
        message = f"Step `{step.id}` has had its {count(step.max_visits or 0, 'visit')} (`max_visits`)."
        context.halt(reason="limit", message=message, check="visits")
    return not exhausted


def _enter(context: Context, step: Step) -> None:
    state = context.state
    state.entered = True
    state.clock += 1
    if step.max_visits is not None:
        context.count(step.id, state.counts.get(step.id, 0) + 1)
    if step.irreversible:
        state.barrier = state.clock
    # Spelt out, as the answer below is: a call of `log` would cost a fifth of a step.
    context.events.append(
        {
            "event": "visit",
            "clock": state.clock,
            "workflow": context.workflow.name,
            "step": step.id,
            "kind": step.kind,
            "frame": (state.call, state.values),
        }
    )


def begin(context: Context, reference: str, inputs: Mapping[str, Any]) -> Work[None]:
    """Make a new run ready for `advance`. Nothing has happened yet if this is refused."""
    from . import calls

    calls.push(context, *(yield from _prepare(context, reference, inputs)))


def begin_under(
    context: Context, ticket: int, reference: str, inputs: Mapping[str, Any]
) -> Work[None]:
    """Run a workflow on top of a waiting step, which is shown again afterwards."""
    from . import calls, irreversible

    require_agents_turn(context, ticket)
    if context.state.handed_out and context.is_in_force("nothing-under-a-lost-step"):
        irreversible.lose_outcome(context, irreversible.CUT_OFF)
        return
    if not calls.has_room(context):
        raise Refused(
            "limit", f"The call stack holds {context.state.max_depth:,} calls already."
        )
    pin, admitted = yield from _prepare(context, reference, inputs)
    context.state.messages, context.state.streak = None, 0
    calls.push(context, pin, admitted, under=True)
    yield from advance(context)


def _prepare(
    context: Context, reference: str, inputs: Mapping[str, Any]
) -> Work[tuple[Pin, dict[str, Binding]]]:
    from .arrival import admit_all, link

    pin = yield from link(context, reference)
    workflow = context.load(context.module(pin))
    owner = f"`{workflow.name}`"
    return pin, (
        yield from admit_all(context, workflow.inputs, inputs, owner, workflow)
    )


def answer(
    context: Context, ticket: int, target: str, given: Mapping[str, Any]
) -> Work[None]:
    state = context.state
    if state.status != "waiting" or ticket != state.ticket or state.parked:
        require_agents_turn(context, ticket)
    step = context.workflow.steps[state.step]
    assert isinstance(step, Waiting)
    declared = step.choices.get(target)
    if declared is None:
        raise bad_target(target, list(step.choices))
    if declared or given:
        from .arrival import admit_all

        context.bind(
            (yield from admit_all(context, declared, given, f"`{target}`")), target
        )
    context.events.append(
        {
            "event": "answer",
            "clock": state.clock,
            "workflow": context.workflow.name,
            "step": step.id,
            "target": target,
        }
    )
    if step.irreversible:  # it lasted through any steps that were run under it
        state.barrier = state.clock
    state.messages, state.streak = None, 0
    context.go(target)
    yield from advance(context)


def bad_target(target: str, choices: list[str]) -> Refused:
    hint = did_you_mean(str(target), choices)
    return Refused(
        "bad-target",
        f"`{target}` is not a choice here.{hint} The choices: {listing(choices)}.",
    )


def require_agents_turn(context: Context, ticket: int) -> None:
    context.require_ticket(ticket)
    if context.state.status == "needs_person":
        raise Refused(
            "needs-person", "Only a person can answer this. Fetch one, and wait."
        )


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
    state = context.state
    if context.is_open:
        state.status, state.parked, state.stop, state.job = "aborted", False, None, None
        context.log("aborted")
    yield from ()
