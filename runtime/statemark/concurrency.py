"""Running under asyncio.

The run is driven in a thread of its own, so that no script, fetch, write or plain handler
blocks the event loop. Coroutines are sent back to that loop.
"""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class _Bridge:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.is_cancelled = False
        self.pending: Future[Any] | None = None


_bridge: contextvars.ContextVar[_Bridge | None] = contextvars.ContextVar(
    "bridge", default=None
)


async def in_own_thread(work: Callable[[], _Result]) -> _Result:
    """Not the loop's shared pool, whose few threads long scripts would all take."""
    bridge, context = _Bridge(), contextvars.copy_context()
    context.run(_bridge.set, bridge)
    outcome: Future[_Result] = Future()
    outcome.set_running_or_notify_cancel()

    def perform() -> None:
        try:
            outcome.set_result(context.run(work))
        except BaseException as error:  # noqa: BLE001 - it is raised again in the task
            outcome.set_exception(error)

    threading.Thread(target=perform, name="statemark run").start()
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        bridge.is_cancelled = True
        if bridge.pending is not None:
            bridge.pending.cancel()
        raise


def is_cancelled() -> bool:
    bridge = _bridge.get()
    return bridge is not None and bridge.is_cancelled


def wait_for(awaitable: Awaitable[_Result]) -> _Result:
    bridge = _bridge.get()
    if bridge is None:
        getattr(awaitable, "close", lambda: None)()
        raise TypeError("A function that is `async` needs `arun`, not `run`.")

    async def outside_the_bridge() -> _Result:
        _bridge.set(None)  # a `run` inside it would wait for this very loop
        return await awaitable

    pending = asyncio.run_coroutine_threadsafe(outside_the_bridge(), bridge.loop)
    bridge.pending = pending
    if bridge.is_cancelled:
        pending.cancel()
    return pending.result()
