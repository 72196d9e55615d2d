"""Giving a run the engine's present rules, while its past replays under those of its day."""

import time
from collections.abc import Callable, Iterator

from statemark.engine.context import Context, Options
from statemark.engine.effects import Query
from statemark.engine.heap import Heap, Key
from statemark.engine.state import State
from statemark.model.workflow import Workflow
from temporalio import workflow

from .timers import EndTask, present_task, recorded

# The SDK fails a workflow task after 2 seconds, and a replay may be slower than the run was.
_SECONDS_IN_A_TASK = 0.4
# The release that brought forks had these rules, so no history has a marker for one in a branch.
_OLDER_THAN_FORKS = {
    "approvals-follow-files",
    "approvals-of-given-files",
    "approvals-stand",
    "bad-outputs",
    "few-reruns",
    "files-at-hand-out",
    "killed-tools",
    "new-approval",
    "no-hash",
    "none-is-the-default",
    "nothing-under-a-lost-step",
    "readings",
    "trimmed-repeats",
    "undelivered-answer",
}


class ReplayedContext(Context):
    def __init__(
        self,
        state: State,
        heap: Heap,
        load: Callable[[Key], Workflow],
        options: Options,
    ) -> None:
        super().__init__(state, heap, load, options)
        # The orders taken and activities started, which are the same in every replay.
        self.moves = 0
        self._patched: set[str] = set()
        self._task, self._steps_in_task, self._first_step_at = -1, 0, 0.0

    def pause_if_slow(self) -> Iterator[Query]:
        now = time.monotonic()
        if self._task != present_task():
            self._task, self._steps_in_task = present_task(), 0
            self._first_step_at = now
        self._steps_in_task += 1
        is_slow = now - self._first_step_at > _SECONDS_IN_A_TASK
        if recorded(f"slow-{self._steps_in_task}", is_slow):
            yield EndTask()

    def is_patched(self, rule: str, in_branch: bool) -> bool:
        """The SDK remembers a no for each id, so each move asks under an id of its own.

        A yes is kept here, as every yes adds to a search attribute of limited size.
        """
        if in_branch and rule in _OLDER_THAN_FORKS:
            return True
        if rule not in self._patched and workflow.patched(f"{rule}-{self.moves}"):
            self._patched.add(rule)
        return rule in self._patched
