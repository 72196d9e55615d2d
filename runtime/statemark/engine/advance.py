"""The engine's main loop, and the limits that it keeps: visits, automatic steps and time."""

from ..errors import Refused, count
from ..model.durations import spelt
from ..model.workflow import Step
from . import failures, guards, undo
from .context import Context
from .effects import Now, Work
from .render import prepare_text
from .step import current_step
from .values import ExpressionError


def advance(context: Context) -> Work[None]:
    """Take steps until the run waits, stops, ends or needs a script's result."""
    cursor = context.cursor
    while cursor.status == "running" and not (cursor.job or context.due):
        yield from context.pause_if_slow()
        step = current_step(context)
        is_to_begin = step.irreversible and cursor.answer is None
        if is_to_begin and guards.cancel_if_fork_failed(context):
            continue
        if not cursor.entered:
            if not _within_limits(context, step):
                continue
            if step.irreversible and not (yield from guards.may_begin(context, step)):
                continue
            _enter(context, step)
        if step.deadline and step.waits_for and (yield from _is_overdue(context)):
            continue
        try:
            if step.has_live_text or context.workflow.has_live_brief:
                yield from prepare_text(context)
            yield from step.run(context)
            if step.undo and (context.due or (step.waits_for and context.ticket)):
                undo.note_beginning(context)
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

        _exhaust(context, step)
    return not exhausted


def _enter(context: Context, step: Step) -> None:
    cursor = context.cursor
    cursor.entered = True
    cursor.clock += 1
    context.renew_visits()
    if cursor.tolerated and not cursor.fork:  # that would ask only some branches again
        failures.forget_step(context)
    if step.max_visits is not None:
        context.count(step.id, cursor.counts.get(step.id, 0) + 1)
    if step.irreversible:
        cursor.barrier = cursor.clock
    context.log("visit", kind=step.kind, frame=(cursor.call, cursor.values))


def _exhaust(context: Context, step: Step) -> None:
    message = f"Step `{step.id}` has had its {count(step.max_visits or 0, 'visit')} (`max_visits`)."
    if step.goto_on_exhausted is None:
        context.halt(reason="limit", message=message, check="visits")
        return
    target = context.workflow.steps[step.goto_on_exhausted]
    is_mute = target.ends_badly and not target.text.lines  # as `fail` is by default
    context.log("exhausted", target=target.id)
    context.renew_visits()
    failures.record(context, message, is_final=True)
    context.go(
        target.id, f"{message}\n{context.cursor.feedback}".strip() if is_mute else ""
    )


def time_in_step(context: Context) -> Work[tuple[float, float]]:
    """When the present visit began, and the time now."""
    now: float = yield Now()
    if context.cursor.since is None:
        context.cursor.since = now
    return context.cursor.since, now


def _is_overdue(context: Context) -> Work[bool]:
    """For a step that is about to ask. If it is too late for that, it has expired."""
    since, now = yield from time_in_step(context)
    is_late = now >= since + (context.step.deadline or 0)
    if is_late := is_late and context.cursor.answer is None:  # that one came in time
        expire(context)
    return is_late


def expire(context: Context, more: str = "") -> None:
    """Take the deadline's route, or else stop for a person."""
    step, due = context.step, context.wake_at
    passed = f"The deadline of `{step.id}` ({spelt(step.deadline or 0)}) has passed."
    message = f"{passed} {more}".strip()
    if step.undo:
        context.say(
            f"`{step.id}` had no answer in time, so whatever it did is not undone."
        )
    context.log("expired", target=step.goto_on_deadline)
    if step.goto_on_deadline is None:
        context.halt(reason="limit", message=message, check="deadline")
        return
    failures.record(context, passed, more)
    target = context.workflow.steps[step.goto_on_deadline]
    is_told = target.waits_for or target.ends_badly
    context.go(target.id, message if is_told else "")
    context.cursor.wake_at = due  # so that it stays due until it has gone on


def sleep(context: Context, until: float) -> None:
    cursor = context.cursor
    cursor.status, cursor.wake_at, cursor.streak = "sleeping", until, 0
    context.log("sleeping", until=until)


def wake(context: Context) -> Work[bool]:
    """End a sleep or a step's time, if that is due. It takes no further step."""
    due, cursor = context.wake_at, context.cursor
    if due is None or cursor.status == "running" or context.state.parked:
        return False
    if (yield Now()) < due:
        return False
    if cursor.status == "sleeping":
        cursor.status = "running"
        context.log("woke")
    else:
        expire(context)
    return True


def refusal_if_late(context: Context, ticket: int) -> Work[Refused | None]:
    """It is returned and not raised, so that the expiry is saved first."""
    step = context.cursor.step
    if ticket != context.cursor.ticket or not (
        context.ticket and (yield from wake(context))
    ):
        return None
    message = f"That ticket has expired: the deadline of `{step}` has passed."
    return Refused("stale-ticket", message)
