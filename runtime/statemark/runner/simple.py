"""A run in memory that only ever waits for one answer at a time.

That is all a workflow of agent steps and branches needs, and all that a minimal copy of the
runtime has for one. `local.Runner` builds on it, for scripts, forks, timers and events.
"""

import os
import time
from collections.abc import Coroutine
from threading import Lock
from typing import Any

from ..engine.commands import Abort, Command, Resume, Send, apply
from ..engine.context import Checkpoint, Context
from ..engine.effects import HandlerCall, HandlerResult, Query
from ..engine.heap import Heap, Key
from ..engine.state import Event, State
from ..engine.view import public, view
from ..errors import Refused
from ..model.workflow import Workflow
from ..project import modules
from . import listeners
from .handlers import HandlerSet, ask_handler, handler_for, may_go_on, raised
from .host import Host
from .loop import Loop, run_to_end


class SimpleRunner(Loop):
    was_keyed = False  # it comes from a start with a key

    def __init__(self, host: Host, state: State, heap: Heap, run: str = "") -> None:
        # A new run gets a token: ids repeat between stores, and one in memory has none.
        self.is_new = not (run or state.token)
        if self.is_new:
            state.token = os.urandom(8).hex()
        self.host, self.run, self.heap = host, run, heap
        super().__init__(Context(state, heap, self.load, host.options(run)))
        self._serving = Lock()
        self._checkpoint: Checkpoint | None = None

    def load(self, key: Key) -> Workflow:
        return modules.load_from(self.heap, key)

    # Moving the run

    def submit(self, command: Command) -> None:
        """Apply a caller's command, and go on for as long as that caller should wait."""
        self.run_now(self.execute(command))

    def run_now(self, work: Coroutine[Any, Any, Any]) -> Any:
        return run_to_end(work)

    def try_out(self, command: Command) -> None:
        """Raise the refusal that a command would get. Nothing is changed, or logged."""
        state = State.from_json(self.context.state.to_json())
        copy = Context(state, self.heap, self.load, self.context.options)
        run_to_end(self.answer_queries(apply(copy, command)))

    def send(self, command: Send) -> None:
        self.try_out(command)  # which refuses, as no step here waits for an event

    def resume(self, wait: bool = False) -> None:
        self.submit(Resume())

    def abort(self, by: str | None = None, undo: bool = True) -> None:
        self.submit(Abort(by, undo))

    def refresh(self) -> None:
        """Nobody else can have moved a run in memory."""

    def serve(self, handlers: HandlerSet, wait: bool) -> None:
        """Have handlers answer steps, until the run ends, sleeps or needs a person."""
        if not self._serving.acquire(blocking=False):
            raise Refused("busy", "Handlers are at work on this `Run` already.")
        try:
            self._serve(handlers, wait)
        except Exception as error:
            run, step = self.run or "in memory", self.context.cursor.step
            error.add_note(f"statemark: run {run} is left at step `{step}`.")
            raise
        finally:
            self._serving.release()

    def _serve(self, handlers: HandlerSet, wait: bool) -> None:
        root, errors = self.context, list[Exception]()

        async def call_once(call: HandlerCall) -> HandlerResult | None:
            if not may_go_on(call.delay):
                return None
            root.require_ticket(ticket)  # it may have been aborted or parked meanwhile
            try:
                return ask_handler(handler, call)
            except Exception as error:  # noqa: BLE001 - raised once it is logged
                errors.append(error)
                return raised(error)

        self.resume()
        while not errors and may_go_on() and self.status() == "waiting":
            ticket, step = root.cursor.ticket, root.cursor.step
            handler = handler_for(handlers.at(root), root.workflow, step)
            try:
                run_to_end(self.serve_step(root, call_once, handlers.policy))
            except Refused as refusal:
                if not refusal.is_overtaken:
                    raise
        for error in errors:
            raise error

    # Showing the run

    def status(self) -> str:
        if self.context.state.parked:
            return "parked"
        status = self.context.cursor.status
        return "interrupted" if status == "running" else status

    def place(self, ticket: int | None = None) -> Context:
        """The cursor that has this ticket, or else the one that the run is shown by."""
        if ticket is not None:
            self.context.require_ticket(ticket, even_if_parked=True)
        return self.context

    def view(self, ticket: int | None = None) -> dict[str, Any]:
        status, place = self.status(), self.place(ticket)
        return view(place, status, self.is_first_showing(place.cursor.ticket))

    def history(self) -> list[Event]:
        return self.context.events

    def log(self) -> list[Event]:
        return [public(event, self.heap) for event in self.history()]

    def _tell_from(self, position: int) -> None:
        if self.host.is_watched():
            root = self.context
            listeners.tell(self.host, root, root.events, time.time(), None, position)

    # What the loop asks for

    def begin(self, command: Command) -> None:
        self._checkpoint = Checkpoint(self.context)

    def commit(self) -> None:
        begun, self._checkpoint = self._checkpoint, None
        if begun:
            self._tell_from(begun.logged)

    def roll_back(self) -> bool:
        if self._checkpoint:
            self._checkpoint.restore()
        self._checkpoint = None
        return False

    async def answer(self, query: Query) -> Any:
        return self.host.answer(query)
