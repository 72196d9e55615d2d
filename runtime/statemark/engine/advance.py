"""The engine's main loop, and its limits on visits and on automatic steps."""

from ..model.workflow import Step
from . import failures, guards, live_text, timers, undo, visits, worktrees
from .context import Context
from .effects import Work
from .values import ExpressionError


def advance(context: Context) -> Work[None]:
    """Take steps until the run waits, stops, ends or needs a script's result."""
    cursor = context.cursor
    while cursor.status == "running" and not (cursor.job or context.due):
        if context.pause_if_slow:
            yield from context.pause_if_slow()
        if cursor.git_job:
            worktrees.start_job(context)
            continue
        step = context.step
        is_to_begin = step.irreversible and cursor.answer is None
        if is_to_begin and guards.cancel_if_fork_failed(context):
            continue
        if not cursor.entered:
            is_limited = step.max_visits is not None or not step.waits_for
            if is_limited and not _within_limits(context, step):
                continue
            if step.irreversible and not (yield from guards.may_begin(context, step)):
                continue
            _enter(context, step)
        if step.deadline and step.waits_for and (yield from timers.is_overdue(context)):
            continue
        try:
            if step.has_live_text or context.workflow.has_live_brief:
                yield from live_text.prepare_text(context)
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
        visits.exhaust(context, step)
    return not exhausted


def _enter(context: Context, step: Step) -> None:
    cursor = context.cursor
    cursor.entered = True
    cursor.clock += 1
    if context.workflow.renewed_at:
        visits.renew(context)
    if cursor.tolerated and not cursor.fork:  # that would ask only some branches again
        failures.forget_step(context)
    if step.max_visits is not None:
        context.count(step.id, cursor.counts.get(step.id, 0) + 1)
    if step.irreversible:
        cursor.barrier = cursor.clock
    context.log("visit", kind=step.kind, frame=(cursor.call, cursor.values))
