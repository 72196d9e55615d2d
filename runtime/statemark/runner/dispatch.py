"""Performing the scheduler's tasks on this machine.

Only the dispatcher's own thread changes the run. In a fork, scripts run side by side under
supervisors, and an application's functions in threads. An unforked run has nothing to
overlap with, so its work is done in the caller's thread.
"""

from collections.abc import Callable, Collection, Coroutine, Generator
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread
from types import coroutine
from typing import TYPE_CHECKING, Any, NamedTuple

from ..engine import scheduler
from ..engine.commands import Advance, Complete, HandBack, Wake
from ..engine.context import Context
from ..engine.effects import Execute, HandlerCall, HandlerResult
from ..engine.scheduler import TASK_ORDER, Task, TaskKind
from ..engine.values import for_an_expression
from ..errors import Refused
from . import deploys
from .functions import call_handler, require_fit
from .handlers import (
    AgentsOnly,
    Handler,
    HandlerSet,
    handler_for,
    raised,
)

if TYPE_CHECKING:
    from .local import Runner

_POLL_SECONDS = 0.05
# It yields each function that may block, and is sent what that returned.
_Worker = Coroutine[Any, Any, None]


class Served(NamedTuple):
    handler: Handler
    reads: list[str] | None = None  # for a function of another version than the run's


@coroutine
def _blocking(work: Callable[[], Any]) -> Generator[Callable[[], Any], Any, Any]:
    """In a worker: do this while the other branches go on."""
    return (yield work)


def _children_die_with_us() -> bool:
    """Whether this is inside an agent's Linux sandbox, which ends with its one command."""
    with suppress(OSError), open("/proc/1/cmdline", "rb") as first:
        program = first.read(4096).partition(b"\0")[0].rpartition(b"/")[2]
        return program in (b"bwrap", b"codex-linux-sandbox")
    return False


