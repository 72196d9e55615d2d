"""Telling an application's listener, and the logger `statemark`, what a run has saved."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

from ..engine.context import Context
from ..engine.events import public
from ..engine.heap import Heap
from ..engine.state import Event
from .functions import settle
from .host import Host

LOGGER = logging.getLogger("statemark")
Earlier = Callable[[], Iterator[Event]]


class Heard(dict[str, Any]):
    """An event as `run.log()` has it, with `run`, `token` and `at`."""

    __slots__ = ("_origin",)
    _origin: tuple[Heap, Sequence[Event], int, Earlier]

    def earlier(self) -> Iterator[Event]:
        """The run's events before this one, newest first, whichever process saved them."""
        heap, batch, index, before = self._origin
        events = chain(reversed(batch[:index]), before())
        return (public(each, heap) for each in events)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # a copy, as for a queue, leaves the run behind


def tell_from(host: Host, context: Context, position: int) -> None:
    """For a run in memory, whose context has all of its log."""
    log = context.events

    def before() -> Iterator[Event]:
        return (log[index] for index in reversed(range(position)))

    tell(host, context, log[position:], time.time(), before)


def tell(
    host: Host,
    context: Context,
    events: Sequence[Event],
    at: float,
    before: Earlier,
) -> None:
    """`before` gives what the run had logged until these events, newest first."""
    heap, batch = context.heap, tuple(events)
    run, token = context.options.run or None, context.state.token
    is_logged = LOGGER.isEnabledFor(logging.INFO)
    for index, event in enumerate(batch):
        event["at"] = at
        heard = Heard(public(event, heap), run=run, token=token)
        heard._origin = heap, batch, index, before
        if is_logged:
            _log(heard)
        try:
            if host.on_event and (returned := host.on_event(heard)):
                settle(returned)
        except Exception:
            LOGGER.exception("The listener failed on %s.", _line(heard))


def _log(event: Heard) -> None:
    LOGGER.info("%s", _line(event), extra={"statemark": dict(event)})


def _line(event: Heard) -> str:
    """With no values or messages, which a log file is often no place for."""
    place = f"{event['workflow']}:{event['step']}"
    branch = f"[{event['branch']}]" if "branch" in event else None
    words = event["run"] or event["token"], branch, place, event["event"]
    return " ".join(filter(None, (*words, event.get("target"))))
