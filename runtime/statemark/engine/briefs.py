"""A workflow's brief: its standing instructions, which are shown once and not with each step."""

from copy import copy
from typing import Any

from .context import Context
from .render import render
from .state import Frame


def due(context: Context, first_showing: bool, **how: Any) -> str:
    """The brief of each workflow on the stack, the outermost first.

    On its first showing, a step has only those that came up with it.
    """
    briefed, ticket = context.state.briefed, context.cursor.ticket
    first_showing &= not context.path  # each branch may have an agent of its own
    is_shown = context.ticket or context.cursor.status == "forked"
    if not is_shown or (first_showing and ticket not in briefed.values()):
        return ""
    if context.step.awaited_function(context):  # nobody would read it
        return ""
    names = {name for name, _ in context.call["stack"] if name in briefed}
    names = {name for name in names if not first_showing or briefed[name] == ticket}
    names |= set() if first_showing else {context.workflow.name}
    briefs = []
    for frame in context.frames():
        if not names:
            break
        workflow = context.workflow_of(frame)
        if workflow.name in names:
            names.remove(workflow.name)
            briefs.append(render(seen_from(context, frame), workflow.brief, **how))
    return "\n\n".join(filter(None, reversed(briefs)))


def seen_from(context: Context, frame: Frame) -> Context:
    """A copy that has this frame on top, and so its values."""
    other = copy(context)
    other.cursor = copy(context.cursor)
    other.switch(frame)
    other.cursor.worktree = context.cursor.worktree
    return other
