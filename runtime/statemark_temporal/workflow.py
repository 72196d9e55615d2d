"""The one Temporal workflow. It drives the engine, and has no rule of its own about steps.

Temporal replays this code against the history of every open run, so a change to which
activities it starts, or in what order, needs `workflow.patched`.
"""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Any

from statemark import Refused, modules
from statemark.engine import core, dialogue
from statemark.engine.context import Options
from statemark.engine.effects import Answer, Ask, Effect, Execute, Result, Work
from statemark.engine.state import Event, State
from statemark.engine.view import view
from statemark.events import public
from statemark.heap import Heap, Key
from statemark.host import launch_for
from statemark.naming import handler_names
from statemark.parts import Workflow
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from . import carrying, payloads
from .orders import OPERATIONS, Order, from_order, refusal_json, unwrapped, when_busy
from .replaying import Checkpoint, ReplayedContext

NAME = "statemark"
PAGE = 250_000  # characters of a value, or a hundredth as many events, in one query
_A_FEW_TIMES = RetryPolicy(maximum_attempts=6)
_ONCE = RetryPolicy(maximum_attempts=1)


class _SetAside(Exception):
    """The operation under way is dropped. The state says where to take it up."""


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
            State(**given.get("state", {})), self.heap, self._load, Options(self.run)
        )
        self.log: list[Event] = given.get("log", [])
        self.host: dict[str, Any] = {}  # what the workers say of their project
        # It does nothing more until it gets an order.
        self.is_idle: bool = given.get("is_idle", False)
        self.is_working = True
        self.is_aborting = False
        self.orders: list[tuple[Order, asyncio.Future[Any]]] = []
        self.reply: asyncio.Future[Any] | None = None  # to the order under way
        # A script or a handler.
        self.activity: workflow.ActivityHandle[Any] | None = None
        self.checkpoint: Checkpoint | None = None  # what a refusal goes back to
        self.own_ticket = -1
        self.refusal: list[Any] | None = None

    def _load(self, key: Key) -> Workflow:
        return modules.load(key, lambda key: modules.to_code(self.heap.text(key)))

    @workflow.run
    async def main(self, given: dict[str, Any]) -> dict[str, Any]:
        await self._meet_host()
        if "start" in given:
            self.refusal = await self._carry_out(given["start"])
        while self.refusal is None and (self.context.is_open or self.orders):
            self._end_if_cancelled()
            if self.is_aborting and self.context.is_open:
                await self._drive(core.abort(self.context))
            elif self.orders:
                order, self.reply = self.orders.pop(0)
                self._answer(await self._carry_out(order))
            elif self._is_long():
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
        if self.context.state.call and not self.context.is_open:
            return await self._carry_out(order)  # the main loop may be over
        if self.activity is not None:
            return when_busy(order)
        reply: asyncio.Future[list[Any] | None] = asyncio.Future()
        self.orders.append((order, reply))
        return await reply

    @workflow.signal
    def abort(self) -> None:
        """A signal, because it must reach a run that is at work. See `RemoteDriver.act`."""
        self.is_aborting = True
        if self.activity is not None:
            self.activity.cancel()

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
            "own_ticket": self.own_ticket,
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

    async def _meet_host(self) -> None:
        self.host = await workflow.execute_local_activity(
            "statemark.host", start_to_close_timeout=timedelta(seconds=30)
        )
        self.context.options = Options(self.run, *self.host["options"])

    def _is_called_on(self) -> bool:
        return bool(self.orders) or self.is_aborting

    def _end_if_cancelled(self) -> None:
        """The SDK drops a cancellation that meets an activity which ends all the same."""
        is_cancelled = workflow.cancellation_reason() is not None
        if is_cancelled and self.context.is_in_force("cancel-ends-the-run"):
            raise asyncio.CancelledError

    def _own_work(self) -> Work[None] | None:
        """What the run can do with no order: automatic steps, or a step that workers can answer."""
        context, state = self.context, self.context.state
        if self.is_idle or state.parked:
            return None
        if state.status == "running":
            return core.advance(context)
        methods = self.host["handlers"].get(context.workflow.name) or self.host[
            "handlers"
        ].get("")
        if (
            state.status == "waiting"
            and methods
            and handler_names(context.workflow)[state.step] in methods
        ):
            return dialogue.converse(
                context,
                state.ticket,
                dialogue.Patience(),
                self.own_ticket == state.ticket,
            )
        return None

    async def _carry_out(self, order: Order) -> list[Any] | None:
        operation, arguments = from_order(order)
        self.context.moves += 1
        if operation is core.resume and self.context.is_open:
            await self._meet_host()
        was_idle, self.is_idle = self.is_idle, any(
            getattr(each, "record_only", False) for each in arguments
        )
        refusal = await self._drive(operation(self.context, *arguments))
        self.is_idle = was_idle if refusal else self.is_idle
        return refusal

    def _answer(self, refusal: list[Any] | None) -> None:
        if self.reply is not None:
            self.reply.set_result(refusal)
        self.reply = None

    async def _drive(self, work: Work[None]) -> list[Any] | None:
        context, refused = self.context, None
        ticket, self.checkpoint = context.state.ticket, Checkpoint(context)
        try:
            effect = next(work)
            while True:
                try:
                    outcome = await self._perform(effect)
                except Refused as refusal:
                    effect = work.throw(refusal)
                else:
                    effect = work.send(outcome)
        except (StopIteration, _SetAside):
            pass
        except Refused as refusal:
            refused, self.is_idle = refusal_json(refusal), True
            if self.checkpoint is not None:
                self.checkpoint.restore()
            if context.state.call:
                context.log("refused", code=refusal.code, message=refusal.message[:500])
        if context.state.ticket != ticket:
            self.own_ticket = context.state.ticket
        has_stopped = context.state.ticket != ticket and context.state.stop is not None
        self._file_events()
        if has_stopped and self.host["notifies"]:
            with suppress(Refused):  # the worker reports it, and it stops nothing
                await self._repeatable(
                    "statemark.notify", view(context, False, first_showing=True)
                )
        return refused

    def _file_events(self) -> None:
        at = workflow.now().timestamp()
        self.log += [
            public(event, self.heap) | {"at": at} for event in self.context.events
        ]
        self.context.events.clear()

    def _start(
        self, name: str, argument: Any, retries: RetryPolicy, seconds: float = 3600
    ) -> "workflow.ActivityHandle[Any]":
        if not self.host["has_shared_dir"] and not payloads.fits(argument):
            raise payloads.too_large(
                f"What step `{self.context.state.step}` works with"
            )
        self._end_if_cancelled()
        self.context.moves += 1
        return workflow.start_activity(
            name,
            argument,
            start_to_close_timeout=timedelta(seconds=seconds),
            heartbeat_timeout=timedelta(seconds=self.host["heartbeat_seconds"]),
            retry_policy=retries,
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )

    async def _repeatable(self, name: str, argument: Any) -> Any:
        try:
            return unwrapped(await self._start(name, argument, _A_FEW_TIMES))
        except ActivityError as error:
            raise Refused(
                "store-failed", f"The workers kept failing: {error.cause}"
            ) from None

    async def _perform(self, effect: Effect) -> Any:
        # It changes nothing, so Temporal may repeat it.
        if not isinstance(effect, Execute | Ask):
            return await self._repeatable(
                "statemark.query", [type(effect).__name__, *effect]
            )
        # The order stands from here on. To go back would be to do this a second time.
        self.checkpoint = None
        self._answer(None)
        self._file_events()
        if effect.delay:
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: self.is_aborting, timeout=effect.delay
                )
        while self.orders:
            order, reply = self.orders.pop(0)
            reply.set_result(when_busy(order))
        # A long run breaks off only at a script: a step that was handed out can't be taken up again.
        if self.is_aborting or (isinstance(effect, Execute) and self._is_long()):
            raise _SetAside
        try:
            return await (
                self._execute(effect)
                if isinstance(effect, Execute)
                else self._ask(effect)
            )
        except Refused as refusal:
            self.context.halt(reason="error", message=refusal.message)
            raise _SetAside from None

    async def _attempt(self, name: str, argument: Any, seconds: float) -> Any:
        """One try, as only the engine may decide on another. None if the worker was lost."""
        self.activity = self._start(name, argument, _ONCE, seconds)
        try:
            return await self.activity
        except (ActivityError, asyncio.CancelledError):
            if self.is_aborting:
                raise _SetAside from None
            if workflow.cancellation_reason() is not None:
                raise asyncio.CancelledError from None
            return None
        finally:
            self.activity = None

    async def _execute(self, effect: Execute) -> Result:
        step, scripts = self.context.step, self.host["scripts"]
        launch = launch_for(effect, self.context.workflow, self.context.options.root)
        is_function = step.id in scripts or f"{effect.workflow}:{step.id}" in scripts
        job = {
            "effect": effect if is_function else effect._replace(values={}),
            "launch": None if is_function else launch,
            "irreversible": step.irreversible,
            "saved": [
                bool(getattr(step, key, None))
                for key in ("save_stdout_to", "save_stderr_to")
            ],
        }
        outcome = await self._attempt("statemark.execute", job, launch.timeout + 60)
        # It has run, and a retry must not look harmless.
        if outcome and "refusal" in outcome and step.irreversible:
            self.context.say(outcome["refusal"][1])
            return Result(None)
        return Result(*unwrapped(outcome)) if outcome else Result(None)

    async def _ask(self, effect: Ask) -> Answer:
        outcome = await self._attempt("statemark.ask", effect, 24 * 3600)
        # The handler has acted, though its answer can't be delivered.
        is_undelivered = outcome and "refusal" in outcome
        if (
            is_undelivered
            and self.context.step.irreversible
            and self.context.is_in_force("undelivered-answer")
        ):
            return Answer(failure="raised", problem=outcome["refusal"][1])
        answer = (
            Answer(*unwrapped(outcome))
            if outcome
            else Answer(failure="transient", problem="its worker was lost.")
        )
        if answer.failure == "raised" and not self.context.step.irreversible:
            self.context.log("handler-failed", message=answer.problem)
            self.is_idle = True
        return answer

    # Long runs

    def _is_long(self) -> bool:
        info = workflow.info()
        is_long = (
            info.is_continue_as_new_suggested()
            or info.get_current_history_length() > self.host["most_history"]
        )
        return is_long and self.context.state.stop is None

    async def _continue_as_new(self) -> None:
        await workflow.wait_condition(
            lambda: workflow.all_handlers_finished() or self._is_called_on()
        )
        if self._is_called_on():
            return
        carried = carrying.carried(
            self.run, self.context.state, self.heap, self.log, self.is_idle
        )
        if self.host["has_shared_dir"] or payloads.fits(carried):
            workflow.continue_as_new(carried)
        await self._meet_host()
        if not self.host["has_shared_dir"]:
            self.context.halt(
                reason="limit",
                message=payloads.too_large("All that this run holds").message,
            )
            self._file_events()
