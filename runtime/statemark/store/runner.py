"""The back end for a run in a store, where other processes may be moving it too."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any, Self

from ..engine import scheduler
from ..engine.commands import Command, Start
from ..engine.context import Context
from ..engine.effects import Execute, Result
from ..engine.heap import Heap, Key
from ..engine.state import Event, State
from ..errors import Refused
from ..model.workflow import Workflow
from ..runner import listeners
from ..runner.handlers import may_go_on
from ..runner.host import Host
from ..runner.local import Runner
from . import notifications
from .database import Database, Standing, ValuesOfRun
from .worker_locks import has_other_worker, sole_worker

_POLL_SECONDS = 0.05


class StoredRunner(Runner):
    def __init__(self, host: Host, database: Database, run: str = "") -> None:
        self.database = database
        self._started = database.row(run).started if run else 0.0
        self._is_confirmed = True  # False once the store could not vouch for the run
        self.revision, state = database.head(run) if run else (0, State())
        self._values = ValuesOfRun(database, run)
        super().__init__(host, state, Heap(self._values), run, database.jobs_folder)
        self._saved_branches, self._saved_standing = state.branches, self._standing()
        self.awaited = scheduler.jobs(self.context) if run else {}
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
        worktree: bool = False,
    ) -> Self:
        """A run that is saved and has taken no step. Refused inputs leave no run behind."""
        self = cls(host, database)
        self._key, self.was_keyed = key, key is not None
        self.submit(Start(reference, inputs, worktree))
        return self

    def load(self, key: Key) -> Workflow:
        return self.database.workflow(key, self.heap)

    def beside(self) -> Runner:
        return StoredRunner(self.host, self.database, self.run)

    def refresh(self) -> None:
        self._is_confirmed = False
        self.database.require_run(self.run, self._started)
        self._is_confirmed = True
        self.heap.entries.clear()
        self.revision, state = self.database.head(self.run)
        self.context = Context(state, self.heap, self.load, self.context.options)
        self._saved_branches, self._saved_standing = state.branches, self._standing()
        self.awaited = scheduler.jobs(self.context)

    def _standing(self) -> Standing:
        root = self.context
        if not root.cursor.call:
            return Standing(True, "running", 0)
        if root.cursor.status == "waiting" and not root.state.parked:
            return Standing(True, "waiting", root.wake_at)
        status = scheduler.status(root, is_active=lambda _: True)
        cursors = scheduler.leaves(root).values()
        is_running = any(each.status == "running" for each in cursors)
        wake_at = 0 if is_running else scheduler.next_wake(root)
        if root.state.parked:
            return Standing(root.is_open, status, None)
        has_stop = any(each.status == "needs_person" for each in cursors)
        return Standing(root.is_open, status, wake_at, has_stop)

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
            listeners.tell(self.host, self.context, events, at, before)

    def own_files(self) -> Sequence[Path]:
        return self.database.files()

    def status(self) -> str:
        if not self._is_confirmed:  # so that no ticket is shown for a run that is gone
            self.refresh()
        status = super().status()
        # Its command may have gone on and finished since the state was read.
        if status == "interrupted" and "" in self.awaited and self._has_moved():
            return self.status()
        return status

    def _has_moved(self) -> bool:
        revision = self.revision
        self.refresh()
        return self.revision != revision

    def has_other_worker(self) -> bool:
        return has_other_worker(self.database.worker_lock(self.run))

    def sole_worker(self) -> AbstractContextManager[object]:
        return sole_worker(self.database.worker_lock(self.run))

    def record_refusal(self, refusal: Refused) -> None:
        if self.run and not refusal.code.startswith("store-"):
            context = self.context
            context.log("refused", code=refusal.code, message=refusal.message[:500])
            with suppress(Refused):
                self.remark(context.events.pop())

    def close_jobs(self) -> None:
        self.jobs.close(keep=self.awaited.values())
        with suppress(Refused, OSError):  # the next script's command tries again
            self.jobs.pool.sweep(self.database.awaited_jobs)

    def resume_once(self) -> None:
        """It waits for a handler that is performing an irreversible step."""
        self.refresh()
        while not self.context.is_forked and self.is_being_performed(""):
            if not may_go_on(_POLL_SECONDS):
                return
            self.refresh()
        super().resume_once()

    def begin(self, command: Command) -> None:
        # No undo may begin beside a script that a killed `abort` did not see out.
        if undoing := self.context.cursor.undoing:
            self.jobs.release(undoing.get("cut_off", ()))
        self.require_idle(command)

    def commit(self) -> None:
        """Append a revision. There is no checkpoint, as rolling back reads the store again."""
        context = self.context
        standing, branches = self._standing(), context.state.branches
        change, at = (context.state, self.heap, context.events), time.time()
        notices = self._notices()
        saved = self.awaited.get(""), self._saved_branches
        if not self.run:
            name, root = context.workflow.name, self.host.project.root
            self.run = self.database.create(name, root, self._key, *change, at)
            self._started, self._values.run = at, self.run
            context.options = self.host.options(self.run)
        elif context.events or (context.cursor.job, branches) != saved:
            changed = None if standing == self._saved_standing else standing
            self.database.commit(
                self.run,
                self._started,
                self.revision + 1,
                *change,
                changed,
                at,
                notices,
            )
        else:
            self._announce((), has_notices=False)
            return
        self.revision += 1
        self._saved_branches, self._saved_standing = branches, standing
        events = tuple(context.events)
        context.events.clear()
        self.release_jobs()
        self._announce(events, bool(notices))
        # Last, since a listener may read or move the run.
        before = partial(self.database.newest_first, self.run, self.revision - 1)
        self._tell(events, at, before)

    def roll_back(self) -> bool:
        self.jobs.roll_back()
        return bool(self.run) and self._has_moved()

    async def result_of(self, job: str, due: Execute, place: Context) -> Result | None:
        result = await super().result_of(job, due, place)
        if result is None:  # an `abort` may be why
            self.refresh()
        return result

    def _notices(self) -> dict[int, str]:
        return notifications.notices(self.context) if self.host.project.notify else {}

    def _announce(self, events: Sequence[Event], has_notices: bool) -> None:
        project, warn = self.host.project, self.host.tell
        if project.journal_cmd and self._journal_works:
            self._journal_works = notifications.journal(project, self.run, events, warn)
        if project.notify and (has_notices or not self._has_read_outbox):
            self._has_read_outbox = True
            notifications.notify(self.database, project, warn)
