"""Waiting for a run's time or for a person."""

import time

from statemark.engine.scheduler import is_within, next_wake

from .backend import HeldRun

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
    if not run.whole.is_forked or run.status == "parked":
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
