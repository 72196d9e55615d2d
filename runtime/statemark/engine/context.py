"""A run's state together with its heap, and the small changes that all rules share."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Unpack, cast

from ..errors import Refused
from ..model.workflow import DONE, FAIL, Workflow
from . import lookups
from .effects import Execute, Query
from .heap import Heap, Key, read_table, updated
from .state import ENDED, Activation, Binding, Event, Frame, Pin, State, Stop

if TYPE_CHECKING:
    from .step import Runnable


class Options(NamedTuple):
    """What the project's settings and the driver decide for a run."""

    run: str = ""  # its id; none for a run in memory
    root: str = "."
    max_shown: int = 8000
    max_automatic_steps: int = 10_000
    program: Sequence[str] = ("statemark",)  # how each printed command begins
    state_dir: str = ".statemark"

    def run_dir(self, token: str) -> str:
        name = "-".join(filter(None, (self.run, token))) or "run"
        return os.path.join(self.root, self.state_dir, "runs", name)


class _ItemCaller(Protocol):
    def end_item(self, context: "Context", target: str, feedback: str) -> None: ...


def signed(author: str, note: str) -> str:
    """Further lines are indented, so that none can pass for another's note."""
    body = "\n  ".join(note.strip().splitlines())
    return body and f"A note from {author}: {body}"


