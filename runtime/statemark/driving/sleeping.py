"""Waiting in this process for a run that sleeps."""

from typing import Protocol

from ..engine.branches import leaves, next_wake
from ..engine.context import Context
from ..engine.queries import Now
from .functions import may_go_on
from .host import Host

_LOOK_EVERY_SECONDS = 1  # another process may abort the run, or answer a branch


class _Driver(Protocol):
    context: Context
    host: Host

    def refresh(self) -> None: ...

    def resume(self) -> None: ...

    def sleep(self) -> bool: ...


def end_of_sleep(root: Context) -> float | None:
    """When the run is next due, if anything in it sleeps."""
    statuses = [root.cursor.status, *(each.status for each in leaves(root).values())]
    return next_wake(root) if "sleeping" in statuses else None


def sleep_until_due(driver: _Driver) -> bool:
    """Or until the run has moved. False if nothing in it sleeps, or it is parked meanwhile."""
    due, state = end_of_sleep(driver.context), driver.context.state.to_json()
    if due is None:
        return False
    while (left := due - driver.host.answer(Now())) > 0:
        if not may_go_on(min(left, _LOOK_EVERY_SECONDS)):
            return False
        driver.refresh()
        if driver.context.state.to_json() != state:
            break
    return not driver.context.state.parked


def resume(driver: _Driver, wait: bool) -> None:
    """With `wait`, until a step waits for an agent or nothing sleeps."""
    driver.resume()
    while (
        wait
        and all(each.status != "waiting" for each in leaves(driver.context).values())
        and driver.sleep()
    ):
        driver.resume()
