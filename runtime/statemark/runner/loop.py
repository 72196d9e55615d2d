"""The transaction loop. Memory, SQLite and Temporal differ only in the methods at its end.

It is written with `async` for Temporal's sake. A local back end never suspends, so it
needs no event loop: see `run_to_end`.
"""

from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from ..engine import forks
from ..engine.commands import (
    Advance,
    ApplyAnswer,
    BuildRequest,
    Command,
    Complete,
    Report,
    apply,
    cursor_for,
)
from ..engine.context import Context
from ..engine.effects import (
    Execute,
    HandlerCall,
    HandlerResult,
    Query,
    Result,
    Work,
    backoff,
)
from ..errors import NeedsArun, Refused

_Value = TypeVar("_Value")


class Conflict(Exception):
    """Another process has changed the run since it was read."""


class RetryPolicy(NamedTuple):
    """How often a step is put to its handler, and the first pause after a transient failure."""

    attempts: int = 3
    retry_delay: float = 0.5


def run_to_end(coroutine: Coroutine[Any, Any, _Value]) -> _Value:
    """Run a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        value: _Value = end.value
        return value
    raise AssertionError("A local back end has suspended.")


class Loop:
    def __init__(self, context: Context) -> None:
        self.context = context
        # The tickets that this loop issued, and so is the first to show.
        self.own_ticket = -1
        self.branch_tickets: set[int] = set()

    def is_first_showing(self, ticket: int) -> bool:
        return ticket == self.own_ticket or ticket in self.branch_tickets

    async def execute(self, command: Command) -> Any:
        """Apply a command, and then the result of each script that it leads the root to."""
        value, due = await self.transact(command)
        if isinstance(value, Refused):
            raise value
        while due and (job := self.context.cursor.job):
            result = await self.result_of(job, due, self.context)
            if result is None:
                break
            _, due = await self.transact(Complete("", job, result))
        return value

    async def transact(self, command: Command) -> tuple[Any, Execute | None]:
        """Commit all of a command, with the name of the job that it begins, or none of it.

        Gives the command's value, and the script that the root now waits for.
        """
        while True:
            try:
                self.begin(command)
                root = self.context
                ticket, issued = root.cursor.ticket, root.state.tickets
                place = cursor_for(root, command)
                value = place and await self.answer_queries(apply(place, command))
                due, root.due = root.due, None
                if due:
                    await self._record_job(due, root, command)
                elif place and place.due and isinstance(command, Advance):
                    await self._record_job(place.due, place, command)
                    forks.save(place)
                    value = place.due if place.cursor.job else None
                self.commit()
            except (Conflict, Refused):
                if not self.roll_back():
                    raise
            except BaseException:
                with suppress(Refused):
                    self.roll_back()
                raise
            else:
                if root.cursor.ticket != ticket:
                    self.own_ticket = root.cursor.ticket
                if root.is_forked:
                    new = range(issued + 1, root.state.tickets + 1)
                    self.branch_tickets.update(new)
                return value, due

    async def answer_queries(self, work: Work[_Value]) -> _Value:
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
            value: _Value = end.value
            return value

    async def _record_job(self, due: Execute, place: Context, command: Command) -> None:
        try:
            place.cursor.job = await self.prepare(due, place)
        except Refused:
            # A finished job's result is committed even if the next can't be prepared.
            if isinstance(command, Report):
                self.commit()
            raise

    async def serve_step(
        self,
        place: Context,
        call_handler: Callable[[HandlerCall], Awaitable[HandlerResult | None]],
        policy: RetryPolicy,
    ) -> None:
        """Have a handler answer the waiting step. `call_handler` gives None to break off."""
        ticket, step = place.cursor.ticket, place.step
        attempts, first_delay = step.retry_policy(*policy)
        raises = place.cursor.raises  # these were attempts too
        request = BuildRequest(ticket, self.is_first_showing(ticket))
        first = call = await self.execute(request)
        if call and raises:
            call = call._replace(request=call.request._replace(attempt=raises + 1))
        for attempt in range(1, attempts + 1):
            if call is None or (result := await call_handler(call)) is None:
                return
            problem = await self.execute(ApplyAnswer(ticket, result))
            if problem is None:
                return
            delay = backoff(first_delay, attempt) * (result.failure == "transient")
            call = first.again(problem, delay, raises + attempt + 1)
        message = f"Step `{step.id}` got no usable answer in {attempts} attempts."
        raise Refused("no-answer", f"{message} The last: {problem}")

    # What a back end supplies

    def begin(self, command: Command) -> None:
        """Refuse a command that comes at the wrong time, or note what to roll back to."""
        raise NotImplementedError

    def commit(self) -> None:
        """Make the state and its events stand, or raise `Conflict`."""
        raise NotImplementedError

    def roll_back(self) -> bool:
        """Go back to the last commit. True if that is another's, and worth a new try."""
        raise NotImplementedError

    async def answer(self, query: Query) -> Any:
        raise NotImplementedError

    async def prepare(self, due: Execute, place: Context) -> str | None:
        """A name for the job, which must not start yet. None leaves the cursor interrupted."""
        raise NotImplementedError

    async def result_of(self, job: str, due: Execute, place: Context) -> Result | None:
        """Start the job and wait for it. None leaves the cursor interrupted."""
        raise NotImplementedError
