"""The cursors of a forked run. The state holds the root, and a table of the others.

A branch is named by its path: the id or the item's index at each fork, joined with `/`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..errors import Refused
from ..model.workflow import DONE, FAIL
from . import returning
from .context import Context
from .heap import Heap, Key
from .state import Binding, Cursor, Frame, State


class Entry(NamedTuple):
    """A row of the table. It repeats what a driver needs to pick a branch without reading it."""

    cursor: Key
    status: str
    ticket: int
    job: str | None
    wake_at: float | None = None

    @property
    def waits(self) -> bool:
        return self.status in ("waiting", "needs_person")


def table_of(state: State, heap: Heap) -> dict[str, Entry]:
    rows = heap.get(state.branches) if state.branches else {}
    return {path: Entry(*row) for path, row in rows.items()}


def leaves(root: Context) -> dict[str, Entry]:
    """The branches that have not forked in turn."""
    table = table_of(root.state, root.heap)
    return {path: each for path, each in table.items() if each.status != "forked"}


def path_of(root: Context, ticket: int) -> str | None:
    rows = leaves(root).items()
    return next(
        (path for path, each in rows if each.waits and each.ticket == ticket), None
    )


def is_within(path: str, outer: str) -> bool:
    return f"{path}/".startswith(f"{outer}/")


class BranchContext(Context):
    """The run as one branch sees it. Its base is the frame of the step that forked."""

    def __init__(self, root: Context, path: str, cursor: Cursor) -> None:
        super().__init__(State(cursor), root.heap, root.load, root.options)
        self.root, self.path = root, path
        self.state, self.events = root.state, root.events
        assert cursor.branch is not None
        self.origin = cursor.branch

    @classmethod
    def of(cls, root: Context, path: str, entry: Entry) -> "BranchContext":
        return cls(root, path, State.from_json(root.heap.get(entry.cursor)).cursor)

    def entry(self) -> Entry:
        cursor = self.cursor
        key = self.heap.put(State(cursor).to_json())
        return Entry(key, cursor.status, cursor.ticket, cursor.job, self.wake_at)

    @property
    def label(self) -> str | int:
        label: str | int = self.origin["label"]
        return label

    @property
    def _is_at_base(self) -> bool:
        return bool(self.cursor.call == self.origin["call"])

    @property
    def caller(self) -> Key | None:
        return None if self._is_at_base else super().caller

    def is_in_force(self, rule: str) -> bool:
        return True  # the first release had no forks

    def log(self, event: str, **details: Any) -> None:
        super().log(event, branch=self.path, **details)

    def go(
        self, target: str, feedback: str = "", waived: list[str] | None = None
    ) -> None:
        if not (self._is_at_base and self.step.branch_of and target in (DONE, FAIL)):
            super().go(target, feedback, waived)
        elif target == FAIL:
            returning.fail(self, feedback, feedback)
        else:
            self.cursor.status, self.cursor.stop = "finished", None

    def fail(self, text: str, whole_text: str) -> None:
        cursor = self.cursor
        cursor.status, cursor.stop, cursor.feedback = "failed", None, whole_text

    def can_go_back_to(self, frame: Frame, binding: Binding) -> bool:
        """Not to before the fork, as its siblings have built on that too."""
        if frame["call"] == self.origin["call"]:
            return bool(binding.get("clock", 0) > self.origin["clock"])
        return frame["call"] in self._own_calls()

    def _own_calls(self) -> Iterator[Key]:
        for frame in self.frames():
            if frame["call"] == self.origin["call"]:
                return
            yield frame["call"]


def root_of(context: Context) -> Context:
    return context.root if isinstance(context, BranchContext) else context


def next_wake(root: Context) -> float | None:
    """When the run is next due, in whichever branch."""
    times = [root.wake_at, *(each.wake_at for each in leaves(root).values())]
    due = min((each for each in times if each is not None), default=None)
    return None if root.state.parked else due


def branch_at(root: Context, path: str) -> BranchContext:
    return BranchContext.of(root, path, table_of(root.state, root.heap)[path])


def holder_of(root: Context, ticket: int) -> Context:
    """The cursor that waits with this ticket."""
    path = path_of(root, ticket)
    place = root if path is None else branch_at(root, path)
    try:
        place.require_ticket(ticket)
    except Refused as refusal:
        if refusal.code != "parked":
            raise
    return place
