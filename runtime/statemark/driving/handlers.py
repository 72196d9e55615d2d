"""An application's methods as the answers to a run's steps."""

import json
from collections.abc import Mapping
from contextlib import suppress

from ..engine.dialogue import Answer, Ask
from ..errors import Refused, Transient
from ..model.naming import handler_names
from ..model.workflow import Workflow
from .answers import Choice, Handler
from .functions import settle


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


def raised(error: Exception) -> Answer:
    return Answer(failure="raised", problem=f"its handler raised {error!r:.300}.")


def handler_for(handlers: object, workflow: Workflow, step: str) -> Handler:
    method = handler_names(workflow)[step]
    handler: Handler | None = getattr(handlers, method, None)
    if not callable(handler):
        raise Refused(
            "no-handler",
            f"Step `{step}` of `{workflow.name}` needs a handler method `{method}`.",
        )
    return handler
