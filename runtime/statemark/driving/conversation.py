"""Having handlers answer a run's steps, and trying again when they answer badly."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

from ..engine import dialogue
from ..engine.dialogue import Answer, Ask
from ..errors import Refused
from . import handlers
from .answers import Handler
from .driver import Driver
from .functions import may_go_on, require_callable_here
from .loop import Loop, Operation

if TYPE_CHECKING:
    from ..kinds.function import Function


class Patience(NamedTuple):
    """How often a step is put to its handler, and the first pause after a transient failure."""

    attempts: int = 3
    retry_delay: float = 0.5


async def converse(
    loop: Loop, put: Callable[[Ask], Awaitable[Answer | None]], patience: Patience
) -> None:
    """Have the waiting step answered, on any back end. `put` gives None to break off."""
    ticket, step = loop.context.cursor.ticket, loop.context.step
    pose: Operation = dialogue.pose
    take: Operation = dialogue.take
    if step.is_function:
        function = cast("Function", step)
        pose, take, own = function.pose, function.take, function.retry_delay
        patience = Patience(
            function.retries + 1, patience.retry_delay if own is None else own
        )
    first = ask = await loop.carry_out(pose, ticket, loop.own_ticket == ticket)
    for attempt in range(1, patience.attempts + 1):
        if ask is None or (answer := await put(ask)) is None:
            return
        problem = await loop.carry_out(take, ticket, answer, has_acted=True)
        if problem is None:
            return
        is_transient = answer.failure == "transient"
        delay = patience.retry_delay * 2 ** (attempt - 1) if is_transient else 0.0
        ask = first.again(problem, delay, attempt + 1)
    message = f"Step `{step.id}` got no usable answer in {patience.attempts} attempts."
    raise Refused("no-answer", f"{message} The last: {problem}")


def serve(
    driver: Driver, own: object, callees: Mapping[str, object], patience: Patience
) -> None:
    """Answer steps here, until the run ends or needs a person."""
    if patience.attempts < 1 or patience.retry_delay < 0:
        raise ValueError("`attempts` must be 1 or more, and `retry_delay` 0 or more.")
    handlers.warn_of_unknown(callees, driver)
    if not driver.serving.acquire(blocking=False):
        raise Refused("busy", "Handlers are at work on this `Run` already.")
    try:
        driver.resume()
        while driver.context.status(is_driven=False) == "waiting" and may_go_on():
            workflow, step = driver.context.workflow, driver.context.cursor.step
            handler = handlers.handler_for(
                callees.get(workflow.name, own), workflow, step
            )
            require_callable_here(handler)
            with driver.turn() as is_ours:
                if is_ours:
                    _serve_step(driver, handler, patience)
    except Exception as error:
        place = f"run {driver.run or 'in memory'} is left at step `{driver.context.cursor.step}`"
        error.add_note(f"statemark: {place}.")
        raise
    finally:
        driver.serving.release()


def _serve_step(driver: Driver, handler: Handler, patience: Patience) -> None:
    try:
        driver.drive(converse(driver, partial(_put, driver, handler), patience))
    except Refused as refusal:
        # These two mean that someone else has moved the run, which is no fault.
        if refusal.code not in ("stale-ticket", "parked"):
            raise
        driver.raise_for_function()


async def _put(driver: Driver, handler: Handler, ask: Ask) -> Answer | None:
    if not may_go_on(ask.delay):
        return None
    driver.is_at_work = True
    try:
        return handlers.ask(handler, ask)
    except Exception as error:  # noqa: BLE001 - the driver raises it again
        driver.raised = error
        return handlers.raised(error)
    finally:
        driver.is_at_work = False
