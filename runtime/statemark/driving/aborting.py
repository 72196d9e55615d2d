"""Aborting a run on this machine."""

from typing import Any, Protocol

from ..engine import core
from ..engine.aborting import cursors_of
from ..engine.advancing import advance
from .loop import Operation
from .rounds import Driving


class Aborting(Driving, Protocol):
    is_at_work: bool

    def act(self, operation: Operation, *arguments: Any) -> None: ...


def abort(driver: Aborting, by: str | None, undo: bool) -> None:
    """In two moves, so that the run's scripts have ended before the first undo begins."""
    # A script that succeeded while no command was there has to be undone, or told of.
    results = {
        job: driver.performer.collect(job, each)
        for each in cursors_of(driver.context)
        if (job := each.cursor.job)
        and (each.step.undo or each.step.undoes or each.step.irreversible)
        and not driver.performer.is_active(job)
    }
    driver.act(core.abort, by, undo, results)
    if driver.context.is_open and not driver.is_at_work:
        driver.act(advance)
