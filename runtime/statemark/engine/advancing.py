"""The main loop."""

from ..model.workflow import Step
from . import tolerated
from .context import Context
from .effects import Work
from .evaluating import ExpressionError
from .kind import present_step


def advance(context: Context) -> Work[None]:
    """Take steps until the run waits, stops, ends or needs a script's result."""
    cursor = context.cursor
    while cursor.status == "running" and not (cursor.job or context.due):
        yield from context.pause_if_slow()
        step = present_step(context)
        if step.irreversible and cursor.answer is None:
            from .irreversible import cancel_if_fork_failed

            if cancel_if_fork_failed(context):
                continue
        if not cursor.entered:
            if not _within_limits(context, step):
                continue
            if step.irreversible:
                from .irreversible import may_begin

                if not (yield from may_begin(context, step)):
                    continue
            _enter(context, step)
        if step.deadline and step.waits_for:
            from .timing import is_overdue

            if (yield from is_overdue(context)):
                continue
        try:
            if step.has_live_text or context.workflow.has_live_brief:
                from .live_text import prepare

                yield from prepare(context)
            yield from step.run(context)
            if step.undo and (context.due or (step.waits_for and context.ticket)):
                from .undoing import note_beginning

                note_beginning(context)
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
        from .exhausting import turn_away

        turn_away(context, step)
    return not exhausted


def _enter(context: Context, step: Step) -> None:
    cursor = context.cursor
    cursor.entered = True
    cursor.clock += 1
    context.renew_visits()
    if cursor.tolerated and not cursor.fork:  # that would ask only some branches again
        tolerated.forget_step(context)
    if step.max_visits is not None:
        context.count(step.id, cursor.counts.get(step.id, 0) + 1)
    if step.irreversible:
        cursor.barrier = cursor.clock
    context.log("visit", kind=step.kind, frame=(cursor.call, cursor.values))
