"""For `report`: where runs spend rounds, time and money, and where a check would have saved the most."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from statemark.engine.state import Event

from .log import RunLog, is_in_line

_ENDINGS = ("finished", "failed", "aborted")


@dataclass
class Effort:
    """What one visit took. A call's or a fork's has nothing of the steps inside it."""

    run: str
    visit: Event
    seconds: float = 0
    waited_seconds: float = 0  # for a person
    cost_usd: float | None = None


def effort_report(logs: Mapping[str, Sequence[Event]]) -> dict[str, Any]:
    """The tables `effort` and `checks`, from the log of each run."""
    efforts = {run: _efforts(run, events) for run, events in logs.items()}
    return {
        "effort": _by_step(each for own in efforts.values() for each in own),
        "checks": _checks(logs, efforts),
    }


def _efforts(run: str, events: Sequence[Event]) -> list[Effort]:
    """Charge the time between two events to the visit at which each branch then stands."""
    efforts: list[Effort] = []
    latest: dict[str, Effort] = {}  # by branch
    active: dict[str, bool] = (
        {}
    )  # the branches whose time counts, and if a person is awaited
    is_parked, then = False, None
    for event in (each for each in events if each["event"] != "blamed"):
        now, path = event.get("at", then), event.get("branch", "")
        if then is not None and now > then and not is_parked:
            for each, is_stopped in active.items():
                if is_stopped:
                    latest[each].waited_seconds += now - then
                else:
                    latest[each].seconds += now - then
        then = now
        match event:
            case {"event": "visit", "kind": kind} if kind != "correction":
                efforts.append(Effort(run, event))
                latest[path], active[path] = efforts[-1], False
            case {"event": "stopped" | "resolved" | "joined" as name} if path in latest:
                active[path] = name == "stopped"
            case {"event": "forked" | "branch-ended"}:
                active.pop(path, None)
            case {
                "event": "back"
            } if not path:  # a rewind leaves branches without an end
                active = {each: False for each in active if not each}
            case {"event": "parked" | "resumed" as name}:
                is_parked = name == "parked"
            case {"event": "spent", "cost_usd": int() | float() as cost} if (
                path in latest
            ):
                latest[path].cost_usd = (latest[path].cost_usd or 0) + cost
            case {"event": name} if name in _ENDINGS and not path:
                active.clear()
    return efforts


def _sums(efforts: Sequence[Effort]) -> dict[str, Any]:
    costs = [each.cost_usd for each in efforts if each.cost_usd is not None]
    return {
        "seconds": round(math.fsum(each.seconds for each in efforts), 3),
        "waited_seconds": round(math.fsum(each.waited_seconds for each in efforts), 3),
        "cost_usd": round(math.fsum(costs), 9) if costs else None,
    }


def _by_step(efforts: Iterable[Effort]) -> list[dict[str, Any]]:
    steps: dict[tuple[str, str], list[Effort]] = {}
    for each in efforts:
        steps.setdefault((each.visit["workflow"], each.visit["step"]), []).append(each)
    rows = []
    for (workflow, step), own in steps.items():
        rounds = Counter(each.run for each in own)
        rows.append(
            {
                "workflow": workflow,
                "step": step,
                "kind": own[-1].visit["kind"],
                "runs": len(rounds),
                "rounds": len(own),
                "max_rounds": max(rounds.values()),
                **_sums(own),
            }
        )
    return rows


def _checks(
    logs: Mapping[str, Sequence[Event]], efforts: Mapping[str, list[Effort]]
) -> list[dict[str, Any]]:
    """For each step that erred, the work done on its mistakes before they were noticed. The most comes first."""
    mistakes: dict[tuple[str, str], list[dict[str, Any]]] = {}
    wasted: dict[tuple[str, str], dict[int, Effort]] = (
        {}
    )  # two mistakes may spoil one visit
    for run, events in logs.items():
        for error in RunLog(events).errors:
            if error["overridden"] or None in (error["set_at"], error["lag"]):
                continue
            # The gate that noticed is no waste. If none did, the last step is.
            end = error["set_at"] + error["lag"] + (error["found_by"] is None)
            step = error["set_in"], error["set_by"]
            mistakes.setdefault(step, []).append(error)
            wasted.setdefault(step, {}).update(
                (id(each), each)
                for each in efforts[run]
                if error["set_at"] < each.visit["clock"] < end
                and each.visit["kind"] not in ("gate", "finish")
                and is_in_line(each.visit, error.get("branch", ""))
            )
    rows = [
        {
            "workflow": step[0],
            "after": step[1],
            "values": sorted({each["value"] for each in mistakes[step]} - {None}),
            "mistakes": len(mistakes[step]),
            "steps": len(visits),
            **_sums(list(visits.values())),
        }
        for step, visits in wasted.items()
        if visits
    ]
    # Money says most about work, and time next.
    return sorted(
        rows, key=lambda r: (-(r["cost_usd"] or 0), -r["seconds"], -r["steps"])
    )