class Context:
    # The top frame, read out of the heap.
    call: Activation
    workflow: Workflow
    bindings: dict[str, Binding]
    path = ""  # of a branch
    # For a back end that limits the time without a query: those to yield between two steps.
    pause_if_slow: Callable[[], Iterable[Query]] | None = None

    def __init__(
        self,
        state: State,
        heap: Heap,
        load: Callable[[Key], Workflow],
        options: Options,
    ) -> None:
        self.state = state
        self.cursor = state.cursor
        self.heap = heap
        self.load = load
        self.options = options
        self.events: list[Event] = []
        self.due: Execute | None = None  # the script that the driver is to start
        # The branches whose scripts have ended, and whose results are still to be taken.
        self.uncollected: Sequence[str] = ()
        if self.cursor.call:
            self.switch(self.cursor.frame())

    def patched(self, rule: str) -> bool:
        """Whether a rule that an earlier release lacked applies at this point.

        The engine asks only where the rule changes a run's course or its effects. The
        answer is no only while Temporal replays a history that was recorded without it.
        """
        return self.root.is_patched(rule, in_branch=bool(self.path))

    def is_patched(self, rule: str, in_branch: bool) -> bool:
        return True

    @property
    def step(self) -> "Runnable":
        return self._steps[self.cursor.step]

    @property
    def is_open(self) -> bool:
        return self.cursor.status not in ENDED

    @property
    def caller(self) -> Key | None:
        """The frame that this call returns to."""
        return self.call["caller"]

    @property
    def root(self) -> "Context":
        return self

    @property
    def is_forked(self) -> bool:
        return self.state.branches is not None

    def is_in_failed_fork(self) -> bool:
        """Whether a fork above this cursor can no longer succeed."""
        return False

    def can_go_back_to(self, frame: Frame, binding: Binding) -> bool:
        return True

    @property
    def ticket(self) -> str | None:
        if self.cursor.status in ("waiting", "needs_person"):
            return f"{self.options.run}.{self.cursor.ticket}"
        return None

    @property
    def wake_at(self) -> float | None:
        """When its sleep ends, or its time to answer."""
        cursor, deadline = self.cursor, self.step.deadline
        if cursor.status in ("sleeping", "running"):
            return cursor.wake_at
        asks = self.ticket and (not cursor.stop or cursor.stop["reason"] == "question")
        return (
            cursor.since + deadline
            if asks and deadline and cursor.since is not None
            else None
        )

    @property
    def run_dir(self) -> str:
        return self.options.run_dir(self.state.token)

    @property
    def cwd(self) -> str:
        """Where its scripts and agents work, and its paths begin."""
        own, root = self.cursor.worktree, self.options.root
        return os.path.join(root, own["cwd"]) if own else root

    def in_cwd(self, query: Query) -> Query:
        """A query about files, asked of this cursor's."""
        return lookups.InWorktree(self.cwd, query) if self.cursor.worktree else query

    def module(self, pin: Pin) -> Key:
        key: Key = self.heap.get(pin["program"])[pin["name"]]
        return key

    def program(self, pin: Pin) -> dict[str, Workflow]:
        return {
            name: self.load(key) for name, key in self.heap.get(pin["program"]).items()
        }

    def pinned(self, pin: Pin) -> Workflow:
        workflow = self.load(self.module(pin))
        return workflow.for_item(pin["step"]) if "step" in pin else workflow

    def workflow_of(self, frame: Frame) -> Workflow:
        return self.pinned(self.heap.get(frame["call"])["workflow"])

    def bindings_of(self, frame: Frame) -> dict[str, Binding]:
        return read_table(self.heap, frame["values"])

    def frames(self, top: Frame | None = None) -> Iterator[Frame]:
        """The stack, from the top down."""
        frame = top or self.cursor.frame()
        while True:
            yield frame
            caller = self.heap.get(frame["call"])["caller"]
            if caller is None:
                return
            frame = self.heap.get(caller)

    def read_list(self, key: Key | None) -> list[Any]:
        """The items of a linked list in the heap, oldest first."""
        items = []
        while key is not None:
            item, key = self.heap.get(key)
            items.append(item)
        return items[::-1]

    def write_list(self, items: Iterable[Any], rest: Key | None = None) -> Key | None:
        """Put items, oldest first, in front of a linked list."""
        for item in items:
            rest = self.heap.put([item, rest])
        return rest

    def lineage(self) -> list["Context"]:
        """The cursors from the root down to this one."""
        return [self]

    def all_cursors(self) -> list["Context"]:
        """Those of the whole run, the root first and this one last."""
        return [self]

    def switch(self, frame: Frame) -> None:
        cursor = self.cursor
        cursor.call, cursor.step = frame["call"], frame["step"]
        cursor.values, cursor.counts = frame["values"], frame["counts"]
        cursor.loop, cursor.since = frame["loop"], frame.get("since")
        self.call = self.heap.get(cursor.call)
        self.workflow = self.pinned(self.call["workflow"])
        self._steps = cast("dict[str, Runnable]", self.workflow.running)
        self.bindings = self.bindings_of(frame)

    def log(self, event: str, **details: Any) -> None:
        self.events.append(
            {
                "event": event,
                "clock": self.cursor.clock,
                "workflow": self.workflow.name,
                "step": self.cursor.step,
                **details,
            }
        )

    def say(self, text: str) -> None:
        """Add a message to those shown with the next step."""
        self.post({"step": self.cursor.step, "text": text})

    def post(self, notice: Mapping[str, Any]) -> None:
        self.cursor.messages = self.heap.put([notice, self.cursor.messages])

    @property
    def messages(self) -> list[dict[str, str]]:
        notices = self.read_list(self.cursor.messages)
        return [each for each in notices if "text" in each]

    def leave_note(self, author: str, note: str, by_agent: bool = False) -> None:
        """Keep an answer's note for the next step that waits."""
        if note.strip():
            self.post({"note": signed(author, note), "by_agent": by_agent})

    def tell_choice(self, author: str, name: str) -> None:
        """Say which choice was taken, for a target that several share."""
        told = f"At `{self.cursor.step}`, {author} chose `{name}`."
        self.post({"note": told, "by_agent": False})  # the workflow's own words

    def drop_read_notes(self) -> None:
        """Forget the notes that were kept only for another try or another item."""
        notices = self.read_list(self.cursor.messages)
        self.cursor.messages = self.write_list(n for n in notices if "is_read" not in n)

    @property
    def notes(self) -> list[dict[str, Any]]:
        return [each for each in self.read_list(self.cursor.messages) if "note" in each]

    @property
    def feedback(self) -> str:
        """The notes that the present step gets, and why the run has come to it.

        No check has seen an agent's note, so it stays away from an irreversible step.
        """
        own = self.cursor.feedback
        said = "\n".join([own, *(each["text"] for each in self.messages)])
        notes = (
            each["note"]
            for each in self.notes
            if each["note"] not in said
            and not (each["by_agent"] and self.step.irreversible)
        )
        return "\n\n".join(filter(None, [*dict.fromkeys(notes), own]))

    @property
    def failures(self) -> list[dict[str, Any]]:
        """The scripts that have failed since the last answer, with the end of their output."""
        notices = self.read_list(self.cursor.messages)
        return [each["failure"] for each in notices if "failure" in each]

    def go(
        self, target: str, feedback: str = "", waived: list[str] | None = None
    ) -> None:
        if target in (DONE, FAIL) and "step" in self.call["workflow"]:
            caller: Frame = self.heap.get(self.call["caller"] or "")
            items = self.workflow_of(caller).running[caller["step"]]
            cast(_ItemCaller, items).end_item(self, target, feedback)
            return
        cursor = self.cursor
        cursor.status, cursor.step = "running", target
        cursor.feedback, cursor.waived = feedback, waived
        cursor.attempt = cursor.losses = cursor.raises = cursor.raised_at = 0
        cursor.loop = cursor.fork = cursor.stop = cursor.job = cursor.since = None
        cursor.answer = cursor.unanswered = cursor.git_job = None
        cursor.entered = cursor.shown_before = False
        cursor.handed_out = cursor.in_call = False

    def fail(self, text: str, whole_text: str) -> None:
        """End as failed, with no caller left to take a route for that."""
        self.cursor.status, self.cursor.stop = "failed", None
        self.state.result = self.heap.put(text)
        self.log("failed")

    def end_as_aborted(self) -> None:
        state, root = self.state, self.state.cursor  # whichever branch asks
        root.status, root.stop, root.job, root.fork = "aborted", None, None, None
        root.git_job, state.branches, state.parked = None, None, False
        self.log("aborted")

    def issue_ticket(self) -> None:
        self.state.tickets += 1
        self.cursor.ticket = self.state.tickets
        if self.cursor.status != "sleeping":
            self.cursor.wake_at = None

    def note_briefs(self) -> None:
        """The step that now waits is the first for any workflow that has had none."""
        for name, _ in self.call["stack"]:
            if self.state.briefed.get(name) == 0:
                self.state.briefed = self.state.briefed | {name: self.cursor.ticket}

    def wait(self) -> None:
        self.cursor.status = "waiting"
        self.issue_ticket()
        if self.state.briefed:
            self.note_briefs()

    def halt(self, **stop: Unpack[Stop]) -> None:
        """Stop for a person."""
        cursor = self.cursor
        cursor.status, cursor.stop, cursor.in_call = "needs_person", stop, False
        cursor.raises = cursor.raised_at = 0
        self.issue_ticket()
        self.log("stopped", reason=stop["reason"], message=stop["message"])

    def mark_no_return(self) -> None:
        self.state.no_return = self.state.undoable

    def require_ticket(self, ticket: int, even_if_parked: bool = False) -> None:
        cursor = self.cursor
        if ticket != cursor.ticket or cursor.status not in ("waiting", "needs_person"):
            was_issued = 0 < ticket <= self.state.tickets
            used = "has been used" if was_issued else "was never issued"
            if cursor.status == "aborted":
                used = "is of a run that was aborted"
            raise Refused("stale-ticket", f"Ticket {self.options.run}.{ticket} {used}.")
        if self.state.parked and not even_if_parked:
            raise Refused("parked", "This run is parked. Resume it first.")

    def count(self, name: str, count: int) -> None:
        counts = {**self.cursor.counts, name: count}
        self.cursor.counts = {key: each for key, each in counts.items() if each}

    def keep(self, changes: dict[str, Binding]) -> None:
        cursor, self.bindings = self.cursor, self.bindings | changes
        cursor.values = updated(self.heap, cursor.values, self.bindings, changes)

    def bind(self, values: Mapping[str, Binding], to: str, visit: int = 0) -> None:
        """Set values in the name of the present step, which goes on to `to`."""
        if not values:
            return
        cursor = self.cursor
        origin: Binding = {
            "step": cursor.step,
            "to": to,
            "visit": visit or cursor.clock,
            "clock": cursor.clock,
            "before": cursor.values,
        }
        self.keep({name: each | origin for name, each in values.items()})
        self.log("set", values={name: each["value"] for name, each in values.items()})

    def read(self, names: Sequence[str]) -> dict[str, Any]:
        """Those of the named values that are set."""
        bound = self.bindings
        return {
            name: self.heap.get(bound[name]["value"]) for name in names if name in bound
        }


class Checkpoint:
    """Where a run stood, so that a command can be rolled back."""

    def __init__(self, context: Context) -> None:
        self.context, self.logged = context, len(context.events)
        self.fields = context.state.values()

    def has_moved(self) -> bool:
        now = Checkpoint(self.context)
        return (now.fields, now.logged) != (self.fields, self.logged)

    def restore(self) -> None:
        context = self.context
        context.state.set_values(self.fields)
        del context.events[self.logged :]
        context.due = None
        if context.cursor.call:
            context.switch(context.cursor.frame())
