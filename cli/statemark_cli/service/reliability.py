"""Reliability figures, worked out from the logs of runs."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import inf, prod
from typing import Any

from statemark.engine.scheduler import is_within
from statemark.engine.state import Event
from statemark.model.workflow import Workflow

from .rework import Rework, reworks

_CAUSE = ("value", "set_by", "set_in", "set_at", "lag")


def is_in_line(event: Event, path: str) -> bool:
    """Whether it happened in that branch, above it or below it, and not in a sibling."""
    other = event.get("branch")
    return not (other and path) or is_within(path, other) or is_within(other, path)


def errors_of(run: str, log: Sequence[Event]) -> list[dict[str, Any]]:
    """Each mistake that was noticed. `found_by` is None for one that escaped every gate."""
    errors: list[dict[str, Any]] = []
    by_branch: dict[str, dict[int, dict[str, Any]]] = {}  # each has its own clock
    for event in log:
        by_clock = by_branch.setdefault(event.get("branch", ""), {})
        cause = {key: event.get(key) for key in _CAUSE}
        cause |= {"branch": event["branch"]} if "branch" in event else {}
        rejection = by_clock.get(event.get("amends") or event["clock"])
        match event:
            case {"event": "rejected", "layer": "transient"}:
                by_clock.pop(event["clock"], None)  # the check failed, not a step
            case {
                "event": "rejected",
                "step": gate,
                "layer": layer,
                "message": message,
            }:
                by_clock[event["clock"]] = {
                    "run": run,
                    **cause,
                    "found_by": gate,
                    "layer": layer,
                    "message": message,
                    "overridden": False,
                }
                errors.append(by_clock[event["clock"]])
            case {"event": "resolved", "choice": "override"} if rejection:
                rejection["overridden"] = True
            case {"event": "corrected"} | {
                "event": "blamed",
                "amends": int(),
            } if rejection:
                rejection |= cause
            case {"event": "blamed", "message": message}:
                errors.append(
                    {
                        "run": run,
                        **cause,
                        "found_by": None,
                        "layer": None,
                        "message": message,
                        "overridden": False,
                    }
                )
    return errors


def thrown_away(log: Sequence[Event]) -> int:
    """How many steps were run and then undone by going back."""
    return len(undone_visits(log))


def undone_visits(log: Sequence[Event]) -> list[tuple[str, int]]:
    """The branch and the clock of each of those."""
    undone: list[tuple[str, int]] = []
    standing: dict[str, list[int]] = {}  # the clocks of each branch's visits
    forked: dict[str, int] = {}  # by the path that forked: when it last did
    began: dict[str, int] = {}  # when each branch that has ended last began
    joins: set[tuple[str, int]] = set()
    reopened: dict[str, int] = {}  # the join that a path has gone back to

    def drop(path: str, first: int, end: float = inf) -> None:
        paths = [path] if path not in forked else list(standing)
        for each in (each for each in paths if not path or is_within(each, path)):
            clocks = standing.get(each, [])
            start, stop = bisect_left(clocks, first), bisect_left(clocks, end)
            undone.extend((each, clock) for clock in clocks[start:stop])
            del clocks[start:stop]

    for event in log:
        path, clock = event.get("branch", ""), event["clock"]
        match event:
            case {"event": "visit", "kind": kind} if kind != "correction":
                standing.setdefault(path, []).append(clock)
            case {"event": "forked"}:
                forked[path] = clock
            case {"event": "joined"}:
                joins.add((path, clock + 1))
                reopened.pop(path, None)
            case {"event": "back", "to": to}:
                drop(path, to)
                branch = f"{path}/{event.get('target')}".lstrip("/")
                if (path, to) in joins and branch in began:
                    reopened[path] = to
            case {"event": "branch-ended"}:
                parent = path.rpartition("/")[0]
                if parent in reopened and path in began:  # its siblings' work stands
                    drop(path, began[path], reopened[parent])
                began[path] = forked[parent] + 1
    return undone


def summarise(
    logs: Mapping[str, Sequence[Event]],
    workflow_of: Callable[[str, Event], Workflow | None] = lambda run, visit: None,
) -> dict[str, Any]:
    """`logs` has the log of each run, by its id."""
    came_back: list[dict[str, Any]] = []
    errors: list[dict[str, Any]] = []
    tried: Counter[tuple[str, str]] = Counter()
    erred: Counter[tuple[str, str]] = Counter()
    endings: Counter[str] = Counter()
    flawless = 0
    for run, log in logs.items():
        found = errors_of(run, log)
        errors += found
        mistakes = [each for each in found if not each["overridden"]]
        redone = list(reworks(log, partial(workflow_of, run)))
        came_back += (_as_json(run, each) for each in redone)
        first_tries = _first_tries(log, mistakes, redone)
        tried.update(first_tries.keys())
        erred.update(step for step, is_right in first_tries.items() if not is_right)
        moves = (
            each["event"]
            for each in reversed(log)
            if each["event"] in ("finished", "failed", "aborted", "back")
        )
        ending = next(moves, "back")
        endings[ending] += 1
        flawless += ending == "finished" and not mistakes and not redone

    steps = [
        {
            "workflow": workflow,
            "step": step,
            "runs": count,
            "first_try_rate": 1 - erred[workflow, step] / count,
        }
        for (workflow, step), count in tried.items()
    ]
    ended = len(logs) - endings["back"]
    return {
        "runs": len(logs),
        **{ending: endings[ending] for ending in ("finished", "failed", "aborted")},
        "errors": errors,
        "lags": _lags(errors),
        "escaped": sum(each["found_by"] is None for each in errors),
        "thrown_away": sum(map(thrown_away, logs.values())),
        "came_back": came_back,
        "steps": steps,
        "expected_rate": (
            prod(1 - erred[step] / count for step, count in tried.items())
            if steps
            else None
        ),
        "observed_rate": flawless / ended if ended else None,
    }


def _as_json(run: str, rework: Rework) -> dict[str, Any]:
    steps = dict.fromkeys((each.event["workflow"], each.step) for each in rework.visits)
    return {
        "run": run,
        "steps": [{"workflow": workflow, "step": step} for workflow, step in steps],
        "sent_by": rework.sent_by,
        "why": rework.why,
    }


def _first_tries(
    log: Sequence[Event], mistakes: list[dict[str, Any]], redone: list[Rework]
) -> dict[tuple[str, str], bool]:
    """For each step that set values or was answered: whether its first result stood."""
    firsts: dict[tuple[str, str], Event] = {}
    # A branch's values count as set at a join, which is any time before its next try.
    ends: dict[tuple[str, str], float] = {}
    positions: dict[tuple[str, str], int] = {}
    for position, event in enumerate(log):
        if event["event"] not in ("set", "answer"):
            continue
        step = event["workflow"], event["step"]
        positions.setdefault(step, position)
        first = firsts.setdefault(step, event)
        if "branch" not in first:
            ends[step] = first["clock"] + 1
        elif event.get("branch") == first["branch"] and event["clock"] > first["clock"]:
            ends.setdefault(step, event["clock"])
    wrong = set()
    for visit in (visit for each in redone for visit in each.visits):
        step = visit.event["workflow"], visit.step
        # A visit that failed may have given nothing, and the first result is then a second try.
        if step in firsts and (visit.results or [visit.position])[0] <= positions[step]:
            wrong.add(step)
    for each in mistakes:
        step = each["set_in"], each["set_by"]
        if step in firsts and each["set_at"] is not None:
            first = firsts[step]
            is_in_time = first["clock"] <= each["set_at"] < ends.get(step, inf)
            if is_in_time and is_in_line(each, first.get("branch", "")):
                wrong.add(step)
    return {step: step not in wrong for step in firsts}


def _lags(errors: list[dict[str, Any]]) -> list[dict[str, Any]]:
    groups: dict[tuple[str | None, str | None], list[int | None]] = {}
    for error in errors:
        if not error["overridden"]:
            groups.setdefault((error["set_by"], error["found_by"]), []).append(
                error["lag"]
            )
    rows = []
    for (set_by, found_by), lags in sorted(
        groups.items(), key=lambda group: -len(group[1])
    ):
        known = [lag for lag in lags if lag is not None]
        mean = sum(known) / len(known) if known else None
        rows.append(
            {
                "set_by": set_by,
                "found_by": found_by,
                "count": len(lags),
                "mean": mean,
                "max": max(known, default=None),
            }
        )
    return rows
