"""Telling an application's listener, and the logger `statemark`, what a run has saved."""

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

from ..engine.context import Context
from ..engine.heap import Heap
from ..engine.state import Event
from ..engine.view import public
from .handlers import settle
from .host import Host

LOGGER = logging.getLogger("statemark")
Earlier = Callable[[], Iterator[Event]]
# Named one by one, so that a new field stays out of logs and traces until it is added here.
_HARMLESS = frozenset(
    {"event", "run", "token", "at", "clock", "workflow", "step", "branch", "kind"}
    | {"target", "choice", "reason", "layer", "code", "timed_out", "succeeded", "again"}
    | {"count", "failed", "until", "to", "rewind", "undid", "type"}
)


class Heard(dict[str, Any]):
    """An event as `run.log()` has it, with `run`, `token` and `at`."""

    __slots__ = ("_origin",)
    _origin: tuple[Heap, Sequence[Event], int, Earlier | None]

    def earlier(self) -> Iterator[Event]:
        """The run's events before this one, newest first, whichever process saved them."""
        heap, events, position, before = self._origin
        at_hand = (events[index] for index in reversed(range(position)))
        every = chain(at_hand, before() if before else ())
        return (public(each, heap) for each in every)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # a copy, as for a queue, leaves the run behind


def without_values(event: Event) -> Event:
    """Nor messages, output or people's names, which a log file is often no place for."""
    return {key: each for key, each in event.items() if key in _HARMLESS}


def tell(
    host: Host,
    context: Context,
    events: Sequence[Event],
    at: float,
    before: Earlier | None,
    first: int = 0,
) -> None:
    """Tell of `events` from `first` on. `before` gives those before them all, newest first."""
    heap, listener = context.heap, host.on_event
    run, token = context.options.run or None, context.state.token
    is_logged = LOGGER.isEnabledFor(logging.INFO)
    for position in range(first, len(events)):
        event = events[position]
        event["at"] = at  # a log in memory has no other record of it, for `earlier`
        # The operation is saved. Whatever fails here must not look as if it were refused.
        try:
            if is_logged:
                fields = without_values(event) | {"run": run, "token": token}
                line = _line(run or token, event)
                LOGGER.info("%s", line, extra={"statemark": fields})
            if listener is not None:
                heard = Heard(public(event, heap))
                heard["run"], heard["token"] = run, token
                heard._origin = heap, events, position, before
                if (returned := listener(heard)) is not None:
                    settle(returned)
        except Exception:
            LOGGER.exception("The listener failed on %s.", _line(run or token, event))


def _line(run: str, event: Event) -> str:
    place = f"{event['workflow']}:{event['step']}"
    branch = f"[{event['branch']}]" if "branch" in event else None
    words = run, branch, place, event["event"], event.get("target")
    return " ".join(filter(None, words))
