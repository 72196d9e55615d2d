"""The one effect loop. Memory, SQLite and Temporal differ only in the methods at its end.

It is written with `async` for Temporal's sake. A local back end never suspends, so it
takes no event loop to run: see `at_once`.
"""

from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

from ..engine import core
from ..engine.context import Context
from ..engine.effects import Execute, Query, Result, Work
from ..errors import NeedsArun, Refused

_Value = TypeVar("_Value")
Operation = Callable[..., Work[Any]]


class Conflict(Exception):
    """Another process has changed the run since it was read."""


def at_once(coroutine: Coroutine[Any, Any, _Value]) -> _Value:
    try:
        coroutine.send(None)
    except StopIteration as end:
        value: _Value = end.value
        return value
    raise AssertionError("A local back end has suspended.")


class Loop:
    context: Context
    # The ticket that this loop issued, and so is the first to show.
    own_ticket = -1

    @cached_property
    def branch_tickets(self) -> set[int]:
        """The same, in a fork."""
        return set()

    def is_first_showing(self, ticket: int) -> bool:
        return ticket == self.own_ticket or ticket in self.branch_tickets

    async def carry_out(
        self, operation: Operation, *arguments: Any, has_acted: bool = False
    ) -> Any:
        """Apply an operation, and then the result of each script that follows from it.

        `has_acted` says that the operation records what a script or a handler has done.
        """
        value, due = await self._transact(operation, arguments, has_acted)
        if isinstance(value, Refused):
            raise value
        while due and (job := self.context.cursor.job):
            result = await self.result_of(job, due)
            if result is None:
                break
            _, due = await self._transact(core.complete, (job, result), has_acted=True)
        return value

    async def _transact(
        self, operation: Operation, arguments: tuple[Any, ...], has_acted: bool
    ) -> tuple[Any, Execute | None]:
        """All of the operation stands, with the name of the job that it begins, or none of it."""
        while True:
            try:
                self.begin(operation, arguments, has_acted)
                context = self.context
                ticket, issued = context.cursor.ticket, context.state.tickets
                value = await self._apply(operation(context, *arguments))
                due, context.due = context.due, None
                if due:
                    await self._record_job(due, has_acted)
                self.commit()
            except (Conflict, Refused):
                if not self.roll_back():
                    raise
            except BaseException:
                with suppress(Refused):
                    self.roll_back()
                raise
            else:
                if context.cursor.ticket != ticket:
                    self.own_ticket = context.cursor.ticket
                if context.state.branches:
                    self.branch_tickets.update(
                        range(issued + 1, context.state.tickets + 1)
                    )
                return value, due

    async def _apply(self, work: Work[Any]) -> Any:
        try:
            query = next(work)
            while True:
                try:
                    answer = await self.answer(query)
                except NeedsArun:  # the application's mistake, and not the value's
                    raise
                except Refused as refusal:
                    query = work.throw(refusal)
                else:
                    query = work.send(answer)
        except StopIteration as end:
            return end.value

    async def _record_job(self, due: Execute, has_acted: bool) -> None:
        try:
            self.context.cursor.job = await self.prepare(due)
        except Refused:
            if has_acted:  # what was done must not be forgotten for what can't be done
                self.commit()
            raise

    # What a back end supplies

    def begin(
        self, operation: Operation, arguments: Sequence[Any], has_acted: bool
    ) -> None:
        """Refuse an operation that comes at the wrong time, or note what to roll back to."""
        raise NotImplementedError

    def commit(self) -> None:
        """Make the state and its events stand, or raise `Conflict`."""
        raise NotImplementedError

    def roll_back(self) -> bool:
        """Go back to the last commit. True if that is another's, and worth a new try."""
        raise NotImplementedError

    async def answer(self, query: Query) -> Any:
        raise NotImplementedError

    async def prepare(self, due: Execute) -> str | None:
        """A name for the job, which must not start yet. None leaves the run interrupted."""
        raise NotImplementedError

    async def result_of(self, job: str, due: Execute) -> Result | None:
        """Start the job and wait for it. None leaves the run interrupted."""
        raise NotImplementedError
