"""Deadlines and sleep. The engine learns the time only by asking for it."""

from ..errors import Refused
from ..model.durations import spelt
from . import failures
from .context import Context
from .effects import Now, Work


def time_in_step(context: Context) -> Work[tuple[float, float]]:
    """When the present visit began, and the time now."""
    now: float = yield Now()
    if context.cursor.since is None:
        context.cursor.since = now
    return context.cursor.since, now


def is_overdue(context: Context) -> Work[bool]:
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


def sleep(context: Context, until: float | None) -> None:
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
