"""What a run's row can't say: whether its scripts are alive, and so whether it is due."""

from collections.abc import Iterator
from functools import partial

from ..engine import fork_view
from ..engine.branches import branch_at, leaves, table_of
from ..engine.context import Context, Options
from ..engine.heap import Heap
from ..errors import Refused
from ..scripts import jobs, stopping
from .database import Database, RunRow


def _head(database: Database, run: str) -> tuple[int, Context]:
    heap, (revision, state) = Heap(database), database.head(run)
    load = partial(database.workflow, heap=heap)
    return revision, Context(state, heap, load, Options(run))


def status_and_steps(database: Database, run: str) -> tuple[str, list[str]]:
    def is_active(job: str | None) -> bool:
        return job is not None and jobs.is_active(database.jobs_folder, job)

    revision, root = _head(database, run)
    state = root.state
    steps = [branch_at(root, path).cursor.step for path in table_of(state, root.heap)]
    if state.branches:
        status = fork_view.status_of(root, is_active)
    else:
        status = root.status(is_active(state.cursor.job))
    # Its command may have gone on and finished since the state was read.
    if status == "interrupted" and database.head(run)[0] != revision:
        return status_and_steps(database, run)
    return status, [state.cursor.step, *steps]


def due(database: Database, now: float) -> Iterator[RunRow]:
    """Each is looked at only when it is asked for, as serving the others takes time."""
    for row in database.maybe_due(now):
        try:
            is_due = _is_due(database, _head(database, row.id)[1], now)
        except Refused as refusal:  # whoever opens it is told what is wrong
            is_due = refusal.code != "unknown-run"
        if is_due:
            yield row


def _is_due(database: Database, root: Context, now: float) -> bool:
    """Whether `resume` can move the run, and no process is doing so."""

    def can_move(status: str, job: str | None, wake_at: float | None) -> bool:
        if status != "running":
            return wake_at is not None and wake_at <= now
        folder = database.jobs_folder
        is_at_work = job and jobs.is_active(folder, job)
        return not is_at_work or bool(job and stopping.overdue_orphan(folder / job))

    places = [(each.status, each.job, each.wake_at) for each in leaves(root).values()]
    places.append((root.cursor.status, root.cursor.job, root.wake_at))
    return not root.state.parked and any(can_move(*each) for each in places)
