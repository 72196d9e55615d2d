"""A forked run as text. Whoever holds a branch's ticket is shown that branch alone."""

import json
from typing import Any

from statemark.engine.render import printable

_DOING = {
    "needs_person": "needs a person",
    "running": "its script is running",
    "interrupted": "its script has ended or was cut off",
}


def own_status(run: dict[str, Any]) -> str | None:
    """That of the caller's own branch, if it waits at one step."""
    path = run.get("own", {}).get("path")
    for place in run["open"] if path else ():
        if place.get("path") == path:
            return str("parked" if run["status"] == "parked" else place["status"])
    return None


def describe_fork(run: dict[str, Any], program: str) -> str:
    own = run.get("own")
    if own is None or not own["is_over"]:
        return _overview(run, program, own["path"] if own else "")
    return (
        f"The branch `{own['path']}` has ended. If it was handed to you, stop here.\n"
        f"Whoever leads the run goes on with `{program} status {run['run']}`."
    )


def _name(place: dict[str, Any]) -> str:
    item = (
        ""
        if place["item"] is None
        else f" ({json.dumps(place['item'], ensure_ascii=False)})"
    )
    return printable(f"{place['path']}{item} › {place['title']}")


def _overview(run: dict[str, Any], program: str, within: str = "") -> str:
    fork = run["fork"]
    places = [
        each
        for each in (*run["open"], *fork["at_work"])
        if each["path"].startswith(within and f"{within}/") or each["path"] == within
    ]
    width = max((len(each.get("ticket", "")) for each in places), default=0)
    lines = []
    for place in places:
        doing = _DOING.get(place["status"], "")
        doing = (
            f"waits for the function `{place['function']}`"
            if place.get("function")
            else doing
        )
        lines.append(
            f"  {place.get('ticket', ''):{width}}  {_name(place)}{doing and f': {doing}'}"
        )
    statuses = {each["status"] for each in places if not each.get("function")}
    advice = [
        f"Give each ticket to a sub-agent of its own, or take them in turn. `{program} status TICKET` prints its step."
        * ("waiting" in statuses),
        f"Only a person can answer a stop, with `{program} resolve TICKET` in a terminal."
        * ("needs_person" in statuses),
        f"`{program} resume {run['run']}` takes up the scripts' results."
        * bool(statuses & {"running", "interrupted"} and "waiting" not in statuses),
    ]
    if run["status"] == "parked":
        advice = [f"It is set aside. Go on with `{program} resume {run['run']}`."]
    head = f"{fork['workflow']} › {fork['title']}   ({run['run']}, {fork['ended']} of {fork['count']} ended)"
    return "\n\n".join(
        filter(
            None, [printable(head), "\n".join(lines), "\n".join(filter(None, advice))]
        )
    )
