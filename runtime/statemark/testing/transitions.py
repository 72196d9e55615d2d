"""The transitions that a workflow has, and those that a run took."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..engine.state import Event
from ..machine import Machine
from ..model.workflow import Step

MachineClass = type[Machine[Any, Any]]


class Transition(NamedTuple):
    """A move between two steps. Several routes from one step to one target count as one.

    An `exhausted` one is the `goto_on_exhausted` of a step, taken in place of a visit.
    """

    step: str
    target: str
    exhausted: bool = False

    def __str__(self) -> str:
        return f"{self.step} -> {self.target}" + " (exhausted)" * self.exhausted


def leaving(step: Step) -> list[Transition]:
    return list(
        dict.fromkeys(
            Transition(step.id, edge.target, edge.kind == "exhausted")
            for edge in step.edges()
        )
    )


def transitions(machine: MachineClass) -> list[Transition]:
    """Every transition of the workflow, in source order. Callees have their own."""
    return [each for step in machine.workflow.steps.values() for each in leaving(step)]


def taken(events: Iterable[Event]) -> Iterator[tuple[str, Transition]]:
    """The moves in a run's history, each with its workflow. Going back is not one."""
    last_visit: dict[str, str] = {}  # of each call
    passed_over: list[str] = []
    has_jumped = False
    for event in events:
        if event["event"] == "exhausted":
            passed_over.append(event["step"])
        elif event["event"] == "visit":
            call, workflow = event["frame"][0], event["workflow"]
            reached = [*passed_over, event["step"]]
            if call in last_visit and not has_jumped:
                yield workflow, Transition(last_visit[call], reached[0])
            for step, target in zip(passed_over, reached[1:], strict=True):
                yield workflow, Transition(step, target, exhausted=True)
            last_visit[call], passed_over, has_jumped = event["step"], [], False
        elif _is_jump(event):
            has_jumped = True


def _is_jump(event: Event) -> bool:
    if event["event"] != "resolved" or event["reason"] == "question":
        return bool(event["event"] == "back")
    is_repeated = event["reason"] in ("rejected", "retries-used", "outcome-unknown")
    return bool(
        event["choice"] == "correct" or (event["choice"] == "retry" and is_repeated)
    )
