"""Driving a run in a store, where other processes may be driving it too."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from . import modules
from .driver import Driver, Operation
from .engine import core
from .engine.context import Context
from .engine.state import Event, State
from .errors import Refused
from .handlers import Handler, may_go_on
from .heap import Heap, Key
from .host import Host
from .parts import Workflow
from .store import Conflict, Store, run_number

if TYPE_CHECKING:
    from .engine.dialogue import Patience

_POLL_SECONDS = 0.05


class StoredDriver(Driver):
    def __init__(self, host: Host, store: Store, run: str = "") -> None:
        self.store = store
        self.number = run_number(run) if run else 0
        self._started = store.row(run).started if run else 0.0
        self.revision, state = store.head(self.number) if run else (0, State())
        super().__init__(host, state, Heap(store), run)
        self._was_open = self.context.is_open
        self._saved_job = state.job
        self._failed_commands: set[str] = set()
        self._is_confirmed = True  # False once the store could not vouch for the run

    @classmethod
    def start(
        cls, host: Host, store: Store, reference: str, inputs: dict[str, Any]
    ) -> Self:
        """A run that is saved and has taken no step. Refused inputs leave no run behind."""
        self = cls(host, store)
        Driver.act(self, core.begin, reference, inputs)
        context = self.context
        self.run = store.create(
            context.workflow.name,
            host.project.root,
            context.state,
            self.heap,
            context.events,
        )
        self.number, self.revision = run_number(self.run), 1
        self._started = store.row(self.run).started
        context.options = host.options(self.run)
        self._announce()
        return self

    def load(self, key: Key) -> Workflow:
        return modules.load(key, lambda key: self.store.code(key, self.heap))

    def refresh(self) -> None:
        self._is_confirmed = False
        self.store.require_run(self.number, self._started)
        self._is_confirmed = True
        self.heap.entries.clear()
        self.revision, state = self.store.head(self.number)
        self.context = Context(state, self.heap, self.load, self.context.options)
        self._was_open, self._saved_job = self.context.is_open, state.job

    def history(self) -> list[Event]:
        return self.store.history(self.run)

    def remark(self, event: Event) -> None:
        self.store.remark(self.run, self.revision, event)

    def is_driven(self) -> bool:
        if not self._is_confirmed:  # so that no ticket is shown for a run that is gone
            self.refresh()
        job = self.context.state.job
        if job is None:
            return False
        from .jobs import is_active

        if is_active(self.store.jobs_folder, job):
            return True
        # Its command may have gone on and finished since the state was read.
        revision = self.revision
        self.refresh()
        return self.revision != revision and self.is_driven()

    def converse(self, handler: Handler, patience: "Patience") -> None:
        from .workers import sole_worker

        revision = self.revision
        with sole_worker(self.store.worker_lock(self.run)) as is_ours:
            self.refresh()
            if is_ours and self.revision == revision:
                super().converse(handler, patience)

    def _require_idle(self) -> None:
        if self._saved_job and self.is_driven():
            raise Refused(
                "busy", "A script is running. `resume` waits for it; `abort` ends it."
            )
        if self.context.state.handed_out and self._has_other_worker():
            raise Refused(
                "busy",
                "A handler is performing this irreversible step. `resume` waits for it.",
            )

    def _has_other_worker(self) -> bool:
        from .workers import has_other_worker

        return has_other_worker(self.store.worker_lock(self.run))

    def _store_files(self) -> Sequence[Path]:
        return self.store.files()

    def act(self, operation: Operation, *arguments: Any) -> None:
        while True:
            revision = self.revision
            try:
                self._require_idle()
                revision = self.revision
                self._attempt(operation, arguments)
                return
            except Conflict:
                has_saved = self.revision != revision
                self.refresh()
                if has_saved:  # it was carried out, and then the run was aborted
                    return
            except Refused as refusal:
                has_saved = self.revision != revision
                self.refresh()
                if not has_saved and self.revision != revision:
                    continue  # it was judged against a state that is out of date
                self._log_refusal(refusal)
                raise
            except BaseException:
                with suppress(Refused):
                    self.refresh()
                raise

    def _attempt(self, operation: Operation, arguments: tuple[Any, ...]) -> None:
        context = self.context
        ticket = context.state.ticket
        work = operation(context, *arguments)
        try:
            effect = next(work, None)
            if effect is not None:
                self._see_through(work, effect)
            if context.events:
                self._save()
        finally:
            if self._session is not None:
                self._close_session(keep_files=self._saved_job is not None)
                self._sweep_jobs()
        if context.state.ticket != ticket:
            self.own_ticket = context.state.ticket
        self._raise_for_stand_in()

    def _sweep_jobs(self) -> None:
        from .jobs import sweep

        def awaited() -> list[str | None]:
            runs = self.store.runs(only_open=True)
            return [self.store.head(run_number(run.id))[1].job for run in runs]

        with suppress(Refused, OSError):  # the next script's command tries again
            sweep(self.store.jobs_folder, awaited)

    def _log_refusal(self, refusal: Refused) -> None:
        if not refusal.code.startswith("store-"):
            context = self.context
            context.log("refused", code=refusal.code, message=refusal.message[:500])
            with suppress(Refused):
                self.remark(context.events.pop())

    def resume(self) -> None:
        """Wait for a script or an irreversible handler that still runs, then go on."""
        while True:
            self.refresh()
            if self.is_driven():
                from .stopping import enforce_timeout

                enforce_timeout(self.store.jobs_folder, self._saved_job or "")
            elif not (self.context.state.handed_out and self._has_other_worker()):
                try:
                    return self.act(core.resume)
                except Refused as refusal:
                    if refusal.code != "busy":  # or another `resume` was quicker
                        raise
            if not may_go_on(_POLL_SECONDS):
                return

    def abort(self) -> None:
        from . import jobs, stopping

        while True:
            self.refresh()
            job = self._saved_job
            if job is not None:
                stopping.require_reachable(self.store.jobs_folder, job)
            with suppress(Conflict):
                self._attempt(core.abort, ())
                break
        if job is not None:
            if not stopping.cancel(self.store.jobs_folder, job):
                message = "The run is aborted, but its script could not be ended and may still be running."
                raise Refused("busy", message)
            jobs.discard(self.store.jobs_folder, job)

    def _jobs_folder(self) -> Path:
        return self.store.jobs_folder

    def _save(self) -> None:
        context = self.context
        is_open = context.is_open
        changed = None if is_open == self._was_open else is_open
        self.store.require_run(self.number, self._started)
        self.store.commit(
            self.number,
            self.revision + 1,
            context.state,
            self.heap,
            context.events,
            changed,
        )
        self.revision += 1
        self._was_open, self._saved_job = is_open, context.state.job
        while self._spent_jobs:
            from .jobs import discard

            discard(self.store.jobs_folder, self._spent_jobs.pop())
        self._announce()

    def _announce(self) -> None:
        project, context = self.host.project, self.context
        if project.journal_cmd or project.notify:
            from .announce import announce

            announce(self.host, context, self._failed_commands)
        context.events.clear()
