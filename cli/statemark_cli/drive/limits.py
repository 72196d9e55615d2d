"""What `drive` holds its agents to: a budget, a bound on loops, and one editor to a folder."""

import math
import threading
import time
from collections.abc import Callable, Collection

from statemark import Refused
from statemark.engine.context import Context
from statemark.engine.scheduler import is_within
from statemark.errors import count
from statemark.model.durations import spelt
from statemark.model.workflow import Workflow

from ..service.log import RunLog


class Budget:
    """The steps, time and money that one `drive` command may spend."""

    def __init__(
        self, steps: int | None, seconds: float | None, dollars: float | None
    ) -> None:
        self.steps, self.seconds, self.dollars = steps, seconds, dollars
        self._began = time.monotonic()
        self._tickets: set[int] = set()
        self._spent: list[float] = []
        self.uncounted = ""  # the first attempt whose cost is not known
        self._lock = threading.Lock()

    def seconds_left(self) -> float:
        if self.seconds is None:
            return math.inf
        return self._began + self.seconds - time.monotonic()

    def dollars_left(self) -> float:
        if self.dollars is None:
            return math.inf
        return round(self.dollars - math.fsum(self._spent), 9)

    def admit(self, ticket: int) -> None:
        """Count a step before its agent starts, so that agents side by side can't overshoot."""
        with self._lock:
            self.require_some_left()
            if ticket not in self._tickets and len(self._tickets) == self.steps:
                taken = count(len(self._tickets), "step")
                raise over_budget(f"--max-steps is used up, after {taken}.")
            self._tickets.add(ticket)

    def require_some_left(self) -> None:
        if self.seconds_left() <= 0:
            raise self.out_of_time("is used up")
        if self.dollars is not None and self.uncounted:
            raise over_budget(f"--max-cost can't be kept: {self.uncounted}")
        if self.dollars_left() <= 0:
            spent = math.fsum(self._spent)
            raise over_budget(
                f"--max-cost {self.dollars:g} is used up: ${spent:.4g} was spent."
            )

    def out_of_time(self, how: str) -> Refused:
        return over_budget(f"--max-time {spelt(self.seconds or 0)} {how}.")

    def charge(self, cost: float | None, if_unknown: str) -> None:
        if cost is None:
            self.uncounted = self.uncounted or if_unknown
        else:
            self._spent.append(cost)

    def final_warning(self) -> str:
        """Return a warning if the run stopped by itself after going over its cost."""
        if self.dollars is not None and self.uncounted:
            return f"--max-cost could not be kept: {self.uncounted}"
        if self.dollars_left() < 0:
            spent = math.fsum(self._spent)
            return f"${spent:.4g} was spent, which is over --max-cost {self.dollars:g}."
        return ""


def over_budget(message: str) -> Refused:
    return Refused("over-budget", message)


MAX_ROUNDS = 25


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
        if _rounds(place.workflow_of(frame), frame["step"], steps) >= MAX_ROUNDS:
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


class EditLocks:
    """Keeps two agents that may edit from working in the same folder at once."""

    def __init__(self, say_once: Callable[[str], None]) -> None:
        self.say_once = say_once
        self.waiting: set[int] = set()  # the tickets whose turn has not come
        self._editing: dict[str, str] = {}  # the folder of each branch that edits

    def may_begin(self, place: Context, at_work: Collection[str]) -> bool:
        """Return whether the step may begin beside the agents of the branches `at_work`."""
        tools, ticket = place.step.tools, place.cursor.ticket
        may_edit = tools is None or "edit" in tools or "shell" in tools
        self._editing = {k: cwd for k, cwd in self._editing.items() if k in at_work}
        if may_edit and place.cwd in self._editing.values():
            self.waiting.add(ticket)
            self.say_once(
                "These agents take turns, as they may edit the same files. To have them overlap,"
                ' give the step that forks worktree = true, or their steps tools = ["read"].'
            )
            return False
        self.waiting.discard(ticket)
        if may_edit:
            self._editing[place.path] = place.cwd
        return True
