"""A run, as applications and the command line hold it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, cast

from .engine import commands, view
from .engine.commands import Answer, Edit, Park, Send
from .engine.context import Context
from .engine.render import prompt_of, text_of
from .engine.resolve import Resolve
from .engine.state import Event
from .engine.view import whole_value
from .errors import Refused, did_you_mean
from .migration import migrate, rewind
from .model.names import output_names
from .runner import async_bridge, snapshot
from .runner.handlers import Choice, HandlerSet
from .runner.local import Runner
from .runner.loop import RetryPolicy

StepId = TypeVar("StepId", bound=str)
Handlers = TypeVar("Handlers")
Callees = Mapping[str, object] | None
_T = TypeVar("_T")


async def in_thread(work: Callable[..., _T], /, *given: Any, **named: Any) -> _T:
    return await async_bridge.in_own_thread(lambda: work(*given, **named))


class Place(dict[str, Any]):
    """An entry of `Run.open`, as in the run's JSON. Its keys are attributes too."""

    ticket: str
    status: str
    branch: str | int | None
    workflow: str
    step: str
    text: str
    choices: list[dict[str, Any]]

    def __init__(self, entry: dict[str, Any]) -> None:
        super().__init__(entry)
        vars(self).update(entry)


class Run(Generic[StepId, Handlers]):
    """One run of a workflow. Use it from one thread or task at a time, but for `send` beside `run`.

    A run in a store shows the state that it last read or wrote; `refresh` reads it anew.
    """

    def __init__(self, runner: Runner, at: int | None = None) -> None:
        self.runner, self._at = runner, at

    def __repr__(self) -> str:
        return f"<Run {self.id or 'in memory'}: {self.workflow} is {self.status} at {self.step}>"

    # Where it stands

    @property
    def _place(self) -> Context:
        return self.runner.place(self._at)

    @property
    def open(self) -> list[Place]:
        """The places that wait: one for each branch of a fork, or else at most one."""
        return list(map(Place, self.to_json()["open"]))

    def at(self, ticket: str) -> Self:
        """The run as seen from one of those places. An answer gives the whole run back."""
        run, _, number = ticket.partition(".")
        if run != self.runner.run or not (number.isascii() and number.isdigit()):
            raise Refused("stale-ticket", f"`{ticket}` is no ticket of this run.")
        return type(self)(self.runner, self.runner.place(int(number)).cursor.ticket)

    @property
    def id(self) -> str | None:
        """Such as "r7"; None for a run in memory."""
        return self.runner.run or None

    @property
    def is_new(self) -> bool:
        """Whether the call that gave this run started it. A key may give an earlier one."""
        return self.runner.is_new

    @property
    def status(self) -> str:
        return self.runner.status()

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
    def cwd(self) -> Path:
        """Where the step works: the project's root, or a git worktree."""
        return Path(self._place.cwd)

    @property
    def git_branch(self) -> str | None:
        """The git branch of a run that has a worktree."""
        return (self.runner.context.cursor.worktree or {}).get("git_branch")

    @property
    def is_first_showing(self) -> bool:
        return self.runner.is_first_showing(self._place.cursor.ticket)

    @property
    def text(self) -> str:
        return text_of(self._place, self.is_first_showing)

    @property
    def prompt(self) -> str:
        """`text` with no shell commands in it, for a web page or a model."""
        fetch = self.runner.host.answer
        return prompt_of(self._place, self.is_first_showing, fetch)

    @property
    def brief(self) -> str:
        """The workflow's standing instructions, where they are due to be shown."""
        return view.brief_of(self._place, self.is_first_showing)

    @property
    def choices(self) -> tuple[str, ...]:
        return tuple(each["name"] for each in view.choices_of(self._place))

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
        return view.outputs_of(self._place)

    @property
    def stop(self) -> dict[str, Any] | None:
        """Why the run needs a person."""
        return view.stop_of(self._place)

    def to_json(self) -> dict[str, Any]:
        """What `statemark status RUN --json` prints, with `is_new` after a start with a key."""
        origin = {"is_new": self.is_new} if self.runner.was_keyed else {}
        return self.runner.view(self._at) | origin

    def log(self) -> list[Event]:
        return self.runner.log()

    def get(self, name: str, field: str | None = None) -> Any:
        """One value, whole. For a `ref` it is the record, fresh from its source."""
        return whole_value(self._place, name, field, self.runner.host.answer)

    def snapshot(self) -> dict[str, Any]:
        return snapshot.take(self.runner)

    # Moving it

    def next(self, target: str | Choice, /, **outputs: object) -> Self:
        """Answer the waiting step, and go on as far as the run can by itself.

        `note` is for the next step that waits, unless this step has an output of that name.
        """
        context = self._place
        is_output = "note" in context.step.outputs and not isinstance(target, Choice)
        note = "" if is_output else str(outputs.pop("note", None) or "")
        if isinstance(target, Choice):
            target, outputs = _unpack(context, target, outputs, by_person=False)
        self.runner.submit(Answer(context.cursor.ticket, target, outputs, note))
        return type(self)(self.runner) if self._at else self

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
        if attempts < 1 or retry_delay < 0:
            raise ValueError(
                "`attempts` must be 1 or more, and `retry_delay` 0 or more."
            )
        if jobs is not None and jobs < 1:
            raise ValueError("`jobs` must be 1 or more.")
        _require_workflows(self.runner, callees or {})
        policy = RetryPolicy(attempts, retry_delay)
        self.runner.serve(HandlerSet(handlers, callees or {}, policy, jobs), wait)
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
        if not by:
            raise Refused("needs-person", "Say who answered, with `by`.")
        place, given = self._place, {**(values or {}), **more_values}
        if isinstance(choice, Choice):
            choice, given = _unpack(place, choice, given, by_person=True)
        ticket = place.cursor.ticket
        self.runner.submit(Resolve(ticket, choice, given, by, note, goto, record_only))
        return type(self)(self.runner) if self._at else self

    async def aresolve(self, /, *answer: Any, by: str, **more: Any) -> Self:
        return await in_thread(self.resolve, *answer, by=by, **more)

    def send(
        self,
        event: str,
        values: Mapping[str, object] | None = None,
        /,
        *,
        event_id: str | None = None,
        **more_values: object,
    ) -> Self:
        """Give the run an event, which is kept until a step takes it. A repeated `event_id` is ignored."""
        self.runner.send(Send(event, {**(values or {}), **more_values}, event_id))
        return self

    async def asend(self, /, *event: Any, **values: Any) -> Self:
        return await in_thread(self.send, *event, **values)

    def resume(self, *, wait: bool = False) -> Self:
        """Go on after an interruption or a park, or if it is due. `wait` sleeps until it is."""
        self.runner.resume(wait)
        return self

    async def aresume(self, *, wait: bool = False) -> Self:
        return await in_thread(self.resume, wait=wait)

    def park(self, reason: str = "") -> Self:
        self.runner.submit(Park(reason))
        return self

    def abort(self, *, by: str | None = None, undo: bool = True) -> Self:
        """To undo what a person approved takes a person, named by `by`."""
        self.runner.abort(by, undo)
        return self

    def rewind(self, step: str, *, by: str | None = None) -> Self:
        """Go back to the latest visit of a step. Some rewinds take a person, named by `by`."""
        history = self.runner.history
        self.runner.submit(Edit(lambda root: rewind.rewind(root, history(), step, by)))
        return self

    def migrate(
        self,
        values: Mapping[str, object] | None = None,
        *,
        by: str | None = None,
        dry_run: bool = False,
    ) -> Self:
        """Move onto the workflows' present versions. A risky change takes a person.

        So do `values`, which are for new inputs and for values whose type has changed.
        A `dry_run` is refused as the move would be, and changes nothing.
        """
        edit = Edit(
            lambda root: migrate.migrate(root, self.runner.history(), by, values or {})
        )
        (self.runner.try_out if dry_run else self.runner.submit)(edit)
        return self

    def refresh(self) -> Self:
        self.runner.refresh()
        return self


