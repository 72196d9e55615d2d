"""Times, sleeps and deadlines as text."""

import time
from datetime import datetime
from typing import Any

from statemark.errors import count
from statemark.model.durations import LONG_UNITS


def date_and_time(at: float) -> str:
    try:
        return datetime.fromtimestamp(at).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
    except (ValueError, OverflowError, OSError):
        return "after the year 9999"


def span(seconds: float) -> str:
    unit = next(
        (each for each, size in LONG_UNITS.items() if seconds >= 2 * size), None
    )
    return count(round(seconds / LONG_UNITS.get(unit or "", 1)), unit or "second")


def moment(at: float) -> str:
    """Format a time with how far off it is, as an agent has no clock."""
    left = at - time.time()
    distance = f"in {span(left)}" if left > 0 else f"{span(-left)} ago"
    return f"{date_and_time(at)} ({distance})"


def is_due(place: dict[str, Any]) -> bool:
    """Whether the time of a run's JSON, or of a branch in it, has come."""
    return bool(place.get("wake_at") and place["wake_at"] <= time.time())


def timing(place: dict[str, Any]) -> str:
    """Describe a sleep or a deadline in a few words, for a list."""
    if place.get("event") and not is_due(place):
        until = f" until {moment(place['wake_at'])}" if place["wake_at"] else ""
        return f"waits for the event `{place['event']['name']}`{until}"
    if not place.get("wake_at"):
        return ""
    if place["status"] == "sleeping":
        when = moment(place["wake_at"])
        return f"due since {when}" if is_due(place) else f"sleeps until {when}"
    if place["status"] in ("waiting", "needs_person"):
        when = moment(place["wake_at"])
        return f"expired {when}" if is_due(place) else f"answer by {when}"
    return ""


def timed_advice(run: dict[str, Any], program: str, usual: str) -> str:
    """Return the advice for a run that sleeps or has a deadline, and otherwise the `usual`."""
    if (event := run.get("event")) and run["status"] == "sleeping" and not is_due(run):
        values = "".join(f" {name}=…" for name in event["outputs"])
        send = f"{program} send {run['run']} {event['name']}{values}"
        return (
            f"It {timing(run)}, and there is nothing to do before that.\n"
            f"Whoever knows that it has happened sends it, with `{send}`."
        )
    if not run.get("wake_at"):
        return usual
    when, resume = moment(run["wake_at"]), f"{program} resume {run['run']}"
    if run["status"] == "sleeping":
        if is_due(run):
            return f"It has been due since {when}. Go on with `{resume}`."
        return (
            f"It sleeps until {when}, and there is nothing to do before then.\n"
            f"`{resume} --wait` waits for that and goes on. Or run `{resume}` later."
        )
    if run["status"] not in ("waiting", "needs_person"):
        return usual
    if is_due(run):
        return f"Its deadline was {when}, so it takes no answer. Go on with `{resume}`."
    return f"Its deadline is {when}. A later answer is refused.\n{usual}".strip()
