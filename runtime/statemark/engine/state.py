"""All that a run remembers. It is plain JSON, and small: large things are heap keys.

A field's name is also its name in stores, snapshots and Temporal's histories.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, NotRequired, Self, TypedDict

from ..errors import listing
from .heap import Key

if TYPE_CHECKING:
    from .forks import BranchOrigin, Fork
    from .undo import Undoing

NO_VALUES: Key = "J{}"
MAX_DEPTH = 1000

Event = dict[str, Any]
Status = Literal[
    "running",
    "waiting",
    "needs_person",
    "sleeping",
    "forked",
    "finished",
    "failed",
    "aborted",
]
ENDED = ("finished", "failed", "aborted")


class Pin(TypedDict):
    """A workflow as a run accepted it. `program` maps it and its callees to modules."""

    name: str
    file: str
    program: Key
    steps: NotRequired[str]  # as in `Linked`
    in_worktree: NotRequired[bool]  # so the project's file is no version of it
    step: NotRequired[str]  # the only one that it does, for an item of its `for_each`


class Binding(TypedDict, total=False):
    """A value, and where it came from."""

    value: Key
    raw: bool  # a script's saved output, whose final line ends expressions don't see
    pins: dict[str, Pin]  # for each `workflow` value inside it
    hashes: dict[str, str]  # for each `path` inside it, as it was when last checked
    step: str  # absent for an input
    to: str  # where that step went next
    visit: int  # the clock when that step was entered
    clock: int  # the clock when it set the value: later than `visit` for a call
    before: Key  # the values that the step began with
    join: Key  # for a branch's value: how its siblings ended


class Activation(TypedDict):
    """One call of a workflow. It never changes while the call lasts."""

    id: int  # the clock when it began
    workflow: Pin
    inputs: Key
    caller: Key | None  # a Frame
    stack: list[tuple[str, int]]  # the names on the stack, with how often each repeats
    progress: str  # "17/300" inside a `for_each`
    under: bool  # pushed by `start --under`, not by a `call` step


class LoopNotes(TypedDict):
    """The notes of a `for_each` whose items run in a row."""

    incoming: Key  # a list, which each item is shown
    outgoing: Key | None  # a linked list of what the items left for the step after
    tickets: int  # how many the run had issued when the present item began


class Loop(TypedDict):
    """How far a `for_each` is. `results` is a linked list, newest first."""

    left: NotRequired[Key | None]  # a linked list of the items from `index` on
    items: NotRequired[Key]  # format 1 had the whole list instead
    count: int
    index: int
    results: Key | None
    visit: int
    streak: NotRequired[int]  # the cursor's, when the loop began
    feedback: NotRequired[str]  # for each item of a step's own `for_each`
    notes: NotRequired[LoopNotes]
    alone: NotRequired[bool]  # the item at `index` is all that this branch runs


class Frame(TypedDict):
    """A call, and its place."""

    call: Key
    step: str
    values: Key
    counts: dict[str, int]
    loop: Loop | None
    since: NotRequired[float]


class Stop(TypedDict):
    reason: str
    message: str
    value: NotRequired[str | None]
    set_by: NotRequired[str | None]
    lag: NotRequired[int | None]
    check: NotRequired[str]  # the gate's check or the limit that said no
    suspects: NotRequired[list[str]]
    lacks: NotRequired[list[str]]  # saved output that is not whole, which `done` gives
    files: NotRequired[dict[str, str]]  # the hash of each file that a question shows


@dataclass(repr=False, eq=False, slots=True)
class Cursor:
    """A place in a run. What its fields hold is replaced, and never changed."""

    # The top frame.
    call: Key = ""
    step: str = ""
    values: Key = NO_VALUES
    counts: dict[str, int] = field(default_factory=dict)
    loop: Loop | None = None
    since: float | None = None  # when a timed step was entered

    status: Status = "running"
    stop: Stop | None = None
    ticket: int = 0

    # About the present visit.
    entered: bool = False
    attempt: int = 0
    losses: int = 0  # results of its script that were lost
    raises: int = 0  # exceptions of its handler
    raised_at: float = 0  # the time of the last
    job: str | None = None  # the driver's name for its running script
    # What a person has set aside: a gate's "script" or "rule …", or the stops "visits", "repeat",
    # "changed" and "siblings". "row" hands "repeat" on to the next irreversible step.
    waived: list[str] | None = None
    answer: str | None = None  # the choice that is being verified
    unanswered: Key | None = None  # the values without that answer
    feedback: str = ""
    shown_before: bool = False  # as after a `start --under`
    handed_out: bool = False  # irreversible, and with a handler
    in_call: bool = False  # its function was called, and is not back

    clock: int = 0  # steps entered so far
    streak: int = 0  # automatic steps since the last answer
    barrier: int = -1  # the clock past which no retry goes back
    messages: Key | None = None  # a linked list, newest first
    tolerated: Key | None = None  # likewise: see `failures`
    wake_at: float | None = None  # kept until it next rests
    undos: Key | None = None  # a linked list of `undo.Done`
    undoing: "Undoing | None" = None
    fork: "Fork | None" = None
    branch: "BranchOrigin | None" = None
    # Its own or the one that it was forked in: a `name`, a `cwd` and the run's `git_branch`.
    worktree: dict[str, str] | None = None
    git_job: dict[str, Any] | None = None  # see `worktrees`

    def frame(self) -> Frame:
        frame = Frame(
            call=self.call,
            step=self.step,
            values=self.values,
            counts=self.counts,
            loop=self.loop,
        )
        return frame if self.since is None else frame | {"since": self.since}


@dataclass(repr=False, eq=False, slots=True)
class State:
    """What belongs to the run as a whole. In JSON, the cursor's fields stand beside it."""

    cursor: Cursor = field(default_factory=Cursor)
    tickets: int = 0  # how many have been issued
    parked: bool = False
    park_reason: str = ""
    result: Key | None = None  # the outputs, or why it was cut short
    max_depth: int = MAX_DEPTH
    performed: Key | None = None  # a table of irreversible steps
    approved: Key | None = None  # files as a person last saw them
    catalog: Key | None = None  # the project's tagged workflows
    # For each workflow with a brief, the ticket that it was shown with, or 0.
    briefed: dict[str, int] = field(default_factory=dict)
    briefed_with: dict[str, list[Key]] = field(default_factory=dict)  # its values then
    branches: Key | None = None  # a table of the other cursors
    undoable: int = 0  # how many steps with an undo have begun
    no_return: int = 0  # how many of those lie past undoing
    no_return_in: dict[str, int] = field(default_factory=dict)  # the same, by branch
    had_person: bool = False  # one has answered in this run
    inbox: Key | None = None  # the events that no step has taken
    event_ids: Key | None = None  # a table of those received
    worktree_forks: int = 0  # how many there have been
    # For each branch's worktree, the paths in it that values have named.
    worktree_paths: Key | None = None
    closed_at: int = -1  # the clock when its work was committed
    token: str = ""  # tells its folder from that of a like-named run

    def values(self) -> tuple[Any, ...]:
        """Those of all its fields and its cursor's, which `set_values` puts back."""
        values: tuple[Any, ...] = _of_cursor(self.cursor) + _of_run(self)
        return values

    def set_values(self, values: tuple[Any, ...]) -> None:
        for name, value in zip(_NAMES, values, strict=True):
            setattr(self.cursor if name in _OF_CURSOR else self, name, value)

    def to_json(self) -> dict[str, Any]:
        """The fields that are not blank."""
        fields = zip(_NAMES, self.values(), _BLANK, strict=True)
        return {name: value for name, value, blank in fields if value != blank}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        if unknown := sorted(data.keys() - _NAMES):
            raise UnknownFields(listing(unknown))
        cursor = Cursor(**{name: data[name] for name in data if name in _OF_CURSOR})
        state = cls(cursor, **{name: data[name] for name in data if name in _OF_RUN})
        state.tickets = max(state.tickets, cursor.ticket)  # format 1 had no count
        return state


class UnknownFields(Exception):
    """A newer statemark wrote this state."""


_OF_CURSOR = Cursor.__slots__
_OF_RUN = tuple(name for name in State.__slots__ if name != "cursor")
_NAMES = _OF_CURSOR + _OF_RUN
_of_cursor, _of_run = attrgetter(*_OF_CURSOR), attrgetter(*_OF_RUN)
_BLANK = State().values()
