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

from .handlers import arun_task

_Result = TypeVar("_Result")


class _Bridge:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.cancelled = threading.Event()
        self.pending: set[Future[Any]] = set()  # one for each branch

    def wait_for(self, awaitable: Awaitable[_Result]) -> _Result:
        async def outside_the_bridge() -> _Result:
            arun_task.set(None)  # a `run` inside it would wait for this very loop
            return await awaitable

        pending = asyncio.run_coroutine_threadsafe(outside_the_bridge(), self.loop)
        self.pending.add(pending)
        pending.add_done_callback(self.pending.discard)
        if self.cancelled.is_set():
            pending.cancel()
        return pending.result()


async def in_own_thread(work: Callable[[], _Result]) -> _Result:
    """Not the loop's shared pool, whose few threads long scripts would all take."""
    bridge, context = _Bridge(), contextvars.copy_context()
    context.run(arun_task.set, bridge)
    outcome: Future[_Result] = Future()
    # Apart from the outcome, since an asyncio future can't carry every exception.
    ended: Future[None] = Future()
    ended.set_running_or_notify_cancel()

    def perform() -> None:
        try:
            outcome.set_result(context.run(work))
        except BaseException as error:  # noqa: BLE001 - it is raised again in the task
            outcome.set_exception(error)
        ended.set_result(None)

    threading.Thread(target=perform, name="statemark run").start()
    try:
        await asyncio.wrap_future(ended)
    except asyncio.CancelledError:
        bridge.cancelled.set()
        for pending in bridge.pending.copy():
            pending.cancel()
        # The caller must not get the run back while the thread still changes it.
        await asyncio.wrap_future(ended)
        raise
    return outcome.result()
