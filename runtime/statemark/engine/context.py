"""A run's state together with its data, and the small moves that all rules share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Unpack

from ..errors import Refused
from ..heap import Heap, Key
from ..parts import Computed, Constant, Expr, Step, Workflow
from .readings import readings
from .state import ENDED, Activation, Binding, Event, Frame, Pin, State, Stop


class Options(NamedTuple):
    """What the project's settings and the driver decide for a run."""

    run: str = ""  # its id; none for a run in memory
    root: str = "."
    max_shown: int = 8000
    max_automatic_steps: int = 10_000
    program: Sequence[str] = ("statemark",)  # how each printed command begins


class ExpressionError(Exception):
    """An expression raised, or gave a value that does not fit."""


class Context:
    # The top frame, read out of the heap.
    call: Activation
    workflow: Workflow
    bindings: dict[str, Binding]

    def __init__(
        self,
        state: State,
        heap: Heap,
        load: Callable[[Key], Workflow],
        options: Options,
    ) -> None:
        self.state = state
        self.heap = heap
        self.load = load
        self.options = options
        self.events: list[Event] = []
        if state.call:
            self.switch(state.frame())

    def is_in_force(self, rule: str) -> bool:
        """Whether a rule that the first release lacked applies at this point.

        The engine asks only where the rule changes a run's course or its effects. The
        answer is no only while Temporal replays a history that was recorded without it.
        """
        return True

    @property
    def step(self) -> Step:
        return self.workflow.steps[self.state.step]

    @property
    def is_open(self) -> bool:
        return self.state.status not in ENDED

    @property
    def ticket(self) -> str | None:
        if self.state.status in ("waiting", "needs_person"):
            return f"{self.options.run}.{self.state.ticket}"
        return None

    def module(self, pin: Pin) -> Key:
        key: Key = self.heap.get(pin["program"])[pin["name"]]
        return key

    def program(self, pin: Pin) -> dict[str, Workflow]:
        return {
            name: self.load(key) for name, key in self.heap.get(pin["program"]).items()
        }

    def workflow_of(self, frame: Frame) -> Workflow:
        return self.load(self.module(self.heap.get(frame["call"])["workflow"]))

    def frames(self, top: Frame | None = None) -> Iterator[Frame]:
        """The stack, from the top down."""
        frame = top or self.state.frame()
        while True:
            yield frame
            caller = self.heap.get(frame["call"])["caller"]
            if caller is None:
                return
            frame = self.heap.get(caller)

    def unlink(self, key: Key | None) -> list[Any]:
        """The items of a linked list in the heap, oldest first."""
        items = []
        while key is not None:
            item, key = self.heap.get(key)
            items.append(item)
        return items[::-1]

    def switch(self, frame: Frame) -> None:
        state = self.state
        state.call, state.step, state.values = (
            frame["call"],
            frame["step"],
            frame["values"],
        )
        state.counts, state.loop = frame["counts"], frame["loop"]
        self.call = self.heap.get(state.call)
        self.workflow = self.load(self.module(self.call["workflow"]))
        self.bindings = self.heap.get(state.values)

    def log(self, event: str, **details: Any) -> None:
        place = {"workflow": self.workflow.name, "step": self.state.step}
        self.events.append(
            {"event": event, "clock": self.state.clock, **place, **details}
        )

    def say(self, text: str) -> None:
        """Add a message to those shown with the next step."""
        self.post({"step": self.state.step, "text": text})

    def post(self, notice: Mapping[str, Any]) -> None:
        self.state.messages = self.heap.put([notice, self.state.messages])

    @property
    def messages(self) -> list[dict[str, str]]:
        notices = self.unlink(self.state.messages)
        return [each for each in notices if "text" in each]

    @property
    def failures(self) -> list[dict[str, Any]]:
        """The scripts that have failed since the last answer, with the end of their output."""
        notices = self.unlink(self.state.messages)
        return [each["failure"] for each in notices if "failure" in each]

    def go(
        self, target: str, feedback: str = "", waived: list[str] | None = None
    ) -> None:
        state = self.state
        state.status, state.step, state.entered = "running", target, False
        state.loop = state.stop = state.job = None
        state.feedback, state.waived = feedback, waived
        state.attempt = state.losses = 0
        state.shown_before = state.handed_out = False

    def wait(self) -> None:
        self.state.status = "waiting"
        self.state.ticket += 1

    def halt(self, **stop: Unpack[Stop]) -> None:
        """Stop for a person."""
        state = self.state
        state.status, state.stop = "needs_person", stop
        state.ticket += 1
        self.log("stopped", reason=stop["reason"], message=stop["message"])

    def require_ticket(self, ticket: int) -> None:
        state = self.state
        if ticket != state.ticket or state.status not in ("waiting", "needs_person"):
            used = "has been used" if 0 < ticket <= state.ticket else "was never issued"
            if state.status == "aborted":
                used = "is of a run that was aborted"
            raise Refused("stale-ticket", f"Ticket {self.options.run}.{ticket} {used}.")
        if state.parked:
            raise Refused("parked", "This run is parked. Resume it first.")

    def count(self, name: str, count: int) -> None:
        counts = {**self.state.counts, name: count}
        self.state.counts = {key: each for key, each in counts.items() if each}

    def keep(self, bindings: dict[str, Binding]) -> None:
        self.bindings = bindings
        self.state.values = self.heap.put(bindings)

    def bind(self, values: Mapping[str, Binding], to: str, visit: int = 0) -> None:
        """Set values in the name of the present step, which goes on to `to`."""
        if not values:
            return
        state = self.state
        origin: Binding = {
            "step": state.step,
            "to": to,
            "visit": visit or state.clock,
            "clock": state.clock,
            "before": state.values,
        }
        self.keep(
            self.bindings | {name: each | origin for name, each in values.items()}
        )
        self.log("set", values={name: each["value"] for name, each in values.items()})

    def read(self, names: Sequence[str]) -> dict[str, Any]:
        """Those of the named values that are set."""
        bound = self.bindings
        return {
            name: self.heap.get(bound[name]["value"]) for name in names if name in bound
        }

    def evaluate(self, computed: Computed) -> Any:
        if isinstance(computed, Constant):
            return computed.value
        value = _apply(computed, self._arguments(computed))
        is_verdict = isinstance(value, bool) and not computed.is_name
        return self.decide(computed) if is_verdict else value

    def decide(self, condition: Expr) -> bool:
        """Whether the condition holds for the values as a script would get them."""
        return bool(_apply(condition, self.readings(condition)[0]))

    def always_holds(self, rule: Expr) -> bool:
        """Whether the rule holds in every form in which a script may get its values."""
        return all(_apply(rule, values) for values in self.readings(rule))

    def readings(self, expr: Expr) -> list[dict[str, Any]]:
        stored = self._arguments(expr)
        found = readings(self.workflow, stored)
        return found if found == [stored] or self.is_in_force("readings") else [stored]

    def _arguments(self, expr: Expr) -> dict[str, Any]:
        arguments = {}
        for name in expr.reads:
            if name not in self.bindings:
                raise ExpressionError(
                    f"`{expr.source}` reads `{name}`, which is not set."
                )
            binding = self.bindings[name]
            value = self.heap.get(binding["value"])
            arguments[name] = value.rstrip("\n") if binding.get("raw") else value
        return arguments


def _apply(expr: Expr, values: Mapping[str, Any]) -> Any:
    try:
        return expr.method(*values.values()) if expr.method else values[expr.reads[0]]
    except (ArithmeticError, LookupError, MemoryError, TypeError, ValueError) as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise ExpressionError(f"`{expr.source}` raised {cause}") from None
