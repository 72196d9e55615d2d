"""`max_visits`: what happens when a step has had them, and when they count anew."""

from ..errors import count
from ..model.workflow import Step
from . import failures
from .context import Context


def renew(context: Context) -> None:
    """The present step lies outside some loops, whose `max_visits` now count anew."""
    for name in context.workflow.renewed_at.get(context.cursor.step, ()):
        context.count(name, 0)


def exhaust(context: Context, step: Step) -> None:
    message = f"Step `{step.id}` has had its {count(step.max_visits or 0, 'visit')} (`max_visits`)."
    if step.goto_on_exhausted is None:
        context.halt(reason="limit", message=message, check="visits")
        return
    target = context.workflow.steps[step.goto_on_exhausted]
    is_mute = target.ends_badly and not target.text.lines  # as `fail` is by default
    context.log("exhausted", target=target.id)
    renew(context)
    failures.record(context, message, is_final=True)
    context.go(
        target.id, f"{message}\n{context.cursor.feedback}".strip() if is_mute else ""
    )
