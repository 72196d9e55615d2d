"""What a run repeats of itself in its workflow's memo, so that a listing needs no worker.

Each write is recorded in the history, so this code is replayed: see `patches`.
"""

import json
from collections.abc import Callable
from typing import Any

from statemark.engine.context import Context
from statemark.engine.forks import branch_at
from statemark.engine.heap import Key, length
from statemark.engine.scheduler import branch_table
from statemark.engine.state import Event
from statemark.engine.view import cut
from statemark.store.search import LONGEST_INPUT
from temporalio import workflow

_INPUT_BYTES = 20_000  # Temporal Cloud allows a whole memo 40 KB


def first_memo(name: str) -> dict[str, Any]:
    """The memo until a worker has taken the run. Only a run that began with a memo keeps one."""
    return {"workflow": name, "standing": {"status": "running", "steps": [""]}}


def steps_of(root: Context) -> list[str]:
    """The run's own step, and then those of its branches."""
    paths = branch_table(root)
    steps = {branch_at(root, path).cursor.step for path in paths}
    return [root.cursor.step, *sorted(steps)]


def last_change(log: list[Event]) -> float:
    return float(next(e["at"] for e in reversed(log) if e["event"] != "refused"))


def inputs_of(root: Context) -> dict[str, Key]:
    *_, bottom = root.frames()
    bindings = root.heap.get(root.heap.get(bottom["call"])["inputs"])
    return {name: each["value"] for name, each in bindings.items()}


def listed_inputs(root: Context) -> dict[str, Any]:
    """The inputs for a listing: the shortest whole, as far as there is room, and the others cut."""
    heap, keys, room = root.heap, inputs_of(root), _INPUT_BYTES
    listed = {name: cut(heap.text(key), key) for name, key in keys.items()}
    for name, key in sorted(keys.items(), key=lambda each: length(each[1])):
        if length(key) <= LONGEST_INPUT:
            room -= len(json.dumps(value := heap.get(key)))
            if room >= 0:
                listed[name] = value
    return listed


class Memo:
    """Writes one run's memo. `look` gives the run as it was last committed, and its status."""

    def __init__(
        self, log: list[Event], look: Callable[[], tuple[Context, str]]
    ) -> None:
        self.log, self.look = log, look
        self.is_kept = "standing" in workflow.memo()
        self._written: object = None

    def write(self, moves: int) -> None:
        """Update the memo before the run waits. What the run logs must not decide whether to write."""
        if not self.is_kept:
            return
        root, status = self.look()
        steps = steps_of(root)
        if self._written == (moves, status, steps):
            return
        self._written = moves, status, steps
        standing = {"status": status, "steps": steps, "updated": last_change(self.log)}
        news: dict[str, Any] = {"standing": standing}
        if "inputs" not in workflow.memo():
            news |= {"workflow": self.log[0]["workflow"], "inputs": listed_inputs(root)}
        workflow.upsert_memo(news)

    def write_refusal(self) -> None:
        if self.is_kept:
            workflow.upsert_memo({"refused": True})

    def carried(self) -> dict[str, Any] | None:
        """The memo for continuing as new, with the time at which the run first started."""
        started = workflow.info().workflow_start_time.timestamp()
        return {"started": started, **workflow.memo()} if self.is_kept else None