class Dispatcher:
    """`own` is the branch that the caller has answered, and so waits for.

    `others` are the paths whose scripts were begun by someone else, who waits for them.
    """

    def __init__(
        self,
        runner: "Runner",
        own: str | None = None,
        handlers: HandlerSet | None = None,
        until_joined: bool = False,
        others: Collection[str] = (),
    ) -> None:
        self.runner, self.own, self.handlers = runner, own, handlers
        self.until_joined, self.others = until_joined, others
        self.workers: dict[_Worker, Task] = {}
        self.errors: list[BaseException] = []  # after the first, nothing new begins
        self.unserved: dict[int, Refused] = {}  # by ticket: these hold up no sibling
        self._news: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def run(self) -> None:
        try:
            while (pause := self._take_turn()) is not None:
                with suppress(Empty):
                    self._news.get(timeout=pause)()
                    while True:
                        self._news.get_nowait()()
        except KeyboardInterrupt:
            if self.runner.has_begun_jobs:
                self.runner.jobs.interrupt()
            raise
        finally:
            for worker in self.workers:
                worker.close()
        waiting = {each.entry.ticket for each in scheduler.tasks(self.runner.context)}
        unserved = [why for ticket, why in self.unserved.items() if ticket in waiting]
        for error in (*self.errors, *unserved):
            raise error

    def _take_turn(self) -> float | None:
        """Gives how long to wait for news before the next turn, or None if this was the last."""
        with self.runner.lock:
            self.runner.refresh()
            has_served = False
            try:
                for kind in TASK_ORDER:
                    has_served |= self.perform(kind)
            except Exception as error:  # noqa: BLE001 - `run` raises it
                self.errors.append(error)
                has_served = False
            if has_served:
                return 0
            return _POLL_SECONDS if self.workers or self.has_more() else None

    def catch_up(self) -> None:
        """Take the results that are there, and the deadlines of the caller's siblings."""
        self.perform("collect")
        for task in scheduler.tasks(self.runner.context, self.runner.now()):
            if task.kind == "wake" and task.path != self.own:
                self._execute(Wake(task.path))

    def now(self) -> float | None:
        return self.runner.now()

    def can_perform(self, task: Task) -> bool:
        return True

    def has_more(self) -> bool:
        """Whether the caller is to wait for a cursor that is running."""
        root = self.runner.context
        running = {each.path for each in scheduler.tasks(root) if each.kind != "serve"}
        running.difference_update(self.others)
        return bool(running and self.may_go_on()) and (
            self.handlers is not None
            or not scheduler.is_callers_turn(root, self.own, running)
            or (self.runner.has_begun_jobs and _children_die_with_us())
            or self._is_making_worktrees(running)
        )

    def _is_making_worktrees(self, running: set[str]) -> bool:
        """The caller waits for that, so that it is shown all of a fork's tickets at once."""
        places = map(self.runner.cursor_at, running)
        has_any = self.runner.context.state.worktree_forks
        return bool(has_any) and any(each.cursor.git_job for each in places)

    def may_go_on(self) -> bool:
        root = self.runner.context
        is_over = not root.is_forked and (self.until_joined or self.workers)
        is_held = is_over or self.errors or root.state.parked
        return not is_held and self.runner.may_begin()

    def perform(self, kind: TaskKind) -> bool:
        """Do or begin each task of this kind. Says whether there was one to serve."""
        tried: set[Task] = set()
        has_served = False
        while self.may_go_on() and (task := self._next(kind, tried)):
            match kind:
                case "collect":
                    self._collect(task)
                case "wake":
                    self._execute(Wake(task.path))
                case "advance":
                    self._advance(task)
                case "serve":
                    has_served |= self._serve(task)
        return has_served

    def _next(self, kind: TaskKind, tried: set[Task]) -> Task | None:
        """The scheduler is asked anew each time, as a task may have moved any branch."""
        runner, busy = self.runner, {each.path for each in self.workers.values()}
        if kind == "serve" and not self._has_room_to_serve():
            return None
        now = self.now() if kind in ("wake", "serve") else None
        for task in scheduler.tasks(runner.context, now):
            if task.kind != kind or task in tried or not self.can_perform(task):
                continue
            tried.add(task)
            if kind == "collect" and runner.is_active(task.entry.job):
                runner.jobs.enforce_timeout(task.entry.job or "")
            elif kind == "wake" or task.path not in busy:
                return task
        return None

    def _execute(self, command: Advance | Complete | Wake) -> Any:
        return self.runner.run_now(self.runner.execute(command))

    # Scripts

    def _collect(self, task: Task) -> None:
        job = task.entry.job or ""
        result = self.runner.jobs.collect(job, self.runner.cursor_at(task.path))
        # A long output is read only now, and another command may have been quicker.
        with suppress(FileNotFoundError):
            self._execute(Complete(task.path, job, result))

    def _advance(self, task: Task) -> None:
        due = self._execute(Advance(task.path))
        if not (task.path and due):
            return
        place = self.runner.cursor_at(task.path)
        job = place.cursor.job or ""
        if self.runner.host.stand_in(due):
            self._begin(self._call_stand_in(job, due, place), task)
        else:
            self.runner.jobs.start(job, due, lambda: self._news.put(lambda: None))

    async def _call_stand_in(self, job: str, due: Execute, place: Context) -> None:
        runner = self.runner
        runner.at_work.add(place.path)
        try:
            result, error = await _blocking(
                lambda: runner.jobs.perform(job, due, place)
            )
        finally:
            runner.at_work.discard(place.path)
        self.errors += filter(None, [error])
        if result is not None:
            await runner.execute(Complete(place.path, job, result))

    # Handlers

    def _has_room_to_serve(self) -> bool:
        serving = sum(each.kind == "serve" for each in self.workers.values())
        return self.handlers is not None and serving != self.handlers.most_at_once

    def _serve(self, task: Task) -> bool:
        if task.entry.ticket in self.unserved:
            return False
        place = self.runner.cursor_at(task.path)
        if isinstance(agents := self.handlers_at(place), AgentsOnly):
            at_work = {each.path for each in self.workers.values()}
            if not (place.step.is_function or agents._may_begin(place, at_work)):
                return False
        try:
            served = self.handler_at(place)
        except Refused as refusal:
            self.unserved[task.entry.ticket] = refusal
            return False
        self._begin(self._serve_step(place, served), task)
        return True

    def handlers_at(self, place: Context) -> object:
        assert self.handlers is not None
        return self.handlers.at(place)

    def handler_at(self, place: Context) -> Served:
        runner, workflow, step = self.runner, place.workflow, place.step
        handlers, where = self.handlers_at(place), (workflow.name, step.id)
        handler = handler_for(handlers, workflow, step.id)
        # A run that has just been started is of the present version, and an agent reads the run's own.
        may_differ = not (runner.is_new or isinstance(handlers, AgentsOnly))
        if may_differ:
            contract, value_of = deploys.contract_at(place), partial(
                for_an_expression, place
            )
            deploys.require_compatible(contract, runner.host.loader, *where, value_of)
        if not step.is_function:
            return Served(handler)
        wants = may_differ and deploys.wanted(
            handler, runner.host.loader, *where, step.reads()
        )
        names, withheld = deploys.given(place, wants) if wants else (step.reads(), [])
        require_fit(handler, place, names, withheld)
        return Served(handler, names if wants else None)

    def note_exception(self, error: Exception, place: Context) -> None:
        if place.path:
            error.add_note(f"statemark: in the branch `{place.path}`.")
        self.errors.append(error)

    async def _serve_step(self, place: Context, served: Served) -> None:
        ticket = place.cursor.ticket

        async def call_once(call: HandlerCall) -> HandlerResult | None:
            if served.reads is not None:
                call = deploys.with_values(call, place, served.reads)
            if call.request.attempt > 1:
                await _blocking(lambda: self.runner.may_begin(call.delay))
                # Meanwhile the run may have been aborted or parked.
                self.runner.refresh()
                self.runner.place(ticket).require_ticket(ticket)
            if not self.runner.may_begin() or (
                self.errors and call.request.attempt > 1
            ):
                if self.runner.is_leaving:  # the next worker would take it for lost
                    await self.runner.execute(HandBack(ticket))
                return None
            self.runner.at_work.add(place.path)
            try:
                result: HandlerResult = await _blocking(
                    lambda: call_handler(served.handler, call)
                )
            except Exception as error:  # noqa: BLE001 - `run` raises it
                self.note_exception(error, place)
                # That is how `drive` breaks off, as when its budget is spent.
                is_ours = isinstance(self.handlers_at(place), AgentsOnly)
                return raised(error)._replace(error=()) if is_ours else raised(error)
            finally:
                self.runner.at_work.discard(place.path)
            if self.runner.is_new or not self.runner.run:  # it is of this version
                return result
            return deploys.without_new_outputs(result, call, self.runner.host.loader)

        assert self.handlers is not None
        await self.runner.serve_step(place, call_once, self.handlers.policy)

    # Workers

    def _begin(self, worker: _Worker, task: Task) -> None:
        self.workers[worker] = task
        self._resume(worker, None, None)

    def _resume(self, worker: _Worker, value: Any, error: BaseException | None) -> None:
        """Take a worker to its next blocking call, or to its end."""

        async def step() -> Any:
            with suppress(StopIteration):
                return worker.throw(error) if error else worker.send(value)
            return None

        with self.runner.lock:
            try:
                work = self.runner.run_now(step())
            except Exception as failure:  # noqa: BLE001 - `run` raises it
                work = None
                if not (isinstance(failure, Refused) and failure.is_overtaken):
                    self.errors.append(failure)
        if work is None:
            del self.workers[worker]
        elif self.workers[worker].path:
            arguments = self._block, worker, work
            Thread(target=copy_context().run, args=arguments, daemon=True).start()
        else:
            self._block(worker, work)

    def _block(self, worker: _Worker, work: Callable[[], Any]) -> None:
        value, error = None, None
        try:
            value = work()
        except BaseException as failure:  # noqa: BLE001 - the worker gets it
            error = failure
        self._news.put(lambda: self._resume(worker, value, error))
