"""The engine's operations as JSON, from a client to a run."""

import json
from collections.abc import Mapping
from typing import Any

from statemark import Refused
from statemark.control import resolve
from statemark.driving.loop import Operation
from statemark.engine import core, dialogue
from statemark.engine.context import Context
from statemark.engine.effects import Work
from statemark.engine.under import begin_under
from statemark.model.objects import plain
from statemark.model.types import JSON
from statemark.model.values import Typed, conform

Order = dict[str, Any]


def _talker(context: Context, ticket: int) -> Any:
    context.require_ticket(ticket)
    return context.step if context.step.is_function else dialogue


@core.ticketed
def pose(context: Context, ticket: int) -> Work[None]:
    """Record that a client's handler is about to be asked."""
    yield from _talker(context, ticket).pose(context, ticket, False)


@core.ticketed
def take(context: Context, ticket: int, answer: str) -> Work[str | None]:
    """Go on with what that handler gave, which is an `Answer` as JSON."""
    given = dialogue.Answer(*json.loads(answer))
    problem: str | None = yield from _talker(context, ticket).take(
        context, ticket, given
    )
    return problem


OPERATIONS: dict[str, Operation] = {
    "start": core.begin,
    "start-under": begin_under,
    "next": core.answer,
    "resolve": resolve.resolve,
    "resume": core.resume,
    "park": core.park,
    "pose": pose,
    "take": take,
}


def busy() -> Refused:
    return Refused(
        "busy",
        "A script or handler is running. `resume` waits for it; `abort` ends it.",
    )


def not_on_temporal(what: str) -> Refused:
    return Refused(
        "not-on-temporal",
        f"{what} is for runs in the local store, and is not offered on Temporal.",
    )


def to_order(operation: Operation, arguments: tuple[Any, ...]) -> Order:
    name = next((name for name, each in OPERATIONS.items() if each is operation), None)
    if name is None:
        raise not_on_temporal("This operation")
    return {"operation": name, "arguments": [_encode(each) for each in arguments]}


def from_order(order: Order) -> tuple[Operation, list[Any]]:
    return OPERATIONS[order["operation"]], [
        _decode(each) for each in order["arguments"]
    ]


def _encode(argument: Any) -> Any:
    if isinstance(argument, resolve.Resolution):
        return [_encode(each) for each in argument]
    if not isinstance(argument, Mapping):
        return argument
    # Text from a command line is parsed by the run, which knows the types.
    return {
        name: (
            {"typed": str(value)}
            if isinstance(value, Typed)
            else {"value": conform(JSON, plain(value), name)}
        )
        for name, value in argument.items()
    }


def _decode(argument: Any) -> Any:
    if isinstance(argument, list):
        return resolve.Resolution(*map(_decode, argument))
    if not isinstance(argument, dict):
        return argument
    return {
        name: Typed(each["typed"]) if "typed" in each else each["value"]
        for name, each in argument.items()
    }


def refusal_json(refusal: Refused) -> list[Any]:
    """The arguments that make the same refusal again."""
    return [refusal.code, refusal.message, refusal.diagnostics]


def when_busy(order: Order) -> list[Any] | None:
    """The reply to an order that finds the run at work, which is all that `resume` asks for."""
    return None if order["operation"] == "resume" else refusal_json(busy())


def unwrapped(outcome: dict[str, Any]) -> Any:
    """An activity's result, unless it gave a refusal."""
    if "refusal" in outcome:
        raise Refused(*outcome["refusal"])
    return outcome["result"]
