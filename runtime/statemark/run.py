"""A run, as applications and the command line hold it."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, Self, TypeVar, cast

from .driver import Driver
from .engine import core, view
from .engine.context import Context
from .engine.effects import FetchRecord, Work
from .engine.state import Event
from .errors import Refused, did_you_mean, listing
from .handlers import handler_for
from .parts import Type
from .values import field_of

StepId = TypeVar("StepId", bound=str)
Handlers = TypeVar("Handlers")
Callees = Mapping[str, object] | None


class Run(Generic[StepId, Handlers]):
    """One run of a workflow. Use it from one thread or task at a time.

    A run in a store shows the state that it last read or wrote; `refresh` reads it anew.
    """

    def __init__(self, driver: Driver) -> None:
        self.driver = driver

    def __repr__(self) -> str:
        return f"<Run {self.id or 'in memory'}: {self.workflow} is {self.status} at {self.step}>"

    # Where it stands

    @property
    def id(self) -> str | None:
        """Such as "r7"; None for a run in memory."""
        return self.driver.context.options.run or None

    @property
    def status(self) -> str:
        is_driven = self.driver.is_driven()
        return view.status_of(self.driver.context, is_driven)

    @property
    def workflow(self) -> str:
        """The workflow on top of the stack. Inside a call, `step` is one of its steps."""
        return self.driver.context.workflow.name

    @property
    def step(self) -> StepId:
        return cast(StepId, self.driver.context.state.step)

    @property
    def ticket(self) -> str | None:
        return self.driver.context.ticket if self.id else None

    @property
    def is_first_showing(self) -> bool:
        return self.driver.own_ticket == self.driver.context.state.ticket

    @property
    def text(self) -> str:
        return view.text_of(self.driver.context, self.is_first_showing)

    @property
    def choices(self) -> tuple[str, ...]:
        return tuple(
            choice["target"] for choice in view.choices_of(self.driver.context)
        )

    @property
    def messages(self) -> list[dict[str, str]]:
        """What `output` steps and finished callees have said since the last answer."""
        return self.driver.context.messages

    @property
    def failures(self) -> list[dict[str, Any]]:
        """The scripts that failed since the last answer, unless this step shows their output."""
        return self.driver.context.failures

    @property
    def values(self) -> dict[str, Any]:
        """The values of the call on top of the stack."""
        context = self.driver.context
        return context.read(list(context.bindings))

    @property
    def outputs(self) -> dict[str, Any]:
        return view.outputs_of(self.driver.context)

    @property
    def stop(self) -> dict[str, Any] | None:
        """Why the run needs a person."""
        return view.stop_of(self.driver.context)

    def to_json(self) -> dict[str, Any]:
        """What `statemark status RUN --json` prints."""
        is_driven = self.driver.is_driven()
        return view.view(self.driver.context, is_driven, self.is_first_showing)

    def log(self) -> list[Event]:
        return self.driver.log()

    def get(self, name: str, field: str | None = None) -> Any:
        """One value, whole. For a `ref` it is the record, fresh from its source."""
        key, declared = find_value(self.driver.context, name)
        value = self.driver.heap.get(key)
        if declared.kind == "ref":
            value = self.driver.host.answer(FetchRecord(name, declared.fetch, value))
        return value if field is None else field_of(name, value, field)

    def snapshot(self) -> dict[str, Any]:
        from .snapshot import take

        return take(self.driver)

    # Moving it

    def next(self, target: str, /, **outputs: object) -> Self:
        """Answer the waiting step, and go on as far as the run can by itself."""
        driver = self.driver
        driver.act(core.answer, driver.context.state.ticket, target, outputs)
        return self

    def run(
        self,
        handlers: Handlers,
        *,
        callees: Callees = None,
        attempts: int = 3,
        retry_delay: float = 0.5,
    ) -> Self:
        """Answer steps with handlers until the run ends or needs a person.

        `callees` has the handlers of called workflows, by name; a callee that is not there
        is answered by `handlers` too. A step gets `attempts` tries at a usable answer.
        """
        return self._serve(
            handlers, callees or {}, attempts, retry_delay, lambda: False
        )

    async def arun(
        self,
        handlers: Handlers,
        *,
        callees: Callees = None,
        attempts: int = 3,
        retry_delay: float = 0.5,
    ) -> Self:
        """`run`, with handlers that may be async, and nothing that blocks the event loop.

        Cancelling it cancels a coroutine, but waits for a script or a plain function.
        """
        from .concurrency import in_own_thread, is_cancelled

        return await in_own_thread(
            lambda: self._serve(
                handlers, callees or {}, attempts, retry_delay, is_cancelled
            )
        )

    def _serve(
        self,
        handlers: object,
        callees: Mapping[str, object],
        attempts: int,
        retry_delay: float,
        is_cancelled: Callable[[], bool],
    ) -> Self:
        from .engine.dialogue import Patience

        if attempts < 1 or retry_delay < 0:
            raise ValueError(
                "`attempts` must be 1 or more, and `retry_delay` 0 or more."
            )
        if not self.driver.serving.acquire(blocking=False):
            raise Refused("busy", "Handlers are at work on this `Run` already.")
        try:
            self.resume()
            while self.status == "waiting" and not is_cancelled():
                workflow = self.driver.context.workflow
                handler = handler_for(
                    callees.get(workflow.name, handlers), workflow, self.step
                )
                self.driver.converse(handler, Patience(attempts, retry_delay))
        except Exception as error:
            error.add_note(
                f"statemark: run {self.id or 'in memory'} is left at step `{self.step}`."
            )
            raise
        finally:
            self.driver.serving.release()
        return self

    def resolve(
        self,
        choice: str,
        values: Mapping[str, object] | None = None,
        /,
        *,
        by: str,
        note: str = "",
        goto: str | None = None,
        record_only: bool = False,
        **more_values: object,
    ) -> Self:
        """Give a person's answer. `by` is who gave it."""
        from .engine import resolve

        if not by:
            raise Refused("needs-person", "Say who answered, with `by`.")
        answer = resolve.Resolution(
            choice, {**(values or {}), **more_values}, by, note, goto, record_only
        )
        self.driver.act(resolve.resolve, self.driver.context.state.ticket, answer)
        return self

    def resume(self) -> Self:
        """Go on after an interruption or a park."""
        self.driver.resume()
        return self

    def park(self) -> Self:
        self.driver.act(core.park)
        return self

    def abort(self) -> Self:
        self.driver.abort()
        return self

    def rewind(self, step: str, *, by: str | None = None) -> Self:
        """Go back to the latest visit of a step. Some rewinds take a person, named by `by`."""
        from .engine.travel import rewind

        def with_history(context: Context) -> Work[None]:
            return rewind(context, self.driver.history(), step, by)

        self.driver.act(with_history)
        return self

    def migrate(self, *, by: str | None = None) -> Self:
        """Move onto the workflows' present versions. A risky change takes a person."""
        from .engine.travel import migrate

        def with_history(context: Context) -> Work[None]:
            return migrate(context, self.driver.history(), by)

        self.driver.act(with_history)
        return self

    def refresh(self) -> Self:
        self.driver.refresh()
        return self


AnyRun = Run[str, Any]


def find_value(context: Context, name: str) -> tuple[str, Type]:
    """The value of that name in the innermost call that has one."""
    known: dict[str, None] = {}
    for frame in context.frames():
        bindings = context.heap.get(frame["values"])
        if name in bindings:
            return bindings[name]["value"], context.workflow_of(frame).types[name]
        known |= dict.fromkeys(bindings)
    if context.state.status == "finished" and name in context.workflow.outputs:
        return (
            context.heap.get(context.state.result or "")[name],
            context.workflow.outputs[name],
        )
    hint = did_you_mean(name, known) or f" It has: {listing(known)}."
    raise Refused("unknown-value", f"This run has no value `{name}`.{hint}")
