"""Calling an application's code: its handlers, and its functions in place of scripts."""

import json
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from contextvars import ContextVar
from inspect import iscoroutinefunction
from threading import Event
from typing import (
    Any,
    ClassVar,
    Generic,
    NamedTuple,
    Protocol,
    TypeAlias,
    TypeVar,
    dataclass_transform,
)

from ..engine.context import Context
from ..engine.effects import HandlerCall, HandlerResult, Request
from ..errors import NeedsArun, Refused, Transient
from ..model.names import handler_names
from ..model.values import plain
from ..model.workflow import Workflow
from .loop import RetryPolicy

_Answer = TypeVar("_Answer")
_Answer_co = TypeVar("_Answer_co", covariant=True)


class Noted(NamedTuple, Generic[_Answer_co]):
    """A handler's answer, with a note for the next step that waits."""

    answer: _Answer_co
    note: str


# What a handler returns. Only `arun` can wait for an answer.
Reply: TypeAlias = _Answer | Noted[_Answer] | Awaitable[_Answer | Noted[_Answer]]
Handler = Callable[[Request], Any]


@dataclass_transform(kw_only_default=True)
class Outputs:
    """What a function step gives back. A generated module has a subclass for each."""

    def __init__(self, **outputs: object) -> None:
        vars(self).update(outputs)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


class Choice(Outputs):
    """An answer that carries outputs. A generated module has a subclass for each."""

    choice: ClassVar[str]

    def __init_subclass__(cls, choice: str | None = None) -> None:
        if choice is not None:
            cls.choice = choice


class ScriptResult(NamedTuple):
    """What a function gives back in place of a script. None stands for `ScriptResult()`."""

    code: int = 0
    stdout: str = ""
    stderr: str = ""
    outputs: Mapping[str, Any] | None = None


ScriptFunction = Callable[[Mapping[str, Any]], Reply[ScriptResult | int | None]]
FetchFunction = Callable[[str], object]


class HandlerSet(NamedTuple):
    """An application's handlers, and how they are to be used."""

    own: object
    callees: Mapping[str, object]
    policy: RetryPolicy
    most_at_once: int | None

    def at(self, place: Context) -> object:
        return self.callees.get(place.workflow.name, self.own)


class AsyncCaller(Protocol):
    """The task that awaits `arun`, as the run's own thread sees it."""

    cancelled: Event

    def wait_for(self, awaitable: Awaitable[Any]) -> Any: ...


arun_task: ContextVar[AsyncCaller | None] = ContextVar("arun_task", default=None)


def may_go_on(after: float = 0) -> bool:
    """Wait that many seconds. False, at once, if the run's task is cancelled."""
    if task := arun_task.get():
        return not task.cancelled.wait(after)
    if after:
        time.sleep(after)
    return True


def require_callable_here(function: Callable[..., object]) -> None:
    """Refuse an `async` function outside `arun`, before the run records that it was called."""
    if arun_task.get() is None and any(
        map(iscoroutinefunction, (function, type(function).__call__))
    ):
        raise NeedsArun


def settle(returned: Any) -> Any:
    """The result of an application's function, which may have been a coroutine."""
    if not isinstance(returned, Awaitable):
        return returned
    if task := arun_task.get():
        return task.wait_for(returned)
    getattr(returned, "close", lambda: None)()
    raise NeedsArun


def as_answer(returned: object, outputs: Mapping[str, str]) -> HandlerResult:
    """What a handler returned: a choice's name, a `Choice`, or JSON in the step's schema."""
    if isinstance(returned, Noted):
        return as_answer(returned.answer, outputs)._replace(note=str(returned.note))
    if isinstance(returned, str) and returned.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            returned = json.loads(returned)
    match plain(returned):
        case str(choice):
            return HandlerResult(choice)
        case Choice(choice=choice):
            return HandlerResult(
                choice,
                {
                    outputs.get(key, key): plain(each)
                    for key, each in vars(returned).items()
                },
            )
        case {"choice": str(choice), **rest} if (
            rest.keys() <= {"outputs", "note"}
            and isinstance(given := rest.get("outputs") or {}, Mapping)
            and isinstance(note := rest.get("note") or "", str)
        ):
            return HandlerResult(choice, given, follows_schema=True, note=note)
    problem = f'The answer must be a choice, or {{"choice": …, "outputs": {{…}}}}. It was {returned!r:.200}.'
    return HandlerResult(failure="malformed", problem=problem)


def ask_handler(handler: Handler, effect: HandlerCall) -> HandlerResult:
    """Put an agent's step to it. What it raises is left to the caller, but for `Transient`."""
    try:
        return as_answer(settle(handler(effect.request)), effect.outputs)
    except Transient as error:
        return transient(error)


def transient(error: Transient) -> HandlerResult:
    problem = str(error) or "a transient failure."
    return HandlerResult(failure="transient", problem=problem)


def raised(error: Exception) -> HandlerResult:
    return HandlerResult(
        failure="raised",
        problem=f"its handler raised {error!r:.300}.",
        error=(type(error).__name__, str(error)[:1000]),
    )


def is_declaration(method: object) -> bool:
    """Whether it is a method of a generated `Protocol`, as a subclass inherits it.

    Such a method does nothing and returns None, which a function step takes for success.
    """
    machine = getattr(method, "__globals__", {}).get("MACHINE")
    if not isinstance(machine, type):
        return False
    owner = getattr(method, "__qualname__", "").partition(".")[0]
    return (
        owner == f"{machine.__name__}Handlers"
        and method.__module__ == machine.__module__
    )


class AgentsOnly:
    """Handlers that have a method of any name, none of which is an application's function."""

    def _may_begin(self, place: Context, at_work: Collection[str]) -> bool:
        """Whether an agent may take this step while those of these branches work."""
        return True


def has_handler(handlers: object, workflow: Workflow, step: str) -> bool:
    if isinstance(handlers, AgentsOnly) and workflow.steps[step].is_function:
        return False
    handler = getattr(handlers, handler_names(workflow)[step], None)
    return callable(handler) and not is_declaration(handler)


def handler_for(handlers: object, workflow: Workflow, step: str) -> Handler:
    method = handler_names(workflow)[step]
    if not has_handler(handlers, workflow, step):
        message = (
            f"Step `{step}` of `{workflow.name}` needs a handler method `{method}`."
        )
        raise Refused("no-handler", message)
    handler: Handler = getattr(handlers, method)
    require_callable_here(handler)
    return handler
