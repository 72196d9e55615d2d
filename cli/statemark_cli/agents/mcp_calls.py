"""MCP calls that may outlast their client's patience.

Such a move goes on in its thread, which takes up the script's result. The next `resume`
is given the move's own result, as that alone has its messages, its refusal or its branch.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import Any, NamedTuple, TypeVar

from statemark import Refused

from ..service.ownership import mcp_caller
from ..service.settings import Settings
from .mcp_results import perform, still_running
from .mcp_tools import Shown

_MOVES = ("start", "next", "resume")
_LOOK_SECONDS = 5
_Value = TypeVar("_Value")


class _Move(NamedTuple):
    settings: Settings
    named: object  # the ticket or the run that the caller gave
    outcome: Future[Shown]

    @property
    def handle(self) -> str | None:
        """A branch's holder keeps its ticket, so that it is never shown another's step."""
        run = self.settings.run
        if run is None:
            return None
        return str(self.named) if run.branch or run.is_astray else run.id


def _in_thread(work: Callable[[], _Value]) -> Future[_Value]:
    outcome: Future[_Value] = Future()
    outcome.set_running_or_notify_cancel()

    def do() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:  # noqa: BLE001 - it is raised again in the task
            outcome.set_exception(error)

    # A thread each, so that no script holds up another call. A daemon, so that the
    # server ends with its client: the script goes on, and `resume` takes its result.
    Thread(target=do, daemon=True).start()
    return outcome


async def _within(seconds: float, outcome: Future[_Value]) -> _Value | None:
    with suppress(TimeoutError):
        return await asyncio.wait_for(asyncio.wrap_future(outcome), seconds)
    return outcome.result() if outcome.done() else None


class Calls:
    def __init__(self, new_settings: Callable[[], Settings], patience: float) -> None:
        self.new_settings, self.patience = new_settings, patience
        self.unfetched: list[_Move] = []

    async def answer(self, name: str, arguments: dict[str, Any], owner: str) -> Shown:
        settings = self.new_settings()
        if name not in _MOVES:
            work = partial(perform, settings, name, arguments)
            return await asyncio.wrap_future(_in_thread(work))
        named = (
            arguments.get("run") or arguments.get("ticket") or arguments.get("under")
        )
        missed: list[str] = []
        if name == "resume" and (earlier := self._move_of(named)):
            if not earlier.outcome.done():
                return await self._wait_for(earlier)
            self._forget(earlier)
            document, _ = result = earlier.outcome.result()
            if _is_current(document, await self._look_at(earlier)):
                return result
            missed = [each["text"] for each in document.get("messages", ())]

        def move() -> Shown:
            mcp_caller.set(owner)
            return perform(settings, name, arguments, missed)

        # Listed from the start, as the client may cancel the call before it is answered.
        self.unfetched.append(_Move(settings, named, _in_thread(move)))
        return await self._wait_for(self.unfetched[-1])

    def _move_of(self, named: object) -> _Move | None:
        found = (each for each in reversed(self.unfetched) if each.handle == named)
        return next(found, None) if named else None

    def _forget(self, move: _Move) -> None:
        self.unfetched = [each for each in self.unfetched if each is not move]

    async def _wait_for(self, move: _Move) -> Shown:
        try:
            result = await _within(self.patience, move.outcome)
        except Exception:
            self._forget(move)
            raise
        if result is None:
            run = await self._look_at(move)
            if not move.outcome.done():
                # Between two scripts, or beside a sibling that waits, it would seem at rest.
                if run.get("status") != "running" or move.handle != run["run"]:
                    run = {"run": move.settings.run and move.settings.run.id}
                return still_running(run, move.handle)
            result = move.outcome.result()
        self._forget(move)
        return result

    async def _look_at(self, move: _Move) -> dict[str, Any]:
        """Its run as it stands. Empty if that can't be read at once."""

        def look() -> dict[str, Any]:
            settings, run = self.new_settings(), move.settings.run
            try:
                if run:
                    settings.project = move.settings.project
                    return settings.open(run.id).to_json() | {"brief": ""}
            except (Refused, OSError):
                pass
            finally:
                settings.close()
            return {}

        return await _within(_LOOK_SECONDS, _in_thread(look)) or {}


def _is_current(result: dict[str, Any], run: dict[str, Any]) -> bool:
    """Whether a result that has lain unfetched is still true, and leaves nothing to resume."""
    if not run or run["status"] == "parked":
        return False
    then, now = (
        {place["ticket"] for place in each.get("open", ())} for each in (result, run)
    )
    if "own" in result:
        return then <= now
    is_at_rest = run["status"] not in ("running", "interrupted") and not run["wake_at"]
    return is_at_rest and (result.get("status"), then) == (run["status"], now)
