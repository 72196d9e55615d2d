"""What one `drive` command may spend."""

import math
import threading
import time

from statemark import Refused
from statemark.errors import count
from statemark.model.durations import spelt


class Budget:
    def __init__(
        self, steps: int | None, seconds: float | None, dollars: float | None
    ) -> None:
        self.steps, self.seconds, self.dollars = steps, seconds, dollars
        self._began = time.monotonic()
        self._tickets: set[int] = set()
        self._spent: list[float] = []
        self.uncounted = ""  # the first attempt whose cost is not known
        self._lock = threading.Lock()

    def seconds_left(self) -> float:
        if self.seconds is None:
            return math.inf
        return self._began + self.seconds - time.monotonic()

    def dollars_left(self) -> float:
        if self.dollars is None:
            return math.inf
        return round(self.dollars - math.fsum(self._spent), 9)

    def admit(self, ticket: int) -> None:
        """Count a step before its agent starts, so that agents side by side can't overshoot."""
        with self._lock:
            self.require_some_left()
            if ticket not in self._tickets and len(self._tickets) == self.steps:
                taken = count(len(self._tickets), "step")
                raise over(f"--max-steps is used up, after {taken}.")
            self._tickets.add(ticket)

    def require_some_left(self) -> None:
        if self.seconds_left() <= 0:
            raise self.out_of_time("is used up")
        if self.dollars is not None and self.uncounted:
            raise over(f"--max-cost can't be kept: {self.uncounted}")
        if self.dollars_left() <= 0:
            spent = math.fsum(self._spent)
            raise over(
                f"--max-cost {self.dollars:g} is used up: ${spent:.4g} was spent."
            )

    def out_of_time(self, how: str) -> Refused:
        return over(f"--max-time {spelt(self.seconds or 0)} {how}.")

    def charge(self, cost: float | None, if_unknown: str) -> None:
        if cost is None:
            self.uncounted = self.uncounted or if_unknown
        else:
            self._spent.append(cost)

    def last_word(self) -> str:
        """For a run that has stopped by itself, so that no further step was refused."""
        if self.dollars is not None and self.uncounted:
            return f"--max-cost could not be kept: {self.uncounted}"
        if self.dollars_left() < 0:
            spent = math.fsum(self._spent)
            return f"${spent:.4g} was spent, which is over --max-cost {self.dollars:g}."
        return ""


def over(message: str) -> Refused:
    return Refused("over-budget", message)
