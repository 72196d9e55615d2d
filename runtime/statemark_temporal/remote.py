"""A client's runner for one run: orders go to the workers, and a copy of the state comes back."""

import secrets
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any

from statemark import Refused
from statemark.engine.commands import (
    Abort,
    BuildRequest,
    ByTicket,
    Command,
    Resume,
    Send,
    apply,
    build_request,
    is_record_only,
)
from statemark.engine.context import Context, Options
from statemark.engine.effects import Now, Query
from statemark.engine.fork_view import open_places
from statemark.engine.heap import Heap, Key, LongText, ends, length
from statemark.engine.scheduler import (
    Task,
    end_of_sleep,
    is_callers_turn,
    next_wake,
    path_of,
)
from statemark.engine.state import Event, State, UnknownFields
from statemark.runner.dispatch import Dispatcher
from statemark.runner.handlers import HandlerSet
from statemark.runner.local import Runner
from temporalio.client import (
    WorkflowExecutionStatus,
    WorkflowQueryRejectedError,
)
from temporalio.common import QueryRejectCondition

from .connection import RPC_TIMEOUT
from .forks import jobs_of
from .orders import Order, busy, not_on_temporal, to_order, to_signal
from .workflow import PAGE

if TYPE_CHECKING:
    from .client import Cluster

_FRESH_SECONDS = 0.5
_CUT_SHORT = {
    WorkflowExecutionStatus.TERMINATED: "was terminated",
    WorkflowExecutionStatus.CANCELED: "was cancelled",
    WorkflowExecutionStatus.FAILED: "failed",
    WorkflowExecutionStatus.TIMED_OUT: "timed out",
}


def read_log(query: Callable[..., Any]) -> list[Event]:
    log: list[Event] = []
    while page := query("events", len(log)):
        log += page
    return log


