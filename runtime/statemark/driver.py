"""Performing the engine's effects on this machine, for a run in memory or in a store."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

from . import handlers, modules
from .engine import core
from .engine.context import Context
from .engine.effects import Answer, Ask, Effect, Execute, Result, Work
from .engine.state import Event, State
from .errors import NeedsArun, Refused
from .heap import Heap, Key
from .host import Host, ScriptFunction, call_stand_in, launch_for
from .parts import Workflow

if TYPE_CHECKING:
    from .engine.dialogue import Patience
    from .jobs import Session

Operation = Callable[..., Work[None]]
_IN_THIS_PROCESS = "a function"


class Interrupted(Exception):
    """A script was cut off under the command that waited for it, or `arun` was cancelled."""


class Driver:
    """Drives a run that lives in memory. `StoredDriver` adds the saving."""

    def __init__(self, host: Host, state: State, heap: Heap, run: str = "") -> None:
        self.host = host
        self.run = run
        self.heap = heap
        self.context = Context(state, heap, self.load, host.options(run))
        # The ticket that this driver issued, and so is the first to show.
        self.own_ticket = -1
        self.serving = Lock()  # held while handlers answer its steps
        self._session: Session | None = None
        self._has_acted = False  # on the world, in the present operation
        self._spent_jobs: list[str] = []
        self._handler: handlers.Handler | None = None
        self._raised: Exception | None = None
        self._stand_in_error: Exception | None = None

    def load(self, key: Key) -> Workflow:
        return modules.load(key, lambda key: modules.to_code(self.heap.text(key)))

    def act(self, operation: Operation, *arguments: Any) -> None:
        state = self.context.state
        ticket = state.ticket
        self._mark()
        work = operation(self.context, *arguments)
        try:
            effect = next(work, None)
            if effect is not None:
                self._see_through(work, effect)
        except Refused:
            self._roll_back()
            raise
        finally:
            if self.serving.locked():  # it may have come in under a handler's operation
                self._mark()
            if self._session is not None:
                self._close_session(keep_files=False)
        if state.ticket != ticket:
            self.own_ticket = state.ticket
        self._raise_for_stand_in()

    def converse(self, handler: handlers.Handler, patience: "Patience") -> None:
        """Have a handler answer the waiting step."""
        from .engine.dialogue import converse

        handlers.require_callable_here(handler)
        ticket = self.context.state.ticket
        self._handler, self._raised = handler, None
        try:
            self.act(converse, ticket, patience, self.own_ticket == ticket)
        except Refused as refusal:
            # These two mean that someone else has moved the run, which is no fault.
            if refusal.code not in (
                "stale-ticket",
                "parked",
            ):
                raise
        if self._raised is not None:
            raise self._raised

    def log(self) -> list[Event]:
        from .events import public

        return [public(event, self.heap) for event in self.history()]

    def history(self) -> list[Event]:
        return self.context.events

    def remark(self, event: Event) -> None:
        self.context.events.append(event)

    def is_driven(self) -> bool:
        return False

    def refresh(self) -> None:
        """Nobody else can have moved a run in memory."""

    def resume(self) -> None:
        self.act(core.resume)

    def abort(self) -> None:
        self.act(core.abort)

    def _save(self) -> None:
        """Make the state durable, as far as this driver can."""
        self._mark()

    def _mark(self) -> None:
        self._marked = vars(self.context.state).copy(), len(self.context.events)

    def _roll_back(self) -> None:
        context, (fields, logged) = self.context, self._marked
        vars(context.state).update(fields)
        del context.events[logged:]
        if context.state.call:
            context.switch(context.state.frame())

    def _store_files(self) -> Sequence[Path]:
        return ()

    def _jobs_folder(self) -> Path:
        from tempfile import gettempdir

        return Path(gettempdir())

    def _see_through(self, work: Work[None], effect: Effect) -> None:
        self._stand_in_error, self._has_acted = None, False
        while True:
            go_on: Callable[[Any], Effect] = work.send
            try:
                outcome = self._perform(effect)
            except Interrupted:
                return
            except Refused as refusal:
                if isinstance(effect, Execute | Ask) or isinstance(refusal, NeedsArun):
                    raise
                go_on, outcome = work.throw, refusal
            self._has_acted |= isinstance(effect, Execute | Ask)
            try:  # only here: an application's function may raise StopIteration too
                effect = go_on(outcome)
            except StopIteration:
                return

    def _perform(self, effect: Effect) -> Any:
        if isinstance(effect, Execute):
            return self._execute(effect)
        if isinstance(effect, Ask):
            return self._ask(effect)
        return self.host.answer(effect, self._store_files())

    def _ask(self, effect: Ask) -> Answer:
        assert self._handler is not None
        if self.context.events:
            self._save()
        if not handlers.may_go_on(effect.delay):
            raise Interrupted
        try:
            return handlers.ask(self._handler, effect)
        except Exception as error:  # noqa: BLE001 - `converse` raises it again
            self._raised = error
            return handlers.raised(error)

    def _execute(self, effect: Execute) -> Result:
        state, host = self.context.state, self.host
        function = host.stand_in(effect)
        if function and state.job is None:
            self._require_callable(function)
        # A real script's supervisor does the waiting for it.
        delay = effect.delay if function else 0
        if state.job is None and not handlers.may_go_on(delay):
            raise Interrupted
        # No other process can ask how it goes.
        if function and not self.run and state.job is None:
            state.job = _IN_THIS_PROCESS
            self._save()
            return self._call(function, effect)
        if state.job == _IN_THIS_PROCESS:
            return Result(None)

        from . import jobs

        if state.job is not None:  # an earlier command started it
            self._spent_jobs.append(state.job)
            result = jobs.collect(self._jobs_folder(), state.job)
            self._tell(effect, result, "ended earlier")
            return result

        launch = (
            None
            if function
            else launch_for(effect, self.context.workflow, str(host.project.root))
        )
        try:
            session = self._session = self._session or jobs.Session(self._jobs_folder())
            job = session.prepare(launch, host.project.root)
        except OSError as error:
            message = f"Can't write the script of `{effect.step}`, so it was not started: {error}."
            raise Refused("store-failed", message) from None
        state.job = job
        self._save()
        self._spent_jobs.append(job)
        began = time.monotonic()
        if function:
            return self._call(function, effect)
        assert launch is not None
        try:
            result = session.run(job, launch, host.project.root, effect.delay)
        except jobs.SupervisorGone:
            self._spent_jobs.remove(job)
            raise Interrupted from None
        self._tell(effect, result, f"{time.monotonic() - began - effect.delay:.1f} s")
        return result

    def _require_callable(self, function: ScriptFunction) -> None:
        try:
            handlers.require_callable_here(function)
        except NeedsArun:
            if self._has_acted:  # what an earlier script or handler did must stand
                self._save()
            raise

    def _call(self, function: ScriptFunction, effect: Execute) -> Result:
        irreversible = self.context.step.irreversible
        try:
            return call_stand_in(function, effect, irreversible)
        except Exception as error:
            if not irreversible:
                raise
            # The run stops for a person first, and then the caller gets the error.
            self._stand_in_error = error
            return Result(None)

    def _raise_for_stand_in(self) -> None:
        error, self._stand_in_error = self._stand_in_error, None
        if error is not None:
            raise error

    def _tell(self, effect: Execute, result: Result, remark: str) -> None:
        if self.host.tell:
            outcome = "timed out" if result.timed_out else f"exit {result.code}"
            outcome = (
                "its result was lost"
                if result.code is None
                else f"{outcome} ({remark})"
            )
            self.host.tell(f"script {effect.workflow} › {effect.step}: {outcome}")

    def _close_session(self, keep_files: bool) -> None:
        self._spent_jobs.clear()
        if self._session is not None:
            session, self._session = self._session, None
            session.close(keep_files)
