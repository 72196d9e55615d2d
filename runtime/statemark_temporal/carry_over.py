"""What a run keeps of its heap and its log when it continues as new, or sends to a client."""

import re
from collections import Counter

from statemark import Refused
from statemark.engine.heap import Heap, Key, LongText, length
from statemark.engine.state import Event, State

FORMAT = 3
_KEY = re.compile(r'("before":")?([tj]\d+:[0-9a-f]{32})')
# Each value points at the values before it, and so on back to the start. A gate's retry
# or a person's correction follows that chain one link for each time that it goes back.
_LINKS_KEPT = 20
_MOST_EVENTS = 20_000
_ROUTINE = (
    "visit",
    "answer",
    "set",
    "script",
    "passed",
    "called",
    "returned",
    "refused",
    "forked",
    "branch-ended",
    "joined",
    "sleeping",
    "woke",
    "received",
    "took",
)
_POLL = ("woke", "script", "sleeping")
_POLLS_KEPT = 10
_SMALL = 2000  # characters


class DroppedEntries:
    """The backing of a heap that has dropped its distant past. Asking it for an entry is refused."""

    def blob(self, key: Key) -> LongText:
        raise Refused(
            "forgotten", "That goes further back than a run on Temporal remembers."
        )


def live_entries(state: State, heap: Heap, links: int = _LINKS_KEPT) -> dict[Key, str]:
    """The part of the heap that the run can still reach."""
    live: dict[Key, str] = {}
    level = [match[2] for match in _KEY.finditer(repr(state.to_json()))]
    for _ in range(links):
        earlier: list[Key] = []
        while level:
            key = level.pop()
            if key in heap.entries and key not in live:
                live[key] = heap.text(key)
                for is_link, inner in _KEY.findall(live[key]) if key[0] == "j" else ():
                    (earlier if is_link else level).append(inner)
        level = earlier
    return live


def small_entries(state: State, heap: Heap) -> dict[Key, str]:
    """What is worth sending along with the state, to save a client a query for each."""
    # A fork's record leads to all of its items, and a client reads none of them.
    bare = State.from_json(state.to_json() | {"fork": None})
    live = live_entries(bare, heap, links=1)
    small = [(key, text) for key, text in live.items() if len(text) < _SMALL]
    if not state.branches:
        return dict(small[:200])
    return dict(small[:500]) | {state.branches: heap.text(state.branches)}


def entries_from(key: Key, heap: Heap, room: int) -> dict[Key, str]:
    """The small entries that a key leads to, so that a linked list takes no query for each link."""
    found: dict[Key, str] = {}
    todo = [key]
    while todo and room > 0:
        key = todo.pop()
        if key in heap.entries and key not in found and length(key) < _SMALL:
            found[key] = heap.text(key)
            room -= len(key) + length(key)
            todo += [inner for _, inner in _KEY.findall(found[key])]
    return found


def _with_few_polls(log: list[Event]) -> list[Event]:
    """The log with only the last polls of each wait, which may go on for weeks."""
    later = Counter[tuple[str | None, int]]()  # by visit, the sleeps after this event
    kept = []
    for event in reversed(log):
        visit = event.get("branch"), event["clock"]
        later[visit] += event["event"] == "sleeping"
        if event["event"] not in _POLL or later[visit] <= _POLLS_KEPT:
            kept.append(event)
    return kept[::-1]


def trimmed(log: list[Event]) -> list[Event]:
    """The recent events, and of the older ones all that are about mistakes, stops and people."""
    log = _with_few_polls(log)
    old, recent = log[:-_MOST_EVENTS], log[-_MOST_EVENTS:]
    return [
        event
        for index, event in enumerate(old)
        if event["event"] not in _ROUTINE or not index
    ] + recent