AnyRun = Run[str, Any]


def _require_workflows(runner: Runner, callees: Mapping[str, object]) -> None:
    """Under a misspelt name, the caller's own methods would answer the callee's steps."""
    known = runner.heap.get(runner.context.call["workflow"]["program"])
    for name in (each for each in callees if each not in known):
        try:
            runner.host.loader.link(name)
        except Refused as refusal:
            if refusal.code != "unknown-workflow":
                raise
            message = f"`callees` names `{name}`, which is no workflow."
            hint = did_you_mean(name, known)
            raise Refused("unknown-workflow", message + hint) from None


def _unpack(
    context: Context, choice: Choice, more: Mapping[str, object], *, by_person: bool
) -> tuple[str, dict[str, object]]:
    """Its target and outputs. Another step's choice is refused, even with the same target."""
    name, cursor, step = type(choice).__name__, context.cursor, context.step
    if more:
        raise TypeError(f"Give the outputs to `{name}`, and not beside it.")
    if by_person:
        context.require_ticket(cursor.ticket)
    else:
        commands.require_agents_turn(context, cursor.ticket)
    if cursor.stop and cursor.stop["reason"] != "question":
        message = f"The run has stopped ({cursor.stop['reason']}), and `{name}` does not answer that."
        raise Refused("bad-target", f"{message} Give one of `choices` by its name.")
    here = (context.workflow.name, step.id)
    # The classes of older modules don't say whose they are.
    workflow, owner = getattr(choice, "_step", here)
    if (workflow, owner) != here:
        raise Refused(
            "bad-target",
            f"`{name}` answers `{owner}` of `{workflow}`, and the run is at `{step.id}` of `{here[0]}`.",
        )
    names = {python: own for own, python in output_names(step.outputs).items()}
    outputs = {names.get(key, key): value for key, value in vars(choice).items()}
    return choice.choice, outputs
