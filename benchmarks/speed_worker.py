"""The rows on a worker whose store is full of sleeping runs."""

import asyncio
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from statemark import Request, Store, Worker

from .speed_timing import Row, require
from .speed_waits import SLEEPERS
from .speed_workflows import compiled, machine, step, workflow

NAP_SECONDS = 0.2
_WORK = step("work", 'kind = "function"\ngoto_on_success = "done"')


def _waiting(keys: str) -> str:
    return workflow("", step("wait", f'kind = "wait"\n{keys}\nnext = "work"'), _WORK)


class _Desk:
    def __init__(self) -> None:
        self.calls: asyncio.Queue[tuple[str | None, float]] = asyncio.Queue()

    async def work(self, step: Request) -> None:
        self.calls.put_nowait((step.run, time.time()))

    async def called_at(self, run: Any) -> float:
        served, at = await asyncio.wait_for(self.calls.get(), 30)
        require(served == run.id, f"{served} was served in place of {run.id}")
        return at


async def _measure(root: Path, store: Store, rounds: int) -> tuple[float, float, float]:
    """The longest delay after a sleep and after an event, and the share of a core when idle."""
    desk, due, event = _Desk(), machine(root, "due"), machine(root, "event")
    after_sleep, after_event = [], []
    async with Worker(store, {due: desk, event: desk}):
        for turn in range(rounds):
            run = await due.astart(store=store)
            wake_at = run.to_json()["wake_at"]
            after_sleep.append(await desk.called_at(run) - wake_at)
            run = await event.astart(store=store)
            await asyncio.sleep(0.1 * turn / rounds)  # at every point between two polls
            sent_at = time.time()
            await run.asend("paid")
            after_event.append(await desk.called_at(run) - sent_at)
        await asyncio.sleep(0.5)
        began, used = time.perf_counter(), time.process_time()
        await asyncio.sleep(rounds / 3)
        share = (time.process_time() - used) / (time.perf_counter() - began)
    return max(after_sleep), max(after_event), share


def worker(scratch: Path, quick: bool) -> Iterator[Row]:
    root = compiled(
        scratch,
        long=_waiting('duration = "14d"'),
        due=_waiting(f"duration = {NAP_SECONDS}"),
        event=_waiting('event = "paid"'),
    )
    sleepers = machine(root, "long"), machine(root, "event")
    with Store(root / ".statemark") as store:
        for number in range(SLEEPERS):
            run = sleepers[number % 2].start(store=store)
            require(run.status == "sleeping", f"{run.id} is {run.status}")
        rounds = 6 if quick else 30
        *delays, share = asyncio.run(_measure(root, store, rounds))
    among = f"a worker among {SLEEPERS:,} sleeping runs"
    for what, delay in zip(("a due time", "an event"), delays, strict=True):
        work = f"{among}: from {what} to its handler, the slowest of {rounds}"
        yield Row(work, f"{delay * 1e3:.0f} ms", "", "", "at most 1 s", delay <= 1)
    yield Row(
        f"{among}: idle", f"{share:.1%} of a core", "", "", "under 2%", share < 0.02
    )
