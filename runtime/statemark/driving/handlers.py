"""An application's methods as the answers to a run's steps."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from inspect import getattr_static, signature

from ..engine.dialogue import Answer, Ask
from ..errors import Failed, Refused, Transient, did_you_mean
from ..model.naming import handler_names, parameter_names
from ..model.objects import plain
from ..model.workflow import Workflow
from .answers import Choice, Handler, Outputs
from .driver import Driver
from .functions import settle


def as_answer(returned: object, outputs: Mapping[str, str]) -> Answer:
    """What a handler returned: a choice's name, a `Choice`, or JSON in the step's schema."""
    if isinstance(returned, str) and returned.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            returned = json.loads(returned)
    match plain(returned):
        case str(choice):
            return Answer(choice)
        case Choice(choice=choice):
            return Answer(
                choice,
                {
                    outputs.get(key, key): plain(each)
                    for key, each in vars(returned).items()
                },
            )
        case {"choice": str(choice), **rest} if rest.keys() <= {
            "outputs"
        } and isinstance(given := rest.get("outputs") or {}, Mapping):
            return Answer(choice, given, follows_schema=True)
    problem = f'The answer must be a choice, or {{"choice": …, "outputs": {{…}}}}. It was {returned!r:.200}.'
    return Answer(failure="malformed", problem=problem)


def as_result(returned: object, outputs: Mapping[str, str]) -> Answer:
    """What a function step's handler returned: its `Outputs`, a mapping of them, or None."""
    if isinstance(returned, Outputs) and not isinstance(returned, Choice):
        returned = {outputs.get(key, key): each for key, each in vars(returned).items()}
    if isinstance(given := plain(returned), Mapping | None):
        return Answer(outputs=dict(given or {}))
    wanted = "its outputs, as the step's result class or a dict" if outputs else "None"
    problem = (
        f"It must return {wanted}, or raise `Failed`. It returned {returned!r:.200}."
    )
    return Answer(failure="malformed", problem=problem)


def _call(function: Callable[..., object], effect: Ask) -> Answer:
    request, keywords = effect.request, effect.keywords or {}
    # A copy, so that a function that changes a list is given the same one when tried again.
    values = deepcopy(request.values)
    given = {keywords[name]: value for name, value in values.items()}
    try:
        returned = settle(function(request._replace(values=values), **given))
    except Failed as error:
        return Answer(failure="failed", problem=str(error) or "no reason was given.")
    return as_result(returned, effect.outputs)


def ask(handler: Handler, effect: Ask) -> Answer:
    """What the handler raises is left to the caller, but for `Transient` and a function's `Failed`."""
    try:
        if effect.keywords is not None:
            return _call(handler, effect)
        return as_answer(settle(handler(effect.request)), effect.outputs)
    except Transient as error:
        return Answer(failure="transient", problem=str(error) or "a transient failure.")


def raised(error: Exception) -> Answer:
    return Answer(failure="raised", problem=f"its handler raised {error!r:.300}.")


def _is_declaration(method: object) -> bool:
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


def methods_of(handlers: object) -> list[str]:
    """The names under which it may have a handler."""
    return [
        name
        for name in dir(handlers)
        if not name.startswith("_")
        and not _is_declaration(getattr_static(handlers, name, None))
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


class AgentsOnly:
    """Handlers that have a method of any name, none of which is an application's function."""


def handler_for(handlers: object, workflow: Workflow, step: str) -> Handler:
    method = handler_names(workflow)[step]
    handler: Handler | None = getattr(handlers, method, None)
    needs = f"Step `{step}` of `{workflow.name}` needs a handler method"
    is_impostor = isinstance(handlers, AgentsOnly) and workflow.steps[step].is_function
    if is_impostor or not callable(handler) or _is_declaration(handler):
        raise Refused("no-handler", f"{needs} `{method}`.")
    if workflow.steps[step].is_function:
        # Found out by calling, this would leave an irreversible step's outcome unknown.
        keywords = list(parameter_names(workflow.steps[step].reads()).values())
        if problem := mismatch(handler, keywords):
            wanted = ", ".join(
                ["self", "step", *(["*"] if keywords else []), *keywords]
            )
            message = (
                f"{needs} `{method}({wanted})`. The one given does not fit: {problem}."
            )
            raise Refused("no-handler", message)
    return handler


def require_known(callees: Iterable[str], driver: Driver) -> None:
    """Under a misspelt name, the caller's own methods would answer the callee's steps."""
    known = driver.heap.get(driver.context.call["workflow"]["program"])
    for name in (each for each in callees if each not in known):
        try:
            driver.host.loader.link(name)
        except Refused:
            message = f"`callees` names `{name}`, which is no workflow."
            hint = did_you_mean(name, known)
            raise Refused("unknown-workflow", message + hint) from None
