"""The stops that wait for a person, over all runs and git worktrees."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from statemark import Refused
from statemark.engine.context import Context
from statemark.engine.fork_view import open_places

from .backend import HeldRun
from .settings import Settings


def inbox(settings: Settings, limit: int | None = None) -> dict[str, Any]:
    """List the stops, oldest first. With a `limit`, only the oldest are read."""
    stops = settings.read_all_checkouts(lambda each: _stops_in(each, limit))
    return {"stops": sorted(stops, key=lambda stop: stop["since"])[:limit]}


@contextmanager
def checkout_at(settings: Settings, root: str) -> Iterator[Settings]:
    """Give the settings of the git worktree that has this root, or else these."""
    for other in settings.other_checkouts():
        if str(other.project.root) == root:
            with closing(other):
                yield other
            return
    yield settings


def stopped_places(run: HeldRun) -> list[Context]:
    """The cursors that wait for a person. A parked run waits for nobody."""
    root = run.whole
    places = open_places(root) if root.is_forked else [root]
    return [each for each in places if each.cursor.stop and not root.state.parked]


def _stops_in(settings: Settings, limit: int | None) -> list[dict[str, Any]]:
    stops = []
    for run_id in settings.backend.maybe_stopped(limit):
        try:
            run = settings.backend.open(run_id)
            stops += [
                describe_stop(settings, run, each) for each in stopped_places(run)
            ]
        except Refused as refusal:  # one run that can't be read must hide no other
            if refusal.code != "unknown-run":
                settings.warn(f"{run_id} is left out. {refusal}")
    return stops


def describe_stop(settings: Settings, run: HeldRun, place: Context) -> dict[str, Any]:
    stop = place.cursor.stop
    assert stop is not None
    times = (
        event["at"]
        for event in settings.backend.newest_first(run)
        if event["event"] == "stopped" and event.get("branch", "") == place.path
    )
    return {
        "run": run.id,
        "ticket": place.ticket,
        "workflow": place.workflow.name,
        "branch": place.path or None,
        "step": place.cursor.step,
        "title": place.step.title,
        "reason": stop["reason"],
        "since": next(times, 0.0),
        "root": str(run.root),
    }
