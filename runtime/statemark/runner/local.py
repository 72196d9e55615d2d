"""The back end for this machine: scripts, forks, timers and events, on top of `SimpleRunner`.

It keeps a run in memory, and the store adds the saving.
"""

import time
from collections.abc import Coroutine, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from math import inf
from pathlib import Path
from threading import Event as Flag
from threading import RLock
from typing import TYPE_CHECKING, Any

from ..engine import fork_view, forks, scheduler
from ..engine import undo as undoing
from ..engine.commands import (
    Abort,
    Advance,
    ByTicket,
    Command,
    Report,
    Resume,
    Send,
    Wake,
    is_record_only,
)
from ..engine.context import Context
from ..engine.effects import Execute, Now, Query, Result
from ..engine.heap import Heap
from ..engine.state import Event, State
from ..errors import Refused
from . import dispatch, jobs
from .handlers import HandlerSet, may_go_on
from .host import Host
from .loop import run_to_end
from .simple import SimpleRunner

if TYPE_CHECKING:
    from .dispatch import Dispatcher

_POLL_SECONDS = 0.05
_SLEEP_SECONDS = 0.25  # at a time, since an event or another process may move the run
# How long `abort` waits for another process to stop. `drive` gives its agent five seconds.
_ABORT_SECONDS = 7


