"""Where a forked run stands."""

from collections.abc import Collection, Mapping
from typing import Any

from .context import Context
from .forks import BranchContext, branch_at
from .heap import Key
from .scheduler import Entry, IsActive, is_within, leaves, next_wake, status
from .view import brief_of, event_of, place_of, short_value, view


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


def _item(branch: BranchContext) -> Key | None:
    """Its own, or that of the nearest item that it is within."""
    while "item" not in branch.origin and "/" in branch.path:
        branch = branch_at(branch.root, branch.path.rpartition("/")[0])
    return branch.origin.get("item")


def _brief(root: Context, new_tickets: Collection[int]) -> str:
    """For whoever leads the run, unless they have had it with a step before the fork."""
    given = (root.state.briefed.get(name) for name, _ in root.call["stack"])
    is_due = not new_tickets or any(each in new_tickets for each in given)
    return brief_of(root, first_showing=False) if is_due else ""


def _naming(branch: BranchContext) -> dict[str, Any]:
    item = _item(branch)
    return {
        "branch": branch.label,
        "path": branch.path,
        "item": item and short_value(branch.heap, item),
        "step": branch.cursor.step,
        "title": branch.step.title,
        "wake_at": branch.wake_at,
        "event": event_of(branch),
    }


def fork_view(
    root: Context, is_active: IsActive, focus: str | None, new_tickets: Collection[int]
) -> dict[str, Any]:
    """`new_tickets` are those that nobody has been shown yet."""
    places, record, entries = open_places(root), root.cursor.fork or {}, leaves(root)
    own = (each for each in places if focus and is_within(each.path, focus))
    place = next(own, places[0] if places else root)
    busy = {path: each for path, each in entries.items() if not each.waits}
    return view(place, status(root, is_active), place.cursor.ticket in new_tickets) | {
        "wake_at": next_wake(root),
        "open": [
            place_of(each, each.cursor.ticket in new_tickets) | _naming(each)
            for each in places
        ],
        "fork": {
            "workflow": root.workflow.name,
            "step": root.cursor.step,
            "title": root.step.title,
            "brief": _brief(root, new_tickets),
            "messages": root.messages,
            "failures": root.failures,
            "count": record["count"],
            "ended": record["ended"],
            "at_work": [
                _naming(each) | {"status": busy[each.path].shown_status(is_active)}
                for each in _in_order(root, busy)
            ],
        },
    }
