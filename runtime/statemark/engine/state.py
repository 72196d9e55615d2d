"""All that a run remembers. It is plain JSON, and small: large things are heap keys."""

# ruff: noqa: RUF009 - `_stored` gives a `field`

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, Literal, NotRequired, Self, TypedDict

from ..errors import listing
from .heap import Key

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
    step: NotRequired[
        str
    ]  # the call does only this step, for an item of its `for_each`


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


def _stored(name: str, blank: Any) -> Any:
    """A field, under the name that it has in stores, snapshots and Temporal's histories."""
    if isinstance(blank, dict):
        return field(default_factory=dict, metadata={"name": name})
    return field(default=blank, metadata={"name": name})


@dataclass(repr=False, eq=False, slots=True)
class Cursor:
    """A place in a run. What its fields hold is replaced, and never changed."""

    # The top frame.
    call: Key = _stored("call", "")
    step: str = _stored("step", "")
    values: Key = _stored("values", NO_VALUES)
    counts: dict[str, int] = _stored("counts", {})
    loop: Loop | None = _stored("loop", None)
    since: float | None = _stored("since", None)  # when a timed step was entered

    status: Status = _stored("status", "running")
    stop: Stop | None = _stored("stop", None)
    ticket: int = _stored("ticket", 0)

    # About the present visit.
    entered: bool = _stored("entered", False)
    attempt: int = _stored("attempt", 0)
    losses: int = _stored("losses", 0)  # results of its script that were lost
    raises: int = _stored("raises", 0)  # exceptions of its handler
    raised_at: float = _stored("raised_at", 0)  # the time of the last
    job: str | None = _stored("job", None)  # the driver's name for its running script
    # What a person has set aside: a gate's "script" or "rule …", or the stops "visits", "repeat",
    # "changed" and "siblings". "row" hands "repeat" on to the next irreversible step.
    waived: list[str] | None = _stored("waived", None)
    answer: str | None = _stored("answer", None)  # the choice that is being verified
    unanswered: Key | None = _stored(
        "unanswered", None
    )  # the values without that answer
    feedback: str = _stored("feedback", "")
    shown_before: bool = _stored("shown_before", False)  # as after a `start --under`
    handed_out: bool = _stored("handed_out", False)  # irreversible, and with a handler
    in_call: bool = _stored(
        "in_call", False
    )  # its function was called, and is not back

    clock: int = _stored("clock", 0)  # steps entered so far
    streak: int = _stored("streak", 0)  # automatic steps since the last answer
    barrier: int = _stored("barrier", -1)  # the clock past which no retry goes back
    messages: Key | None = _stored("messages", None)  # a linked list, newest first
    tolerated: Key | None = _stored("tolerated", None)  # likewise: see `failures`
    wake_at: float | None = _stored("wake_at", None)  # kept until it next rests
    undos: Key | None = _stored("undos", None)  # a linked list of `undo.Done`
    undoing: dict[str, Any] | None = _stored("undoing", None)  # see `undo.begin`
    fork: dict[str, Any] | None = _stored("fork", None)  # see `forks.fork`
    branch: dict[str, Any] | None = _stored("branch", None)  # where it was forked off
    # Its own or the one that it was forked in: a `name`, a `cwd` and the run's `git_branch`.
    worktree: dict[str, str] | None = _stored("worktree", None)
    git_job: dict[str, Any] | None = _stored("git_job", None)  # see `worktrees`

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
    tickets: int = _stored("tickets", 0)  # how many have been issued
    parked: bool = _stored("parked", False)
    park_reason: str = _stored("park_reason", "")
    result: Key | None = _stored("result", None)  # the outputs, or why it was cut short
    max_depth: int = _stored("max_depth", MAX_DEPTH)
    performed: Key | None = _stored("performed", None)  # a table of irreversible steps
    approved: Key | None = _stored("approved", None)  # files as a person last saw them
    catalog: Key | None = _stored("catalog", None)  # the project's tagged workflows
    # For each workflow with a brief, the ticket that it was shown with, or 0.
    briefed: dict[str, int] = _stored("briefed", {})
    briefed_with: dict[str, list[Key]] = _stored("briefed_with", {})  # its values then
    branches: Key | None = _stored("branches", None)  # a table of the other cursors
    undoable: int = _stored("undoable", 0)  # how many steps with an undo have begun
    no_return: int = _stored("no_return", 0)  # how many of those lie past undoing
    no_return_in: dict[str, int] = _stored("no_return_in", {})  # the same, by branch
    had_person: bool = _stored("had_person", False)  # one has answered in this run
    inbox: Key | None = _stored("inbox", None)  # the events that no step has taken
    event_ids: Key | None = _stored("event_ids", None)  # a table of those received
    worktree_forks: int = _stored("worktree_forks", 0)  # how many there have been
    # For each branch's worktree, the paths in it that values have named.
    worktree_paths: Key | None = _stored("worktree_paths", None)
    closed_at: int = _stored("closed_at", -1)  # the clock when its work was committed
    token: str = _stored("token", "")  # tells its folder from that of a like-named run

    def to_json(self) -> dict[str, Any]:
        values = (*_values_of_cursor(self.cursor), *_values_of_run(self))
        return {
            name: value
            for (name, blank), value in zip(_BLANKS, values, strict=True)
            if value != blank
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        if unknown := sorted(data.keys() - _OF_CURSOR.keys() - _OF_RUN.keys()):
            raise UnknownFields(listing(unknown))
        of_cursor, of_run = (
            {names[name][0]: data[name] for name in data if name in names}
            for names in (_OF_CURSOR, _OF_RUN)
        )
        state = cls(Cursor(**of_cursor), **of_run)
        state.tickets = max(state.tickets, state.cursor.ticket)  # format 1 had no count
        return state


class UnknownFields(Exception):
    """A newer statemark wrote this state."""


def _stored_names(part: Cursor | State) -> dict[str, tuple[str, Any]]:
    stored = (each for each in fields(part) if each.metadata)
    return {
        each.metadata["name"]: (each.name, getattr(part, each.name)) for each in stored
    }


_OF_CURSOR, _OF_RUN = _stored_names(Cursor()), _stored_names(State())
_BLANKS = [(name, blank) for name, (_, blank) in (_OF_CURSOR | _OF_RUN).items()]
_values_of_cursor, _values_of_run = (
    attrgetter(*(attribute for attribute, _ in names.values()))
    for names in (_OF_CURSOR, _OF_RUN)
)
