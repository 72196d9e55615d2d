"""What open runs of earlier releases need to replay: the rules that have changed since.

Temporal replays the engine and this package's workflow code against each run's history. So a
change to a run's course, or to which activities start in what order, asks `Context.patched`
under a name that is listed here. A run's past keeps the old rule, and its future gets the new.
"""

import time
from collections.abc import Callable, Iterator

from statemark.engine.context import Context, Options
from statemark.engine.effects import Query
from statemark.engine.heap import Heap, Key
from statemark.engine.state import State
from statemark.model.workflow import Workflow
from temporalio import workflow

from .timers import EndTask, current_task, recorded

# The SDK fails a workflow task after 2 seconds, and a replay may be slower than the run was.
_SECONDS_IN_A_TASK = 0.4

# Each name that `Context.patched` is asked for, with the rule that it brought. Histories hold
# these names, so none is ever changed or used again.
# The release that brought forks had these, so no history has a marker for one in a branch.
OLDER_THAN_FORKS = {
    "approvals-follow-files": "a question records the hashes of any files that an irreversible step may act on",
    "approvals-of-given-files": "a path that a person types at a stop counts as seen by them",
    "approvals-stand": "a file that has changed since a person saw it stops an irreversible step",
    "bad-outputs": "an irreversible script that succeeds with unusable outputs stops for a person",
    "cancel-ends-the-run": "a cancellation ends the run even if it met an activity's result",
    "few-reruns": "a script whose result is lost runs again only a few times",
    "files-at-hand-out": "checked files are hashed again when a handler gets an irreversible step",
    "killed-tools": "an exit code that stands for a signal counts as cut off",
    "new-approval": "an answer at a `changed` stop approves the files as they are then",
    "no-hash": "a path with no recorded hash stops an irreversible step",
    "none-is-the-default": "None from Python stands for a value's default",
    "nothing-under-a-lost-step": "no workflow starts under an irreversible step that never answered",
    "readings": "rules and patterns must hold for a value as a script would read it",
    "refusal-changes-nothing": "a refused order rolls back all that it had changed",
    "trimmed-repeats": "values that differ only in what a script would trim count as a repeat",
    "undelivered-answer": "an irreversible step's answer that can't be delivered leaves its outcome unknown",
}
NEWER_THAN_FORKS = {
    "failed-fork": "no branch begins an irreversible step once its fork can't succeed",
    "files-around-question": "a question records the hashes of the files in its briefs and at fixed paths",
    "lost-calls": "a function step's call is recorded first, so that one that is lost is counted",
    "lull-by-size": "a fork tries again to continue as new when its history has grown in bytes",
    "notify-again": "a `notify` that failed is tried until it works",
    "notify-too-large": "the stop of a run that is too large to continue as new is notified",
    "own-way-back": "an irreversible step with no undo bars the undos of its own branch, and no sibling's",
    "question-files": "every question records the hashes of the files that it shows",
    "streak-by-item": "the count of automatic steps starts again with each item of a `for_each`",
    "tags-in-a-brief": "the tagged workflows are listed for a brief that shows them, as for a step",
    "whole-output": "`done` after a script was cut off takes the output that later steps work with",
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
        if self._task != current_task():
            self._task, self._steps_in_task = current_task(), 0
            self._first_step_at = now
        self._steps_in_task += 1
        is_slow = now - self._first_step_at > _SECONDS_IN_A_TASK
        if recorded(f"slow-{self._steps_in_task}", is_slow):
            yield EndTask()

    def is_patched(self, rule: str, in_branch: bool) -> bool:
        """Ask the history, under an id for this move, as the SDK remembers a no for each id.

        A yes is kept here, as every yes adds to a search attribute of limited size.
        """
        if in_branch and rule in OLDER_THAN_FORKS:
            return True
        if rule not in self._patched and workflow.patched(f"{rule}-{self.moves}"):
            self._patched.add(rule)
        return rule in self._patched
