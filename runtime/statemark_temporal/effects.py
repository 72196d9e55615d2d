"""The engine's loop on Temporal, where each effect is an activity.

Temporal replays this code against the history of every open run, so a change to which
activities it starts, or in what order, needs `Context.is_in_force`.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from statemark import Refused
from statemark.driving.loop import Loop, Operation
from statemark.engine.context import Checkpoint, Options
from statemark.engine.dialogue import Answer, Ask
from statemark.engine.effects import Execute, Query, Result
from statemark.engine.events import public
from statemark.engine.state import Event
from statemark.scripts.launch import launch_for
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from . import payloads
from .orders import unwrapped
from .replaying import ReplayedContext

_A_FEW_TIMES = RetryPolicy(maximum_attempts=6)
_ONCE = RetryPolicy(maximum_attempts=1)
_JOB = "an activity"


class _Aborted(Exception):
    """An `abort` has cancelled the activity."""


class ActivityLoop(Loop):
    """`take_order` and `turn_away` answer the order under way, and those that wait."""

    context: ReplayedContext

    def __init__(
        self,
        context: ReplayedContext,
        log: list[Event],
        take_order: Callable[[], None],
        turn_away: Callable[[], None],
    ) -> None:
        self.context, self.log = context, log
        self.take_order, self.turn_away = take_order, turn_away
        self.host: dict[str, Any] = {}  # what the workers say of their project
        self.activity: workflow.ActivityHandle[Any] | None = None  # a script or handler
        self.is_aborting = False
        self.is_idle = False  # it does nothing more until it gets an order
        self._checkpoint: Checkpoint | None = None

    async def meet_host(self) -> None:
        self.host = await workflow.execute_local_activity(
            "statemark.host", start_to_close_timeout=timedelta(seconds=30)
        )
        self.context.options = Options(self.context.options.run, *self.host["options"])

    def abort(self) -> None:
        self.is_aborting = True
        if self.activity is not None:
            self.activity.cancel()

    def is_long(self) -> bool:
        info = workflow.info()
        is_long = (
            info.is_continue_as_new_suggested()
            or info.get_current_history_length() > self.host["most_history"]
        )
        return is_long and self.context.cursor.stop is None

    def end_if_cancelled(self) -> None:
        """The SDK drops a cancellation that meets an activity which ends all the same."""
        is_cancelled = workflow.cancellation_reason() is not None
        if is_cancelled and self.context.is_in_force("cancel-ends-the-run"):
            raise asyncio.CancelledError

    # What the loop asks for

    def begin(
        self, operation: Operation, arguments: Sequence[Any], has_acted: bool
    ) -> None:
        # No job's files keep a result here, so to undo taking it would be to lose it.
        self._checkpoint = None if has_acted else Checkpoint(self.context)

    def commit(self) -> None:
        context, self._checkpoint = self.context, None
        at = workflow.now().timestamp()
        self.log += [
            public(event, context.heap) | {"at": at} for event in context.events
        ]
        context.events.clear()

    def roll_back(self) -> bool:
        saved, context = self._checkpoint, self.context
        # A run that has not begun has nothing to go back to.
        has_moved = saved and saved.has_moved() and self.log
        if saved and has_moved and context.is_in_force("refusal-changes-nothing"):
            saved.restore()
        context.due = None
        return False

    async def answer(self, query: Query) -> Any:
        return await self.repeatable("statemark.query", [type(query).__name__, *query])

    async def prepare(self, due: Execute) -> str | None:
        # A long run breaks off only here: a step that was handed out can't be taken up again.
        return _JOB if await self._may_act(due.delay) and not self.is_long() else None

    async def result_of(self, job: str, due: Execute) -> Result | None:
        try:
            return await self._execute(due)
        except _Aborted:
            return None
        except Refused as refusal:
            self._stop(refusal)
            return None

    async def put(self, ask: Ask) -> Answer | None:
        try:
            return await self._ask(ask) if await self._may_act(ask.delay) else None
        except _Aborted:
            return None
        except Refused as refusal:
            self._stop(refusal)
            return None

    def _stop(self, refusal: Refused) -> None:
        self.context.cursor.job = None
        self.context.halt(reason="error", message=refusal.message)
        self.own_ticket = self.context.cursor.ticket

    async def _may_act(self, delay: float) -> bool:
        """The order stands from here on."""
        self.take_order()
        self.commit()
        if delay:
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self.is_aborting, timeout=delay)
        self.turn_away()
        return not self.is_aborting

    # Activities

    def _start(
        self, name: str, argument: Any, retries: RetryPolicy, seconds: float = 3600
    ) -> "workflow.ActivityHandle[Any]":
        if not self.host["has_shared_dir"] and not payloads.fits(argument):
            raise payloads.too_large(
                f"What step `{self.context.cursor.step}` works with"
            )
        self.end_if_cancelled()
        self.context.moves += 1
        return workflow.start_activity(
            name,
            argument,
            start_to_close_timeout=timedelta(seconds=seconds),
            heartbeat_timeout=timedelta(seconds=self.host["heartbeat_seconds"]),
            retry_policy=retries,
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )

    async def repeatable(self, name: str, argument: Any) -> Any:
        try:
            return unwrapped(await self._start(name, argument, _A_FEW_TIMES))
        except ActivityError as error:
            message = f"The workers kept failing: {error.cause}"
            raise Refused("store-failed", message) from None

    async def _attempt(self, name: str, argument: Any, seconds: float) -> Any:
        """One try, as only the engine may decide on another. None if the worker was lost."""
        self.activity = self._start(name, argument, _ONCE, seconds)
        try:
            return await self.activity
        except (ActivityError, asyncio.CancelledError):
            if self.is_aborting:
                raise _Aborted from None
            if workflow.cancellation_reason() is not None:
                raise asyncio.CancelledError from None
            return None
        finally:
            self.activity = None

    async def _execute(self, effect: Execute) -> Result:
        step, scripts = self.context.step, self.host["scripts"]
        launch = launch_for(effect, self.context)
        is_function = step.id in scripts or f"{effect.workflow}:{step.id}" in scripts
        job = {
            "effect": effect if is_function else effect._replace(values={}),
            "launch": None if is_function else launch,
            "irreversible": step.script_is_irreversible,
            "saved": [
                bool(getattr(step, key, None))
                for key in ("save_stdout_to", "save_stderr_to")
            ],
        }
        outcome = await self._attempt("statemark.execute", job, launch.timeout + 60)
        # It has run, and a retry must not look harmless.
        if outcome and "refusal" in outcome and step.script_is_irreversible:
            self.context.say(outcome["refusal"][1])
            return Result(None)
        return Result(*unwrapped(outcome)) if outcome else Result(None)

    async def _ask(self, effect: Ask) -> Answer:
        # A worker of the first release knows no `keywords`.
        sent = effect[:-1] if effect.keywords is None else effect
        outcome = await self._attempt("statemark.ask", sent, 24 * 3600)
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
