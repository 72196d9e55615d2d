"""An application's functions in a run: calling them, and waiting for them."""

import json
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from inspect import iscoroutinefunction
from threading import Event
from typing import Any, Protocol

from ..engine.effects import Execute, Result
from ..errors import NeedsArun, Transient
from ..model.objects import plain
from .answers import ScriptFunction, ScriptResult


class Task(Protocol):
    """The task that awaits `arun`, as the run's own thread sees it."""

    cancelled: Event

    def wait_for(self, awaitable: Awaitable[Any]) -> Any: ...


arun_task: ContextVar[Task | None] = ContextVar("arun_task", default=None)


def may_go_on(after: float = 0) -> bool:
    """Wait that many seconds. False, at once, if the run's task is cancelled."""
    if task := arun_task.get():
        return not task.cancelled.wait(after)
    if after:
        time.sleep(after)
    return True


def require_callable_here(function: Callable[..., object]) -> None:
    """Refuse an `async` function outside `arun`, before the run records that it was called."""
    if arun_task.get() is None and any(
        map(iscoroutinefunction, (function, type(function).__call__))
    ):
        raise NeedsArun


def settle(returned: Any) -> Any:
    """The result of an application's function, which may have been a coroutine."""
    if not isinstance(returned, Awaitable):
        return returned
    if task := arun_task.get():
        return task.wait_for(returned)
    getattr(returned, "close", lambda: None)()
    raise NeedsArun


def call_stand_in(
    function: ScriptFunction, effect: Execute, irreversible: bool
) -> Result:
    try:
        given = settle(function(effect.values))
    except Transient as error:
        # Nobody knows how far an irreversible one came before it gave up.
        return Result(None) if irreversible else Result(75, stderr=str(error))
    if not isinstance(given, ScriptResult | int | None):
        raise TypeError(
            f"The function in place of `{effect.step}` must return a ScriptResult,"
            f" an exit code, a bool or None. It returned {given!r:.200}."
        )
    result = given if isinstance(given, ScriptResult) else ScriptResult(given or 0)
    if isinstance(given, bool):
        # A gate that returned False would otherwise pass, as exit 0.
        result = ScriptResult(0 if given else 1)
    return Result(
        result.code,
        result.stdout,
        result.stderr,
        json.dumps(plain(dict(result.outputs or {}))),
    )
