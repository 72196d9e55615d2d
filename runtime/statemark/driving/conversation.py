"""Having a handler answer a step, and trying again when it answers badly."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple, cast

from ..engine import core, dialogue
from ..engine.context import Context
from ..engine.dialogue import Answer, Ask
from ..errors import Refused
from ..model.durations import backoff
from .loop import Loop, Operation

if TYPE_CHECKING:
    from ..kinds.function import Function


class Patience(NamedTuple):
    """How often a step is put to its handler, and the first pause after a transient failure."""

    attempts: int = 3
    retry_delay: float = 0.5


async def converse(
    loop: Loop,
    place: Context,
    put: Callable[[Ask], Awaitable[Answer | None]],
    patience: Patience,
) -> None:
    """Have the waiting step answered, on any back end. `put` gives None to break off."""
    ticket, step = place.cursor.ticket, place.step
    pose: Operation = dialogue.pose
    take: Operation = dialogue.take
    if step.is_function:
        function = cast("Function", step)
        pose, take = core.ticketed(function.pose), core.ticketed(function.take)
        own = function.retry_delay
        patience = Patience(
            function.retries + 1, patience.retry_delay if own is None else own
        )
    first = ask = await loop.carry_out(pose, ticket, loop.is_first_showing(ticket))
    for attempt in range(1, patience.attempts + 1):
        if ask is None or (answer := await put(ask)) is None:
            return
        problem = await loop.carry_out(take, ticket, answer, has_acted=True)
        if problem is None:
            return
        is_transient = answer.failure == "transient"
        delay = backoff(patience.retry_delay, attempt) if is_transient else 0.0
        ask = first.again(problem, delay, attempt + 1)
    message = f"Step `{step.id}` got no usable answer in {patience.attempts} attempts."
    raise Refused("no-answer", f"{message} The last: {problem}")
