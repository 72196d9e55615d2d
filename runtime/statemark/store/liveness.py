"""What a run's row can't say: whether its scripts are alive, and so whether it is due."""

from collections.abc import Iterator
from functools import partial

from ..engine import scheduler
from ..engine.context import Context, Options
from ..engine.forks import all_branches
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
    cursors = [root, *all_branches(root)]
    status = scheduler.status(root, is_active)
    # Its command may have gone on and finished since the state was read.
    if status == "interrupted" and database.head(run)[0] != revision:
        return status_and_steps(database, run)
    return status, [each.cursor.step for each in cursors]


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

    def can_move(task: scheduler.Task) -> bool:
        job, folder = task.entry.job, database.jobs_folder
        if job and jobs.is_active(folder, job):
            return stopping.overdue_orphan(folder / job) is not None
        return task.kind != "serve"

    return any(map(can_move, scheduler.tasks(root, now)))
