"""Orders: the engine's commands as JSON, from a client to a run. Histories hold this form."""

import asyncio
import json
from collections.abc import Callable, Mapping
from typing import Any

from statemark import Refused
from statemark.engine.commands import (
    Answer,
    ApplyAnswer,
    BuildRequest,
    Command,
    Park,
    Resume,
    Send,
    Start,
    StartUnder,
)
from statemark.engine.effects import HandlerResult
from statemark.engine.resolve import Resolve
from statemark.model.types import JSON
from statemark.model.values import Typed, conform, plain

Order = dict[str, Any]

OPERATIONS: dict[str, type[Command]] = {
    "start": Start,
    "start-under": StartUnder,
    "next": Answer,
    "resolve": Resolve,
    "resume": Resume,
    "park": Park,
    "pose": BuildRequest,
    "take": ApplyAnswer,
}
Refusal = list[Any] | None
_REPLIES_KEPT = 500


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


def to_order(command: Command) -> Order:
    name = next((n for n, each in OPERATIONS.items() if isinstance(command, each)), "")
    if not name:
        raise not_on_temporal("This operation")
    arguments = [_encode(each) for each in command]
    match command:
        case Start():
            arguments = arguments[:2]  # it never has a worktree
        case Resolve():
            arguments = [command.ticket, arguments[1:]]
        case ApplyAnswer(ticket, result):
            result = result._replace(outputs=dict(result.outputs))
            arguments = [ticket, json.dumps(result, default=str)]
    return {"operation": name, "arguments": arguments}


def from_order(order: Order) -> Command:
    name, arguments = order["operation"], order["arguments"]
    if name == "resolve":
        arguments = [arguments[0], *arguments[1]]
    if name == "take":
        return ApplyAnswer(arguments[0], HandlerResult(*json.loads(arguments[1])))
    return OPERATIONS[name](*map(_decode, arguments))


def to_signal(event: Send) -> Order:
    encoded = _encode(event.values).items()
    return {
        "event": event.event,
        "values": {name: each["value"] for name, each in encoded if "value" in each},
        "typed": {name: each["typed"] for name, each in encoded if "typed" in each},
        "event_id": event.id,
    }


def from_signal(signal: Any) -> Send:
    """Any Temporal client may have sent it, and a fault here would hold up the run for good."""
    blank: Order = {"values": {}, "typed": {}, "event_id": None}
    match blank | signal if isinstance(signal, dict) else None:
        case {"event": str(event), "values": dict(values), "typed": dict(typed)}:
            texts = {name: Typed(str(text)) for name, text in typed.items()}
            return Send(event, values | texts, signal.get("event_id"))
    wanted = '{"event": NAME, "values": {…}, "event_id": ID}'
    raise Refused("bad-value", f"The signal `send` takes {wanted}.")


def _encode(argument: Any) -> Any:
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


class Inbox:
    """The orders that wait for a run, and its replies to them."""

    def __init__(self, replies: dict[str, Any]) -> None:
        self.orders: list[tuple[Order, Callable[[Refusal], None]]] = []
        self.aborts: list[Order] = []  # these wait for the activities to end
        self.replies = replies  # to the latest signals, by their ids
        self.value: Any = None  # what the order under way gave
        self._reply: Callable[[Refusal], None] | None = None

    def add_update(self, order: Order) -> "asyncio.Future[Refusal]":
        reply: asyncio.Future[Refusal] = asyncio.Future()
        self.orders.append((order, reply.set_result))
        return reply

    def add_signal(self, order: Order) -> None:
        self.orders.append((order, lambda refusal: self.keep(order, refusal)))

    def keep(self, order: Order, refusal: Refusal) -> None:
        """Keep the reply to a signal, for its sender to ask for."""
        problem = self.value if isinstance(self.value, str) else None
        self.replies[order["id"]] = {"refusal": refusal, "problem": problem}
        if len(self.replies) > _REPLIES_KEPT:
            del self.replies[next(iter(self.replies))]

    def take(self) -> Order:
        order, self._reply = self.orders.pop(0)
        self.value = None
        return order

    def reply(self, refusal: Refusal = None) -> None:
        """Reply to the order under way, unless it has had its reply."""
        if self._reply is not None:
            self._reply(refusal)
        self._reply = None

    def refuse_waiting(self) -> None:
        while self.orders:
            order, reply = self.orders.pop(0)
            reply(when_busy(order))