class Runner(SimpleRunner):
    is_leaving: Flag | None = None  # that of the worker which serves the run

    def __init__(
        self,
        host: Host,
        state: State,
        heap: Heap,
        run: str = "",
        jobs_folder: Path | None = None,
    ) -> None:
        super().__init__(host, state, heap, run)
        self.jobs_folder = jobs_folder
        self.has_begun_jobs = False  # since they were last closed
        self.awaited: dict[str, str] = {}  # the jobs of the last commit, by path
        # The paths for which this process is in a script, a function or a handler.
        self.at_work: set[str] = set()
        self.focus: str | None = None  # the branch that was last named by its ticket
        self.lock = RLock()  # in a fork, handlers and their callers share the runner
        self._turn = RLock()  # an event may come from any thread
        self._dispatchers = 0
        self._raised: Exception | None = None  # by a stand-in, until its step is saved

    @cached_property
    def jobs(self) -> "jobs.Jobs":
        return jobs.Jobs(self.host, self.jobs_folder)

    # Moving the run

    def submit(self, command: Command) -> None:
        own = None
        if self.context.is_forked:
            own = self._submit_to_fork(command)
            if undoing.is_aborting(self.context) and not is_record_only(command):
                self._begin_undoing()
        else:
            self.run_now(self.execute(command))
        if self.context.is_forked and not is_record_only(command):
            self.dispatch(dispatch.Dispatcher(self, own, until_joined=True))

    def _lock_if_forked(self) -> AbstractContextManager[object]:
        """Unforked, the lock is held while a handler runs, and that may call back."""
        return self.lock if self.context.is_forked else nullcontext()

    def _submit_to_fork(self, command: Command) -> str | None:
        with self.lock:
            self.refresh()
            self.focus = None
            if isinstance(command, ByTicket):
                self.focus = scheduler.path_of(self.context, command.ticket)
            # A sibling may have failed, which bears on what the answer leads to.
            if own := self.focus:
                dispatch.Dispatcher(self, own).catch_up()
            self.run_now(self.execute(command))
        return own

    def send(self, command: Send) -> None:
        """Keep an event, and go on from the steps that take it."""
        if self._serving.locked():  # whoever serves the run goes on from there
            run_to_end(self.beside().transact(command))
            return
        self.refresh()
        # So that a late event meets the same run, whether or not anyone came at the deadline.
        self._go_on_from(self._at_events("wake"))
        self._go_on_from(self.run_now(self.execute(command)))

    def _at_events(self, kind: scheduler.TaskKind) -> list[str]:
        """The paths with a task of this kind at a step that waits for an event."""
        return [
            task.path
            for task in scheduler.tasks(self.context, self.now())
            if task.kind == kind and self.cursor_at(task.path).step.awaited_event
        ]

    def _go_on_from(self, paths: list[str]) -> None:
        if paths:
            self.dispatch(dispatch.Dispatcher(self, others=set(self.awaited) - {""}))

    def resume(self, wait: bool = False) -> None:
        """With `wait`, it sleeps too, until a step waits for an agent or nothing sleeps."""
        self.resume_once()
        while wait and self.status() != "waiting" and self.sleep():
            self.resume_once()

    def resume_once(self) -> None:
        self.focus = None
        with self._lock_if_forked():
            self.run_now(self.execute(Resume()))
        self.dispatch(dispatch.Dispatcher(self))

    def _serve(self, handlers: HandlerSet, wait: bool) -> None:
        while may_go_on():
            self.resume_once()
            with self.sole_worker():
                self.dispatch(self.dispatcher_for(handlers))
            if not (wait and self.sleep()):
                break

    def dispatcher_for(self, handlers: HandlerSet) -> "Dispatcher":
        return dispatch.Dispatcher(self, handlers=handlers)

    def abort(self, by: str | None = None, undo: bool = True) -> None:
        """It takes two commands, so that scripts and agents have ended before the first undo."""
        self.refresh()
        results = {}
        for path, job in self.awaited.items():
            place = self.cursor_at(path)
            step = place.step
            # A script that succeeded while no command was there is undone, or told of.
            if (step.undo or step.undoes or step.irreversible) and not self.is_active(
                job
            ):
                results[job] = self.jobs.collect(job, place)
        with self._lock_if_forked():
            self.run_now(self.execute(Abort(by, undo, results)))
        self._begin_undoing()

    def _begin_undoing(self) -> None:
        if self.context.is_open and not self.at_work:
            until = time.monotonic() + _ABORT_SECONDS
            while self.has_other_worker() and time.monotonic() < until:
                time.sleep(_POLL_SECONDS)
            self.refresh()
            self.submit(Advance())

    def sleep(self, at_most: float = inf) -> bool:
        """Until the run is due, or has moved. False if nothing in it sleeps, or it is parked."""
        with self._turn:
            due = scheduler.end_of_sleep(self.context)
            state = self.context.state.to_json()
            if self._at_events("advance"):  # one has just come
                return may_go_on()
        if due is None:
            return False
        due = min(due, self.now() + at_most)
        while (left := due - self.now()) > 0:
            if not may_go_on(min(left, _SLEEP_SECONDS)):
                return False
            self.refresh()
            if self.context.state.to_json() != state:
                break
        return not self.context.state.parked

    def may_begin(self, after: float = 0) -> bool:
        """Wait that many seconds. False, at once, if no more scripts or handlers are to begin."""
        if self.is_leaving is None:
            return may_go_on(after)
        return not self.is_leaving.wait(after) and may_go_on()

    def now(self) -> float:
        return float(self.host.answer(Now()))

    def try_out(self, command: Command) -> None:
        self.require_idle(command)
        super().try_out(command)

    def dispatch(self, dispatcher: "Dispatcher") -> None:
        self._dispatchers += 1
        try:
            dispatcher.run()
        finally:
            self._dispatchers -= 1
            self._close_jobs()

    def run_now(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Run a coroutine of the loop. What a stand-in raised meanwhile is raised at its end."""
        try:
            value = run_to_end(work)
        except Refused as refusal:
            self.record_refusal(refusal)
            raise
        finally:
            error, self._raised = self._raised, None
            if self.has_begun_jobs:
                self._close_jobs()
        if error is not None:
            raise error
        return value

    def _close_jobs(self) -> None:
        if self.has_begun_jobs and not (self._dispatchers or self.at_work):
            self.has_begun_jobs = False
            self.close_jobs()

    def close_jobs(self) -> None:
        """Only a branch's script outlives the call that began it."""
        self.jobs.close(keep=[job for path, job in self.awaited.items() if path])

    # Showing the run

    def is_active(self, job: str | None) -> bool:
        """Whether any process is at work on the job."""
        if job == jobs.IN_THIS_PROCESS:
            return bool(self.at_work)
        return job is not None and self.jobs.is_active(job)

    def status(self) -> str:
        return scheduler.status(self.context, self.is_active)

    def cursor_at(self, path: str) -> Context:
        return forks.branch_at(self.context, path) if path else self.context

    def place(self, ticket: int | None = None) -> Context:
        root = self.context
        if ticket is None:
            return fork_view.shown(root, self.focus) if root.is_forked else root
        place = self.cursor_at(scheduler.path_of(root, ticket) or "")
        place.require_ticket(ticket, even_if_parked=True)
        return place

    def view(self, ticket: int | None = None) -> dict[str, Any]:
        root = self.context
        if not root.is_forked:
            return super().view(ticket)
        focus = self.focus if ticket is None else self.place(ticket).path
        return fork_view.fork_view(root, self.is_active, focus, self.branch_tickets)

    def remark(self, event: Event) -> None:
        """Add to the log without changing the run."""
        self.context.events.append(event)
        self._tell_from(len(self.context.events) - 1)

    # What a store replaces

    def beside(self) -> "Runner":
        """A runner of the same run, for another thread than the one that serves it."""
        return self

    def sole_worker(self) -> AbstractContextManager[object]:
        """Be the only process whose handlers answer the run."""
        return nullcontext()

    def has_other_worker(self) -> bool:
        return False

    def own_files(self) -> Sequence[Path]:
        """Where the run is kept, which is no part of a folder's content."""
        return ()

    def record_refusal(self, refusal: Refused) -> None:
        """A run in memory has its caller at hand, and logs none."""

    # What the loop asks for

    async def transact(self, command: Command) -> tuple[Any, Execute | None]:
        with self._turn:
            return await super().transact(command)

    def begin(self, command: Command) -> None:
        self.require_idle(command)
        super().begin(command)

    def commit(self) -> None:
        self.release_jobs()
        super().commit()

    def roll_back(self) -> bool:
        super().roll_back()
        if self.has_begun_jobs:
            self.jobs.roll_back()
        return False

    async def answer(self, query: Query) -> Any:
        return self.host.answer(query, self.own_files())

    async def prepare(self, due: Execute, place: Context) -> str | None:
        if self.is_leaving and self.is_leaving.is_set():
            return None
        self.has_begun_jobs = True
        return self.jobs.prepare(due, place)

    async def result_of(self, job: str, due: Execute, place: Context) -> Result | None:
        self.at_work.add(place.path)
        try:
            result, self._raised = self.jobs.perform(job, due, place)
        finally:
            self.at_work.discard(place.path)
        return result

    def require_idle(self, command: Command) -> None:
        """Refuse a command as `busy` if it would get in the way of work that is under way."""
        root = self.context
        if not (self.awaited or root.is_forked or root.cursor.handed_out):
            return
        on_disk = (
            row for row in self.awaited.items() if row[1] != jobs.IN_THIS_PROCESS
        )
        root.uncollected = [
            path for path, job in on_disk if path and not self.is_active(job)
        ]
        if isinstance(command, Abort):
            self.jobs.require_reachable(self.awaited.values())
        if isinstance(command, Report | Abort | Advance | Wake | Send):
            return
        if isinstance(command, Resume) and "" not in self.at_work:
            return
        if self.is_active(root.cursor.job):
            message = "A script is running. `resume` waits for it; `abort` ends it."
            raise Refused("busy", message)
        paths = list(scheduler.leaves(root))
        if root.is_forked and isinstance(command, ByTicket):  # a sibling may go on
            paths = [*filter(None, [scheduler.path_of(root, command.ticket)])]
        if any(map(self.is_being_performed, paths)):
            message = "A handler is performing an irreversible step."
            raise Refused("busy", f"{message} `resume` waits for it.")

    def is_being_performed(self, path: str) -> bool:
        cursor = self.cursor_at(path).cursor
        # Once the handler is known to be lost, whoever has the lock is at other work.
        is_lost = cursor.stop is not None and cursor.stop["reason"] == "outcome-unknown"
        return cursor.handed_out and (
            path in self.at_work or (not is_lost and self.has_other_worker())
        )

    def release_jobs(self) -> None:
        """After a commit, end and remove the jobs that the run no longer waits for."""
        root = self.context
        if self.awaited or root.cursor.job or root.is_forked:
            before, self.awaited = self.awaited, scheduler.jobs(root)
            self.jobs.release({*before.values()} - {*self.awaited.values()})
