"""Which visits of steps an event ends, worked out from the log alone.

The log is read backwards, and no further than to the start of the visits in question.
"""

from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from statemark.engine.state import Event
from statemark.runner.listeners import Heard

_ABORTS = ("aborting", "aborted")
_LEAVING = ("returned", "finished", "failed", "branch-ended", "undone", "back")
_MAY_END = (*_LEAVING, *_ABORTS, "visit", "exhausted", "stopped", "expired", "passed")
_FAULTS = ("error", "outcome-unknown", "undo-failed")


class Visit(NamedTuple):
    start: Event
    events: list[Event]  # its own, oldest first: not those of its callees or branches

    @property
    def failure(self) -> str | None:
        """The event by which it failed, unless a later attempt made up for that."""
        cause = None
        for event in self.events:
            if (has_failed := _has_failed(event)) is not None:
                cause = (cause or event["event"]) if has_failed else None
        # Undos come between a failed end and the event that says so.
        if self.start["kind"] == "finish" and not cause:
            names = {each["event"] for each in self.events}
            return None if names & {"finished", "returned"} else "failed"
        return cause


def ended_by(event: Heard) -> Iterator[Visit]:
    """Yield the visits that an event ends, the innermost first."""
    name, branch = event["event"], event.get("branch", "")
    if name not in _MAY_END:
        return
    if name in _ABORTS or (name == "back" and not branch):
        for path in _open_branches(event):
            yield from _cut_off(_course(event, path), event)
    if name in _ABORTS:
        yield from _cut_off(_course(event, ""), event)
    elif name == "back":
        dropped = takewhile(lambda e: e["clock"] >= event["to"], _course(event, branch))
        yield from _cut_off(dropped, event)
    # An item of a `for_each` has no step but its callee's, and its fork may be far back.
    elif not (name == "branch-ended" and branch.rpartition("/")[2].isdigit()):
        for visit in filter(None, islice(_stack(_course(event, branch)), 1)):
            if _is_of_next_step(event, visit.start):
                yield visit
            elif _leaves(event, visit.start):
                yield Visit(visit.start, [*visit.events, event])


def _cut_off(course: Iterator[Event], by: Event) -> Iterator[Visit]:
    for visit in filter(None, _stack(course)):
        yield Visit(visit.start, [*visit.events, by])


def _is_of_next_step(event: Event, start: Event) -> bool:
    """Whether an event belongs to the step after this visit.

    A run may be turned away from a step, or stop before it, and so log no visit.
    """
    if event["event"] == "stopped":
        return any(event[key] != start[key] for key in ("workflow", "step"))
    return event["event"] in ("visit", "exhausted")


def _leaves(event: Event, start: Event) -> bool:
    """Whether an event ends this visit before the next one begins.

    After a deadline or a person's answer, going on may be left to a later `resume`.
    """
    if event["event"] == "expired":
        return event["target"] is not None
    if event["event"] == "passed":
        return bool(start["kind"] == "ask_human")
    return event["event"] in _LEAVING


def _course(event: Heard, branch: str) -> Iterator[Event]:
    """One branch's events, newest first, without those that it has gone back over."""
    parent, gone_from = branch.rpartition("/")[0], None
    for each in event.earlier():
        name, path = each["event"], each.get("branch", "")
        if branch and (name, path) == ("forked", parent):
            return
        if gone_from is not None and each["clock"] >= gone_from:
            continue
        if name in _ABORTS:
            return
        if path == branch:
            gone_from = each["to"] if name == "back" else None
            yield each


def _stack(course: Iterator[Event]) -> Iterator[Visit | None]:
    """For each call that has not returned, innermost first, the visit that is under way."""
    own: list[Event] = []
    depth, is_settled = 0, False  # `depth` counts the returned calls around an event
    for event in course:
        name = event["event"]
        if name == "called" and not depth:
            if not is_settled:
                yield None
            own, is_settled = [event], False
            continue
        depth -= name == "called"
        is_own = not (depth or is_settled)
        depth += name == "returned"
        if is_own and name in ("visit", "back"):
            is_settled = True
            is_open = name == "visit" and not _has_ended(event, own)
            yield Visit(event, own[::-1]) if is_open else None
        elif is_own:
            own.append(event)


def _has_ended(start: Event, own: list[Event]) -> bool:
    """Whether a visit's own events end it. A `returned` among them is that of its callee."""
    return any(
        _is_of_next_step(each, start) or _leaves(each, start)
        for each in own
        if each["event"] != "returned"
    )


def _open_branches(event: Heard) -> list[str]:
    """List the open branches, each before the branch that it forked from."""
    newest: dict[str, str] = {}
    for each in event.earlier():
        name, path = each["event"], each.get("branch")
        if name in _ABORTS or (not path and name in ("forked", "joined", "visit")):
            break
        if path:
            newest.setdefault(path, name)
        elif name == "back":
            break
    still_open = (path for path, name in newest.items() if name != "branch-ended")
    return sorted(still_open, reverse=True)


def _has_failed(event: Event) -> bool | None:
    """Whether an event shows a failure, or None if it says nothing either way."""
    match event["event"]:
        case "script":
            return bool(event["code"] or event["timed_out"])
        case "function" | "returned":
            return not event["succeeded"]
        case "branch-ended":
            return not event["succeeded"] or None
        case "joined":
            return bool(event["failed"])
        case "stopped":
            return event["reason"] in _FAULTS or None
        case "answer" | "passed" | "undone":
            return False
        case "rejected" | "expired" | "lost" | "bad-outputs" | "failed":
            return True
    return event["event"] in _ABORTS or None
