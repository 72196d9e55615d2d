"""Forks: the cursors of a run's branches, and the rules by which they begin, end and join.

The state holds the root cursor and a table of the others. Nothing here runs a script: a
branch that needs one is left `running` with no job, and the scheduler has it advanced.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, NotRequired, Protocol, TypedDict, cast

from ..model.workflow import DONE, FAIL, Workflow
from . import calls, failures, undo, worktrees
from .advance import advance
from .callers import step_in
from .context import Context
from .effects import Work
from .heap import Key
from .scheduler import Entry, branch_table
from .state import Binding, Cursor, Frame, State

MOST_AT_ONCE = 64


class Fork(TypedDict, total=False):
    """How far a cursor's fork is."""

    count: int
    width: int  # how many may run at once
    tolerance: int  # how many more may fail
    todo: Key | None  # a linked list of `PendingBranch`
    open: int
    ended: int
    outcomes: Any  # a linked list of `Outcome`, but a plain one beside `asked`
    # Kept apart until the join, so that no branch depends on how fast another was.
    clock: int
    barrier: int
    undoable: int  # how many steps with an undo had begun
    is_undone: bool
    worktrees: int  # its number among the run's forks that have them
    conflict: str  # there once they are merged, and empty if all went well
    again: dict[str, Any]  # the git job that would try a conflict again
    # For a visit that opens an earlier one's fork again: which branches, and a person's answers.
    asked: Sequence[str]
    answers: Mapping[Any, Any]


class BranchOrigin(TypedDict, total=False):
    """Where a branch was forked off."""

    call: Key
    clock: int
    label: str | int  # its step's id, or its item's index
    item: Key
    order: list[int]  # its position at each fork on the way here
    undoable: list[int]  # `Fork.undoable` of each of those
    was_cancelled: bool


class Cursors:
    """A run's cursors during one operation. Only those that it touches are read."""

    def __init__(self, root: Context) -> None:
        self.root = root
        self.table = branch_table(root)
        self.opened: dict[str, BranchContext] = {}

    def open(self, path: str) -> Context:
        if path and path not in self.opened:
            self.opened[path] = BranchContext.of(self.root, path, self.table[path])
            self.opened[path].cursors = self
        return self.opened[path] if path else self.root

    def branches_of(self, parent: Context) -> list[Context]:
        paths = (each for each in self.table if each.rpartition("/")[0] == parent.path)
        return list(map(self.open, paths))

    def settle(self) -> Work[None]:
        """Start each branch that has room, and join each fork that is over."""
        for branch in list(self.opened.values()):
            self._note(branch)
        while parent := self._next_to_move():
            moved = self._start(parent) if _fork_of(parent)["todo"] else join(parent)
            if isinstance(moved, BranchContext):
                yield from advance(moved)
                self._note(moved)
        self.save()

    def save(self) -> None:
        table = self.table | {path: each.entry() for path, each in self.opened.items()}
        self.root.state.branches = self.root.heap.put(table) if table else None

    def _next_to_move(self) -> Context | None:
        """The innermost first, so that what has begun ends before more begins."""
        forked = [path for path, each in self.table.items() if each.status == "forked"]
        # A script that has ended may have failed, so nothing starts until that is known.
        has_room = len(self.table) - len(forked) < MOST_AT_ONCE and not any(
            path in self.table and self.table[path].job
            for path in self.root.uncollected
        )
        for path in (*reversed(forked), *[""] * (self.root.cursor.status == "forked")):
            record = _fork_of(self.open(path))
            can_start = has_room and record["open"] < record["width"]
            if can_start if record["todo"] else not record["open"]:
                return self.open(path)
        return None

    def _start(self, parent: Context) -> "BranchContext":
        record, above = _fork_of(parent), parent.cursor
        row, todo = parent.heap.get(record["todo"] or "")
        start = PendingBranch(*row)
        above.fork = record | {"todo": todo, "open": record["open"] + 1}
        order = [*(above.branch or {}).get("order", ()), start.position]
        cursor = Cursor(
            call=above.call,
            step=above.step,
            values=above.values,
            clock=above.clock,
            barrier=above.barrier,
            worktree=above.worktree,
            # The mark tells the branch's own notices from those that it inherits.
            messages=parent.heap.put([{"fork": above.clock}, above.messages]),
            branch={
                "call": above.call,
                "clock": above.clock,
                "label": start.label,
                "order": order,
                "undoable": [
                    _fork_of(each).get("undoable", 0) for each in parent.lineage()
                ],
            },
        )
        path = f"{parent.path}/{start.label}".lstrip("/")
        branch = self.opened[path] = BranchContext(self.root, path, cursor)
        branch.cursors = self
        cast(Forking, parent.step).start_branch(parent, branch, start)
        if fork := record.get("worktrees"):
            worktrees.start_branch(parent, branch, fork, start.position)
        return branch

    def _note(self, branch: "BranchContext") -> None:
        """Take in where the branch now stands."""
        cursor, path = branch.cursor, branch.path
        if branch.is_open:
            self.table[path] = Entry("", cursor.status, cursor.ticket, cursor.job)
            return
        self.table.pop(path, None)
        del self.opened[path]
        parent, outcome = self.open(path.rpartition("/")[0]), _outcome(branch)
        branch.log("branch-ended", succeeded=outcome["succeeded"])
        undo.hand_up(branch, parent)
        failures.hand_up(branch, parent, branch.label)
        record = _fork_of(parent)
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


