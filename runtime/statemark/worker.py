"""`Worker`, which keeps the runs of a store moving inside an application's event loop.

It asks the store which runs have work, and has a runner serve each in a thread. A run's
lock file keeps other workers away meanwhile.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing, suppress
from contextvars import copy_context
from functools import partial
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from threading import Event, Lock, Thread
from typing import Any, Self, cast

from .engine import scheduler
from .engine.commands import Edit
from .engine.context import Context
from .engine.effects import Work, backoff
from .engine.scheduler import Task
from .errors import Refused, count
from .machine import Machine
from .project.loaders import DefaultLoader
from .project.root import project_at
from .runner.async_bridge import in_own_thread
from .runner.dispatch import Dispatcher, Served
from .runner.handlers import Handler, HandlerSet, has_handler
from .runner.host import Host
from .runner.loop import RetryPolicy
from .store import Store, search
from .store.database import Database
from .store.notifications import notify_all
from .store.runner import StoredRunner
from .store.worker_locks import sole_worker

# The refusals whose messages quote no value.
_OUR_WORDS = ("no-handler", "store-failed", "store-damaged", "store-too-new")
_POLL_SECONDS = 0.1
_NOTIFY_SECONDS = 60  # between tries at the notices that have failed
_log = logging.getLogger("statemark")
AnyMachine = Machine[Any, Any] | type[Machine[Any, Any]]


class Worker:
    """Inside `async with`, serves each run that is due, interrupted or waiting for a handler.

    `handlers` are by generated class, or by an instance that has `scripts` or `on_event`.
    At most `jobs` runs, and as many handlers, are at work at once. A handler that raises
    is called `attempts` times, with a pause that doubles from `retry_delay` seconds, and
    then its run stops for a person. One that has worked for `slow_after` seconds goes on,
    but no longer counts against `jobs`. On leaving, handlers that have begun may finish.
    """

    def __init__(
        self,
        store: Store,
        handlers: Mapping[Any, object] | None = None,
        *,
        jobs: int = 8,
        attempts: int = 5,
        retry_delay: float = 1,
        slow_after: float = 600,
    ) -> None:
        if min(jobs, attempts) < 1 or min(retry_delay, slow_after) < 0:
            raise ValueError(
                "`jobs` and `attempts` must be 1 or more, and no time can be negative."
            )
        load_runtime()
        self.store, self.jobs = store, jobs
        self.attempts, self.retry_delay = attempts, retry_delay
        self.machines: dict[str, AnyMachine] = {}
        self.handlers: dict[str, object] = {}  # by workflow; under "", those for any
        for machine, own in (handlers or {}).items():
            if not hasattr(machine, "workflow"):
                message = f"Handlers go by generated class, and {machine!r} is none."
                raise TypeError(message)
            self.machines[machine.workflow.name] = machine
            self.handlers[machine.workflow.name] = own
        self.is_leaving, self.room = Event(), _Room(jobs, slow_after)
        self._tasks: dict[str, asyncio.Task[None]] = {}  # by run
        # The revision at which a run had no more work.
        self._served: dict[str, int] = {}
        self._not_before: dict[str, float] = {}
        self._failures: dict[str, int] = {}  # in a row, and not of a handler

    async def __aenter__(self) -> Self:
        self.is_leaving.clear()
        self._main = asyncio.create_task(self._work())
        return self

    async def __aexit__(self, *_: object) -> None:
        self.is_leaving.set()
        await self._main

    def host_at(self, root: Path) -> Host:
        """The host of a run whose machine the worker was not given."""
        project = project_at(root)
        return Host(project, DefaultLoader(root / project.output_dir, project))

    def _open(self, run: str) -> StoredRunner:
        database, row = self.store.database, self.store.row(run)
        if machine := self.machines.get(row.workflow):
            return cast(StoredRunner, machine.open(self.store, run).runner)
        return StoredRunner(self.host_at(Path(row.root)), database, run)

    async def _work(self) -> None:
        # A connection of its own, as SQLite tells one only of the others' commits.
        with closing(Database(self.store.path)) as database:
            waiting, failures = search.WaitingRuns(database), 0
            async with asyncio.TaskGroup() as group:
                group.create_task(self._notify())
                while not self.is_leaving.is_set():
                    try:
                        is_through = await self._look_for_work(waiting, group)
                        failures = 0
                        if not is_through:
                            continue
                    except Exception as error:  # noqa: BLE001
                        # Nobody else would hear of it.
                        _log.error(
                            "The worker can't read its store. %s", traceback_of(error)
                        )
                        failures += 1
                    await asyncio.sleep(min(backoff(_POLL_SECONDS, failures + 1), 5))

    async def _notify(self) -> None:
        due = 0.0
        while not self.is_leaving.is_set():
            if time.monotonic() >= due:
                with suppress(Refused):  # `_work` tells of a store that fails
                    deliver = partial(notify_all, self.store.database, _log.warning)
                    await in_own_thread(deliver)
                due = time.monotonic() + _NOTIFY_SECONDS
            await asyncio.sleep(_POLL_SECONDS)

    async def _look_for_work(
        self, waiting: search.WaitingRuns, group: asyncio.TaskGroup
    ) -> bool:
        """Start the runs that have work. False if it broke off, as no room came free in time."""
        runs = self._runs_with_work(waiting)
        while found := await in_own_thread(partial(next, runs, None)):
            run, needs_handler = found
            while not self._has_room(needs_handler):
                done, _ = await asyncio.wait(
                    self._tasks.values(),
                    timeout=_POLL_SECONDS,
                    return_when=asyncio.FIRST_COMPLETED,
                )
                if not done:  # a run may have come due meanwhile
                    return False
            if self.is_leaving.is_set():
                break
            self._tasks[run] = group.create_task(self._serve_in_thread(run))
        return True

    def _has_room(self, needs_handler: bool) -> bool:
        """Handlers hold up only other handlers, and so no deadline, event or script."""
        handlers, their_runs = self.room.usage()
        others = len(self._tasks.keys() - their_runs)
        return not self._tasks or others + handlers * needs_handler < self.jobs

    def _runs_with_work(
        self, waiting: search.WaitingRuns
    ) -> Iterator[tuple[str, bool]]:
        """Each run, with whether only a handler can move it. Those that are due come first."""

        def is_free(run: str) -> bool:
            return run not in self._tasks and run not in self._not_before

        now = time.time()
        revisions = waiting.revisions() if self.handlers else {}
        for run in self._served.copy().keys() - revisions.keys():
            del self._served[run]
        for run, at in self._not_before.copy().items():
            if at <= now:
                self._not_before.pop(run, None)
        for row in search.due(waiting.database, now, is_free):
            yield row.id, False
        for run, revision in revisions.items():
            if self._served.get(run, 0) < revision and is_free(run):
                yield run, True

    async def _serve_in_thread(self, run: str) -> None:
        try:
            again_at = await in_own_thread(partial(self._serve, run))
            self._failures.pop(run, None)
        except Exception as error:  # noqa: BLE001 - the other runs must still be served
            failures = self._failures[run] = self._failures.get(run, 0) + 1
            again_at = time.time() + min(backoff(1, failures), 30)
            _log.error("Run %s can't go on for now. %s", run, traceback_of(error))
        finally:
            del self._tasks[run]
        if again_at:
            self._not_before[run] = again_at

    def _serve(self, run: str) -> float | None:
        """Take a run as far as it goes. Gives the time to come back at, if work is left."""
        runner = self._open(run)
        runner.is_leaving = self.is_leaving
        dispatcher = _WorkersDispatcher(runner, self)
        tasks = scheduler.tasks(runner.context, runner.now())
        if any(map(dispatcher.can_perform, tasks)):
            with sole_worker(runner.database.worker_lock(run), wait=False) as is_ours:
                if not is_ours:  # its holder may be killed at any time
                    return time.time() + 3 * _POLL_SECONDS
                runner.dispatch(dispatcher)
        if dispatcher.again_at is None and not self.is_leaving.is_set():
            self._served[run] = runner.revision
            self._warn_if_stranded(runner)
        return dispatcher.again_at

    def _warn_if_stranded(self, runner: StoredRunner) -> None:
        """After a step is renamed, its old runs wait for a method that may be gone."""
        tasks = (
            each for each in scheduler.tasks(runner.context) if each.kind == "serve"
        )
        for place in (runner.cursor_at(each.path) for each in tasks):
            machine, step = self.machines.get(place.workflow.name), place.step
            if machine and step.is_function and step.id not in machine.workflow.steps:
                message = "Run %s waits for `%s`, which this worker's version of its workflow lacks. If the run is older, keep that method until it has ended."
                _log.warning(message, runner.run, step.id)


class _Room:
    """Counts the handlers at work. A slow one stops counting, or a few that hang would starve all runs."""

    def __init__(self, size: int, slow_after: float) -> None:
        self.size, self.slow_after = size, slow_after
        self._lock = Lock()
        self._began: dict[tuple[str, str], float] = {}  # by run and branch
        self._slow: set[tuple[str, str]] = set()

    def _count(self) -> int:
        for call, began in self._began.copy().items():
            if time.monotonic() - began > self.slow_after:
                self._slow.add(call)
                del self._began[call]
                _log.warning("A handler in run %s is slow, and may be hung.", call[0])
        return len(self._began)

    def usage(self) -> tuple[int, set[str]]:
        """How many handlers count, and the runs in which any is at work."""
        with self._lock:
            return self._count(), {run for run, _ in (*self._began, *self._slow)}

    def take(self, run: str, path: str) -> bool:
        with self._lock:
            if has_room := self._count() < self.size:
                self._began[run, path] = time.monotonic()
            return has_room

    def release(self, run: str, path: str) -> None:
        with self._lock:
            self._began.pop((run, path), None)
            self._slow.discard((run, path))


class _WorkersDispatcher(Dispatcher):
    """It leaves a step alone that it has no handler for, and outlives a handler's failure."""

    runner: StoredRunner

    def __init__(self, runner: StoredRunner, worker: Worker) -> None:
        handlers, name = worker.handlers, runner.database.row(runner.run).workflow
        own = handlers.get(name, handlers.get(""))
        super().__init__(
            runner, handlers=HandlerSet(own, handlers, RetryPolicy(), None)
        )
        self.worker = worker
        self.again_at: float | None = None

    def can_perform(self, task: Task) -> bool:
        if task.kind != "serve":
            return True
        place = self.runner.cursor_at(task.path)
        if not has_handler(self.handlers_at(place), place.workflow, place.cursor.step):
            return False
        raises = place.cursor.raises
        if 0 < raises < self.worker.attempts:
            due = place.cursor.raised_at + backoff(self.worker.retry_delay, raises)
            if self.runner.now() < due:
                self._come_back(due)
                return False
        return True

    def _come_back(self, at: float) -> None:
        # Soon in any case, since the run may be answered or become due meanwhile.
        self.again_at = min(self.again_at or at, at, time.time() + 5 * _POLL_SECONDS)

    def _serve(self, task: Task) -> bool:
        if not self.worker.room.take(self.runner.run, task.path):
            self._come_back(time.time())
            return False
        has_begun = False
        try:
            has_begun = super()._serve(task)
        finally:
            if not has_begun:
                self.worker.room.release(self.runner.run, task.path)
        return has_begun

    async def _serve_step(self, place: Context, served: Served) -> None:
        cursor = place.cursor
        ticket, step, raises = cursor.ticket, cursor.step, cursor.raises
        # Nobody may give up on an irreversible step, which could still take effect.
        if place.wake_at is not None and not place.step.irreversible:
            limited = partial(_call_until, place.wake_at, served.handler)
            served = served._replace(handler=limited)
        try:
            if raises < self.worker.attempts:
                await super()._serve_step(place, served)
                return
            problem = f"The handler of `{step}` has raised {count(raises, 'time')}. The log says what."
        except Refused as refusal:
            if refusal.code not in ("no-answer", "bad-value"):
                raise
            problem = refusal.message
        finally:
            self.worker.room.release(self.runner.run, place.path)

        def stop(place: Context) -> Work[None]:
            place.require_ticket(ticket)
            place.halt(reason="error", message=problem)
            yield from ()

        await self.runner.execute(Edit(stop, place.path))

    def note_exception(self, error: Exception, place: Context) -> None:
        where = f"`{place.cursor.step}` in run {self.runner.run}"
        _log.error("The handler of %s raised %s", where, traceback_of(error))


