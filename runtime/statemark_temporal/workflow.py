"""The one Temporal workflow: it takes orders, answers queries and keeps a run going."""

import asyncio
from collections.abc import Awaitable
from typing import Any

from statemark import Refused
from statemark.engine import scheduler
from statemark.engine.abort import cursors_of
from statemark.engine.commands import (
    Abort,
    Advance,
    Complete,
    Edit,
    Resume,
    Wake,
    apply,
    is_record_only,
)
from statemark.engine.context import Context, Options
from statemark.engine.effects import Result
from statemark.engine.fork_view import fork_view
from statemark.engine.heap import Heap, Key
from statemark.engine.state import Event, State
from statemark.engine.view import view
from statemark.model.workflow import Workflow
from statemark.project import modules
from statemark.runner.loop import RetryPolicy
from statemark.store.notifications import notice
from temporalio import workflow
from temporalio.exceptions import ApplicationError

from . import carry_over, payloads, timers
from .forks import Branches, jobs_of
from .loop import ActivityLoop
from .memos import Memo
from .orders import (
    OPERATIONS,
    Inbox,
    Order,
    from_order,
    from_signal,
    refusal_json,
    when_busy,
)
from .patches import ReplayedContext

NAME = "statemark"
PAGE = 250_000  # characters of a value, or a hundredth as many events, in one query


