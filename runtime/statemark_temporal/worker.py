"""A worker: the activities that perform a run's effects in the deployed project."""

import asyncio
import json
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from statemark import Refused
from statemark.engine import effects, lookups
from statemark.engine.effects import (
    Execute,
    HandlerCall,
    HandlerResult,
    Request,
    Result,
)
from statemark.engine.heap import ends
from statemark.runner import deploys, functions, handlers
from statemark.runner.async_bridge import in_own_thread
from statemark.runner.host import Host
from statemark.runner.jobs import call_stand_in
from statemark.runner.stand_ins import require_known_scripts
from statemark.scripts import jobs
from statemark.scripts.source import Launch
from statemark.store import notifications
from statemark.worker import load_runtime, traceback_of
from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from . import keys, payloads
from .connection import Address, connect
from .listeners import ListenerInterceptor
from .orders import Order, refusal_json
from .workflow import RunWorkflow

_QUERIES = {
    query.__name__: query
    for query in (
        *(effects.Now, effects.Link, effects.ListTagged, effects.HashSources),
        *(lookups.Match, lookups.FindPath, lookups.ComparePaths, lookups.HashPath),
        *(lookups.MakeRunDir, lookups.FetchRecord),
    )
}
_UNSAVED_TAIL = 4000  # of a stream that no value takes, only the end is ever shown
_log = logging.getLogger("statemark")


class Activities:
    def __init__(
        self,
        host: Host,
        address: Address,
        answering: Mapping[str, object],
        heartbeat_seconds: float,
        most_history: int,
    ) -> None:
        self.host, self.address, self.answering = host, address, answering
        self.heartbeat_seconds, self.most_history = heartbeat_seconds, most_history
        self.heartbeat_pause = min(heartbeat_seconds, keys.HEARTBEAT_SECONDS) / 10
        # Like a store, the shared folder is no part of a folder that a gate checks.
        self.own_files = [address.shared_dir] if address.shared_dir else []

    @activity.defn(name="statemark.host")
    async def describe(self) -> dict[str, Any]:
        return {
            "options": self.host.options()[1:],
            "handlers": {
                name: functions.methods_of(methods)
                for name, methods in self.answering.items()
            },
            "scripts": list(self.host.scripts),
            "notifies": bool(self.host.project.notify),
            "has_shared_dir": self.address.shared_dir is not None,
            "heartbeat_seconds": self.heartbeat_seconds,
            "most_history": self.most_history,
        }

    async def _perform(self, what: str, work: Callable[[], Any]) -> dict[str, Any]:
        """Do blocking work with heartbeats. A refusal is an outcome, and no failure to retry."""
        task = asyncio.ensure_future(in_own_thread(work))
        try:
            while not (await asyncio.wait([task], timeout=self.heartbeat_pause))[0]:
                activity.heartbeat()
            if self.address.shared_dir is None and not payloads.fits(task.result()):
                raise payloads.too_large(what)
            return {"result": task.result()}
        except Refused as refusal:
            return {"refusal": refusal_json(refusal)}
        finally:
            task.cancel()

    @activity.defn(name="statemark.query")
    async def query(self, given: list[Any]) -> dict[str, Any]:
        return await self._perform(
            "The record or workflow",
            lambda: self.host.answer(_QUERIES[given[0]](*given[1:]), self.own_files),
        )

    @activity.defn(name=keys.NAME)
    async def prepare(self, order: Order) -> dict[str, Any]:
        return await self._perform(
            "The workflow with its inputs",
            lambda: keys.prepare(self.host, order),
        )

    @activity.defn(name="statemark.notify")
    async def notify(self, run: dict[str, Any]) -> dict[str, Any]:
        project = self.host.project
        outcome = await self._perform(
            "", lambda: bool(notifications.send(project, run))
        )
        if "refusal" in outcome:
            _log.warning("The notify command failed: %s", outcome["refusal"][1])
        return outcome

    @activity.defn(name="statemark.notify_again")
    async def notify_again(self, run: dict[str, Any]) -> None:
        if self.host.project.notify and "refusal" in await self.notify(run):
            raise ApplicationError("The notify command failed.")

    @activity.defn(name="statemark.ask")
    async def ask(self, given: list[Any]) -> dict[str, Any]:
        request = Request(*given[0])
        effect = HandlerCall(
            request._replace(choices=tuple(request.choices)), *given[1:5]
        )
        withheld = given[5] if given[5:] else None  # only when it is asked again
        methods = self.answering.get(request.workflow) or self.answering.get("")

        function = getattr(methods, effect.method, None)

        def answer() -> HandlerResult | dict[str, Any]:
            if function and given[6:]:
                deploys.require_compatible(
                    deploys.Contract(*given[6]),
                    self.host.loader,
                    request.workflow,
                    request.step,
                    request.values.get,
                )
            if function and effect.keywords is not None:
                step = request.workflow, request.step, effect.keywords
                if withheld is None and (
                    wants := deploys.wanted(function, self.host.loader, *step)
                ):
                    return wants._asdict()
                _require_fit(function, effect, withheld or [])
            try:
                found = functions.call_handler(getattr(methods, effect.method), effect)
                found = deploys.without_new_outputs(found, effect, self.host.loader)
                return found._replace(
                    outputs=json.loads(json.dumps(dict(found.outputs), default=str))
                )
            except Exception as error:  # noqa: BLE001 - the application's own
                where = f"`{request.step}` in run {request.run}"
                _log.error("The handler of %s raised %s", where, traceback_of(error))
                return handlers.raised(error)

        return await self._perform(f"The answer to `{request.step}`", answer)

    @activity.defn(name="statemark.execute")
    async def execute(self, job: dict[str, Any]) -> dict[str, Any]:
        effect = Execute(*job["effect"])
        what = f"The output of `{effect.step}`"
        if job["launch"] is None:
            return await self._perform(
                what, lambda: self._call_function(effect, job["irreversible"])
            )

        launch, folder = Launch(*job["launch"]), Path(gettempdir())
        session = jobs.Session(folder)
        name = await asyncio.to_thread(session.prepare, launch, self.host.project.root)

        def run() -> Result:
            try:
                # If this worker dies, another runs the script again, and must not find it still going.
                result = session.run(
                    name,
                    launch,
                    self.host.project.root,
                    ends_with_us=not job["irreversible"],
                )
                streams = zip((result.stdout, result.stderr), job["saved"], strict=True)
                out, err = (
                    _whole(each) if is_saved else ends(each, _UNSAVED_TAIL)[1]
                    for each, is_saved in streams
                )
                return result._replace(stdout=out, stderr=err)
            except jobs.SupervisorGone:
                jobs.cancel(folder, name, started_here=True)
                return Result(None)
            finally:
                session.close(keep_files=False)

        try:
            outcome = await self._perform(what, run)
        except asyncio.CancelledError:
            # A worker that merely counts as lost must not leave an irreversible step half done.
            why = activity.cancellation_details()
            if not job["irreversible"] or (why and why.cancel_requested):
                await asyncio.to_thread(jobs.cancel, folder, name, started_here=True)
            raise
        if self.host.tell and "result" in outcome:
            self.host.tell(
                f"script {effect.workflow} › {effect.step}: exit {outcome['result'].code}"
            )
        return outcome

    def _call_function(self, effect: Execute, irreversible: bool) -> Result:
        function = self.host.stand_in(effect)
        if function is None:
            raise Refused(
                "no-handler",
                f"One worker has a function for `{effect.step}`, and another has none.",
            )
        try:
            return call_stand_in(function, effect, irreversible)
        except Exception as error:  # noqa: BLE001 - the application's own
            frames = traceback_of(error)
            _log.error("The function for `%s` raised %s", effect.step, frames)
            raise Refused(
                "raised", f"The function for `{effect.step}` raised {error!r}."
            ) from None


