"""Forking and joining, and applying an operation to one branch.

Nothing here runs a script. A branch that needs one is left `running` with no job, as after
an interruption, and a driver takes it up with `claim`.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NotRequired, Protocol, TypedDict, cast

from ..errors import Refused
from . import tolerated, undoing
from .advancing import advance
from .branches import BranchContext, Cursors, Entry, path_of
from .context import Context
from .effects import Execute, Work
from .heap import Key
from .state import Cursor, Frame

MOST_AT_ONCE = 64


class Start(NamedTuple):
    """A branch that is yet to begin."""

    position: int
    label: str | int  # its step's id, or its item's index
    item: Any = None


class Outcome(TypedDict):
    """How a branch ended."""

    position: int
    label: str | int
    succeeded: bool
    error: str
    frame: Frame
    began: int  # the clock at the fork
    has_acted: bool  # it did what no retry may go back past
    was_answered: bool
    was_cancelled: NotRequired[bool]  # another's failure ended it
    notices: list[dict[str, Any]]


class Forking(Protocol):
    """A kind of step that forks."""

    def start_branch(
        self, parent: Context, branch: BranchContext, start: Start
    ) -> None:
        """Put a new cursor, which is at the forking step, where its work begins."""

    def is_enough(self, context: Context, outcomes: list[Outcome]) -> bool:
        """Whether the step succeeds."""

    def join(self, context: Context, outcomes: list[Outcome]) -> None:
        """Go on, now that every branch that began has ended. They are in their order."""


def fork(
    context: Context,
    starts: Sequence[Start],
    width: int,
    tolerance: int,
    ended: Sequence[Outcome] = (),
) -> Work[None]:
    """Run at most `width` at once, and start no more once over `tolerance` have failed."""
    heap, cursor = context.heap, context.cursor
    todo = outcomes = None
    for start in reversed(starts):
        todo = heap.put([start, todo])
    for outcome in ended:
        outcomes = heap.put([outcome, outcomes])
    cursor.status = "forked"
    cursor.fork = {
        "count": len(starts),
        "width": width,
        "tolerance": tolerance,
        "todo": todo,
        "open": 0,
        "ended": 0,
        "outcomes": outcomes,
        # Kept apart until the join, so that no branch depends on how fast another was.
        "clock": cursor.clock,
        "barrier": cursor.barrier,
        "undoable": context.state.undoable,
    }
    context.log("forked", count=len(starts))
    if not context.path:  # or else the tree that is advancing this branch sees to it
        yield from _Tree(context).settle()


def at_branch(
    root: Context, path: str, operation: Callable[..., Work[Any]], *arguments: Any
) -> Work[Any]:
    """Apply the operation to the branch, if it is still there, and go on from a last join."""
    tree = _Tree(root)
    if path not in tree.table:
        return None
    value = yield from operation(tree.open(path), *arguments)
    if not root.state.branches:  # a person has answered `abort`
        return value
    yield from tree.settle()
    if not (
        root.state.parked or is_only_recorded(arguments) or isinstance(value, Refused)
    ):
        yield from advance(root)
    return value


def at_ticket(
    root: Context, ticket: int, operation: Callable[..., Work[Any]], *arguments: Any
) -> Work[Any]:
    path = path_of(root, ticket)
    if path is None:
        root.require_ticket(ticket)  # which refuses, as the root does not wait
    return (yield from at_branch(root, path or "", operation, ticket, *arguments))


def is_only_recorded(arguments: Sequence[object]) -> bool:
    """Whether they hold a person's answer that leaves going on to `resume`."""
    return any(getattr(each, "record_only", False) for each in arguments)


def claim(
    branch: Context, prepare: Callable[[Execute, Context], str | None]
) -> Work[Execute | None]:
    """Go on to the branch's next script, and record the job that `prepare` names for it."""
    if not branch.state.parked:
        yield from advance(branch)
    if branch.due:
        branch.cursor.job = prepare(branch.due, branch)
    return branch.due if branch.cursor.job else None


def last_words(outcomes: Sequence[Outcome]) -> str:
    """Which branches failed, and why if they said."""
    failed = (each for each in outcomes if not each["succeeded"])
    return "\n".join(
        f"The branch `{each['label']}` failed. {each['error']}".strip()
        for each in failed
    )


