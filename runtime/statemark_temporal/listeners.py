"""Passing the events that runs have saved to a worker's listener, and to the logger `statemark`.

A workflow only queues its events, which adds nothing to its history and takes no time. They
are saved once the server has recorded the end of that workflow task, which may yet fail or
time out. So the history is looked at first, and then the listener is called in a thread.
"""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from contextvars import Context as Variables
from copy import deepcopy
from datetime import timedelta
from hashlib import sha256
from typing import Any, NamedTuple

from statemark.engine.context import Context, Options
from statemark.engine.heap import Heap
from statemark.engine.state import Event, State
from statemark.runner.async_bridge import in_own_thread
from statemark.runner.host import Host
from statemark.runner.listeners import LOGGER, tell
from temporalio import workflow
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryReverseRequest
from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.worker import (
    ExecuteWorkflowInput,
    Interceptor,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
)

from .workflow import RunWorkflow

_SECONDS_TO_CONFIRM = 300
_SECONDS_TO_DRAIN = 30
_SAME_TIME = 0.001  # a workflow's clock is coarser than the history's
_CUT_SHORT = (
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED,
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT,
)


class Batch(NamedTuple):
    """The events `log[start:end]`, of one commit. The log is only ever added to."""

    context: Context  # with only the run's id and token
    log: list[Event]
    start: int
    end: int
    workflow_id: str
    execution: str
    task: int  # the id of the history's event that began the workflow task

    @property
    def at(self) -> float:
        return float(self.log[self.start]["at"])


class ListenerInterceptor(Interceptor):
    def __init__(self, host: Host, client: Client) -> None:
        self.host, self.client = host, client
        self._loop = asyncio.get_running_loop()
        self._unconfirmed: dict[str, deque[Batch]] = {}  # by the workflow's id
        self._saved: deque[Batch] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_telling = False

    def workflow_interceptor_class(
        self, input: WorkflowInterceptorClassInput
    ) -> type[WorkflowInboundInterceptor]:
        enqueue = self._enqueue

        class Watched(WorkflowInboundInterceptor):
            async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
                if isinstance(run := workflow.instance(), RunWorkflow):
                    run.loop.on_commit = lambda start: enqueue(run, start)
                return await super().execute_workflow(input)

        return Watched

    def _enqueue(self, run: RunWorkflow, start: int) -> None:
        """Queue a commit's events. It is called in the workflow's thread."""
        if workflow.unsafe.is_replaying() or not self.host.is_watched():
            return
        info, state = workflow.info(), State()
        first = sha256(info.first_execution_run_id.encode()).hexdigest()[:16]
        state.token = run.context.state.token or first
        batch = Batch(
            Context(state, Heap(), run.context.load, Options(run.run)),
            run.log,
            start,
            len(run.log),
            info.workflow_id,
            info.run_id,
            info.get_current_history_length(),
        )
        # With no context of the workflow's, which the SDK would take for its own.
        self._loop.call_soon_threadsafe(self._take, batch, context=Variables())

    def _take(self, batch: Batch) -> None:
        if batch.workflow_id not in self._unconfirmed:
            self._unconfirmed[batch.workflow_id] = deque()
            self._spawn(self._confirm(batch.workflow_id))
        self._unconfirmed[batch.workflow_id].append(batch)

    def _spawn(self, work: Any) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    # Whether it was saved

    async def _confirm(self, workflow_id: str) -> None:
        batches = self._unconfirmed[workflow_id]
        known: dict[tuple[str, int], HistoryEvent] = {}
        try:
            while batches:
                if await self._is_saved(batch := batches.popleft(), known):
                    self._saved.append(batch)
                    if not self._is_telling:
                        self._is_telling = True
                        self._spawn(self._tell_all())
        finally:
            del self._unconfirmed[workflow_id]

    async def _is_saved(
        self, batch: Batch, known: dict[tuple[str, int], HistoryEvent]
    ) -> bool:
        first, last = (batch.execution, batch.task), (batch.execution, batch.task + 1)
        pause, problem = 0.02, "it has no record of them"
        deadline = self._loop.time() + _SECONDS_TO_CONFIRM
        while first not in known or last not in known:
            if self._loop.time() > deadline:
                message = (
                    "Events of %s go untold, as the server has not confirmed them: %s"
                )
                LOGGER.warning(message, batch.context.options.run, problem)
                return False
            await asyncio.sleep(pause)
            pause = min(pause * 2, 2)
            try:
                events = await self._history_back_to(batch)
            except RPCError as error:
                problem = error.status.name
                continue
            known.clear()
            known.update({(batch.execution, each.event_id): each for each in events})
            if events and events[0].event_type in _CUT_SHORT and last not in known:
                return False
        # A later try at a task can have the same ids, but has begun after these events.
        began = known[first].event_time.ToNanoseconds() / 1e9
        is_done = known[last].event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
        return is_done and began <= batch.at + _SAME_TIME

    async def _history_back_to(self, batch: Batch) -> list[HistoryEvent]:
        """The history from its end back to the batch's workflow task, newest first."""
        request = GetWorkflowExecutionHistoryReverseRequest(
            namespace=self.client.namespace,
            execution=WorkflowExecution(
                workflow_id=batch.workflow_id, run_id=batch.execution
            ),
            maximum_page_size=10,
        )
        service, events = self.client.workflow_service, list[HistoryEvent]()
        while True:
            page = await service.get_workflow_execution_history_reverse(
                request, timeout=timedelta(seconds=10)
            )
            events += page.history.events
            if not page.next_page_token or (
                events and events[-1].event_id <= batch.task
            ):
                return events
            request.next_page_token = page.next_page_token

    # The listener

    async def _tell_all(self) -> None:
        try:
            while self._saved:
                await in_own_thread(self._tell_saved)
        finally:
            self._is_telling = False

    def _tell_saved(self) -> None:
        with suppress(IndexError):
            while True:
                self._tell(self._saved.popleft())

    def _tell(self, batch: Batch) -> None:
        heap, log = batch.context.heap, batch.log

        def before() -> Iterator[Event]:
            return (_as_stored(log[at], heap) for at in reversed(range(batch.start)))

        events = [_as_stored(each, heap) for each in log[batch.start : batch.end]]
        try:
            tell(self.host, batch.context, events, batch.at, before)
        except BaseException:  # noqa: BLE001 - even `sys.exit` must not end the worker
            LOGGER.exception("The listener failed on %s.", batch.context.options.run)

    async def drain(self) -> None:
        """Pass on the events that are left, once the worker has stopped."""
        deadline = self._loop.time() + _SECONDS_TO_DRAIN
        await asyncio.sleep(0)  # for what was handed over last
        while self._tasks and (left := deadline - self._loop.time()) > 0:
            await asyncio.wait(self._tasks, timeout=left)
        if self._tasks:
            LOGGER.warning("The worker stops with events untold.")
            self._saved.clear()
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)


def _as_stored(event: Event, heap: Heap) -> Event:
    """A copy with keys for its values, as `tell` takes it. The run's log has them spelt out."""
    event = deepcopy(event)
    if "values" in event:
        event["values"] = {name: heap.put(v) for name, v in event["values"].items()}
    return event
