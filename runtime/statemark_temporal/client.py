"""Runs on Temporal, held as the same `Run` objects as local ones."""

import asyncio
import secrets
import threading
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any, Self, TypeVar

from statemark import Refused, Run
from statemark.driving.driver import Driver
from statemark.driving.host import Host
from statemark.driving.loop import Operation
from statemark.engine import core
from statemark.engine.context import Context, Options
from statemark.engine.heap import Heap, Key, LongText, ends, length
from statemark.engine.state import Event, State, UnknownFields
from statemark.project.loading import DefaultLoader
from statemark.project.root import find_project
from statemark.store.database import run_number
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import (
    WorkflowExecutionStatus,
    WorkflowQueryFailedError,
    WorkflowQueryRejectedError,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.common import QueryRejectCondition
from temporalio.service import RPCError, RPCStatusCode

from . import carrying, payloads
from .connection import Address, connect, unreachable
from .orders import Order, busy, not_on_temporal, to_order
from .workflow import NAME, PAGE

_Result = TypeVar("_Result")
_FRESH_SECONDS = 0.5
_PATIENCE = timedelta(seconds=30)
_CUT_SHORT = {
    WorkflowExecutionStatus.TERMINATED: "was terminated",
    WorkflowExecutionStatus.CANCELED: "was cancelled",
    WorkflowExecutionStatus.FAILED: "failed",
    WorkflowExecutionStatus.TIMED_OUT: "timed out",
}


def project_host() -> Host:
    """The project that holds the current folder."""
    project = find_project()
    return Host(project, DefaultLoader(project.root / project.output_dir, project))


class Cluster:
    """The runs of one task queue. Its methods block, and may be called from any thread.

    `host` is the project here, which is asked only to fetch a record for `Run.get`.
    """

    def __init__(
        self,
        address: Address,
        host: Host | None = None,
        program: Sequence[str] = ("statemark",),
    ) -> None:
        self.address, self.host, self.program = address, host or project_host(), program
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_forever, name="statemark client", daemon=True
        )
        self._thread.start()
        try:
            self.client = self.wait(connect(address))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait(self, call: Coroutine[Any, Any, _Result], run: str = "") -> _Result:
        try:
            return asyncio.run_coroutine_threadsafe(call, self._loop).result()
        except WorkflowUpdateRPCTimeoutOrCancelledError:
            raise unreachable(
                self.address,
                "no worker answered in time. The order may yet be taken; see `status`",
            ) from None
        except (WorkflowQueryFailedError, WorkflowUpdateFailedError) as error:
            raise Refused(
                "store-failed",
                f"The worker failed on run {run}: {error.__cause__ or error}",
            ) from None
        except RPCError as error:
            if (
                error.status == RPCStatusCode.NOT_FOUND
                and "amespace" not in error.message
            ):
                raise Refused(
                    "unknown-run",
                    f"There is no run `{run}` on the task queue `{self.address.task_queue}`.",
                ) from None
            if "closed before WorkflowTaskStarted" in error.message:
                message = f"The workflow of {run} was ended on Temporal before any worker took it."
                raise Refused("ended", message) from None
            is_unanswered = (
                error.status
                in (RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED)
                or "poller" in error.message
            )
            raise unreachable(
                self.address,
                "no worker answered" if is_unanswered else error.message.rstrip("."),
            ) from None

    def require_worker(self) -> None:
        """Without one, Temporal would let a command wait for long."""
        queue = TaskQueue(name=self.address.task_queue)
        request = DescribeTaskQueueRequest(
            namespace=self.address.namespace,
            task_queue=queue,
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        for _ in range(10):  # one may be just starting
            if self.wait(
                self.client.workflow_service.describe_task_queue(
                    request, timeout=_PATIENCE
                )
            ).pollers:
                return
            time.sleep(0.2)
        raise Refused(
            "no-worker",
            f"No worker serves the task queue `{self.address.task_queue}`. Start one with `statemark worker`.",
        )

    def sendable(self, order: Order) -> Order:
        if self.address.shared_dir is None and not payloads.fits(order):
            raise payloads.too_large("A value")
        return order

    def submit(self, name: str, inputs: Mapping[str, object] | None = None) -> str:
        """Start a run and give its id at once, before its inputs have been checked."""
        run = f"r{secrets.randbelow(9 * 10**14) + 10**14}"
        given = {
            "format": carrying.FORMAT,
            "run": run,
            "start": self.sendable(to_order(core.begin, (name, inputs or {}))),
        }
        address = self.address
        self.wait(
            self.client.start_workflow(
                NAME,
                given,
                id=address.workflow_id(run),
                task_queue=address.task_queue,
                rpc_timeout=_PATIENCE,
            )
        )
        return run

    def start(
        self, name: str, inputs: Mapping[str, object] | None = None
    ) -> Run[str, Any]:
        """Start a run, and wait until it has gone as far as the workers can take it."""
        self.require_worker()
        driver = RemoteDriver(self, self.submit(name, inputs))
        driver.settle()
        return Run(driver)

    def open(self, run: str) -> Run[str, Any]:
        run_number(run)
        return Run(RemoteDriver(self, run))

    def runs(self, *, only_open: bool = False) -> dict[str, bool]:
        """Whether each run is open, oldest first. Temporal's listing can lag by a moment."""
        queue = self.address.task_queue.replace("\\", "\\\\").replace("'", "\\'")
        status = "= 'Running'" if only_open else "IN ('Running', 'Completed')"

        async def listing() -> list[Any]:
            query = f"WorkflowType = '{NAME}' AND TaskQueue = '{queue}' AND ExecutionStatus {status}"
            return [
                each
                async for each in self.client.list_workflows(
                    query, rpc_timeout=_PATIENCE
                )
            ]

        found = sorted(self.wait(listing()), key=lambda each: each.start_time)
        return {
            each.id.rpartition("-")[2]: each.status == WorkflowExecutionStatus.RUNNING
            for each in found
        }

    def logs(self) -> dict[str, list[Event]]:
        """The log of every run. That of a run that has ended needs no worker."""
        logs = {}
        for run, is_open in self.runs().items():
            handle = self.client.get_workflow_handle(self.address.workflow_id(run))
            logs[run] = (
                read_log(self.query_of(run))
                if is_open
                else self.wait(handle.result(), run)["log"]
            )
        # One whose inputs were refused has none.
        return {run: log for run, log in logs.items() if log}

    def query_of(self, run: str) -> Callable[..., Any]:
        handle = self.client.get_workflow_handle(self.address.workflow_id(run))
        return lambda name, *arguments: self.wait(
            handle.query(name, args=arguments, rpc_timeout=_PATIENCE), run
        )


def read_log(query: Callable[..., Any]) -> list[Event]:
    log: list[Event] = []
    while page := query("events", len(log)):
        log += page
    return log


class RemoteDriver(Driver):
    """Sends operations to the run as updates, and shows it from a copy of its state."""

    def __init__(self, cluster: Cluster, run: str) -> None:
        self.cluster, self.run = cluster, run
        self.handle = cluster.client.get_workflow_handle(
            cluster.address.workflow_id(run)
        )
        self.query = cluster.query_of(run)
        self._standing: dict[str, Any] = {}
        super().__init__(cluster.host, State(), Heap(self), run)
        self._poll_until(lambda: bool(self.context.cursor.call))

    def blob(self, key: Key) -> LongText:
        return _Value(self.query, key)

    def refresh(self) -> None:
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
        """Also how Temporal ended the workflow, if it did: the run itself is never told."""
        query = self.handle.query(
            "standing",
            reject_condition=QueryRejectCondition.NOT_COMPLETED_CLEANLY,
            rpc_timeout=_PATIENCE,
        )
        try:
            return self.cluster.wait(query, self.run), None
        except WorkflowQueryRejectedError as rejection:
            ending = _CUT_SHORT.get(rejection.status) if rejection.status else None
            return self.query("standing"), ending

    def _show_as_ended(self, ending: str) -> None:
        context = self.context
        self._standing["is_working"] = False
        message = f"The workflow of {self.run} {ending} on Temporal."
        if not context.cursor.call:
            raise Refused("ended", f"{message} The run had not begun.")
        if not context.is_open:
            return
        if context.step.irreversible and context.cursor.entered:
            message += f" The irreversible step `{context.cursor.step}` may or may not have taken effect."
        context.say(message)
        super().act(core.abort)

    def _poll_until(self, holds: Callable[[], bool]) -> None:
        pause = 0.01
        self.refresh()
        while not holds():
            time.sleep(pause)
            pause = min(pause * 1.5, 1)
            self.refresh()

    def settle(self) -> None:
        self._poll_until(lambda: not self.is_driven())
        self.own_ticket = self._standing["own_ticket"]

    def is_driven(self) -> bool:
        return bool(self._standing["is_working"])

    def act(self, operation: Operation, *arguments: Any) -> None:
        """An update goes only to a run that is at rest.

        If one meets an activity's result on a worker that has just taken the run over,
        Temporal's SDK can record the two in an order that it can't replay.
        """
        order = self.cluster.sendable(to_order(operation, arguments))
        if time.monotonic() - self._read_at > _FRESH_SECONDS:
            self.refresh()
        ticket = self.context.cursor.ticket
        if self.is_driven() and self.context.is_open:
            if operation is not core.resume:
                raise busy()
        elif not self.context.is_open or not self._deliver(
            self.handle.execute_update("order", order, rpc_timeout=2 * _PATIENCE)
        ):
            # A run that has ended takes no update. The engine knows what to say, and does nothing.
            return super().act(operation, *arguments)
        self.settle()
        self.own_ticket = self.own_ticket if self.own_ticket != ticket else -1

    def resume(self) -> None:
        self.act(core.resume)  # a job is the workers' to take up

    def abort(self) -> None:
        self._deliver(self.handle.signal("abort", rpc_timeout=_PATIENCE))
        self._poll_until(lambda: not self.context.is_open)

    def _deliver(self, call: Coroutine[Any, Any, Any]) -> bool:
        """False if the run has ended meanwhile."""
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


def _state_of(standing: dict[str, Any]) -> State:
    try:
        return State.from_json(standing["state"])
    except UnknownFields as fields:
        message = f"The workers run a newer statemark: the run has {fields}. Upgrade statemark."
        raise Refused("store-too-new", message) from None


class _Value:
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
        head, tail = "".join(self._pages(0, min(size, total))), "".join(
            self._pages(max(total - size, 0), total)
        )
        return head[:size], ends(tail, size)[1]
