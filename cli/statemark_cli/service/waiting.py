"""Waiting for a run's time or for a person, and serving the runs whose time has come."""

import time
from collections.abc import Iterator
from typing import Any

from statemark.engine.branches import is_within, next_wake

from .backend import HeldRun
from .refusals import as_refusal, refusal_json
from .settings import Settings

_POLL_SECONDS = 0.2


def has_come(run: HeldRun, moment: float | None) -> bool:
    return moment is not None and moment <= run.now()


def wait_out(run: HeldRun) -> None:
    """Through any sleeps and one answer of a person, until the caller has something to do."""
    is_answered = False
    while "waiting" not in (statuses := _statuses(run)):
        if "sleeping" in statuses:
            run.sleep()
        elif statuses & {"running", "interrupted"}:  # in a fork, `resume` may not wait
            time.sleep(_POLL_SECONDS)
        elif "needs_person" in statuses and not is_answered:
            is_answered = _wait_for_person(run)
        else:
            return
        if run.refresh().status != "parked":
            run.resume()


def _wait_for_person(run: HeldRun) -> bool:
    """False if a deadline comes first."""
    while _statuses(run.refresh()) == {"needs_person"}:
        if has_come(run, next_wake(run.whole)):
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _statuses(run: HeldRun) -> set[str]:
    """Of the run's places, or of those in the caller's own branch. A function is nobody's turn."""
    if not run.whole.state.branches or run.status == "parked":
        return {run.status} if run.branch is None else set()
    document = run.to_json()
    if "own" in document and document["own"]["is_over"]:
        return set()
    return {
        each["status"]
        for each in (*document["open"], *document["fork"]["at_work"])
        if not each.get("function")
        and (run.branch is None or is_within(each["path"], run.branch))
    }


def resume_due(settings: Settings) -> Iterator[dict[str, Any]]:
    """Each due run once it is served, or its refusal. It stays with its agent's session."""
    for run_id in settings.backend.due():
        try:
            run = settings.backend.open(run_id)
            if _is_to_be_served(run):
                yield run.resume().to_json()
        except Exception as error:  # noqa: BLE001 - the others must still be served
            yield {"run": run_id} | refusal_json(as_refusal(error), None)


def _is_to_be_served(run: HeldRun) -> bool:
    """Not if it was moved since the list was read, nor if an earlier sweep is still at its script."""
    is_taken = run.status == "running" and not run.whole.state.branches
    return next_wake(run.whole) is not None and not is_taken
