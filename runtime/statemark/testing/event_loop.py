"""An event loop for the `async` handlers of a simulation."""

import asyncio
from collections.abc import Awaitable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from typing import Any

from ..runner.handlers import arun_task


class _OwnLoop:
    """It runs in another thread, since the test itself may be `async`."""

    def __init__(self) -> None:
        self.cancelled = Event()
        self.runner, self.thread = asyncio.Runner(), ThreadPoolExecutor(1)
        self.is_used = False

    def wait_for(self, awaitable: Awaitable[Any]) -> Any:
        async def result() -> Any:
            return await awaitable

        self.is_used = True
        return self.thread.submit(self.runner.run, result()).result()


@contextmanager
def own_event_loop() -> Iterator[None]:
    loop = _OwnLoop()
    token = arun_task.set(loop)
    try:
        yield
    finally:
        arun_task.reset(token)
        if loop.is_used:
            loop.thread.submit(loop.runner.close).result()
        loop.thread.shutdown()
