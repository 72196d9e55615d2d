"""The orders that wait for a run, and its replies to them."""

import asyncio
from collections.abc import Callable
from typing import Any

from .orders import Order, when_busy

Refusal = list[Any] | None
_REPLIES_KEPT = 500


class Inbox:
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
        """The reply to a signal, for its sender to ask for."""
        problem = self.value if isinstance(self.value, str) else None
        self.replies[order["id"]] = {"refusal": refusal, "problem": problem}
        if len(self.replies) > _REPLIES_KEPT:
            del self.replies[next(iter(self.replies))]

    def take(self) -> Order:
        order, self._reply = self.orders.pop(0)
        self.value = None
        return order

    def reply(self, refusal: Refusal = None) -> None:
        """To the order under way, unless it has had its reply."""
        if self._reply is not None:
            self._reply(refusal)
        self._reply = None

    def turn_away(self) -> None:
        while self.orders:
            order, reply = self.orders.pop(0)
            reply(when_busy(order))
