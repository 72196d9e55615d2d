"""Keeping the branches of a forked run at work, each in an asyncio task of its own.

A task does one piece of work that the scheduler offers: a script, or a handler's answer.
The loop takes their transactions one at a time. This code is replayed: see `patches`.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from statemark import Refused
from statemark.engine import scheduler
from statemark.engine.commands import (
    Advance,
    ByTicket,
    Command,
    Complete,
    Edit,
    Park,
    Resume,
    Wake,
    apply,
    cursor_for,
    is_record_only,
)
from statemark.engine.context import Context
from statemark.engine.effects import Work
from statemark.engine.forks import branch_at
from statemark.engine.scheduler import leaves, path_of
from statemark.engine.undo import is_aborting
from statemark.runner.loop import RetryPolicy
from temporalio import workflow

from . import timers
from .loop import ActivityLoop
from .orders import Inbox, Order, busy, from_order, refusal_json

# Continuing as new needs every activity to end first, and holds up the other branches
# meanwhile. So a run gives up after this long, and tries again some events later.
_DRAIN_SECONDS = 10
_EVENTS_BETWEEN_TRIES, _BYTES_BETWEEN_TRIES = 1000, 5_000_000
# From here on it waits however long it takes: Temporal ends a run at 51,200 events or 50 MB.
_MOST_EVENTS, _MOST_BYTES = 35_000, 35_000_000


class Branches:
    def __init__(self, loop: ActivityLoop, inbox: Inbox) -> None:
        self.loop, self.inbox, self.root = loop, inbox, loop.context
        self.tasks: dict[str, asyncio.Task[None]] = {}  # by the branch's path
        self.notices: list[asyncio.Task[None]] = []
        self.is_resting = False  # only an order can move it
        self._next_try = self._next_try_size = 0  # the history's length, and its bytes
        self._drain_ends: float | None = None

    async def run(self) -> None:
        """Work until the run has joined or ended, or is to be aborted or to continue as new."""
        loop = self.loop
        if loop.is_idle:
            loop.idle.update(leaves(self.root))
            loop.is_idle = False
        while True:
            loop.end_if_cancelled()
            self._reap()
            while loop.stops:
                self.notices.append(asyncio.create_task(loop.notify(loop.stops.pop(0))))
            shown = loop.committed()
            # A person's answer may have aborted it.
            if (is_aborting(shown) or not shown.is_open) and not loop.is_aborting:
                loop.abort()
            if loop.is_aborting or not shown.is_forked:
                if not self._all_tasks():
                    return
                await workflow.wait_condition(self._has_one_ended)
            elif self.inbox.orders:
                self.inbox.reply(await self._take(self.inbox.take()))
            elif due := self._first_due():
                await self._wake(due)
            elif self._is_draining():
                if not self._all_tasks():
                    self._drain_ends = None
                    return
                await self._wait(self._drain_ends)
            elif loop.is_task_full():
                await timers.end_task()
            else:
                for path in self._ready(shown):
                    self.tasks[path] = asyncio.create_task(self._work(path))
                await self._wait(None)

    def at_work(self, shown: Context) -> list[str]:
        """The branches that the workers are busy with, or are about to take up."""
        if not shown.is_forked:  # it may not even have begun
            return []
        paths = {*self.tasks, *self._ready(shown)}
        return [path for path in leaves(shown) if path in paths]

    def _ready(self, shown: Context) -> list[str]:
        return [
            path
            for kind, path, _ in scheduler.tasks(shown)
            if path
            and not (path in self.tasks or path in self.loop.idle)
            and (kind != "serve" or self.loop.has_handler(branch_at(shown, path)))
        ]

    # Time

    def _alarms(self) -> dict[str, float]:
        """By path, when each branch is due. One whose handler is at work expires when that has ended."""
        alarms = scheduler.alarms(self.loop.committed()).items()
        return {path: at for path, at in alarms if path and path not in self.tasks}

    def _first_due(self) -> str | None:
        alarms = self._alarms()
        first = min(alarms, key=alarms.__getitem__, default=None)
        return first if first and timers.has_come(alarms[first]) else None

    async def _wake(self, path: str) -> None:
        loop = self.loop
        loop.idle.discard(path)
        try:
            await loop.execute(Wake(path))
        except Refused as refusal:  # or else it would be due again at once
            await loop.stop(branch_at(loop.committed(), path), refusal)

    # Tasks

    def _all_tasks(self) -> list["asyncio.Task[None]"]:
        return [*self.tasks.values(), *self.notices]

    def _has_one_ended(self) -> bool:
        return any(task.done() for task in self._all_tasks())

    def _reap(self) -> None:
        for task in self._all_tasks():
            if task.done():
                task.result()  # a fault in it is the workflow's
        self.tasks = {path: t for path, t in self.tasks.items() if not t.done()}
        self.notices = [task for task in self.notices if not task.done()]

    async def _wait(self, until: float | None) -> None:
        loop, wakings = self.loop, self.loop.wakings

        def has_news() -> bool:
            has_orders = self.inbox.orders or loop.stops or loop.is_aborting
            return bool(has_orders) or loop.wakings != wakings or self._has_one_ended()

        self.is_resting = not self._all_tasks()
        self.loop.before_waiting()
        times = filter(None, (until, *self._alarms().values()))
        await timers.wait_for(has_news, min(times, default=None))
        self.is_resting = False

    async def _work(self, path: str) -> None:
        loop = self.loop
        if loop.is_task_full():  # `run` takes it up again, unless the history is long
            return
        try:
            branch = branch_at(loop.committed(), path)
            if branch.cursor.status == "waiting":
                await loop.serve_step(
                    branch, partial(loop.call_handler, place=branch), RetryPolicy()
                )
            elif branch.cursor.job:
                await self._complete(path, branch.cursor.job)
            else:
                await self._run_script(path)
        except Refused as refusal:
            # These two mean that an order has moved the run, which is no fault.
            if refusal.code not in ("stale-ticket", "parked"):
                loop.idle.add(path)
                await loop.log_refusal(refusal, path)

    async def _run_script(self, path: str) -> None:
        loop = self.loop
        due = await loop.execute(Advance(path))
        if due is None:
            return
        branch = branch_at(loop.committed(), path)
        job = branch.cursor.job or ""
        if await loop.pause(due.delay) and await loop.result_of(job, due, branch):
            await self._complete(path, job)

    async def _complete(self, path: str, job: str) -> None:
        """Apply a script's result. It is kept while the run is parked, or if it can't be taken."""
        loop = self.loop
        if not loop.committed().state.parked:
            await loop.execute(Complete(path, job, loop.kept_result(path)))
            loop.results.pop(path, None)

    # Orders

    async def _take(self, order: Order) -> list[Any] | None:
        """Apply an order. Gives the refusal, if there is one."""
        loop = self.loop
        command = from_order(order)
        if isinstance(command, Resume):
            await loop.load_host(among_activities=True)
        try:
            self.inbox.value = await loop.execute(
                Edit(partial(self._apply_command, command))
            )
        except Refused as refusal:
            await loop.log_refusal(refusal, "")
            return refusal_json(refusal)
        return None

    def _apply_command(self, command: Command, root: Context) -> Work[Any]:
        """Check and apply a command in one transaction, so that no task comes between the two."""
        before = leaves(root)
        own = path_of(root, command.ticket) if isinstance(command, ByTicket) else None
        if own in self.tasks and before[own].status == "waiting":
            raise busy()
        if isinstance(command, Park) and any(
            path in before and branch_at(root, path).cursor.handed_out
            for path in self.tasks
        ):
            raise busy()
        value = yield from apply(cursor_for(root, command) or root, command)
        loop, after = self.loop, leaves(root) if root.is_forked else {}
        moved = {path for path, entry in after.items() if before.get(path) != entry}
        if is_record_only(command):
            loop.idle |= moved
            loop.is_idle = not after
        elif isinstance(command, Resume):
            loop.idle.clear()
        elif isinstance(command, ByTicket):
            # As locally, any answer takes up the scripts that are due.
            waiting = {path for path in after if after[path].status == "waiting"}
            loop.idle &= waiting - moved
        return value

    # Long forks

    def _is_draining(self) -> bool:
        """Whether to start nothing, so that the run can continue as new."""
        info, now = workflow.info(), timers.now()
        length = info.get_current_history_length()
        size = info.get_current_history_size()
        is_postponed = length < self._next_try and not (
            size > self._next_try_size and self.root.patched("lull-by-size")
        )
        if is_postponed or not self.loop.is_long():
            return False
        if length > _MOST_EVENTS or size > _MOST_BYTES:
            self._drain_ends = None
            return True
        self._drain_ends = self._drain_ends or now + _DRAIN_SECONDS
        if now < self._drain_ends or not self._all_tasks():
            return True
        self._postpone()
        return False

    def _postpone(self) -> None:
        info, self._drain_ends = workflow.info(), None
        self._next_try = info.get_current_history_length() + _EVENTS_BETWEEN_TRIES
        self._next_try_size = info.get_current_history_size() + _BYTES_BETWEEN_TRIES

    async def stop_all(self, stop: Callable[[Context], None]) -> None:
        """Stop the branches of a run that can't continue as new, but for those that await a result."""
        self._postpone()
        for path, entry in leaves(self.root).items():
            branch = branch_at(self.root, path)
            if not (entry.job or branch.cursor.stop or branch.cursor.handed_out):
                await self.loop.change(branch, stop)


def jobs_of(root: Context, paths: list[str]) -> set[str | None]:
    """The jobs of these cursors, with None for one that is about to begin."""
    entries = (each for path, each in leaves(root).items() if path in paths)
    return {each.job for each in entries if each.status == "running"}
