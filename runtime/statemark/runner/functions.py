"""Calling the method of a function step, and seeing first that it can take the step's values."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from inspect import getattr_static, signature

from ..engine.context import Context
from ..engine.effects import HandlerCall, HandlerResult
from ..errors import Failed, Refused, Transient
from ..model.names import handler_names, parameter_names
from ..model.values import plain
from .handlers import (
    Choice,
    Handler,
    Outputs,
    ask_handler,
    is_declaration,
    settle,
    transient,
)


def as_result(returned: object, outputs: Mapping[str, str]) -> HandlerResult:
    """What a function step's handler returned: its `Outputs`, a mapping of them, or None."""
    if isinstance(returned, Outputs) and not isinstance(returned, Choice):
        returned = {outputs.get(key, key): each for key, each in vars(returned).items()}
    if isinstance(given := plain(returned), Mapping | None):
        return HandlerResult(outputs=dict(given or {}))
    wanted = "its outputs, as the step's result class or a dict" if outputs else "None"
    problem = (
        f"It must return {wanted}, or raise `Failed`. It returned {returned!r:.200}."
    )
    return HandlerResult(failure="malformed", problem=problem)


def call_handler(function: Callable[..., object], effect: HandlerCall) -> HandlerResult:
    """Call any step's method. What it raises is left to the caller, but for `Transient` and a function's `Failed`."""
    request, keywords = effect.request, effect.keywords
    if keywords is None:
        return ask_handler(function, effect)
    # A copy, so that a function that changes a list is given the same one when tried again.
    values = deepcopy(request.values)
    given = {keywords[name]: value for name, value in values.items()}
    try:
        returned = settle(function(request._replace(values=values), **given))
    except Transient as error:
        return transient(error)
    except Failed as error:
        return HandlerResult(
            failure="failed", problem=str(error) or "no reason was given."
        )
    return as_result(returned, effect.outputs)


def methods_of(handlers: object) -> list[str]:
    """The names under which it may have a handler."""
    return [
        name
        for name in dir(handlers)
        if not name.startswith("_")
        and not is_declaration(getattr_static(handlers, name, None))
    ]


def mismatch(function: Callable[..., object], keywords: Iterable[str]) -> str | None:
    """Why it can't be called with a request and these keywords."""
    try:
        # A decorator may supply some of the parameters of what it wraps.
        parameters = signature(function, follow_wrapped=False)
    except (TypeError, ValueError):  # a built-in may have no signature
        return None
    try:
        parameters.bind(None, **dict.fromkeys(keywords))
    except TypeError as error:
        return str(error)
    return None


def require_fit(
    function: Handler, place: Context, names: Iterable[str], notes: Iterable[str] = ()
) -> None:
    """Refuse a function that can't take these values. Calling it would leave an irreversible outcome unknown."""
    keywords = list(parameter_names(names).values())
    if problem := mismatch(function, keywords):
        workflow, step = place.workflow, place.cursor.step
        wanted = ", ".join(["self", "step", *(["*"] if keywords else []), *keywords])
        message = (
            f"Step `{step}` of `{workflow.name}` needs a handler method"
            f" `{handler_names(workflow)[step]}({wanted})`. The one given does not fit: {problem}."
        )
        raise Refused("no-handler", " ".join([message, *notes]))
