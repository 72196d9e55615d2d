"""Keeping the branches of a run on this machine at work, side by side.

Scripts run under supervisors of their own, so any command can take up their results. An
application's functions run in threads. Only the thread that plays the round changes the run.
"""

from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import suppress
from contextvars import copy_context
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from types import coroutine
from typing import Any, Protocol, TypeVar

from ..engine import core
from ..engine.branches import Entry, branch_at, is_within, leaves
from ..engine.context import Context
from ..engine.effects import Execute, Result
from ..engine.forks import at_branch, claim
from ..engine.queries import Now
from ..engine.timing import wake
from ..errors import Refused
from .functions import may_go_on
from .host import Host
from .loop import Operation
from .performer import Performer

_POLL_SECONDS = 0.05
_Value = TypeVar("_Value")
Task = Coroutine[Any, Any, None]


class Driving(Protocol):
    """What a fork needs of its driver."""

    context: Context
    host: Host
    run: str
    jobs_folder: Path | None

    @property
    def branch_tickets(self) -> set[int]: ...

    @property
    def performer(self) -> Performer: ...

    def refresh(self) -> None: ...

    def has_other_worker(self) -> bool: ...

    def drive(self, work: Coroutine[Any, Any, Any]) -> Any: ...

    async def carry_out(
        self, operation: Operation, *arguments: Any, has_acted: bool = False
    ) -> Any: ...


class Shared(Protocol):
    """What the rounds of one driver have in common."""

    driver: Driving
    lock: Any
    functions_at_work: set[str]

    def is_active(self, job: str | None) -> bool: ...


@coroutine
def _suspend(work: Callable[[], Any]) -> Generator[Callable[[], Any], Any, Any]:
    return (yield work)


def apart(work: Callable[[], _Value]) -> Awaitable[_Value]:
    """In a round's task: do this in another thread, while the other branches go on."""
    return _suspend(work)


