"""Count the rounds of the loops that nothing bounds, so that `drive` can stop them."""

from collections.abc import Sequence

from statemark.engine.context import Context
from statemark.engine.scheduler import is_within
from statemark.engine.state import Event, Frame
from statemark.model.workflow import Workflow

MOST_ROUNDS = 25


def endless_loop_at(place: Context, history: Sequence[Event]) -> str | None:
    """Return this step, or one that has called it, if its loop has had all its rounds."""
    for frame in place.frames():
        visits = _visits(frame, place.path, history)
        if _rounds(place.workflow_of(frame), frame["step"], visits) >= MOST_ROUNDS:
            return frame["step"]
    return None


def _visits(frame: Frame, path: str, history: Sequence[Event]) -> list[str]:
    """List the steps of a frame's call since a person last answered, less those that were retried."""
    visits: list[Event] = []
    for event in history:
        if event["event"] == "resolved":
            del visits[:-1]
        elif "branch" in event and not is_within(path, event["branch"]):
            continue
        elif event["event"] == "visit" and event["frame"][0] == frame["call"]:
            visits.append(event)
        elif event["event"] == "back":
            while visits and visits[-1]["clock"] >= event["to"]:
                visits.pop()
    return [each["step"] for each in visits]


def _rounds(workflow: Workflow, step: str, visits: list[str]) -> int:
    """Count the returns to a step that used up no `max_visits`."""
    rounds, passed = 0, set[str]()
    for name in visits:
        if name == step and step in passed:
            # A count that the round itself renews bounds only an inner loop.
            bounds = [
                each
                for each in workflow.steps.values()
                if each.id in passed
                and each.max_visits is not None
                and passed.isdisjoint(each.renewed_by)
            ]
            if not bounds:
                rounds += 1
            elif not all(each.renewed_by for each in bounds):
                rounds = 0  # it has left for an outer loop, which is bound to end
        passed = {name} if name == step else passed | {name}
    return rounds
