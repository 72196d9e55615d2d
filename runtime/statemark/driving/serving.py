"""Having an application's handlers answer a run's steps in this process."""

from collections.abc import Mapping
from functools import partial

from ..engine.context import Context
from ..engine.dialogue import Answer, Ask
from ..errors import Refused
from . import handlers
from .answers import Handler
from .conversation import Patience, converse
from .driver import Driver
from .functions import may_go_on, require_callable_here


def serve(
    driver: Driver,
    own: object,
    callees: Mapping[str, object],
    patience: Patience,
    jobs: int | None,
    wait: bool,
) -> None:
    """Answer steps here, until the run ends or needs a person."""
    if patience.attempts < 1 or patience.retry_delay < 0:
        raise ValueError("`attempts` must be 1 or more, and `retry_delay` 0 or more.")
    if jobs is not None and jobs < 1:
        raise ValueError("`jobs` must be 1 or more.")

    def handler_at(place: Context) -> Handler:
        workflow = place.workflow
        handler = handlers.handler_for(
            callees.get(workflow.name, own), workflow, place.cursor.step
        )
        require_callable_here(handler)
        return handler

    handlers.require_known(callees, driver)
    if not driver.serving.acquire(blocking=False):
        raise Refused("busy", "Handlers are at work on this `Run` already.")
    try:
        driver.resume()
        while may_go_on():
            if driver.context.state.branches:
                from .serving_branches import serve_branches

                serve_branches(driver, handler_at, patience, jobs)
            status = driver.context.status(is_driven=False)
            has_expired = status == "interrupted" and driver.context.wake_at is not None
            if has_expired or (wait and driver.sleep()):
                driver.resume()
                continue
            if status != "waiting":
                break
            handler = handler_at(driver.context)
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
        driver.drive(
            converse(driver, driver.context, partial(_put, driver, handler), patience)
        )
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
