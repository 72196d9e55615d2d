"""Where a forked run stands."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from .branches import BranchContext, Entry, is_within, leaves
from .context import Context
from .events import brief
from .view import place_of, view

_FIRST_TO_LAST = ("waiting", "running", "interrupted", "needs_person")
IsActive = Callable[[str | None], bool]  # whether anything is at work on this job


def _status(entry: Entry, is_active: IsActive) -> str:
    is_idle = entry.status == "running" and not is_active(entry.job)
    return "interrupted" if is_idle else entry.status


def status_of(root: Context, is_active: IsActive) -> str:
    if root.state.parked:
        return "parked"
    entries = leaves(root).values()
    if any(each.status == "waiting" for each in entries):  # with no look at any job
        return "waiting"
    return min((_status(each, is_active) for each in entries), key=_FIRST_TO_LAST.index)


def _in_order(root: Context, entries: Mapping[str, Entry]) -> list[BranchContext]:
    """The agent's come first, so that a loop on `status` and `step` finds them."""
    branches = (BranchContext.of(root, *each) for each in entries.items())
    return sorted(
        branches,
        key=lambda each: (
            each.cursor.status != "waiting",
            each.step.is_function,
            each.origin["order"],
        ),
    )


def open_places(root: Context, within: str | None = None) -> list[BranchContext]:
    waiting = {
        path: each
        for path, each in leaves(root).items()
        if each.waits and (within is None or is_within(path, within))
    }
    return _in_order(root, waiting)


def shown(root: Context, focus: str | None) -> Context:
    """The branch that was last answered if it still waits, or else the first that does."""
    return next(iter((focus and open_places(root, focus)) or open_places(root)), root)


def _naming(branch: BranchContext) -> dict[str, Any]:
    item = branch.origin.get("item")
    return {
        "branch": branch.label,
        "path": branch.path,
        "item": item and brief(branch.heap, item),
        "title": branch.step.title,
    }


def fork_view(
    root: Context, is_active: IsActive, focus: str | None, new_tickets: Collection[int]
) -> dict[str, Any]:
    """`new_tickets` are those that nobody has been shown yet."""
    place, record, entries = shown(root, focus), root.cursor.fork or {}, leaves(root)
    busy = {path: each for path, each in entries.items() if not each.waits}
    return view(place, True, place.cursor.ticket in new_tickets) | {
        "status": status_of(root, is_active),
        "open": [
            place_of(each, each.cursor.ticket in new_tickets) | _naming(each)
            for each in open_places(root)
        ],
        "fork": {
            "workflow": root.workflow.name,
            "step": root.cursor.step,
            "title": root.step.title,
            "count": record["count"],
            "ended": record["ended"],
            "at_work": [
                _naming(each) | {"status": _status(busy[each.path], is_active)}
                for each in _in_order(root, busy)
            ],
        },
    }
