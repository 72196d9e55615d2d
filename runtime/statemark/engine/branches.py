"""The cursors of a forked run. The state holds the root, and a table of the others.

A branch is named by its path: the id or the item's index at each fork, joined with `/`.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from ..errors import Refused
from ..model.workflow import DONE, FAIL
from . import returning
from .context import Context
from .heap import Heap, Key
from .kind import step_in
from .state import Binding, Cursor, Frame, State

# Every history that has a fork was recorded under the other rules.
_RULES_SINCE_FORKS = {
    "failed-fork",
    "lost-calls",
    "own-way-back",
    "question-files",
    "streak-by-item",
}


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


class Cursors:
    """A run's cursors during one operation. Only those that it touches are read."""

    def __init__(self, root: Context) -> None:
        self.root = root
        self.table = table_of(root.state, root.heap)
        self.opened: dict[str, BranchContext] = {}

    def open(self, path: str) -> Context:
        if path and path not in self.opened:
            self.opened[path] = BranchContext.of(self.root, path, self.table[path])
            self.opened[path].cursors = self
        return self.opened[path] if path else self.root

    def branches_of(self, parent: Context) -> list[Context]:
        paths = (each for each in self.table if each.rpartition("/")[0] == parent.path)
        return list(map(self.open, paths))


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

    @cached_property
    def cursors(self) -> Cursors:
        return Cursors(self.root)

    def lineage(self) -> list[Context]:
        return [*self.cursors.open(self.path.rpartition("/")[0]).lineage(), self]

    def mark_no_return(self) -> None:
        """It covers this branch, and each cursor above it up to its fork, but no sibling."""
        state, at_forks = self.state, self.origin.get("undoable")
        if not (state.undoable and at_forks and self.is_in_force("own-way-back")):
            super().mark_no_return()
            return
        paths = [each.path for each in self.lineage()]
        marks = dict(zip(paths, [*at_forks, state.undoable], strict=False))
        state.no_return = max(state.no_return, marks.pop(""))
        state.no_return_in = state.no_return_in | {
            path: max(mark, state.no_return_in.get(path, 0))
            for path, mark in marks.items()
        }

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
        return rule not in _RULES_SINCE_FORKS or self.root.is_in_force(rule)

    def pause_if_slow(self) -> Iterable[tuple[Any, ...]]:
        return self.root.pause_if_slow()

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


def is_in_failed_fork(branch: Context) -> bool:
    """Whether a fork above the branch can no longer succeed."""
    assert isinstance(branch, BranchContext)
    forks = branch.lineage()[:-1]
    return any(_cannot_succeed(branch.cursors, each) for each in forks)


def _cannot_succeed(cursors: Cursors, parent: Context) -> bool:
    assert parent.cursor.fork is not None
    failing = (_is_bound_to_fail(cursors, each) for each in cursors.branches_of(parent))
    return bool(sum(failing) > parent.cursor.fork["tolerance"])


def _is_bound_to_fail(cursors: Cursors, branch: Context) -> bool:
    """Whether it only waits for undos or for branches, and no route will catch its failure."""
    assert isinstance(branch, BranchContext)
    cursor, undoing = branch.cursor, branch.cursor.undoing
    if not undoing and not (
        cursor.status == "forked" and _cannot_succeed(cursors, branch)
    ):
        return False
    has_ended_call = bool(undoing and undoing["then"][0] == "fail")
    for depth, frame in enumerate(branch.frames(undoing["frame"] if undoing else None)):
        step, workflow = step_in(branch, frame), branch.workflow_of(frame)
        if frame["call"] == branch.origin["call"]:
            return not step.collects_failures
        is_caught = step.collects_failures or any(
            edge.kind == "failure" and not workflow.steps[edge.target].ends_badly
            for edge in step.edges()
        )
        if branch.heap.get(frame["call"])["under"] or (
            is_caught and (depth or not has_ended_call)
        ):
            return False
    return False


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
