"""Listing runs from Temporal's own listing, which needs no custom search attribute."""

from bisect import insort
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from statemark import Refused, Run
from statemark.store.search import Found, require_filters, timestamp_of
from temporalio.client import WorkflowExecution, WorkflowExecutionStatus

from . import keys, memos
from .connection import RPC_TIMEOUT, Address, unknown_run
from .remote import RemoteRunner
from .workflow import NAME

if TYPE_CHECKING:
    from .client import Cluster

_ENDED = ("finished", "failed", "aborted")
_PAGE = 200
Execution = tuple[WorkflowExecution, Mapping[str, Any]]  # with its memo
Row = tuple[Found, list[str]]  # with all the steps that it stands at


def of_task_queue(address: Address) -> str:
    queue = address.task_queue.replace("\\", "\\\\").replace("'", "\\'")
    return f"WorkflowType = '{NAME}' AND TaskQueue = '{queue}'"


def find(
    cluster: "Cluster",
    status: str | None,
    workflow: str | None,
    step: str | None,
    key: str | None,
    since: timedelta | datetime | None,
    limit: int | None,
) -> list[Found]:
    require_filters(status, limit)
    if limit == 0:
        return []
    earliest = 0.0 if since is None else timestamp_of(since)
    executions = (
        _described(cluster, keys.run_for(workflow, key))
        if workflow is not None and key is not None
        else _listed(cluster, status not in (None, *_ENDED), earliest)
    )
    best: list[Found] = []
    for execution, memo in executions:
        if len(best) == limit:
            # Temporal lists open workflows first, and then the latest to have closed.
            closed = execution.close_time
            if closed and closed.timestamp() < best[-1].started:
                break
            if execution.start_time.timestamp() < best[-1].started:
                continue
        if key not in (None, memo.get("key")):
            continue
        if (row := _row(cluster, execution, memo)) is None:
            continue
        found, steps = row
        if (
            status in (None, found.status)
            and workflow in (None, found.workflow)
            and step in (None, *steps)
            and found.updated >= earliest
        ):
            insort(best, found, key=lambda each: -each.started)
            if limit is not None:
                del best[limit:]
    return best


def find_one(cluster: "Cluster", run: str) -> Found:
    if row := _row(cluster, *cluster.describe(run)):
        return row[0]
    raise unknown_run(cluster.address, run)


def _described(cluster: "Cluster", run: str) -> Iterator[Execution]:
    """That run, if there is one."""
    try:
        yield cluster.describe(run)
    except Refused as refusal:
        if refusal.code != "unknown-run":
            raise


def _listed(
    cluster: "Cluster", only_open: bool, earliest: float
) -> Iterator[Execution]:
    """The latest execution of each run, with its memo. A page is fetched when it is needed."""
    which = "ExecutionStatus " + ("= 'Running'" if only_open else "!= 'ContinuedAsNew'")
    if earliest > 0 and not only_open:
        time = datetime.fromtimestamp(int(earliest), UTC).isoformat()
        which += f" AND (ExecutionStatus = 'Running' OR CloseTime >= '{time}')"
    pages = cluster.client.list_workflows(
        f"{of_task_queue(cluster.address)} AND {which}",
        page_size=_PAGE,
        rpc_timeout=RPC_TIMEOUT,
    )

    async def next_page() -> list[Execution]:
        await pages.fetch_next_page()
        return [(each, await each.memo()) for each in pages.current_page or ()]

    seen = set()  # a reset leaves a terminated execution with the same id
    while True:
        for execution, memo in cluster.wait(next_page()):
            if execution.id not in seen:
                seen.add(execution.id)
                yield execution, memo
        if not pages.next_page_token:
            return


def _row(
    cluster: "Cluster", execution: WorkflowExecution, memo: Mapping[str, Any]
) -> Row | None:
    """The run as it is listed. None for a workflow that ended before it became a run."""
    run = execution.id.rpartition("-")[2]
    if "standing" not in memo:
        row = _row_with_no_memo(cluster, run, execution)
    elif "refused" in memo or (execution.close_time and "inputs" not in memo):
        return None
    else:
        standing = memo["standing"]
        started = memo.get("started", execution.start_time.timestamp())
        found = Found(
            id=run,
            workflow=memo["workflow"],
            status=standing["status"],
            step=standing["steps"][0],
            key=memo.get("key"),
            started=started,
            updated=standing.get("updated", started),
            inputs=memo.get("inputs", {}),
        )
        row = found, standing["steps"]
    if row and execution.close_time and _is_cut_short(execution):
        status = row[0].status if row[0].status in _ENDED else "aborted"
        closed = execution.close_time.timestamp()
        return row[0]._replace(status=status, updated=closed), row[1]
    return row


def _is_cut_short(execution: WorkflowExecution) -> bool:
    return execution.status not in (
        WorkflowExecutionStatus.COMPLETED,
        WorkflowExecutionStatus.CONTINUED_AS_NEW,
    )


def _row_with_no_memo(
    cluster: "Cluster", run: str, execution: WorkflowExecution
) -> Row | None:
    """The row of a run that the first release started with no memo, from its result or from a worker."""
    if execution.status == WorkflowExecutionStatus.COMPLETED:
        log = cluster.wait(cluster.handle_of(run).result(), run)["log"]
        if not log:
            return None
        last = next(each for each in reversed(log) if each["event"] in _ENDED)
        status, steps = last["event"], [last["step"]]
    else:
        cluster.require_worker()
        try:
            runner = RemoteRunner(cluster, run)
        except Refused as refusal:
            if refusal.code in ("unreachable", "store-failed", "store-too-new"):
                raise
            return None
        log = [each for each in runner.history() if "at" in each]
        status, steps = Run[str, Any](runner).status, memos.steps_of(runner.context)
    found = Found(
        id=run,
        workflow=log[0]["workflow"],
        status=status,
        step=steps[0],
        key=None,
        started=min(log[0]["at"], execution.start_time.timestamp()),
        updated=memos.last_change(log),
        inputs=log[0]["values"],
    )
    return found, steps
