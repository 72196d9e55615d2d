"""Aborting a run on this machine."""

import time
from typing import Any, Protocol

from ..engine import core
from ..engine.aborting import cursors_of
from ..engine.advancing import advance
from .loop import Operation
from .rounds import Driving

# `drive` gives its agent five seconds to end. Nothing can end an application's handler.
_PATIENCE_SECONDS = 7


class Aborting(Driving, Protocol):
    is_at_work: bool

    def act(self, operation: Operation, *arguments: Any) -> None: ...


def abort(driver: Aborting, by: str | None, undo: bool) -> None:
    """In two moves, so that the run's scripts and agents have ended before the first undo begins."""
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
        until = time.monotonic() + _PATIENCE_SECONDS
        while driver.has_other_worker() and time.monotonic() < until:
            time.sleep(0.05)
        driver.refresh()
        driver.act(advance)
