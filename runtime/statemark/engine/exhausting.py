"""A step that has had all its visits."""

from ..errors import count
from ..model.workflow import Step
from . import tolerated
from .context import Context


def turn_away(context: Context, step: Step) -> None:
    message = f"Step `{step.id}` has had its {count(step.max_visits or 0, 'visit')} (`max_visits`)."
    if step.goto_on_exhausted is None:
        context.halt(reason="limit", message=message, check="visits")
        return
    target = context.workflow.steps[step.goto_on_exhausted]
    is_mute = target.ends_badly and not target.text.lines  # as `fail` is by default
    context.log("exhausted", target=target.id)
    context.renew_visits()
    tolerated.record(context, message, is_final=True)
    context.go(
        target.id, f"{message}\n{context.cursor.feedback}".strip() if is_mute else ""
    )