def _call_until(end: float, handler: Handler, /, *given: Any, **named: Any) -> Any:
    """Raise `TimeoutError` at the step's deadline. A coroutine is cancelled, and a thread left behind."""
    outcome: Future[Any] = Future()

    def call() -> None:
        try:
            outcome.set_result(handler(*given, **named))
        except BaseException as error:  # noqa: BLE001 - `result` raises it again
            outcome.set_exception(error)

    Thread(target=copy_context().run, args=[call], daemon=True).start()
    returned = outcome.result(end - time.time())
    if isinstance(returned, Awaitable):
        return asyncio.wait_for(returned, end - time.time())
    return returned


def load_runtime() -> None:
    """Import every module now, since a deploy may replace or remove the files under a worker."""
    package = import_module(".", __package__)
    for module in walk_packages(package.__path__, f"{package.__name__}."):
        import_module(module.name)


def traceback_of(error: BaseException) -> str:
    """An exception's type and frames, for a logger. Its message may hold a secret."""
    lines, frame = [type(error).__name__], error.__traceback__
    if isinstance(error, Refused):
        lines[0] += f" ({error.code})" + f": {error}" * (error.code in _OUR_WORDS)
    while frame:
        code = frame.tb_frame.f_code
        lines.append(
            f'File "{code.co_filename}", line {frame.tb_lineno}, in {code.co_name}'
        )
        frame = frame.tb_next
    return "\n  ".join(lines)
