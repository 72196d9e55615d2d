"""The loop on this machine, for a run that lives in memory. The store adds the saving."""

import os
from collections.abc import Coroutine, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

from ..engine import core
from ..engine.context import Checkpoint, Context
from ..engine.effects import Execute, Query, Result
from ..engine.heap import Heap, Key
from ..engine.state import Event, State
from ..errors import Refused
from ..model.workflow import Workflow
from ..project import modules
from .host import Host
from .loop import Loop, Operation, at_once

if TYPE_CHECKING:
    from .forked import Forked
    from .performer import Performer


class Driver(Loop):
    # Where scripts keep their files, if other processes are to find them.
    jobs_folder: Path | None = None
    was_keyed = False  # it comes from a start with a key

    def __init__(self, host: Host, state: State, heap: Heap, run: str = "") -> None:
        # A new run gets a token: ids repeat between stores, and one in memory has none.
        self.is_new = not (run or state.token)
        if self.is_new:
            state.token = os.urandom(8).hex()
        self.host = host
        self.run = run
        self.heap = heap
        self.context = Context(state, heap, self.load, host.options(run))
        self.serving = Lock()  # held while handlers answer its steps
        self.is_at_work = False  # a script, or an application's function, is running
        # What such a function raised. The run records the outcome first.
        self.raised: Exception | None = None
        self._checkpoint: Checkpoint | None = None

    def load(self, key: Key) -> Workflow:
        return modules.load(key, lambda key: modules.to_code(self.heap.text(key)))

    @cached_property
    def performer(self) -> "Performer":
        from .performer import Performer

        return Performer(self.host, self.jobs_folder)

    @cached_property
    def forked(self) -> "Forked":
        from .forked import Forked

        return Forked(self)

    def act(self, operation: Operation, *arguments: Any) -> None:
        if self.context.state.branches:
            return self.forked.act(operation, arguments)
        self.drive(self.carry_out(operation, *arguments))
        if self.context.state.branches or "forked" in vars(self):
            self.forked.go_on()

    def place(self, ticket: int | None = None) -> Context:
        """The cursor that has this ticket, or else the one that the run is shown by."""
        is_plain = ticket is None and not self.context.state.branches
        return self.context if is_plain else self.forked.place(ticket)

    def drive(self, work: Coroutine[Any, Any, Any]) -> Any:
        self.raised = None
        try:
            value = at_once(work)
        finally:
            if "performer" in vars(self) and not self.is_at_work:
                self.close_jobs()
        self.raise_for_function()
        return value

    def raise_for_function(self) -> None:
        error, self.raised = self.raised, None
        if error is not None:
            raise error

    def close_jobs(self) -> None:
        self.performer.close(keep_files=False)

    def resume(self) -> None:
        self.act(core.resume)
        if (
            job := self.context.cursor.job
        ):  # its start was recorded, and its end was not
            result = self.performer.collect(job, self.context)
            self.drive(self.carry_out(core.complete, job, result, has_acted=True))
            if self.context.state.branches:
                self.forked.go_on()

    def abort(self, by: str | None = None, undo: bool = True) -> None:
        from .aborting import abort

        abort(self, by, undo)

    def sleep(self) -> bool:
        from .sleeping import sleep_until_due

        return sleep_until_due(self)

    def history(self) -> list[Event]:
        return self.context.events

    def log(self) -> list[Event]:
        from ..engine.events import public

        return [public(event, self.heap) for event in self.history()]

    def remark(self, event: Event) -> None:
        self.context.events.append(event)
        self._tell_from(len(self.context.events) - 1)

    def _tell_from(self, position: int) -> None:
        if self.host.is_watched():
            from .watching import tell_from

            tell_from(self.host, self.context, position)

    def is_driven(self) -> bool:
        return False

    def refresh(self) -> None:
        """Nobody else can have moved a run in memory."""

    def turn(self) -> AbstractContextManager[bool]:
        """Be the step's only worker. Gives False if the step was done meanwhile."""
        return nullcontext(True)

    def own_files(self) -> Sequence[Path]:
        """Where the run is kept, which is no part of a folder's content."""
        return ()

    def has_other_worker(self) -> bool:
        return False

    def begin(
        self, operation: Operation, arguments: Sequence[Any], has_acted: bool
    ) -> None:
        if self.context.state.branches:
            self.forked.begin(operation, arguments, has_acted)
        cursor = self.context.cursor
        is_acting = self.is_at_work and (cursor.job or cursor.handed_out)
        if is_acting and operation is not core.abort:
            message = "A script or handler is running. `abort` ends the run."
            raise Refused("busy", message)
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
        return self.host.answer(query, self.own_files())

    async def prepare(self, due: Execute) -> str | None:
        return self.performer.prepare(due, self.context)

    async def result_of(self, job: str, due: Execute) -> Result | None:
        self.is_at_work = True
        try:
            result, self.raised = self.performer.perform(job, due, self.context)
        finally:
            self.is_at_work = False
        return result
