"""The time of a simulation, which passes only when nothing else can happen."""

from collections.abc import Iterable
from enum import Enum
from typing import Final

from ..engine.context import Context


class Late(Enum):
    LATE = "late"


# In place of an answer, or of a script that is waited for: its deadline passes.
LATE: Final = Late.LATE
# Any time would do. A fixed one makes `wake_at` the same in every simulation.
START = 1_000_000_000.0


class Clock:
    def __init__(self) -> None:
        self.now = START
        self._late: set[tuple[str, int]] = set()

    def give_up_on(self, place: Context) -> None:
        """Nothing will come of this visit before its deadline."""
        self._late.add(_visit(place))

    def has_given_up_on(self, place: Context) -> bool:
        return _visit(place) in self._late

    def jump(self, places: Iterable[Context]) -> Context | None:
        """To the next time that is set, giving whose it is. None if nothing needs time to pass.

        A step that only lacks an answer stays open, unless a sibling sleeps past its deadline.
        """
        alarms = [(at, each) for each in places if (at := self._alarm(each))]
        if not any(
            each.cursor.status == "sleeping" or self.has_given_up_on(each)
            for _, each in alarms
        ):
            return None
        at, first = min(alarms, key=lambda alarm: alarm[0])
        self.now = max(self.now, at)
        return first

    def _alarm(self, place: Context) -> float | None:
        cursor = place.cursor
        if cursor.status == "running" or place.state.parked:
            return None
        if cursor.status == "sleeping" and self.has_given_up_on(place):
            return (cursor.since or 0) + (place.step.deadline or 0)
        return place.wake_at


def _visit(place: Context) -> tuple[str, int]:
    return place.path, place.cursor.clock
