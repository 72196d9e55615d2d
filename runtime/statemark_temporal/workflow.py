"""The one Temporal workflow: it takes orders, answers queries and keeps a run going."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from statemark import Refused
from statemark.driving.conversation import Patience, converse
from statemark.engine import core
from statemark.engine.advancing import advance
from statemark.engine.context import Options
from statemark.engine.heap import Heap, Key
from statemark.engine.state import Event, State
from statemark.engine.view import view
from statemark.model.naming import handler_names
from statemark.model.workflow import Workflow
from statemark.project import modules
from temporalio import workflow
from temporalio.exceptions import ApplicationError

from . import carrying, payloads
from .effects import ActivityLoop
from .orders import OPERATIONS, Order, from_order, refusal_json, when_busy
from .replaying import ReplayedContext

NAME = "statemark"
PAGE = 250_000  # characters of a value, or a hundredth as many events, in one query


@workflow.defn(name=NAME, sandboxed=False)
class RunWorkflow:
    @workflow.init
    def __init__(self, given: dict[str, Any]) -> None:
        # Fails only this task, so a newer worker can take it.
        if given["format"] > carrying.FORMAT:
            raise RuntimeError(
                "This run was made by a newer statemark. Upgrade this worker."
            )
        self.run: str = given["run"]
        self.heap = Heap(carrying.Forgotten())
        self.heap.entries.update(given.get("heap", {}))
        self.context = ReplayedContext(
            State.from_json(given.get("state", {})),
            self.heap,
            self._load,
            Options(self.run),
        )
        self.log: list[Event] = given.get("log", [])
        self.loop = ActivityLoop(self.context, self.log, self._reply, self._turn_away)
        self.loop.is_idle = given.get("is_idle", False)
        self.is_working = True
        self.orders: list[tuple[Order, asyncio.Future[Any]]] = []
        self.reply: asyncio.Future[Any] | None = None  # to the order under way
        self.refusal: list[Any] | None = None

    def _load(self, key: Key) -> Workflow:
        return modules.load(key, lambda key: modules.to_code(self.heap.text(key)))

    @workflow.run
    async def main(self, given: dict[str, Any]) -> dict[str, Any]:
        await self.loop.meet_host()
        if "start" in given:
            self.refusal = await self._carry_out(given["start"])
        while self.refusal is None and (self.context.is_open or self.orders):
            self.loop.end_if_cancelled()
            if self.loop.is_aborting and self.context.is_open:
                await self._drive(self.loop.carry_out(core.abort))
            elif self.orders:
                order, self.reply = self.orders.pop(0)
                self._reply(await self._carry_out(order))
            elif self.loop.is_long():
                await self._continue_as_new()
            elif (work := self._own_work()) is not None:
                await self._drive(work)
            else:
                self.is_working = False
                await workflow.wait_condition(self._is_called_on)
                self.is_working = True
        self.is_working = False
        await workflow.wait_condition(workflow.all_handlers_finished)
        return {"refusal": self.refusal, "log": carrying.trimmed(self.log)}

    # What clients call

    @workflow.update
    async def order(self, order: Order) -> list[Any] | None:
        """Gives the refusal, if there is one. It returns as soon as the order is taken."""
        if order.get("operation") not in OPERATIONS:
            raise ApplicationError(
                "This worker does not know the operation.", non_retryable=True
            )
        if self.context.cursor.call and not self.context.is_open:
            return await self._carry_out(order)  # the main loop may be over
        if self.loop.activity is not None:
            return when_busy(order)
        reply: asyncio.Future[list[Any] | None] = asyncio.Future()
        self.orders.append((order, reply))
        return await reply

    @workflow.signal
    def abort(self) -> None:
        """A signal, because it must reach a run that is at work. See `RemoteDriver.act`."""
        self.loop.abort()

    @workflow.query
    def standing(self) -> dict[str, Any]:
        """All that a client needs to show the run, but for large values."""
        live = carrying.live_entries(self.context.state, self.heap, links=1)
        small = dict(
            [(key, text) for key, text in live.items() if len(text) < 2000][:200]
        )
        return {
            "state": self.context.state.to_json(),
            "heap": small,
            "options": self.context.options,
            "is_working": self.is_working or bool(self.orders),
            "own_ticket": self.loop.own_ticket,
            "refusal": self.refusal,
        }

    @workflow.query
    def status(self) -> dict[str, Any]:
        """What `statemark status RUN --json` prints, for Temporal's own tools."""
        return view(self.context.for_queries(), self.is_working, first_showing=False)

    @workflow.query
    def value(self, key: Key, start: int) -> str | None:
        return (
            self.heap.text(key)[start : start + PAGE]
            if key in self.heap.entries
            else None
        )

    @workflow.query
    def events(self, start: int) -> list[Event]:
        return self.log[start : start + PAGE // 100]

    # Driving the engine

    def _is_called_on(self) -> bool:
        return bool(self.orders) or self.loop.is_aborting

    def _own_work(self) -> Awaitable[Any] | None:
        """What the run can do with no order: automatic steps, or a step that workers can answer."""
        loop, context = self.loop, self.context
        status = context.status(is_driven=True)
        if loop.is_idle or status not in ("running", "waiting"):
            return None
        if status == "running":
            return loop.carry_out(advance)
        handlers = loop.host["handlers"]
        methods = handlers.get(context.workflow.name, handlers.get("", ()))
        if handler_names(context.workflow)[context.cursor.step] in methods:
            return converse(loop, context, loop.put, Patience())
        return None

    async def _carry_out(self, order: Order) -> list[Any] | None:
        operation, arguments = from_order(order)
        self.context.moves += 1
        if operation is core.resume and self.context.is_open:
            await self.loop.meet_host()
        was_idle, self.loop.is_idle = self.loop.is_idle, any(
            getattr(each, "record_only", False) for each in arguments
        )
        refusal = await self._drive(self.loop.carry_out(operation, *arguments))
        self.loop.is_idle = was_idle if refusal else self.loop.is_idle
        return refusal

    def _reply(self, refusal: list[Any] | None = None) -> None:
        if self.reply is not None:
            self.reply.set_result(refusal)
        self.reply = None

    def _turn_away(self) -> None:
        while self.orders:
            order, reply = self.orders.pop(0)
            reply.set_result(when_busy(order))

    async def _drive(self, work: Awaitable[Any]) -> list[Any] | None:
        """Gives the refusal, if there is one."""
        context, loop, refused = self.context, self.loop, None
        ticket = context.cursor.ticket
        try:
            await work
        except Refused as refusal:
            refused, loop.is_idle = refusal_json(refusal), True
            if context.cursor.call:
                context.log("refused", code=refusal.code, message=refusal.message[:500])
        loop.commit()
        has_stopped = (
            context.cursor.ticket != ticket and context.cursor.stop is not None
        )
        if has_stopped and loop.host["notifies"]:
            with suppress(Refused):  # the worker reports it, and it stops nothing
                shown = view(context, False, first_showing=True)
                await loop.repeatable("statemark.notify", shown)
        return refused

    # Long runs

    async def _continue_as_new(self) -> None:
        await workflow.wait_condition(
            lambda: workflow.all_handlers_finished() or self._is_called_on()
        )
        if self._is_called_on():
            return
        carried = carrying.carried(
            self.run, self.context.state, self.heap, self.log, self.loop.is_idle
        )
        if self.loop.host["has_shared_dir"] or payloads.fits(carried):
            workflow.continue_as_new(carried)
        await self.loop.meet_host()
        if not self.loop.host["has_shared_dir"]:
            self.context.halt(
                reason="limit",
                message=payloads.too_large("All that this run holds").message,
            )
            self.loop.commit()