class Round:
    """`own` is the branch that its caller has answered, and so waits for."""

    def __init__(self, shared: Shared, own: str | None = None) -> None:
        self.shared, self.driver, self.own = shared, shared.driver, own
        self.tasks: set[Task] = set()
        self.errors: list[BaseException] = []  # after the first, nothing new begins
        self._started: dict[str, Performer] = {}  # by job, the scripts that it began
        self._news: SimpleQueue[tuple[Task, Any, BaseException | None] | None] = (
            SimpleQueue()
        )

    def play(self) -> None:
        try:
            while self._take_a_turn():
                with suppress(Empty):
                    self._hear(self._news.get(timeout=_POLL_SECONDS))
                    while True:
                        self._hear(self._news.get_nowait())
        except KeyboardInterrupt:
            for job, performer in self._started.items():
                performer.runner.interrupt(job)
            raise
        finally:
            for task in self.tasks:
                task.close()
        if self.errors:
            raise self.errors[0]

    def ask_handlers(self) -> None:
        """Begin a task for each waiting branch that this round can answer."""

    def is_wanted_elsewhere(self, entries: dict[str, Entry]) -> bool:
        """Whether a step waits that the caller should be told of, and not be kept from."""
        own = [
            each
            for path, each in entries.items()
            if self.own and is_within(path, self.own)
        ]
        is_own_busy = any(each.status == "running" for each in own)
        return any(
            each.status == "waiting"
            for each in (own if is_own_busy else entries.values())
        )

    def _take_a_turn(self) -> bool:
        """Says whether there is more to wait for."""
        with self.shared.lock:
            self.driver.refresh()
            try:
                for step in (
                    self.take_results,
                    self._wake,
                    self._start_scripts,
                    self.ask_handlers,
                ):
                    if self._may_go_on():
                        step()
            except Exception as error:  # noqa: BLE001 - `play` raises it
                self.errors.append(error)
            entries = leaves(self.driver.context)
            return bool(self.tasks) or (
                self._may_go_on()
                and any(each.status == "running" for each in entries.values())
                and not self.is_wanted_elsewhere(entries)
            )

    def _may_go_on(self) -> bool:
        state = self.driver.context.state
        return (
            bool(state.branches) and not (state.parked or self.errors) and may_go_on()
        )

    def _apply(
        self, path: str, operation: Any, *arguments: Any, has_acted: bool = False
    ) -> Any:
        driver = self.driver
        return driver.drive(
            driver.carry_out(
                at_branch, path, operation, *arguments, has_acted=has_acted
            )
        )

    def _wake(self) -> None:
        for path, entry in leaves(self.driver.context).items():
            is_timed = entry.wake_at is not None and entry.status != "running"
            if is_timed and entry.wake_at <= self.driver.host.answer(Now()):
                self._apply(path, wake)

    # Scripts

    def take_results(self) -> None:
        for path, entry in leaves(self.driver.context).items():
            if entry.job is None or path in self.shared.functions_at_work:
                continue
            performer = self._started.get(entry.job, self.driver.performer)
            if performer.is_active(entry.job):
                performer.runner.enforce_timeout(entry.job)
            elif leaves(self.driver.context).get(path) == entry:
                result = performer.collect(
                    entry.job, branch_at(self.driver.context, path)
                )
                # A long output is read only now, and another command may have been quicker.
                with suppress(FileNotFoundError):
                    self._apply(path, core.complete, entry.job, result, has_acted=True)
                performer.discard(entry.job)
                self._started.pop(entry.job, None)

    def _start_scripts(self) -> None:
        def unclaimed() -> str | None:
            rows = leaves(self.driver.context).items()
            return next(
                (
                    path
                    for path, each in rows
                    if each.status == "running" and not each.job
                ),
                None,
            )

        while self._may_go_on() and (path := unclaimed()):
            self._start(path)

    def _start(self, path: str) -> None:
        performer = Performer(self.driver.host, self.driver.jobs_folder)

        def prepare(due: Execute, branch: Context) -> str | None:
            return performer.prepare(due._replace(delay=0), branch)

        try:
            due = self._apply(path, claim, prepare)
        except BaseException:
            performer.close(keep_files=False)
            raise
        if due is None:
            performer.close(keep_files=False)
            return
        branch = branch_at(self.driver.context, path)
        job = branch.cursor.job or ""
        if self.driver.host.stand_in(due):
            self.begin(self._stand_in(performer, job, due, branch))
        else:
            self._started[job] = performer
            performer.runner.start(job, due, lambda: self._news.put(None))

    async def _stand_in(
        self, performer: Performer, job: str, due: Execute, branch: Context
    ) -> None:
        def perform() -> tuple[Result | None, Exception | None]:
            return (
                performer.perform(job, due, branch)
                if may_go_on(due.delay)
                else (None, None)
            )

        self.shared.functions_at_work.add(branch.path)
        try:
            result, error = await apart(perform)
            self.errors += filter(None, [error])
            if result is not None:
                arguments = branch.path, core.complete, job, result
                await self.driver.carry_out(at_branch, *arguments, has_acted=True)
        finally:
            self.shared.functions_at_work.discard(branch.path)
            performer.close(keep_files=False)

    # Tasks

    def begin(self, task: Task) -> None:
        self.tasks.add(task)
        self._hear((task, None, None))

    def _hear(self, news: tuple[Task, Any, BaseException | None] | None) -> None:
        if news is None:  # a script has ended
            return
        task, value, error = news

        async def go_on() -> None:
            with suppress(StopIteration):
                work = task.throw(error) if error else task.send(value)
                Thread(
                    target=copy_context().run, args=(self._do, task, work), daemon=True
                ).start()
                return
            self.tasks.discard(task)

        with self.shared.lock:
            try:
                self.driver.drive(go_on())
            except Exception as failure:  # noqa: BLE001 - `play` raises it
                self.tasks.discard(task)
                # These two mean that someone else has moved the run, which is no fault.
                if not (
                    isinstance(failure, Refused)
                    and failure.code in ("stale-ticket", "parked")
                ):
                    self.errors.append(failure)

    def _do(self, task: Task, work: Callable[[], Any]) -> None:
        try:
            self._news.put((task, work(), None))
        except BaseException as error:  # noqa: BLE001 - it is raised again in the task
            self._news.put((task, None, error))
