"""What a run's row can't say: whether its script is alive, and where its branches stand."""

from functools import partial

from ..engine import fork_view
from ..engine.branches import branch_at, table_of
from ..engine.context import Context, Options
from ..engine.heap import Heap
from ..scripts import jobs
from .database import Database


def status_and_steps(database: Database, run: str) -> tuple[str, list[str]]:
    def is_active(job: str | None) -> bool:
        return job is not None and jobs.is_active(database.jobs_folder, job)

    heap, (revision, state) = Heap(database), database.head(run)
    root = Context(state, heap, partial(database.workflow, heap=heap), Options(run))
    steps = [branch_at(root, path).cursor.step for path in table_of(state, heap)]
    if state.branches:
        status = fork_view.status_of(root, is_active)
    else:
        status = root.status(is_active(state.cursor.job))
    # Its command may have gone on and finished since the state was read.
    if status == "interrupted" and database.head(run)[0] != revision:
        return status_and_steps(database, run)
    return status, [state.cursor.step, *steps]
