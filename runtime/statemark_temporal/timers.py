"""A workflow's own time, and its workflow tasks. This code is replayed: see `patches`."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from temporalio import workflow

# Temporal has no timers of every length. Whoever is woken too early waits again.
_SHORTEST, _LONGEST = 0.001, 365 * 24 * 3600


def now() -> float:
    """The workflow's time in seconds since 1970. A replay gives the same."""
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


class EndTask(NamedTuple):
    """A query that is answered in the next workflow task."""


def current_task() -> int:
    """A number for the workflow task, which a replay gives too."""
    return workflow.info().get_current_history_length()


def recorded(question: str, answer: bool) -> bool:
    """Record an answer that may differ between workers or releases. A replay takes it from the history."""
    may_be_yes = answer or workflow.unsafe.is_replaying()
    return may_be_yes and workflow.patched(f"{question}-{current_task()}")
