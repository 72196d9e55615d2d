"""What agents said that each step cost, from the logs of runs."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from statemark.engine.state import Event

from .reliability import undone_visits

_FIGURES = ("input_tokens", "output_tokens", "cost_usd")


def spending(logs: Iterable[Sequence[Event]]) -> list[dict[str, Any]]:
    """A row for each step that `drive` has logged an attempt at."""
    steps: dict[tuple[str, str], list[tuple[Event, bool]]] = {}
    for log in logs:
        for event, stood in _attempts(log):
            step = event["workflow"], event["step"]
            steps.setdefault(step, []).append((event, stood))
    return [
        {
            "workflow": workflow,
            "step": step,
            **_sums([event for event, _ in attempts]),
            "thrown_away": _sums([event for event, stood in attempts if not stood]),
        }
        for (workflow, step), attempts in steps.items()
    ]


def _attempts(log: Sequence[Event]) -> Iterator[tuple[Event, bool]]:
    """Each with whether its answer was taken, and the run has not gone back on it."""
    spent = [each for each in log if each["event"] == "spent"]
    if not spent:
        return
    undone, answered = set(undone_visits(log)), set()
    latest: dict[tuple[str, int], Event] = {}
    for event in log:
        if event["event"] == "spent":
            latest[_visit(event)] = event
        elif event["event"] == "answer" and _visit(event) in latest:
            answered.add(id(latest.pop(_visit(event))))
    for event in spent:
        is_taken = id(event) in answered and event["has_answer"]
        yield event, is_taken and _visit(event) not in undone


def _visit(event: Event) -> tuple[str, int]:
    return event.get("branch", ""), event["clock"]


def _sums(attempts: list[Event]) -> dict[str, Any]:
    """A figure is None if there were attempts, and none of them reported it."""
    sums: dict[str, Any] = {"attempts": len(attempts)}
    for name in _FIGURES:
        known = [each[name] for each in attempts if each.get(name) is not None]
        total = round(math.fsum(known), 9) if name == "cost_usd" else sum(known)
        sums[name] = total if known or not attempts else None
    return sums | {"unpriced": sum(each.get("cost_usd") is None for each in attempts)}