def _require_fit(
    function: handlers.Handler, effect: HandlerCall, notes: list[str]
) -> None:
    """Refuse a handler with the wrong parameters. Calling it would leave an irreversible outcome unknown."""
    keywords = [(effect.keywords or {})[name] for name in effect.request.values]
    if problem := functions.mismatch(function, keywords):
        message = f"The worker's handler method `{effect.method}` does not fit step `{effect.request.step}`: {problem}."
        raise Refused("no-handler", " ".join([message, *notes]))


def _whole(stream: Any) -> str:
    return stream if isinstance(stream, str) else "".join(stream.chunks())


async def serve(
    host: Host,
    address: Address,
    answering: Mapping[str, object] | None = None,
    *,
    stop: asyncio.Event | None = None,
    heartbeat_seconds: float = 15,
    most_history: int = 4000,
    on_ready: Callable[[], None] | None = None,
) -> None:
    """Work until `stop` is set, and the steps under way have ended.

    `answering` has the handlers of each workflow by its name, and under "" those for any.
    A worker counts as lost after `heartbeat_seconds` of silence. A run continues as new
    once its history has `most_history` events. The listener is `host.on_event`.
    """
    load_runtime()  # an import that failed in a workflow task would not replay
    if hasattr(host.loader, "listing"):  # an application's own loader may have none
        require_known_scripts(host)
    activities = Activities(
        host, address, answering or {}, heartbeat_seconds, most_history
    )
    client = await connect(address)
    listener = ListenerInterceptor(host, client)
    worker = Worker(
        client,
        task_queue=address.task_queue,
        workflows=[RunWorkflow, keys.PrepareWorkflow],
        interceptors=[listener],
        activities=[
            activities.describe,
            activities.query,
            activities.prepare,
            activities.notify,
            activities.notify_again,
            activities.ask,
            activities.execute,
        ],
        workflow_runner=UnsandboxedWorkflowRunner(),
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=3),
        # By default the SDK holds heartbeats back for four fifths of the time allowed.
        max_heartbeat_throttle_interval=timedelta(seconds=activities.heartbeat_pause),
        graceful_shutdown_timeout=timedelta(days=365),  # each step has its own limit
    )
    async with worker:
        if on_ready:
            on_ready()
        with suppress(asyncio.CancelledError):
            await (stop or asyncio.Event()).wait()
    await listener.drain()
