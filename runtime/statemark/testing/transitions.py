"""The transitions that a workflow has, and those that a run took."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..engine.state import Event
from ..machine import Machine
from ..model.workflow import DONE, FAIL, Step
from ..steps.call import Call

MachineClass = type[Machine[Any, Any]]


class Transition(NamedTuple):
    """A move between two steps. Several routes from one step to one target count as one.

    An `exhausted` one is the `goto_on_exhausted` of a step, taken in place of a visit.
    A `parallel` step has one to each branch, and a branch has one to `done` and one to `fail`.
    """

    step: str
    target: str
    exhausted: bool = False

    def __str__(self) -> str:
        return f"{self.step} -> {self.target}" + " (exhausted)" * self.exhausted


def leaving(step: Step) -> list[Transition]:
    if step.branch_of:
        never_fails = step.awaited_event or (
            isinstance(step, Call) and step.save_failed_to
        )
        return [
            Transition(step.id, end)
            for end in ([DONE] if never_fails else [DONE, FAIL])
        ]
    return list(
        dict.fromkeys(
            Transition(step.id, edge.target, edge.kind == "exhausted")
            for edge in step.edges()
        )
    )


def transitions(machine: MachineClass) -> list[Transition]:
    """Every transition of the workflow, in source order. Callees have their own."""
    return [each for step in machine.workflow.steps.values() for each in leaving(step)]


def by_branch(events: Iterable[Event], depth: int = 0) -> Iterator[Event]:
    """Each branch's events in one piece, in the order in which the branches began."""
    held: dict[str, list[Event]] = {}

    def released() -> Iterator[Event]:
        for own in held.values():
            yield from by_branch(own, depth + 1)
        held.clear()

    for event in events:
        path = event["branch"].split("/") if "branch" in event else []
        if len(path) > depth:
            held.setdefault(path[depth], []).append(event)
        else:
            yield from released() if event["event"] == "joined" else ()
            yield event
    yield from released()


def taken(events: Iterable[Event]) -> Iterator[tuple[str, Transition]]:
    """The moves in a run's history, each with its workflow. Going back is not one."""
    trails = {"": _Trail()}  # by the path of a branch
    for event in by_branch(events):
        path = event.get("branch", "")
        above, _, name = path.rpartition("/")
        fork = trails[above].fork if path else None
        if path not in trails:
            trails[path] = _Trail(fork["frame"][0] if fork else None)
            if fork:
                yield fork["workflow"], Transition(fork["step"], name)
        yield from trails[path].follow(event)
        if event["event"] == "branch-ended":
            del trails[path]
            if fork:
                end = DONE if event["succeeded"] else FAIL
                yield fork["workflow"], Transition(name, end)


class _Trail:
    """The moves of one cursor. A branch makes none in `base`, the call that forked."""

    def __init__(self, base: str | None = None) -> None:
        self.base = base
        self.fork: Event | None = None  # the last visit, if to a `parallel` step
        self.last_visit: dict[str, str] = {}  # of each call
        self.passed_over: list[str] = []
        self.has_jumped = False

    def follow(self, event: Event) -> Iterator[tuple[str, Transition]]:
        if event["event"] == "exhausted":
            self.passed_over.append(event["step"])
        elif event["event"] == "visit" and event["kind"] != "undo":
            call, workflow = event["frame"][0], event["workflow"]
            reached = [*self.passed_over, event["step"]]
            if call in self.last_visit and call != self.base and not self.has_jumped:
                yield workflow, Transition(self.last_visit[call], reached[0])
            for step, target in zip(self.passed_over, reached[1:], strict=True):
                yield workflow, Transition(step, target, exhausted=True)
            self.last_visit[call] = event["step"]
            self.passed_over, self.has_jumped = [], False
            self.fork = event if event["kind"] == "parallel" else None
        elif _is_jump(event):
            self.has_jumped = True


def _is_jump(event: Event) -> bool:
    if event["event"] != "resolved" or event["reason"] == "question":
        return bool(event["event"] == "back")
    is_repeated = event["reason"] in ("rejected", "retries-used", "outcome-unknown")
    return bool(
        event["choice"] == "correct" or (event["choice"] == "retry" and is_repeated)
    )
