"""All that a run remembers. It is plain JSON, and small: large things are heap keys."""

from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, TypedDict

from ..heap import Key

NO_VALUES: Key = "J{}"
MAX_DEPTH = 1000

Event = dict[str, Any]
Status = Literal["running", "waiting", "needs_person", "finished", "failed", "aborted"]
ENDED = ("finished", "failed", "aborted")


class Pin(TypedDict):
    """A workflow as a run accepted it. `program` maps it and its callees to modules."""

    name: str
    file: str
    program: Key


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


class Activation(TypedDict):
    """One call of a workflow. It never changes while the call lasts."""

    id: int  # the clock when it began
    workflow: Pin
    inputs: Key
    caller: Key | None  # a Frame
    stack: list[tuple[str, int]]  # the names on the stack, with how often each repeats
    progress: str  # "17/300" inside a `for_each`
    under: bool  # pushed by `start --under`, not by a `call` step


class Loop(TypedDict):
    """How far a `for_each` is. `results` is a linked list, newest first."""

    items: Key
    count: int
    index: int
    results: Key | None
    visit: int


class Frame(TypedDict):
    """A call, and its place."""

    call: Key
    step: str
    values: Key
    counts: dict[str, int]
    loop: Loop | None


class Stop(TypedDict):
    reason: str
    message: str
    value: NotRequired[str | None]
    set_by: NotRequired[str | None]
    lag: NotRequired[int | None]
    check: NotRequired[str]  # the gate's check or the limit that said no
    suspects: NotRequired[list[str]]


@dataclass(repr=False, eq=False)
class State:
    """The top frame, and what belongs to the run as a whole."""

    call: Key = ""
    step: str = ""
    values: Key = NO_VALUES
    counts: dict[str, int] = field(default_factory=dict)  # replaced, never changed
    loop: Loop | None = None

    status: Status = "running"
    parked: bool = False
    stop: Stop | None = None
    result: Key | None = None  # once ended: the outputs, or why it was cut short
    ticket: int = 0

    # About the present visit.
    entered: bool = False
    attempt: int = 0
    losses: int = 0  # results of its script that were lost
    job: str | None = None  # the driver's name for the script that it started
    waived: list[str] | None = None  # checks that a person has set aside
    feedback: str = ""
    shown_before: bool = False  # it is back on top after a `start --under`
    handed_out: bool = False  # a handler has been given this irreversible step

    clock: int = 0  # steps entered so far
    streak: int = 0  # automatic steps since the last answer
    barrier: int = -1  # the clock at the last irreversible step or person's answer
    max_depth: int = MAX_DEPTH
    messages: Key | None = None  # a linked list, newest first
    performed: Key | None = None  # fingerprints of the irreversible steps so far
    approved: Key | None = None  # each path's hash when a person last saw it
    catalog: Key | None = None  # the project's tagged workflows

    def frame(self) -> Frame:
        return {
            "call": self.call,
            "step": self.step,
            "values": self.values,
            "counts": self.counts,
            "loop": self.loop,
        }

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value != _BLANK[key]}


_BLANK = vars(State())