class RemoteRunner(Runner):
    """Sends commands to the run as orders, and shows it from a copy of its state."""

    def __init__(self, cluster: "Cluster", run: str) -> None:
        self.cluster, self.run = cluster, run
        self.handle = cluster.handle_of(run)
        self.query = cluster.query_of(run)
        self._standing: dict[str, Any] = {}
        super().__init__(cluster.host, State(), Heap(self), run)
        self._poll_until(lambda: bool(self.context.cursor.call))

    def blob(self, key: Key) -> str | LongText:
        if key[0] == "j":
            self.heap.entries.update(self.query("entries", key))
        return self.heap.entries.get(key) or _RemoteText(self.query, key)

    def refresh(self) -> None:
        standing, ending = self._read_standing()
        # A run that has just continued as new knows neither its root nor the workers' handlers.
        while standing["is_starting"] and not ending:
            time.sleep(0.05)
            standing, ending = self._read_standing()
        self._standing = standing
        self._read_at = time.monotonic()
        if standing["refusal"]:
            raise Refused(*standing["refusal"])
        self.heap.entries.update(standing["heap"])
        self.context = Context(
            _state_of(standing),
            self.heap,
            self.load,
            Options(*standing["options"])._replace(program=self.cluster.program),
        )
        if ending:
            self._show_as_ended(ending)

    def _read_standing(self) -> tuple[dict[str, Any], str | None]:
        """Query the run. Also gives how Temporal ended the workflow, if it did: the run is never told."""
        query = self.handle.query(
            "standing",
            reject_condition=QueryRejectCondition.NOT_COMPLETED_CLEANLY,
            rpc_timeout=RPC_TIMEOUT,
        )
        try:
            return self.cluster.wait(query, self.run), None
        except WorkflowQueryRejectedError as rejection:
            ending = _CUT_SHORT.get(rejection.status) if rejection.status else None
            return self.query("standing"), ending

    def _show_as_ended(self, ending: str) -> None:
        context = self.context
        self._standing |= {"is_working": False, "at_work": []}
        message = f"The workflow of {self.run} {ending} on Temporal."
        if not context.cursor.call:
            raise Refused("ended", f"{message} The run had not begun.")
        if not context.is_open:
            return
        context.say(message)
        list(apply(context, Abort(undo=False)))

    def _poll_until(self, holds: Callable[[], bool]) -> None:
        pause = 0.01
        self.refresh()
        while not holds():
            time.sleep(pause)
            pause = min(pause * 1.5, 1)
            self.refresh()

    def settle(self, issued: int = 0, own: str | None = None) -> None:
        """Wait for the workers. `issued` tickets were known before, and `own` is the caller's branch."""

        def is_settled() -> bool:
            root = self.context
            return not self.is_working or (
                root.is_forked
                and (root.state.parked or is_callers_turn(root, own, self.with_workers))
            )

        self._poll_until(is_settled)
        self.own_ticket = self._standing["own_ticket"]
        if (root := self.context).is_forked:
            self.branch_tickets.update(range(issued + 1, root.state.tickets + 1))
            # The run is shown by a step that no worker is answering.
            places = [*(open_places(root, own) if own else ()), *open_places(root)]
            free = (each.path for each in places if each.path not in self.with_workers)
            self.focus = next(free, own) if self.with_workers else own

    @property
    def is_working(self) -> bool:
        return bool(self._standing["is_working"])

    @property
    def with_workers(self) -> list[str]:
        """The paths of the cursors that the workers are busy with."""
        branches: list[str] = self._standing["at_work"]
        return branches if self.context.is_forked else [""] * self.is_working

    def is_active(self, job: str | None) -> bool:
        return job in jobs_of(self.context, self.with_workers)

    def submit(self, command: Command) -> None:
        """Send the command, and wait for the workers.

        An update goes only to a run that is at rest, not forked, and has no timer. If one meets
        an activity's result on a worker that has just taken the run over, Temporal's SDK can
        record the two in an order that it can't replay. So any other run gets a signal.
        """
        order = self.cluster.sendable(to_order(command))
        if time.monotonic() - self._read_at > _FRESH_SECONDS:
            self.refresh()
        ticket, issued = self.context.cursor.ticket, self.context.state.tickets
        own = None
        if self.context.is_forked:
            if isinstance(command, ByTicket):
                own = self.focus = path_of(self.context, command.ticket)
            if self._post(order) is None:
                return super().submit(command)
            if is_record_only(command) and self.context.is_open:
                return None
        elif self.is_working and self.context.is_open:
            if not isinstance(command, Resume):
                raise busy()
        elif not self.context.is_open or not self._send(order):
            # A run that has ended takes no update. The engine knows what to say, and does nothing.
            return super().submit(command)
        self.settle(issued, own)
        self.own_ticket = self.own_ticket if self.own_ticket != ticket else -1

    def _send(self, order: Order) -> bool:
        """Send an order to a run at rest. False if it has ended meanwhile."""
        # A timer or an event may set it to work at any moment.
        if next_wake(self.context) or end_of_sleep(self.context):
            return self._post(order) is not None
        return self._deliver(
            self.handle.execute_update("order", order, rpc_timeout=2 * RPC_TIMEOUT)
        )

    def _post(self, order: Order, name: str = "post") -> dict[str, Any] | None:
        """Send the order as a signal, and give its reply. None if the run has ended first."""
        order_id = secrets.token_hex(8)
        signal = self.handle.signal(
            name, order | {"id": order_id}, rpc_timeout=RPC_TIMEOUT
        )
        if not self._deliver(signal):
            return None
        reply: dict[str, Any] | None = None

        def has_reply() -> bool:
            nonlocal reply
            if reply := self.query("reply", order_id):
                self.refresh()
            return reply is not None or not self.context.is_open

        try:
            self._poll_until(has_reply)
        except Refused as error:
            hint = "The order was sent, and may yet be taken; see `status`."
            raise Refused(error.code, f"{error.message} {hint}") from None
        if reply and reply["refusal"]:
            ticket, *_ = order.get("arguments") or [None]
            if reply["refusal"][0] == "busy" and isinstance(ticket, int):
                # It may have lost to an answer that joined the fork, and led to a script.
                self.place(ticket)
            raise Refused(*reply["refusal"])
        return reply

    async def execute(self, command: Command) -> Any:
        """Send the commands of a client's handlers. Others come here only once the run has ended."""
        if not (self.context.is_open and isinstance(command, ByTicket)):
            return await super().execute(command)
        was_forked, issued = self.context.is_forked, self.context.state.tickets
        if isinstance(command, BuildRequest):
            place = self.place(command.ticket)
            call = await self.answer_queries(build_request(place, *command))
            if place.step.irreversible or place.step.is_function or call is None:
                self._post(to_order(BuildRequest(command.ticket)))
                self.place(command.ticket)  # which refuses if it has stopped instead
            return call
        reply = self._post(self.cluster.sendable(to_order(command)))
        if not was_forked:  # or else the other branches' handlers would wait too
            self.settle(issued)
        return reply and reply["problem"]

    def send(self, command: Send) -> None:
        """Send the signal, and wait only for the work that it leads to."""
        if self._serving.locked():
            return RemoteRunner(self.cluster, self.run).send(command)
        self.refresh()
        others, issued = set(self.with_workers), self.context.state.tickets
        signal = self.cluster.sendable(to_signal(command))
        if not self.context.is_open or self._post(signal, "send") is None:
            self.run_now(self.execute(command))  # the engine knows what to say
        elif others:
            self._poll_until(lambda: others.issuperset(self.with_workers))
        else:
            self.settle(issued)

    def resume_once(self) -> None:
        self.submit(Resume())  # a job is the workers' to take up

    def abort(self, by: str | None = None, undo: bool = True) -> None:
        self._post({"by": by, "undo": undo}, "abort")
        self.settle()

    def dispatcher_for(self, handlers: HandlerSet) -> Dispatcher:
        return _ClientDispatcher(self, handlers=handlers)

    async def answer(self, query: Query) -> Any:
        """Only the workflow's time counts, so to a client nothing is ever due."""
        return 0.0 if isinstance(query, Now) else await super().answer(query)

    def _deliver(self, call: Coroutine[Any, Any, Any]) -> bool:
        """Wait for an update or a signal, and raise its refusal. False if the run has ended meanwhile."""
        try:
            refusal = self.cluster.wait(call, self.run)
        except Refused as error:
            if error.code not in ("unknown-run", "store-failed"):
                raise
            self.refresh()
            if self.context.is_open:
                raise
            return False
        if refusal:
            self.refresh()
            raise Refused(*refusal)
        return True

    def history(self) -> list[Event]:
        # The copy of the state has an event only if Temporal ended the run.
        return read_log(self.query) + self.context.events

    def log(self) -> list[Event]:
        return self.history()  # the run keeps it in its public form

    def remark(self, event: Event) -> None:
        raise not_on_temporal("`blame`")