class BranchContext(Context):
    """The run as one branch sees it. Its base is the frame of the step that forked."""

    def __init__(self, root: Context, path: str, cursor: Cursor) -> None:
        super().__init__(State(cursor), root.heap, root.load, root.options)
        self._root, self.path = root, path
        self.state, self.events = root.state, root.events
        self.pause_if_slow = root.pause_if_slow
        assert cursor.branch is not None
        self.origin = cursor.branch

    @classmethod
    def of(cls, root: Context, path: str, entry: Entry) -> "BranchContext":
        return cls(root, path, State.from_json(root.heap.get(entry.cursor)).cursor)

    @property
    def root(self) -> Context:
        return self._root

    def is_in_failed_fork(self) -> bool:
        """If this branch is bound to fail, as in a rollback, only siblings that have failed count."""
        *forks, _ = lineage = self.lineage()
        if _is_bound_to_fail(self.cursors, self):
            return any(_fork_of(each)["tolerance"] < 0 for each in forks)
        own = {each.path for each in lineage}
        return any(_cannot_succeed(self.cursors, each, own) for each in forks)

    def all_cursors(self) -> list[Context]:
        others = (path for path in self.cursors.table if path != self.path)
        return [self.root, *map(self.cursors.open, others), self]

    @cached_property
    def cursors(self) -> Cursors:
        return Cursors(self.root)

    def lineage(self) -> list[Context]:
        return [*self.cursors.open(self.path.rpartition("/")[0]).lineage(), self]

    def mark_no_return(self) -> None:
        """It covers this branch, and each cursor above it up to its fork, but no sibling."""
        state, at_forks = self.state, self.origin.get("undoable")
        if not (state.undoable and at_forks and self.patched("own-way-back")):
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

    def log(self, event: str, **details: Any) -> None:
        super().log(event, branch=self.path, **details)

    def go(
        self, target: str, feedback: str = "", waived: list[str] | None = None
    ) -> None:
        if not (self._is_at_base and self.step.branch_of and target in (DONE, FAIL)):
            super().go(target, feedback, waived)
        elif target == FAIL:
            calls.fail(self, feedback, feedback)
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


def _cannot_succeed(
    cursors: Cursors, parent: Context, own: Collection[str] = ()
) -> bool:
    branches = (each for each in cursors.branches_of(parent) if each.path not in own)
    failing = sum(_is_bound_to_fail(cursors, each) for each in branches)
    return bool(failing > _fork_of(parent)["tolerance"])


def _is_bound_to_fail(cursors: Cursors, branch: Context) -> bool:
    """Whether every way on from where the branch stands ends in its failure."""
    assert isinstance(branch, BranchContext)
    cursor, undoing = branch.cursor, branch.cursor.undoing
    # Of the frame in hand: whether its step has failed or will, and whether its call has.
    step_fails = bool(undoing) or (
        cursor.status == "forked" and _cannot_succeed(cursors, branch)
    )
    call_fails = bool(undoing and undoing["then"][0] == "fail")
    for frame in branch.frames(undoing["frame"] if undoing else None):
        step, workflow = step_in(branch, frame), branch.workflow_of(frame)
        step_fails &= not step.collects_failures
        if frame["call"] == branch.origin["call"]:
            return step_fails
        routes = [edge.target for edge in step.edges() if edge.kind == "failure"]
        ways_on = routes if step_fails else [step.id]
        call_fails |= _failing_steps(workflow).issuperset(ways_on)
        step_fails = call_fails and not branch.heap.get(frame["call"])["under"]
        call_fails = False
    return False


@lru_cache(maxsize=128)
def _failing_steps(workflow: Workflow) -> set[str]:
    """The steps from which every way to an end leads to a failed one."""
    before: dict[str, list[str]] = {}
    for step in workflow.steps.values():
        for target in step.targets():
            before.setdefault(target, []).append(step.id)

    def leading_to(ends_badly: bool) -> set[str]:
        ends = (each for each in workflow.steps.values() if each.ends)
        found = [each.id for each in ends if each.ends_badly == ends_badly]
        seen = set(found)
        for name in found:
            found += (new := {*before.get(name, ())} - seen)
            seen |= new
        return seen

    return leading_to(ends_badly=True) - leading_to(ends_badly=False)


