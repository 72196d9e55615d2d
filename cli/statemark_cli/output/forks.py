"""A forked run as text. Whoever holds a branch's ticket is shown that branch alone."""

import json
from typing import Any

from statemark.engine.render import printable
from statemark.engine.scheduler import is_within
from statemark.engine.view import failures_text

from .waiting import is_due, timing

_DOING = {
    "needs_person": "needs a person",
    "running": "its script is running",
    "interrupted": "its script has ended or was cut off",
}
# What whoever leads the run does next, by the run's status.
_FOR_THE_LEAD = {
    "waiting": "`{program} status {run}` shows what waits now.",
    "running": "a script is running, and `{program} resume {run}` waits for it.",
    "interrupted": "go on with `{program} resume {run}`.",
    "sleeping": "it sleeps, and `{program} resume {run} --wait` waits for that.",
    "parked": "it is set aside. Go on with `{program} resume {run}`.",
    "needs_person": "it has stopped for a person. `{program} status {run}` says why.",
    "finished": "it has finished. `{program} status {run}` shows the result.",
    "failed": "it has failed. `{program} status {run}` says why.",
    "aborted": "it was aborted.",
}


def own_place(run: dict[str, Any]) -> dict[str, Any] | None:
    """The caller's own branch, if it waits at one step."""
    places = _own(run, run["open"]) if "own" in run else []
    return next((each for each in places if each["path"] == run["own"]["path"]), None)


def _own(run: dict[str, Any], places: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those in the caller's branch. A caller with no ticket has them all."""
    own = run.get("own")
    if own is None:
        return places
    if own["is_over"]:
        return []
    return [each for each in places if is_within(each["path"], own["path"])]


def without_siblings(run: dict[str, Any], text: str) -> dict[str, Any]:
    """The JSON, for a ticket's holder who reads that in place of `text`."""
    if own_place(run):
        kept = {key: value for key, value in run.items() if key != "fork"}
    else:
        keys = ("run", "status", "own", "error", "diagnostics")
        kept = {key: run[key] for key in keys if key in run} | {"text": text}
    return kept | {"open": _own(run, run["open"])}


def describe_fork(run: dict[str, Any], program: str, brief: str) -> str:
    """For a caller who has no one step to be shown."""
    own = run.get("own")
    if own and own["is_over"]:
        return _farewell(run, program)
    fork = run["fork"]
    places = _own(run, [*run["open"], *fork["at_work"]])
    # A branch's holder was shown these with its first step.
    before = [each["text"] for each in fork["messages"]]
    before += [brief, failures_text(fork["failures"])]
    parts = [
        *([] if own else before),
        f"The branch `{own['path']}`   ({run['run']})" if own else fork_heading(run),
        _table(places),
        _advice(run, places, program),
    ]
    return "\n\n".join(filter(None, parts))


def _farewell(run: dict[str, Any], program: str) -> str:
    path = run["own"]["path"]
    if path is None:
        first = "If that ticket was handed to you, stop here and say so."
    else:
        what = "Item" if path.isdigit() else "The branch"
        first = f"{what} `{path}` has ended. If it was handed to you, stop here."
    then = _FOR_THE_LEAD.get(run["status"], _FOR_THE_LEAD["waiting"])
    return f"{first}\nIf you lead the run: {then.format(program=program, **run)}"


def fork_heading(run: dict[str, Any]) -> str:
    fork = run["fork"]
    places = (*run["open"], *fork["at_work"])
    begun = fork["ended"] + len({each["path"].partition("/")[0] for each in places})
    notes = [run["run"], f"{fork['ended']} of {fork['count']} ended"]
    if begun < fork["count"]:
        notes.append(f"{fork['count'] - begun} not begun")
    if run["status"] != "waiting":
        notes.append(run["status"].replace("_", " a "))
    return printable(f"{fork['workflow']} › {fork['title']}   ({', '.join(notes)})")


def place_name(place: dict[str, Any]) -> str:
    """Such as `Style`, or `item 3 ("a.py") › Measure`."""
    labels = place["path"].split("/")
    if labels[-1] == place["step"]:  # the title says the same
        labels.pop()
    items = [index for index, label in enumerate(labels) if label.isdigit()]
    for index in items:
        labels[index] = f"item {labels[index]}"
    if items:
        labels[items[-1]] += f" ({json.dumps(place['item'], ensure_ascii=False)})"
    return printable(" › ".join([*labels, place["title"]]))


def _table(places: list[dict[str, Any]]) -> str:
    width = max((len(each.get("ticket", "")) for each in places), default=0)
    lines = []
    for place in places:
        doing = _DOING.get(place["status"], "")
        if place.get("function"):
            doing = f"waits for the application's function `{place['function']}`"
        if place.get("wake_at"):
            doing = "; ".join(filter(None, [doing, timing(place)]))
        name = f"{place_name(place)}{doing and f': {doing}'}"
        lines.append(f"  {place.get('ticket', ''):{width}}{'  ' * bool(width)}{name}")
    return "\n".join(lines)


def _advice(run: dict[str, Any], places: list[dict[str, Any]], program: str) -> str:
    resume = f"{program} resume {run['run']}"
    if run["status"] == "parked":
        return f"It is set aside. Go on with `{resume}`."
    first = {
        each["status"]: each.get("ticket")
        for each in reversed(places)
        if not each.get("function")
    }
    lines = []
    if ticket := first.get("waiting"):
        lines += [
            "Give each ticket that waits to a sub-agent of its own, or take them in turn.",
            f"`{program} status {ticket}` prints that ticket's step, which is all that its agent needs.",
            f"Afterwards, go on with `{resume}`.",
        ]
    elif first.keys() & {"running", "interrupted"}:
        lines.append(f"`{resume}` waits for the scripts, and takes up their results.")
    elif any(map(is_due, places)):
        return f"A branch's time has come. Go on with `{resume}`."
    elif "sleeping" in first and "own" in run:
        lines.append(
            "There is nothing to do while it sleeps. If it was handed to you, stop here and say so.\n"
            f"If you lead the run: `{program} status {run['run']}` shows what waits now."
        )
    elif "sleeping" in first:
        lines.append(f"`{resume} --wait` waits out the sleep. Or run `{resume}` later.")
    if ticket := first.get("needs_person"):
        lines.append(
            f"Only a person can answer a stop. Ask one to run `{program} resolve {ticket}` in a terminal."
        )
        if "waiting" not in first:
            lines.append(f"`{resume} --wait` waits for their answer.")
    return (
        "\n".join(lines) or "No agent can do these. The application goes on from here."
    )
