"""The client: runs on Temporal, held as the same `Run` objects as local ones."""

import asyncio
import secrets
import threading
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, Self, TypeVar

from statemark import Refused, Run
from statemark.engine.commands import Start
from statemark.engine.state import Event
from statemark.model.workflow import Status
from statemark.project.loaders import DefaultLoader
from statemark.project.root import find_project
from statemark.runner.host import Host
from statemark.store.database import run_number
from statemark.store.runs import require_key
from statemark.store.search import Found
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import (
    DescribeNamespaceRequest,
    DescribeTaskQueueRequest,
)
from temporalio.client import (
    WorkflowExecution,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
    WorkflowQueryFailedError,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from . import carry_over, keys, memos, payloads, search
from .connection import RPC_TIMEOUT, Address, connect, unknown_run, unreachable
from .orders import Order, to_order, unwrapped
from .remote import RemoteRunner, read_log
from .workflow import NAME

_Result = TypeVar("_Result")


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
        """Run a call of the SDK to its end, and turn its errors into refusals."""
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
                raise unknown_run(self.address, run) from None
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

    def handle_of(self, run: str) -> WorkflowHandle[Any, Any]:
        return self.client.get_workflow_handle(self.address.workflow_id(run))

    def describe(self, run: str) -> tuple[WorkflowExecution, Mapping[str, Any]]:
        """The run's latest execution and its memo. Unlike the listing, this never lags."""
        found = self.wait(self.handle_of(run).describe(rpc_timeout=RPC_TIMEOUT), run)
        return found, self.wait(found.memo())

    def require_worker(self) -> None:
        """Refuse if no worker polls the queue, as Temporal would let a command wait for long."""
        queue = TaskQueue(name=self.address.task_queue)
        request = DescribeTaskQueueRequest(
            namespace=self.address.namespace,
            task_queue=queue,
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        describe = self.client.workflow_service.describe_task_queue
        for _ in range(10):  # one may be just starting
            if self.wait(describe(request, timeout=RPC_TIMEOUT)).pollers:
                return
            time.sleep(0.2)
        raise self._no_worker()

    def _no_worker(self) -> Refused:
        return Refused(
            "no-worker",
            f"No worker serves the task queue `{self.address.task_queue}`. Start one with `statemark worker`.",
        )

    def sendable(self, order: Order) -> Order:
        if self.address.shared_dir is None and not payloads.fits(order):
            raise payloads.too_large("A value")
        return order

    def submit(
        self,
        name: str,
        inputs: Mapping[str, object] | None = None,
        *,
        key: str | None = None,
    ) -> str:
        """Start a run and give its id. With no key that is at once, before its inputs are checked."""
        return self._create(name, inputs or {}, key)[0]

    def start(
        self,
        name: str,
        inputs: Mapping[str, object] | None = None,
        *,
        key: str | None = None,
    ) -> Run[str, Any]:
        """Start a run, and wait until it has gone as far as the workers can take it.

        If the workflow has a run with this key already, that one is given as it stands.
        """
        if key is None:
            self.require_worker()
        run, is_new = self._create(name, inputs or {}, key)
        try:
            runner = RemoteRunner(self, run)
            runner.is_new, runner.was_keyed = is_new, key is not None
            if is_new:
                runner.settle()
        except Refused as refusal:
            if not is_new or refusal.code != "unreachable":
                raise
            # The server lists a worker for minutes after it has gone.
            if key is None and self._withdraw(run):
                raise self._no_worker() from None
            hint = f"Run {run} was started: see its `status` before you start another."
            raise Refused(refusal.code, f"{refusal.message} {hint}") from None
        return Run(runner)

    def _withdraw(self, run: str) -> bool:
        """End the run if no worker has begun it. True if it was ended."""
        handle = self.handle_of(run)

        def has_begun() -> bool:  # a run writes its memo before its first effect
            return "inputs" in self.describe(run)[1]

        with suppress(Refused):
            if not has_begun():
                reason = "No worker took it in time."
                self.wait(handle.terminate(reason=reason, rpc_timeout=RPC_TIMEOUT))
                return not has_begun()
        return False

    def _create(
        self, name: str, inputs: Mapping[str, object], key: str | None
    ) -> tuple[str, bool]:
        """Start the run's workflow. Gives the run's id, and whether it is new."""
        order = self.sendable(to_order(Start(name, inputs)))
        if key is None:
            run = f"r{secrets.randbelow(9 * 10**14) + 10**14}"
            given = {"format": carry_over.FORMAT, "start": order}
            self._start_workflow(run, given, memos.first_memo(name))
            return run, True
        require_key(key)
        prepared = self._prepare(order)
        memo = prepared["memo"] | {"key": key}
        run = keys.run_for(memo["workflow"], key)
        try:
            self._start_workflow(run, prepared["given"], memo)
        except WorkflowAlreadyStartedError:
            keys.require_same_start(run, self.describe(run)[1], memo, inputs)
            return run, False
        return run, True

    def _prepare(self, order: Order) -> Any:
        self.require_worker()
        preparing = self.client.execute_workflow(
            keys.NAME,
            order,
            id=self.address.workflow_id(f"prepare-{secrets.token_hex(8)}"),
            task_queue=self.address.task_queue,
            execution_timeout=keys.LONGEST_WAIT,
            rpc_timeout=RPC_TIMEOUT,
        )
        try:
            return unwrapped(self.wait(preparing))
        except WorkflowFailureError as error:
            cause = error.cause.__cause__ or error.cause
            message = (
                f"No worker could check the inputs, and no run was started: {cause}"
            )
            raise Refused("store-failed", message) from None

    def _start_workflow(
        self, run: str, given: dict[str, Any], memo: dict[str, Any]
    ) -> None:
        self.wait(
            self.client.start_workflow(
                NAME,
                given | {"run": run},
                id=self.address.workflow_id(run),
                task_queue=self.address.task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                memo=memo,
                rpc_timeout=RPC_TIMEOUT,
            )
        )

    def open(self, run: str) -> Run[str, Any]:
        run_number(run)
        return Run(RemoteRunner(self, run))

    def find(
        self,
        *,
        status: Status | None = None,
        workflow: str | None = None,
        step: str | None = None,
        key: str | None = None,
        since: timedelta | datetime | None = None,
        limit: int | None = 50,
    ) -> list[Found]:
        """As `Store.find`. Temporal's listing can lag by a moment."""
        return search.find(self, status, workflow, step, key, since, limit)

    def retention(self) -> timedelta | None:
        """How long the namespace keeps a run that has ended, if the server will tell."""
        request = DescribeNamespaceRequest(namespace=self.address.namespace)
        service = self.client.workflow_service
        try:
            found = self.wait(service.describe_namespace(request, timeout=RPC_TIMEOUT))
        except Refused:
            return None
        return found.config.workflow_execution_retention_ttl.ToTimedelta() or None

    def runs(self, *, only_open: bool = False) -> dict[str, bool]:
        """Whether each run is open, oldest first. Temporal's listing can lag by a moment."""
        status = "= 'Running'" if only_open else "IN ('Running', 'Completed')"
        query = f"{search.of_task_queue(self.address)} AND ExecutionStatus {status}"

        async def listing() -> list[WorkflowExecution]:
            pages = self.client.list_workflows(query, rpc_timeout=RPC_TIMEOUT)
            return [each async for each in pages]

        found = sorted(self.wait(listing()), key=lambda each: each.start_time)
        return {
            each.id.rpartition("-")[2]: each.status == WorkflowExecutionStatus.RUNNING
            for each in found
        }

    def logs(self) -> dict[str, list[Event]]:
        """The log of every run. That of a run that has ended needs no worker."""
        logs = {}
        for run, is_open in self.runs().items():
            logs[run] = (
                read_log(self.query_of(run))
                if is_open
                else self.wait(self.handle_of(run).result(), run)["log"]
            )
        # One whose inputs were refused has none.
        return {run: log for run, log in logs.items() if log}

    def query_of(self, run: str) -> Callable[..., Any]:
        handle = self.handle_of(run)
        return lambda name, *arguments: self.wait(
            handle.query(name, args=arguments, rpc_timeout=RPC_TIMEOUT), run
        )
