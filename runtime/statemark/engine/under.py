"""Running a workflow on top of a waiting step."""

from collections.abc import Mapping
from typing import Any

from ..errors import Refused
from . import stack
from .advancing import advance
from .context import Context
from .core import prepare_call, require_agents_turn, ticketed
from .effects import Work


@ticketed
def begin_under(
    context: Context, ticket: int, reference: str, inputs: Mapping[str, Any]
) -> Work[None]:
    """The step is shown again afterwards."""
    require_agents_turn(context, ticket)
    if context.cursor.handed_out and context.is_in_force("nothing-under-a-lost-step"):
        context.lose_outcome()
        return
    if not stack.has_room(context):
        message = f"The call stack holds {context.state.max_depth:,} calls already."
        raise Refused("limit", message)
    pin, admitted = yield from prepare_call(context, reference, inputs)
    context.cursor.messages, context.cursor.streak = None, 0
    stack.push(context, pin, admitted, under=True)
    yield from advance(context)
