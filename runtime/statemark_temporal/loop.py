"""The engine's transaction loop on Temporal, where each effect is an activity. It is replayed: see `patches`."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from statemark import Refused
from statemark.engine import inbox, undo
from statemark.engine.commands import Command, Edit, Report, Send
from statemark.engine.context import Checkpoint, Context, Options
from statemark.engine.effects import (
    Execute,
    HandlerCall,
    HandlerResult,
    Now,
    Query,
    Result,
    Work,
)
from statemark.engine.forks import branch_at
from statemark.engine.lookups import CheckRepository
from statemark.engine.scheduler import leaves
from statemark.engine.state import Event, State
from statemark.engine.view import public
from statemark.model.names import handler_names
from statemark.runner import deploys
from statemark.runner.loop import Loop
from statemark.scripts.source import launch_for
from statemark.store.notifications import new_stops, notice
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from . import payloads, timers
from .orders import Inbox, not_on_temporal, unwrapped
from .patches import ReplayedContext
from .timers import EndTask, current_task, recorded

_A_FEW_TIMES = RetryPolicy(maximum_attempts=6)
_UNTIL_IT_WORKS = RetryPolicy(maximum_interval=timedelta(minutes=5))
_ONCE = RetryPolicy(maximum_attempts=1)
_JOB = "an activity"
# One more payload may follow, and the server takes 4 MB from one workflow task.
_BYTES_IN_A_TASK = 1_500_000
_HANDLER_SECONDS = 24 * 3600


class _Aborted(Exception):
    """An `abort` has cancelled the activity."""


class ActivityLoop(Loop):
    """The loop of one run. A `place` is the cursor that an effect is for: the root, or a copy of a branch."""

    context: ReplayedContext

    def __init__(
        self, context: ReplayedContext, log: list[Event], inbox: Inbox
    ) -> None:
        super().__init__(context)
        self.log, self.inbox = log, inbox
        self.host: dict[str, Any] = {}  # what the workers say of their project
        self.activities: list[workflow.ActivityHandle[Any]] = []  # scripts and handlers
        self.is_aborting = False
        self.is_idle = False  # it does nothing more until it gets an order
        self.idle: set[str] = set()  # the branches of which that is true
        self.wakings = 0  # by events
        self.results: dict[str, Result] = {}  # by path, each place's latest
        self.stops: list[dict[str, Any]] = []  # of branches, yet to be notified
        # It is given the log's length before the commit.
        self.on_commit: Callable[[int], None] | None = None
        self.before_waiting: Callable[[], None] = lambda: None
        self._retries: list[tuple[dict[str, Any], workflow.ActivityHandle[Any]]] = []
        self._committed = context.state.to_json()
        self._turn = asyncio.Lock()  # a transaction may suspend, for a query
        self._sent: dict[int, int] = {}  # bytes, for the latest workflow task alone
        self._room = asyncio.Lock()
        self._checkpoint: Checkpoint | None = None
        self._has_acted = self._began_forked = False

    async def load_host(self, among_activities: bool = False) -> None:
        """Ask a worker for its settings. A local activity's result has no fixed order among other activities."""
        timeout = timedelta(seconds=30)
        execute: Callable[..., Any] = workflow.execute_local_activity
        if among_activities:
            execute = workflow.execute_activity
        self.host = await execute("statemark.host", start_to_close_timeout=timeout)
        self.context.options = Options(self.context.options.run, *self.host["options"])

    def committed(self) -> Context:
        """A copy of the run with no part of a transaction in it, and which records no patch."""
        context = self.context
        state = State.from_json(self._committed)
        return Context(state, context.heap, context.load, context.options)

    def has_handler(self, place: Context) -> bool:
        handlers = self.host.get("handlers", {})
        methods = handlers.get(place.workflow.name, handlers.get("", ()))
        return handler_names(place.workflow)[place.cursor.step] in methods

    def kept_result(self, path: str) -> Result:
        return self.results.get(path, Result(None))

    def abort(self) -> None:
        self.is_aborting = True
        for activity in self.activities:
            activity.cancel()

    def is_long(self) -> bool:
        """Whether the history is long enough to continue as new."""
        info = workflow.info()
        is_long = (
            info.is_continue_as_new_suggested()
            or info.get_current_history_length() > self.host["most_history"]
        )
        return is_long and self.context.cursor.stop is None

    def end_if_cancelled(self) -> None:
        """Raise a pending cancellation, which the SDK drops if it meets an activity that ends all the same."""
        is_cancelled = workflow.cancellation_reason() is not None
        if is_cancelled and self.context.patched("cancel-ends-the-run"):
            raise asyncio.CancelledError

    # What a back end supplies

    async def transact(self, command: Command) -> tuple[Any, Execute | None]:
        async with self._turn:
            return await super().transact(command)

    def begin(self, command: Command) -> None:
        self._checkpoint = Checkpoint(self.context)
        self._has_acted = isinstance(command, Report)
        self._began_forked = self.context.is_forked
        self.context.uncollected = list(self.results)

    def commit(self) -> None:
        context, self._checkpoint = self.context, None
        at, start = timers.now(), len(self.log)
        self.log += [
            public(event, context.heap) | {"at": at} for event in context.events
        ]
        if context.events and self.on_commit:
            self.on_commit(start)
        if context.is_forked and self.host["notifies"]:
            stops = new_stops(context, context.events)
            self.stops += map(notice, stops)
        context.events.clear()
        self._committed = context.state.to_json()
        if self.idle:
            self.idle &= leaves(context).keys() - {""}

    def roll_back(self) -> bool:
        saved, context = self._checkpoint, self.context
        if saved and (self._began_forked or context.cursor.status == "forked"):
            saved.restore()  # half of a fork's transaction is no state to go on from
        # To undo taking a result would be to lose it, and a run that has not begun
        # has nothing to go back to.
        elif (
            saved
            and not self._has_acted
            and saved.has_moved()
            and self.log
            and context.patched("refusal-changes-nothing")
        ):
            saved.restore()
        context.due = None
        return False

    async def answer(self, query: Query) -> Any:
        if isinstance(query, Now):
            return timers.now()
        if isinstance(query, CheckRepository):
            raise not_on_temporal("`worktree`")
        if isinstance(query, EndTask):
            return await timers.end_task()
        return await self.repeatable("statemark.query", [type(query).__name__, *query])

    async def prepare(self, due: Execute, place: Context) -> str | None:
        if place.path:
            return None if self.is_aborting else f"an activity of {place.path}"
        if self._began_forked:  # it has joined, and the main loop takes over
            return None
        # A long run breaks off only here: a step that was handed out can't be taken up again.
        return (
            _JOB
            if await self._commit_and_pause(due.delay) and not self.is_long()
            else None
        )

    async def result_of(self, job: str, due: Execute, place: Context) -> Result | None:
        self.results.pop(place.path, None)
        try:
            self.results[place.path] = await self._run_script(due, place)
        except _Aborted:
            pass
        except Refused as refusal:
            await self.stop(place, refusal)
        return self.results.get(place.path)

    async def call_handler(
        self, ask: HandlerCall, place: Context | None = None
    ) -> HandlerResult | None:
        may_act = self.pause if place else self._commit_and_pause
        place = place or self.context
        try:
            return (
                await self._ask_handler(ask, place)
                if await may_act(ask.delay)
                else None
            )
        except _Aborted:
            return None
        except Refused as refusal:
            await self.stop(place, refusal)
            return None

    async def change(self, place: Context, change: Callable[[Context], None]) -> None:
        """Record what has happened to an activity. In a branch that takes a transaction."""
        if place.path:
            await self._edit(change, place.path)
        else:
            change(place)

    async def receive(self, event: Send) -> None:
        """Keep an event, whatever activities are under way.

        It is checked on a copy, so that the transaction makes no query and can't be interleaved.
        """
        received = await self.answer_queries(inbox.check(self.committed(), *event))

        def keep(root: Context) -> None:
            woken = inbox.keep(root, received)
            self.idle.difference_update(woken)
            self.is_idle &= not woken
            self.wakings += len(woken)

        await self._edit(keep)

    async def log_refusal(self, refusal: Refused, path: str) -> None:
        def log(root: Context) -> None:
            place = branch_at(root, path) if path and path in leaves(root) else root
            place.log("refused", code=refusal.code, message=refusal.message[:500])

        await self._edit(log)

    async def _edit(self, change: Callable[[Context], None], path: str = "") -> None:
        def work(place: Context) -> Work[None]:
            change(place)
            yield from ()

        await self.execute(Edit(work, path))

    async def stop(self, place: Context, refusal: Refused) -> None:
        """Stop the cursor for a person, as its activity was refused."""

        def stop(place: Context) -> None:
            place.cursor.job = None
            if refusal.code == "no-handler":  # it was never called
                place.cursor.handed_out = False
            if place.step.undoes:  # an `error` would offer ways to skip it
                undo.stop(place, f"failed: {refusal.message}")
            else:
                place.halt(reason="error", message=refusal.message)

        await self.change(place, stop)
        self.own_ticket = self.context.cursor.ticket

    async def _commit_and_pause(self, delay: float) -> bool:
        """Commit the order under way and reply to it, and then wait. False if the run is aborting."""
        self.inbox.reply()
        self.commit()
        self.before_waiting()
        may_act = await self.pause(delay)
        self.inbox.refuse_waiting()
        return may_act

    async def pause(self, seconds: float) -> bool:
        """Wait that long. False if the run is aborting."""
        if seconds:
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self.is_aborting, timeout=seconds)
        return not self.is_aborting

    async def notify(self, shown: dict[str, Any]) -> None:
        """Call `notify`. If it fails, the server goes on trying, and the run does not wait for that."""
        try:
            await self.repeatable("statemark.notify", shown)
        except Refused:
            if self.context.patched("notify-again"):
                self.notify_again(shown)

    def notify_again(self, shown: dict[str, Any]) -> None:
        with suppress(Refused):
            name = "statemark.notify_again"
            retry = self._start(name, shown, self.context, _UNTIL_IT_WORKS, 3600)
            self._retries.append((shown, retry))

    def undelivered(self) -> list[dict[str, Any]]:
        """The notices that are still being tried. Their activities end with this execution."""
        return [shown for shown, retry in self._retries if not retry.done()]

    # Activities

    def is_task_full(self) -> bool:
        """Whether the next activity must wait for a new workflow task."""
        sent = self._sent.get(current_task(), 0)
        return recorded(f"full-{self.context.moves}", sent > _BYTES_IN_A_TASK)

    async def _wait_for_room(self) -> None:
        async with self._room:  # so that one timer serves all who wait
            if self.is_task_full():
                await timers.end_task()

    def _start(
        self,
        name: str,
        argument: Any,
        place: Context,
        retries: RetryPolicy,
        seconds: float,
    ) -> "workflow.ActivityHandle[Any]":
        size = payloads.size_of(argument, self.host["has_shared_dir"])
        if size >= payloads.MAX_PAYLOAD:
            raise payloads.too_large(f"What step `{place.cursor.step}` works with")
        self.end_if_cancelled()
        self._sent = {current_task(): self._sent.get(current_task(), 0) + size}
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
        await self._wait_for_room()
        try:
            return unwrapped(
                await self._start(name, argument, self.context, _A_FEW_TIMES, 3600)
            )
        except ActivityError as error:
            message = f"The workers kept failing: {error.cause}"
            raise Refused("store-failed", message) from None

    async def _attempt(
        self, name: str, argument: Any, place: Context, seconds: float
    ) -> Any:
        """Run an activity once, as only the engine may decide on another try. None if the worker was lost."""
        await self._wait_for_room()
        if self.is_aborting:
            raise _Aborted
        activity = self._start(name, argument, place, _ONCE, seconds)
        self.activities.append(activity)
        try:
            return await activity
        except (ActivityError, asyncio.CancelledError):
            if self.is_aborting:
                raise _Aborted from None
            if workflow.cancellation_reason() is not None:
                raise asyncio.CancelledError from None
            return None
        finally:
            self.activities.remove(activity)

    async def _run_script(self, effect: Execute, place: Context) -> Result:
        step, scripts = place.step, self.host["scripts"]
        launch = launch_for(effect, place)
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
        outcome = await self._attempt(
            "statemark.execute", job, place, launch.timeout + 60
        )
        # It has run, and a retry must not look harmless.
        if outcome and "refusal" in outcome and step.script_is_irreversible:
            await self.change(place, lambda at: at.say(outcome["refusal"][1]))
            return Result(None)
        return Result(*unwrapped(outcome)) if outcome else Result(None)

    async def _ask_handler(self, effect: HandlerCall, place: Context) -> HandlerResult:
        seconds: float = _HANDLER_SECONDS
        if place.wake_at is not None:  # a handler that hangs holds up no deadline
            seconds = min(seconds, timers.seconds_until(place.wake_at))
        asked = [*effect, None, deploys.contract_at(place)]
        outcome = await self._attempt("statemark.ask", asked, place, seconds)
        # The function was not called, as it is of another version than the run.
        if outcome and isinstance(wants := outcome.get("result"), dict):
            names, withheld = deploys.given(place, deploys.Wanted(**wants))
            fitted = [*deploys.with_values(effect, place, names), withheld]
            outcome = await self._attempt("statemark.ask", fitted, place, seconds)
        # The handler has acted, though its answer can't be delivered.
        is_undelivered = (
            outcome and "refusal" in outcome and outcome["refusal"][0] != "no-handler"
        )
        if (
            is_undelivered
            and place.step.irreversible
            and place.patched("undelivered-answer")
        ):
            return HandlerResult(failure="raised", problem=outcome["refusal"][1])
        lost = "its worker was lost."
        if place.step.undoes:
            lost += " It may or may not have taken effect."
        answer = (
            HandlerResult(*unwrapped(outcome))
            if outcome
            else HandlerResult(failure="transient", problem=lost)
        )
        if answer.failure == "raised" and not place.step.irreversible:
            if not answer.error:  # an older history, whose log keeps its words
                await self.change(
                    place, lambda at: at.log("handler-failed", message=answer.problem)
                )
            if place.path:
                self.idle.add(place.path)
            else:
                self.is_idle = True
        return answer
