"""A workflow's own time. As in `effects`, histories are replayed against this code."""

from collections.abc import Callable
from contextlib import suppress

from temporalio import workflow

# Temporal has no timers of every length. Whoever is woken too early waits again.
_SHORTEST, _LONGEST = 0.001, 365 * 24 * 3600


def now() -> float:
    """In seconds since 1970. A replay gives the same."""
    return workflow.now().timestamp()


def has_come(time: float | None) -> bool:
    return time is not None and time <= now()


def seconds_until(time: float) -> float:
    return min(max(time - now(), _SHORTEST), _LONGEST)


async def end_task() -> None:
    """Go on in a new workflow task."""
    await workflow.sleep(_SHORTEST)


async def wait_for(condition: Callable[[], bool], until: float | None) -> None:
    timeout = None if until is None else seconds_until(until)
    with suppress(TimeoutError):
        await workflow.wait_condition(condition, timeout=timeout)
