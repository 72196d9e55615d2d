"""Driving a run in a store, where other processes may be driving it too."""

import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any, Self

from ..driving.driver import Driver
from ..driving.functions import may_go_on
from ..driving.host import Host
from ..driving.loop import Operation
from ..engine import core
from ..engine.branches import leaves
from ..engine.context import Context
from ..engine.effects import Execute, Result
from ..engine.heap import Heap, Key
from ..engine.state import Event, State
from ..errors import Refused
from ..model.workflow import Workflow
from .database import Database, Standing, ValuesOfRun
from .workers import has_other_worker, sole_worker

_POLL_SECONDS = 0.05


class StoredDriver(Driver):
    def __init__(self, host: Host, database: Database, run: str = "") -> None:
        self.database, self.jobs_folder = database, database.jobs_folder
        self._started = database.row(run).started if run else 0.0
        self._is_confirmed = True  # False once the store could not vouch for the run
        self.revision, state = database.head(run) if run else (0, State())
        self._values = ValuesOfRun(database, run)
        super().__init__(host, state, Heap(self._values), run)
        self._saved_job, self._saved_branches = state.cursor.job, state.branches
        self._saved_standing = self._standing()
        self._journal_works, self._has_read_outbox = True, False
        self._key: str | None = None  # of a run that is not saved yet

    @classmethod
    def start(
        cls,
        host: Host,
        database: Database,
        reference: str,
        inputs: dict[str, Any],
        key: str | None = None,
    ) -> Self:
        """A run that is saved and has taken no step. Refused inputs leave no run behind."""
        self = cls(host, database)
        self._key, self.was_keyed = key, key is not None
        self.act(core.begin, reference, inputs)
        return self

    def load(self, key: Key) -> Workflow:
        return self.database.workflow(key, self.heap)

    def refresh(self) -> None:
        self._is_confirmed = False
        self.database.require_run(self.run, self._started)
        self._is_confirmed = True
        self.heap.entries.clear()
        self.revision, state = self.database.head(self.run)
        self.context = Context(state, self.heap, self.load, self.context.options)
        self._saved_standing, self._saved_job = self._standing(), state.cursor.job
        self._saved_branches = state.branches

    def _standing(self) -> Standing:
        context = self.context
        if context.state.branches:
            status, wake_at = self.forked.standing()
        else:
            status = context.status(is_driven=True)
            wake_at = context.wake_at if context.cursor.call else None
        branches = (each.status for each in leaves(context).values())
        if "running" in (context.cursor.status, *branches):
            wake_at = 0
        return Standing(
            context.is_open, status, None if status == "parked" else wake_at
        )

    def history(self) -> list[Event]:
        return self.database.history(self.run)

    def remark(self, event: Event) -> None:
        self.database.remark(self.run, self.revision, event, at := time.time())
        log = partial(self.database.newest_first, self.run, self.revision)
        # It is in that log itself, and later remarks on this revision may be too.
        self._tell(
            [event], at, lambda: islice(dropwhile(lambda e: e != event, log()), 1, None)
        )

    def _tell(
        self, events: Sequence[Event], at: float, before: Callable[[], Iterator[Event]]
    ) -> None:
        if self.host.is_watched():
            from ..driving.watching import tell

            tell(self.host, self.context, events, at, before)

    def own_files(self) -> Sequence[Path]:
        return self.database.files()

    def is_driven(self) -> bool:
        if not self._is_confirmed:  # so that no ticket is shown for a run that is gone
            self.refresh()
        job = self.context.cursor.job
        if job is None:
            return False
        if self.performer.runner.is_active(job):
            return True
        # Its command may have gone on and finished since the state was read.
        return self._has_moved() and self.is_driven()

    def _has_moved(self) -> bool:
        revision = self.revision
        self.refresh()
        return self.revision != revision

    def _has_acting_handler(self) -> bool:
        return self.context.cursor.handed_out and (
            self.is_at_work or self.has_other_worker()
        )

    def has_other_worker(self) -> bool:
        return has_other_worker(self.database.worker_lock(self.run))

    @contextmanager
    def turn(self) -> Iterator[bool]:
        with sole_worker(self.database.worker_lock(self.run)) as is_ours:
            yield not self._has_moved() and is_ours

    def drive(self, work: Coroutine[Any, Any, Any]) -> Any:
        try:
            return super().drive(work)
        except Refused as refusal:
            if self.run and not refusal.code.startswith("store-"):
                context = self.context
                context.log("refused", code=refusal.code, message=refusal.message[:500])
                with suppress(Refused):
                    self.remark(context.events.pop())
            raise

    def close_jobs(self) -> None:
        if self.performer.close(keep_files=self._saved_job is not None):
            with suppress(Refused, OSError):  # the next script's command tries again
                self.performer.runner.sweep(self.database.awaited_jobs)

    def resume(self) -> None:
        """Wait for a script or an irreversible handler that still runs, then go on."""
        while True:
            self.refresh()
            if self.is_driven():
                self.performer.runner.enforce_timeout(self._saved_job or "")
            elif not self._has_acting_handler():
                try:
                    super().resume()
                    if not self.is_driven():
                        return
                except Refused as refusal:
                    if refusal.code != "busy":  # or another `resume` was quicker
                        raise
            if not may_go_on(_POLL_SECONDS):
                return

    def abort(self, by: str | None = None, undo: bool = True) -> None:
        self.refresh()
        super().abort(by, undo)

    def begin(
        self, operation: Operation, arguments: Sequence[Any], has_acted: bool
    ) -> None:
        if self.context.state.branches:
            self.forked.begin(operation, arguments, has_acted)
        # No undo may begin beside a script that a killed `abort` did not see out.
        for job in (self.context.cursor.undoing or {}).get("cut_off", ()):
            self.performer.cancel(job)
        if operation is core.abort and self._saved_job:
            self.performer.runner.require_reachable(self._saved_job)
        if has_acted or operation is core.abort:
            return
        if self.is_driven():
            message = "A script is running. `resume` waits for it; `abort` ends it."
            raise Refused("busy", message)
        if self._has_acting_handler():
            message = (
                "A handler is performing this irreversible step. `resume` waits for it."
            )
            raise Refused("busy", message)

    def commit(self) -> None:
        context, spent = self.context, self._saved_job
        standing, job = self._standing(), context.cursor.job
        branches = context.state.branches
        change, at = (context.state, self.heap, context.events), time.time()
        notices = self._notices()
        if not self.run:
            name, root = context.workflow.name, self.host.project.root
            self.run = self.database.create(name, root, self._key, *change, at)
            self._started, self._values.run = at, self.run
            context.options = self.host.options(self.run)
        elif context.events or (job, branches) != (spent, self._saved_branches):
            self.database.require_run(self.run, self._started)
            changed = None if standing == self._saved_standing else standing
            self.database.commit(
                self.run, self.revision + 1, *change, changed, at, notices
            )
        else:
            self._announce((), has_notices=False)
            return
        self.revision += 1
        self._saved_standing, self._saved_job = standing, job
        self._saved_branches = branches
        events = tuple(context.events)
        is_aborted = any(each["event"] in ("aborted", "aborting") for each in events)
        context.events.clear()
        if spent and spent != job:
            if is_aborted:
                self.performer.runner.cancel(spent)
            self.performer.runner.discard(spent)
        self._announce(events, bool(notices))
        # Last, since a listener may read or move the run.
        before = partial(self.database.newest_first, self.run, self.revision - 1)
        self._tell(events, at, before)

    def roll_back(self) -> bool:
        return bool(self.run) and self._has_moved()

    async def result_of(self, job: str, due: Execute) -> Result | None:
        result = await super().result_of(job, due)
        if result is None:  # an `abort` may be why
            self.refresh()
        return result

    def _notices(self) -> dict[int, str]:
        if not self.host.project.notify:
            return {}
        from .announce import notices

        return notices(self.context)

    def _announce(self, events: Sequence[Event], has_notices: bool) -> None:
        project, warn = self.host.project, self.host.tell
        if project.journal_cmd or project.notify:
            from .announce import journal, notify

            if project.journal_cmd and self._journal_works:
                self._journal_works = journal(project, self.run, events, warn)
            if project.notify and (has_notices or not self._has_read_outbox):
                self._has_read_outbox = True
                notify(self.database, project, warn)
