"""Count the rounds of the loops that nothing bounds, so that `drive` can stop them."""

from statemark.engine.context import Context
from statemark.engine.scheduler import is_within
from statemark.model.workflow import Workflow

from ..service.log import RunLog

MOST_ROUNDS = 25


def endless_loop_at(place: Context, log: RunLog) -> str | None:
    """Return this step, or one that has called it, if its loop has had all its rounds."""
    answers = (at for at, each in enumerate(log.events) if each["event"] == "resolved")
    since = max(answers, default=0)
    for frame in place.frames():
        visits = [
            each
            for each in log.visits
            if each.call == frame["call"]
            and (not each.scope.path or is_within(place.path, each.scope.path))
        ]
        # A person's answer renews the count, from the visit that they answered at.
        first = max(sum(each.position < since for each in visits) - 1, 0)
        steps = [each.step for each in visits[first:] if not each.is_undone]
        if _rounds(place.workflow_of(frame), frame["step"], steps) >= MOST_ROUNDS:
            return frame["step"]
    return None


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