@workflow.defn(name=NAME, sandboxed=False)
class RunWorkflow:
    @workflow.init
    def __init__(self, given: dict[str, Any]) -> None:
        # Fails only this task, so a newer worker can take it.
        if given["format"] > carry_over.FORMAT:
            raise RuntimeError(
                "This run was made by a newer statemark. Upgrade this worker."
            )
        self.run: str = given["run"]
        self.heap = Heap(carry_over.DroppedEntries())
        self.heap.entries.update(given.get("heap", {}))
        self.context = ReplayedContext(
            State.from_json(given.get("state", {})),
            self.heap,
            self._load,
            Options(self.run),
        )
        self.log: list[Event] = given.get("log", [])
        self.inbox = Inbox(dict(given.get("replies", ())))
        self.loop = ActivityLoop(self.context, self.log, self.inbox)
        self.loop.is_idle = given.get("is_idle", False)
        self.loop.idle.update(given.get("idle", ()))
        for path, result in given.get("results", {}).items():
            self.loop.results[path] = Result(*result)
        self.branches = Branches(self.loop, self.inbox)
        self.is_working = True
        self._receiving = asyncio.Lock()  # events keep their order
        self.refusal: list[Any] | None = None
        self.memo = Memo(self.log, self._committed_status)
        self.loop.before_waiting = self._write_memo

    def _load(self, key: Key) -> Workflow:
        return modules.load_from(self.heap, key)

    @workflow.run
    async def main(self, given: dict[str, Any]) -> dict[str, Any]:
        await self.loop.load_host()
        for shown in given.get("notices", ()):
            self.loop.notify_again(shown)
        if "start" in given:
            self.refusal = await self._apply_order(given["start"])
        elif "events" in given:  # it has a key, and was begun elsewhere
            self.context.events += given["events"]
            self.loop.commit()
        while self.refusal is None and (self.context.is_open or self.inbox.orders):
            self.loop.end_if_cancelled()
            if self.loop.is_aborting and self.context.is_open:
                await self._abort()
            elif self.context.is_forked:
                await self._perform(self.branches.run())
                if self.context.is_forked:
                    await self._continue_as_new()
            elif self.inbox.orders:
                self.inbox.reply(await self._apply_order(self.inbox.take()))
            elif self.loop.is_long():
                await self._continue_as_new()
            elif timers.has_come(self._alarm()):
                self.loop.is_idle = False
                await self._perform(self.loop.execute(Wake()))
            elif (work := self._own_work()) is not None:
                await self._perform(work)
            else:
                await self._rest()
        self.is_working = False
        if self.refusal:
            self.memo.write_refusal()
        else:
            self._write_memo()
        await workflow.wait_condition(workflow.all_handlers_finished)
        return {"refusal": self.refusal, "log": carry_over.trimmed(self.log)}

    # What clients call

    @workflow.update
    async def order(self, order: Order) -> list[Any] | None:
        """Take an order for a run at rest. Gives the refusal, if any, as soon as the order is taken."""
        if order.get("operation") not in OPERATIONS:
            raise ApplicationError(
                "This worker does not know the operation.", non_retryable=True
            )
        if self.context.cursor.call and not self.context.is_open:
            return await self._apply_order(order)  # the main loop may be over
        if self._is_busy():
            return when_busy(order)
        return await self.inbox.add_update(order)

    @workflow.signal
    def post(self, order: Order) -> None:
        """Take an order for a run that may be at work. It has an `id`, to ask for its `reply` by."""
        if order.get("operation") not in OPERATIONS:
            unknown = Refused(
                "store-failed", "This worker does not know the operation."
            )
            self.inbox.keep(order, refusal_json(unknown))
        elif self._is_busy():
            self.inbox.keep(order, when_busy(order))
        else:
            self.inbox.add_signal(order)

    @workflow.signal
    async def send(self, signal: Any = None) -> None:
        """Take an event: `event`, and optionally `values`, `event_id` and, as for `post`, an `id`."""
        loop, refused = self.loop, None
        async with self._receiving:
            await workflow.wait_condition(
                lambda: bool(self.refusal or (loop.host and self.log))
            )
            if self.refusal:
                return
            try:
                await loop.receive(from_signal(signal))
            except Refused as refusal:
                refused = refusal_json(refusal)
                await loop.log_refusal(refusal, "")
            if isinstance(signal, dict) and isinstance(signal.get("id"), str):
                self.inbox.keep(signal, refused)
            # Events that wake no step lengthen the history too, and Temporal limits that.
            loop.wakings += loop.is_long()

    @workflow.query
    def reply(self, order_id: str) -> dict[str, Any] | None:
        return self.inbox.replies.get(order_id)

    @workflow.signal
    def abort(self, order: Order | None = None) -> None:
        """Cancel the activities and abort. The order may have `by`, `undo` and, as for `post`, an `id`."""
        order = {"id": ""} | (order or {})
        if refusal := _refusal_of_abort(order, self.loop):
            self.inbox.keep(order, refusal_json(refusal))
        else:
            self.inbox.aborts.append(order)
            self.loop.abort()

    @workflow.query
    def standing(self) -> dict[str, Any]:
        """All that a client needs to show the run, but for large values."""
        shown = self.loop.committed()
        return {
            "state": shown.state.to_json(),
            "heap": carry_over.small_entries(shown.state, self.heap),
            "options": self.context.options,
            "is_working": self._is_at_work() or bool(self.inbox.orders),
            "at_work": self.branches.at_work(shown),
            "own_ticket": self.loop.own_ticket,
            "refusal": self.refusal,
            "is_starting": not self.loop.host,
        }

    @workflow.query
    def status(self) -> dict[str, Any]:
        """What `statemark status RUN --json` prints, for Temporal's own tools."""
        shown, status = self._committed_status()
        if not shown.is_forked:
            return view(shown, status, first_showing=False)
        return fork_view(shown, self._is_active_in(shown), None, ())

    @workflow.query
    def value(self, key: Key, start: int) -> str | None:
        return (
            self.heap.text(key)[start : start + PAGE]
            if key in self.heap.entries
            else None
        )

    @workflow.query
    def entries(self, key: Key) -> dict[Key, str]:
        return carry_over.entries_from(key, self.heap, 4 * PAGE)

    @workflow.query
    def events(self, start: int) -> list[Event]:
        return self.log[start : start + PAGE // 100]

    def _write_memo(self) -> None:
        self.memo.write(self.context.moves)

    def _committed_status(self) -> tuple[Context, str]:
        shown = self.loop.committed()
        return shown, scheduler.status(shown, self._is_active_in(shown))

    def _is_active_in(self, shown: Context) -> scheduler.IsActive:
        at_work = self.branches.at_work(shown) or [""] * self.is_working
        return jobs_of(shown, at_work).__contains__

    # Running the engine

    async def _rest(self) -> None:
        self.is_working, wakings = False, self.loop.wakings
        self._write_memo()
        await timers.wait_for(
            lambda: self._has_orders() or self.loop.wakings != wakings, self._alarm()
        )
        self.is_working = True

    def _has_orders(self) -> bool:
        return bool(self.inbox.orders) or self.loop.is_aborting

    def _is_at_work(self) -> bool:
        return self.is_working and not self.branches.is_resting

    def _is_busy(self) -> bool:
        """Whether an activity keeps orders out. That of a branch does not."""
        return bool(self.loop.activities) and not self.branches.tasks

    def _alarm(self) -> float | None:
        """When the sleep ends, or the time to answer. Branches have their own."""
        return scheduler.alarms(self.context).get("")

    async def _abort(self) -> None:
        """Apply the waiting aborts, now that no activity is left. Any undos are the run's next work."""
        loop, inbox = self.loop, self.inbox
        while inbox.aborts:
            order, was_idle = inbox.aborts.pop(0), loop.is_idle
            work = loop.execute(_abort_command(self.context, order, loop.results))
            refusal = await self._perform(work)
            loop.is_idle = was_idle and refusal is not None
            inbox.keep(order, refusal)
        loop.is_aborting = False

    def _own_work(self) -> Awaitable[Any] | None:
        """What the run can do with no order: automatic steps, or a step that workers can answer."""
        loop, context = self.loop, self.context
        for task in () if loop.is_idle else scheduler.tasks(context):
            if job := task.entry.job:  # a refusal has undone the fork after its script
                return loop.execute(Complete("", job, loop.kept_result("")))
            if task.kind == "advance":
                return loop.execute(Advance())
            if loop.has_handler(context):
                return loop.serve_step(context, loop.call_handler, RetryPolicy())
        return None

    async def _apply_order(self, order: Order) -> list[Any] | None:
        command = from_order(order)
        self.context.moves += 1
        if isinstance(command, Resume) and self.context.is_open:
            await self.loop.load_host()
        was_idle, self.loop.is_idle = self.loop.is_idle, is_record_only(command)

        async def work() -> None:
            # As an `Edit`, since even an order that reports an answer is refused whole.
            edit = Edit(lambda root: apply(root, command))
            self.inbox.value = await self.loop.execute(edit)

        refusal = await self._perform(work())
        if refusal and self.loop.is_idle:
            self.loop.is_idle = was_idle
        return refusal

    async def _perform(self, work: Awaitable[Any]) -> list[Any] | None:
        """Await the work, commit it and notify a new stop. Gives the refusal, if there is one."""
        context, loop, refused = self.context, self.loop, None
        ticket, awaited = context.cursor.ticket, context.ticket
        try:
            await work
        except Refused as refusal:
            # An answer that came too late has left the deadline's route to be taken.
            has_expired = refusal.code == "stale-ticket" and context.ticket != awaited
            refused, loop.is_idle = refusal_json(refusal), not has_expired
            if context.cursor.call:
                context.log("refused", code=refusal.code, message=refusal.message[:500])
        loop.commit()
        has_stopped = (
            context.cursor.ticket != ticket and context.cursor.stop is not None
        )
        if has_stopped and loop.host["notifies"]:
            await loop.notify(notice(context))
        return refused

    # Long runs

    async def _continue_as_new(self) -> None:
        await workflow.wait_condition(
            lambda: workflow.all_handlers_finished() or self._has_orders()
        )
        if self._has_orders():
            return
        carried = self._carry_over()
        if self.loop.host["has_shared_dir"] or payloads.fits(carried):
            workflow.continue_as_new(carried, memo=self.memo.carried())
        await self.loop.load_host()
        if self.loop.host["has_shared_dir"]:
            return
        if self.context.is_forked:
            await self.branches.stop_all(_stop_as_too_large)
        else:
            _stop_as_too_large(self.context)
            self.loop.commit()
            if self.loop.host["notifies"] and self.context.patched("notify-too-large"):
                await self.loop.notify(notice(self.context))

    def _carry_over(self) -> dict[str, Any]:
        """The next execution's input, which `__init__` reads."""
        loop, state = self.loop, self.context.state
        results = loop.results.items()
        return {
            "format": carry_over.FORMAT,
            "run": self.run,
            "state": state.to_json(),
            "heap": carry_over.live_entries(state, self.heap),
            "log": carry_over.trimmed(self.log),
            "is_idle": loop.is_idle,
            "idle": sorted(loop.idle),
            "notices": loop.undelivered(),
            "replies": list(self.inbox.replies.items()),
            "results": {path: r for path, r in results if path or state.cursor.job},
        }


def _stop_as_too_large(place: Context) -> None:
    message = payloads.too_large("All that this run holds").message
    place.halt(reason="limit", message=message)


def _abort_command(context: Context, order: Order, kept: dict[str, Result]) -> Abort:
    """The command for an order to abort. `kept` are results by path, so that what succeeded is undone too."""
    results = {
        each.cursor.job: kept[each.path]
        for each in cursors_of(context)
        if each.cursor.job
        and each.path in kept
        and (
            each.step.undo or each.step.undoes or (each.path and each.step.irreversible)
        )
    }
    return Abort(order.get("by"), order.get("undo", True), results)


def _refusal_of_abort(order: Order, loop: ActivityLoop) -> Refused | None:
    """Try the abort on a copy of the run, as one that is refused must cancel nothing."""
    copy = loop.committed()
    if copy.state.undoable:
        try:
            list(apply(copy, _abort_command(copy, order, {})))
        except Refused as refusal:
            return refusal
    return None