class _ClientDispatcher(Dispatcher):
    """A client's handlers answer the steps that the workers have none for."""

    runner: RemoteRunner

    def now(self) -> None:
        """Only the workflow's time counts, so no step is past its deadline here."""

    def can_perform(self, task: Task) -> bool:
        return task.kind == "serve" and task.path not in self.runner.with_workers

    def has_more(self) -> bool:
        return self.runner.is_working and self.may_go_on()


def _state_of(standing: dict[str, Any]) -> State:
    try:
        return State.from_json(standing["state"])
    except UnknownFields as fields:
        message = f"The workers run a newer statemark: the run has {fields}. Upgrade statemark."
        raise Refused("store-too-new", message) from None


class _RemoteText:
    """A long value that is queried from the run, a page at a time."""

    def __init__(self, query: Callable[..., Any], key: Key) -> None:
        self.query, self.key = query, key

    def _pages(self, start: int, end: int) -> Iterator[str]:
        for at in range(start, end, PAGE):
            page = self.query("value", self.key, at)
            if page is None:
                raise Refused(
                    "forgotten", "The run has moved on and no longer holds that value."
                )
            yield page

    def chunks(self) -> Iterator[str]:
        return self._pages(0, length(self.key))

    def ends(self, size: int) -> tuple[str, str]:
        total = length(self.key)
        head, tail = (
            "".join(self._pages(0, min(size, total))),
            "".join(self._pages(max(total - size, 0), total)),
        )
        return head[:size], ends(tail, size)[1]
