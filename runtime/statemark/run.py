"""A run, as applications and the command line hold it."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, cast

from .driving.answers import Choice
from .driving.driver import Driver
from .engine import core
from .engine.context import Context
from .engine.effects import Work
from .engine.state import Event

if TYPE_CHECKING:
    from .driving.forked import Place

StepId = TypeVar("StepId", bound=str)
Handlers = TypeVar("Handlers")
Callees = Mapping[str, object] | None
_T = TypeVar("_T")


async def in_thread(work: Callable[..., _T], /, *given: Any, **named: Any) -> _T:
    from .driving.threads import in_own_thread

    return await in_own_thread(lambda: work(*given, **named))


class Run(Generic[StepId, Handlers]):
    """One run of a workflow. Use it from one thread or task at a time.

    A run in a store shows the state that it last read or wrote; `refresh` reads it anew.
    """

    def __init__(self, driver: Driver, at: int | None = None) -> None:
        self.driver, self._at = driver, at

    def __repr__(self) -> str:
        return f"<Run {self.id or 'in memory'}: {self.workflow} is {self.status} at {self.step}>"

    # Where it stands

    @property
    def _place(self) -> Context:
        return self.driver.place(self._at)

    @property
    def open(self) -> "list[Place]":
        """The places that wait: one for each branch of a fork, or else at most one."""
        from .driving.forked import Place

        return list(map(Place, self.to_json()["open"]))

    def at(self, ticket: str) -> Self:
        """The run as seen from one of those places. An answer gives the whole run back."""
        return type(self)(self.driver, self.driver.forked.number_of(ticket))

    @property
    def id(self) -> str | None:
        """Such as "r7"; None for a run in memory."""
        return self.driver.run or None

    @property
    def is_new(self) -> bool:
        """Whether the call that gave this run started it. A key may give an earlier one."""
        return self.driver.is_new

    @property
    def status(self) -> str:
        is_driven = self.driver.is_driven()
        if self.driver.context.state.branches:
            return self.driver.forked.status()
        return self.driver.context.status(is_driven)

    @property
    def workflow(self) -> str:
        """The workflow on top of the stack. Inside a call, `step` is one of its steps."""
        return self._place.workflow.name

    @property
    def step(self) -> StepId:
        return cast(StepId, self._place.cursor.step)

    @property
    def ticket(self) -> str | None:
        return self._place.ticket if self.id or self._place.path else None

    @property
    def is_first_showing(self) -> bool:
        return self.driver.is_first_showing(self._place.cursor.ticket)

    @property
    def text(self) -> str:
        from .engine.render import text_of

        return text_of(self._place, self.is_first_showing)

    @property
    def prompt(self) -> str:
        """`text` with no shell commands in it, for a web page or a model."""
        from .engine.rewording import prompt_of

        fetch = self.driver.host.answer
        return prompt_of(self._place, self.is_first_showing, fetch)

    @property
    def brief(self) -> str:
        """The workflow's standing instructions, where they are due to be shown."""
        from .engine import view

        return view.brief_of(self._place, self.is_first_showing)

    @property
    def choices(self) -> tuple[str, ...]:
        from .engine import view

        return tuple(each["target"] for each in view.choices_of(self._place))

    @property
    def messages(self) -> list[dict[str, str]]:
        """What `output` steps and finished callees have said since the last answer."""
        return self._place.messages

    @property
    def failures(self) -> list[dict[str, Any]]:
        """The scripts that failed since the last answer, unless this step shows their output."""
        return self._place.failures

    @property
    def values(self) -> dict[str, Any]:
        """The values of the call on top of the stack."""
        context = self._place
        return context.read(list(context.bindings))

    @property
    def outputs(self) -> dict[str, Any]:
        from .engine import view

        return view.outputs_of(self._place)

    @property
    def stop(self) -> dict[str, Any] | None:
        """Why the run needs a person."""
        from .engine import view

        return view.stop_of(self._place)

    def to_json(self) -> dict[str, Any]:
        """What `statemark status RUN --json` prints, with `is_new` after a start with a key."""
        is_driven = self.driver.is_driven()
        origin = {"is_new": self.is_new} if self.driver.was_keyed else {}
        if self.driver.context.state.branches:
            return self.driver.forked.view(self._at) | origin
        from .engine import view

        return view.view(self._place, is_driven, self.is_first_showing) | origin

    def log(self) -> list[Event]:
        return self.driver.log()

    def get(self, name: str, field: str | None = None) -> Any:
        """One value, whole. For a `ref` it is the record, fresh from its source."""
        from .control.inspecting import whole_value

        return whole_value(self._place, name, field, self.driver.host.answer)

    def snapshot(self) -> dict[str, Any]:
        from .driving.snapshot import take

        return take(self.driver)

    # Moving it

    def next(self, target: str | Choice, /, **outputs: object) -> Self:
        """Answer the waiting step, and go on as far as the run can by itself."""
        context = self._place
        if isinstance(target, Choice):
            from .driving.choosing import unpacked

            target, outputs = unpacked(context, target, outputs, by_person=False)
        self.driver.act(core.answer, context.cursor.ticket, target, outputs)
        return type(self)(self.driver) if self._at else self

    async def anext(self, target: str | Choice, /, **outputs: object) -> Self:
        return await in_thread(self.next, target, **outputs)

    def run(
        self,
        handlers: Handlers,
        *,
        callees: Callees = None,
        attempts: int = 3,
        retry_delay: float = 0.5,
        jobs: int | None = None,
        wait: bool = False,
    ) -> Self:
        """Answer steps with handlers until the run ends or needs a person.

        `callees` has the handlers of called workflows, by name; a callee that is not there
        is answered by `handlers` too. A step gets `attempts` tries at a usable answer.
        The branches of a fork are answered in threads, at most `jobs` at once.
        It returns when the run sleeps, unless it is to `wait`.
        """
        from .driving.conversation import Patience
        from .driving.serving import serve

        patience = Patience(attempts, retry_delay)
        serve(self.driver, handlers, callees or {}, patience, jobs, wait)
        return self

    async def arun(
        self,
        handlers: Handlers,
        *,
        callees: Callees = None,
        attempts: int = 3,
        retry_delay: float = 0.5,
        jobs: int | None = None,
        wait: bool = False,
    ) -> Self:
        """`run`, with handlers that may be async, and nothing that blocks the event loop.

        Cancelling it cancels a coroutine, but waits for a script or a plain function.
        """
        how = {"attempts": attempts, "retry_delay": retry_delay, "jobs": jobs}
        return await in_thread(self.run, handlers, callees=callees, wait=wait, **how)

    def resolve(
        self,
        choice: str | Choice,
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
        from .driving.choosing import resolve

        given = {**(values or {}), **more_values}
        resolve(self.driver, self._place, choice, given, by, note, goto, record_only)
        return type(self)(self.driver) if self._at else self

    async def aresolve(self, /, *answer: Any, by: str, **more: Any) -> Self:
        return await in_thread(self.resolve, *answer, by=by, **more)

    def resume(self, *, wait: bool = False) -> Self:
        """Go on after an interruption or a park, or if it is due. `wait` sleeps until it is."""
        from .driving.sleeping import resume

        resume(self.driver, wait)
        return self

    async def aresume(self, *, wait: bool = False) -> Self:
        return await in_thread(self.resume, wait=wait)

    def park(self, reason: str = "") -> Self:
        self.driver.act(core.park, *filter(None, [reason]))
        return self

    def abort(self, *, by: str | None = None, undo: bool = True) -> Self:
        """To undo what a person approved takes a person, named by `by`."""
        self.driver.abort(by, undo)
        return self

    def rewind(self, step: str, *, by: str | None = None) -> Self:
        """Go back to the latest visit of a step. Some rewinds take a person, named by `by`."""
        from .control.rewind import rewind

        def with_history(context: Context) -> Work[None]:
            return rewind(context, self.driver.history(), step, by)

        self.driver.act(with_history)
        return self

    def migrate(self, *, by: str | None = None) -> Self:
        """Move onto the workflows' present versions. A risky change takes a person."""
        from .control.migrate import migrate

        def with_history(context: Context) -> Work[None]:
            return migrate(context, self.driver.history(), by)

        self.driver.act(with_history)
        return self

    def refresh(self) -> Self:
        self.driver.refresh()
        return self


AnyRun = Run[str, Any]