class _Tree(Cursors):
    """The cursors, and the rules by which branches begin and end."""

    def settle(self) -> Work[None]:
        """Start each branch that has room, and join each fork that is over."""
        for branch in list(self.opened.values()):
            self._note(branch)
        while parent := self._next_to_move():
            moved = self._start(parent) if _record(parent)["todo"] else join(parent)
            if isinstance(moved, BranchContext):
                yield from advance(moved)
                self._note(moved)
        table = self.table | {path: each.entry() for path, each in self.opened.items()}
        self.root.state.branches = self.root.heap.put(table) if table else None

    def _next_to_move(self) -> Context | None:
        """The innermost first, so that what has begun ends before more begins."""
        forked = [path for path, each in self.table.items() if each.status == "forked"]
        # A script that has ended may have failed, so nothing starts until that is known.
        has_room = len(self.table) - len(forked) < MOST_AT_ONCE and not any(
            path in self.table and self.table[path].job for path in self.root.unheard
        )
        for path in (*reversed(forked), *[""] * (self.root.cursor.status == "forked")):
            record = _record(self.open(path))
            can_start = has_room and record["open"] < record["width"]
            if can_start if record["todo"] else not record["open"]:
                return self.open(path)
        return None

    def _start(self, parent: Context) -> BranchContext:
        record, above = _record(parent), parent.cursor
        row, todo = parent.heap.get(record["todo"])
        start = Start(*row)
        above.fork = record | {"todo": todo, "open": record["open"] + 1}
        order = [*(above.branch or {}).get("order", ()), start.position]
        cursor = Cursor(
            call=above.call,
            step=above.step,
            values=above.values,
            clock=above.clock,
            barrier=above.barrier,
            # The mark tells the branch's own notices from those that it inherits.
            messages=parent.heap.put([{"fork": above.clock}, above.messages]),
            branch={
                "call": above.call,
                "clock": above.clock,
                "label": start.label,
                "order": order,
                # How many steps with an undo had begun, at each fork on the way here.
                "undoable": [
                    _record(each).get("undoable", 0) for each in parent.lineage()
                ],
            },
        )
        path = f"{parent.path}/{start.label}".lstrip("/")
        branch = self.opened[path] = BranchContext(self.root, path, cursor)
        branch.cursors = self
        cast(Forking, parent.step).start_branch(parent, branch, start)
        return branch

    def _note(self, branch: BranchContext) -> None:
        """Take in where the branch now stands."""
        cursor, path = branch.cursor, branch.path
        if branch.is_open:
            self.table[path] = Entry("", cursor.status, cursor.ticket, cursor.job)
            return
        self.table.pop(path, None)
        del self.opened[path]
        parent, outcome = self.open(path.rpartition("/")[0]), _outcome(branch)
        branch.log("branch-ended", succeeded=outcome["succeeded"])
        undoing.hand_up(branch, parent)
        tolerated.hand_up(branch, parent, branch.label)
        record = _record(parent)
        tolerance = record["tolerance"] - (not outcome["succeeded"])
        parent.cursor.fork = record | {
            "tolerance": tolerance,
            "todo": record["todo"] if tolerance >= 0 else None,
            "open": record["open"] - 1,
            "ended": record["ended"] + 1,
            "outcomes": parent.heap.put([outcome, record["outcomes"]]),
            "clock": max(record["clock"], cursor.clock),
            "barrier": max(record["barrier"], cursor.barrier),
        }


def _record(context: Context) -> dict[str, Any]:
    assert context.cursor.fork is not None
    return context.cursor.fork


def _outcome(branch: BranchContext) -> Outcome:
    cursor, notices = branch.cursor, []
    key: Key | None = cursor.messages
    while key is not None:
        notice, earlier = branch.heap.get(key)
        if "fork" in notice:
            break
        notices.append(notice)
        key = earlier
    return Outcome(
        position=branch.origin["order"][-1],
        label=branch.label,
        succeeded=cursor.status == "finished",
        error=cursor.feedback if cursor.status == "failed" else "",
        frame=cursor.frame(),
        began=branch.origin["clock"],
        has_acted=cursor.barrier > branch.origin["clock"],
        was_answered=key
        is None,  # an answer clears the notices, and the mark with them
        was_cancelled="was_cancelled" in (cursor.branch or ()),
        notices=notices[::-1],
    )


def join(context: Context) -> Context:
    record, cursor = _record(context), context.cursor
    outcomes: list[Outcome] = context.unlink(record["outcomes"])
    outcomes.sort(key=lambda each: each["position"])
    cursor.status, cursor.clock = "running", max(cursor.clock, record["clock"])
    cursor.barrier = max(cursor.barrier, record["barrier"])
    step = cast(Forking, context.step)
    if not record.get("is_undone"):
        if any(each["was_answered"] for each in outcomes):
            cursor.messages, cursor.streak = None, 0
        context.log("joined", failed=sum(not each["succeeded"] for each in outcomes))
    if outcomes and cursor.undos and not step.is_enough(context, outcomes):
        cursor.fork = record | {"is_undone": True}
        if undoing.begin(context, min(each["began"] for each in outcomes), ["join"]):
            return context
    step.join(context, outcomes)
    return context