def find_branch(root: Context, path: str) -> Context | None:
    cursors = Cursors(root)
    return cursors.open(path) if path in cursors.table else None


def branch_at(root: Context, path: str) -> BranchContext:
    return BranchContext.of(root, path, branch_table(root)[path])


def all_branches(root: Context) -> list[Context]:
    return [BranchContext.of(root, *row) for row in branch_table(root).items()]


class PendingBranch(NamedTuple):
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
    worktree: NotRequired[str]  # the name of the one that it worked in


class Forking(Protocol):
    """A kind of step that forks."""

    def start_branch(
        self, parent: Context, branch: BranchContext, start: PendingBranch
    ) -> None:
        """Put a new cursor, which is at the forking step, where its work begins."""

    def is_enough(self, context: Context, outcomes: list[Outcome]) -> bool:
        """Whether the step succeeds."""

    def join(self, context: Context, outcomes: list[Outcome]) -> None:
        """Go on, now that every branch that began has ended. They are in their order."""


def fork(
    context: Context,
    starts: Sequence[PendingBranch],
    width: int,
    tolerance: int,
    ended: Sequence[Outcome] = (),
) -> Work[None]:
    """Run at most `width` at once, and start no more once over `tolerance` have failed."""
    cursor = context.cursor
    number = None
    if context.step.worktree and not (
        number := (yield from worktrees.begin_fork(context))
    ):
        return
    todo, outcomes = context.write_list(reversed(starts)), context.write_list(ended)
    cursor.status = "forked"
    cursor.fork = {
        "count": len(starts),
        "width": width,
        "tolerance": tolerance,
        "todo": todo,
        "open": 0,
        "ended": 0,
        "outcomes": outcomes,
        "clock": cursor.clock,
        "barrier": cursor.barrier,
        "undoable": context.state.undoable,
    }
    if number:
        cursor.fork["worktrees"] = number
    context.log("forked", count=len(starts))
    if not context.path:  # or else the tree that is advancing this branch sees to it
        yield from Cursors(context).settle()


def settle(branch: Context) -> Work[None]:
    """After a command has moved the branch: start what has room, and join what is over."""
    assert isinstance(branch, BranchContext)
    return branch.cursors.settle()


def save(branch: Context) -> None:
    assert isinstance(branch, BranchContext)
    branch.cursors.save()


def last_words(outcomes: Sequence[Outcome]) -> str:
    """Which branches failed, and why if they said."""
    failed = (each for each in outcomes if not each["succeeded"])
    return "\n".join(
        f"The branch `{each['label']}` failed. {each['error']}".strip()
        for each in failed
    )


def is_joining(context: Context) -> bool:
    """Whether the worktrees of its fork are merged, and only the join is left."""
    return "conflict" in (context.cursor.fork or ())


def _fork_of(context: Context) -> Fork:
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
    outcome = Outcome(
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
    if cursor.worktree:
        outcome["worktree"] = cursor.worktree["name"]
    return outcome


def join(context: Context) -> Context:
    record, cursor = _fork_of(context), context.cursor
    outcomes: list[Outcome] = context.read_list(record["outcomes"])
    outcomes.sort(key=lambda each: each["position"])
    cursor.status, cursor.clock = "running", max(cursor.clock, record["clock"])
    cursor.barrier = max(cursor.barrier, record["barrier"])
    step = cast(Forking, context.step)
    if not (record.get("is_undone") or is_joining(context)):
        if any(each["was_answered"] for each in outcomes):
            cursor.messages, cursor.streak = None, 0
        context.log("joined", failed=sum(not each["succeeded"] for each in outcomes))
        if "worktrees" in record:  # the step's `run` comes back here after the merge
            worktrees.ask_for_merge(context, outcomes)
            return context
    conflict, route = record.get("conflict"), context.step.goto_on_conflict
    takes_route = conflict and step.is_enough(context, outcomes)
    if conflict and takes_route and route is None:
        worktrees.stop_at_conflict(context, conflict)
        return context
    if outcomes and cursor.undos and not step.is_enough(context, outcomes):
        cursor.fork = record | {"is_undone": True}
        if undo.begin(context, min(each["began"] for each in outcomes), ["join"]):
            return context
    if conflict and not takes_route:
        context.say(conflict)
    step.join(context, outcomes)
    if conflict and takes_route and route:
        worktrees.go_to_conflict_step(context, route, conflict)
    return context
