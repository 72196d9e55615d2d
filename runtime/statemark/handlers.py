"""An application's methods as the answers to a run's steps."""

import json
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from inspect import iscoroutinefunction
from threading import Event
from typing import Any, ClassVar, TypeAlias, TypeVar, dataclass_transform

from .engine.effects import Answer, Ask, Request
from .errors import NeedsArun, Refused, Transient
from .naming import handler_names
from .parts import Workflow

_Answer = TypeVar("_Answer")
# What a handler returns. Only `arun` can wait for an answer.
Reply: TypeAlias = _Answer | Awaitable[_Answer]
Handler = Callable[[Request], Any]

# Under `arun`: set once its task is cancelled. Kept here, as asyncio is slow to import.
cancellation: ContextVar[Event | None] = ContextVar("cancellation", default=None)


@dataclass_transform(kw_only_default=True)
class Choice:
    """An answer that carries outputs. A generated module has a subclass for each."""

    choice: ClassVar[str]

    def __init_subclass__(cls, choice: str | None = None) -> None:
        if choice is not None:
            cls.choice = choice

    def __init__(self, **outputs: object) -> None:
        vars(self).update(outputs)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


def as_answer(returned: object, outputs: Mapping[str, str]) -> Answer:
    """What a handler returned: a choice's name, a `Choice`, or JSON in the step's schema."""
    if isinstance(returned, str) and returned.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            returned = json.loads(returned)
    match returned:
        case str():
            return Answer(returned)
        case Choice(choice=choice):
            return Answer(
                choice,
                {outputs.get(key, key): value for key, value in vars(returned).items()},
            )
        case {"choice": str(choice), **rest} if rest.keys() <= {
            "outputs"
        } and isinstance(given := rest.get("outputs") or {}, Mapping):
            return Answer(choice, given, follows_schema=True)
    problem = f'The answer must be a choice, or {{"choice": …, "outputs": {{…}}}}. It was {returned!r:.200}.'
    return Answer(failure="malformed", problem=problem)


def ask(handler: Handler, effect: Ask) -> Answer:
    """Anything but `Transient` that the handler raises is left to the caller."""
    try:
        return as_answer(settle(handler(effect.request)), effect.outputs)
    except Transient as error:
        return Answer(failure="transient", problem=str(error) or "a transient failure.")


def may_go_on(after: float = 0) -> bool:
    """Wait that many seconds. False, at once, if the run's task is cancelled."""
    cancelled = cancellation.get()
    if cancelled is not None:
        return not cancelled.wait(after)
    if after:
        time.sleep(after)
    return True


def require_callable_here(function: Callable[..., object]) -> None:
    """Refuse an `async` function outside `arun`, before the run records that it was called."""
    if cancellation.get() is None and any(
        map(iscoroutinefunction, (function, type(function).__call__))
    ):
        raise NeedsArun


def raised(error: Exception) -> Answer:
    return Answer(failure="raised", problem=f"its handler raised {error!r:.300}.")


def settle(returned: Any) -> Any:
    """The result of an application's function, which may have been a coroutine."""
    if not isinstance(returned, Awaitable):
        return returned
    from .concurrency import wait_for

    return wait_for(returned)


def handler_for(handlers: object, workflow: Workflow, step: str) -> Handler:
    method = handler_names(workflow)[step]
    handler: Handler | None = getattr(handlers, method, None)
    if not callable(handler):
        raise Refused(
            "no-handler",
            f"Step `{step}` of `{workflow.name}` needs a handler method `{method}`.",
        )
    return handler
