"""Giving a run the engine's present rules, while its past replays under those of its day."""

from collections.abc import Callable

from statemark.engine.context import Context, Options
from statemark.engine.heap import Heap, Key
from statemark.engine.state import State
from statemark.model.workflow import Workflow
from temporalio import workflow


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
        self._in_force: set[str] = set()

    def is_in_force(self, rule: str) -> bool:
        """The SDK remembers a no for each id, so each move asks under an id of its own.

        A yes is kept here, as every yes adds to a search attribute of limited size.
        """
        if rule not in self._in_force and workflow.patched(f"{rule}-{self.moves}"):
            self._in_force.add(rule)
        return rule in self._in_force
