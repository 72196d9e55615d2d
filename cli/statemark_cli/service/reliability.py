"""Reliability figures, worked out from the logs of runs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from statemark.engine.state import Event

_CAUSE = ("value", "set_by", "set_in", "set_at", "lag")


def errors_of(run: str, log: Sequence[Event]) -> list[dict[str, Any]]:
    """Each mistake that was noticed. `found_by` is None for one that escaped every gate."""
    errors: list[dict[str, Any]] = []
    by_clock: dict[int, dict[str, Any]] = {}
    for event in log:
        cause = {key: event.get(key) for key in _CAUSE}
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
    standing: list[int] = []
    count = 0
    for event in log:
        if event["event"] == "visit" and event["kind"] != "correction":
            standing.append(event["clock"])
        while event["event"] == "back" and standing and standing[-1] >= event["to"]:
            standing.pop()
            count += 1
    return count


def summarise(logs: Mapping[str, Sequence[Event]]) -> dict[str, Any]:
    """`logs` has the log of each run, by its id."""
    errors: list[dict[str, Any]] = []
    tried: Counter[tuple[str, str]] = Counter()
    erred: Counter[tuple[str, str]] = Counter()
    endings: Counter[str] = Counter()
    flawless = 0
    for run, log in logs.items():
        found = errors_of(run, log)
        errors += found
        mistakes = [each for each in found if not each["overridden"]]
        first_tries = _first_tries(log, mistakes)
        tried.update(first_tries.keys())
        erred.update(step for step, is_right in first_tries.items() if not is_right)
        moves = (
            each["event"]
            for each in reversed(log)
            if each["event"] in ("finished", "failed", "aborted", "back")
        )
        ending = next(moves, "back")
        endings[ending] += 1
        flawless += ending == "finished" and not mistakes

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
        "steps": steps,
        "expected_rate": (
            prod(1 - erred[step] / count for step, count in tried.items())
            if steps
            else None
        ),
        "observed_rate": flawless / ended if ended else None,
    }


def _first_tries(
    log: Sequence[Event], mistakes: list[dict[str, Any]]
) -> dict[tuple[str, str], bool]:
    """For each step that set values or was answered: whether its first result stood."""
    firsts: dict[tuple[str, str], int] = {}
    for event in log:
        if event["event"] in ("set", "answer"):
            firsts.setdefault((event["workflow"], event["step"]), event["clock"])
    wrong = {(each["set_in"], each["set_by"], each["set_at"]) for each in mistakes}
    return {step: (*step, clock) not in wrong for step, clock in firsts.items()}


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
