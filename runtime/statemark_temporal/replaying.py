"""Giving a run the engine's present rules, while its past replays under those of its day."""

from collections.abc import Callable
from copy import deepcopy

from statemark.engine.context import Context, Options
from statemark.engine.state import State
from statemark.heap import Heap, Key
from statemark.parts import Workflow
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

    def for_queries(self) -> Context:
        """A query may not record a patch."""
        return Context(self.state, self.heap, self.load, self.options)


class Checkpoint:
    """Where a run stood before an operation."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.fields, self.logged = deepcopy(vars(context.state)), len(context.events)

    def restore(self) -> None:
        context = self.context
        now = vars(context.state), len(context.events)
        if not self.fields["call"] or now == (self.fields, self.logged):
            return
        if context.is_in_force("refusal-changes-nothing"):
            vars(context.state).update(self.fields)
            del context.events[self.logged :]
            context.switch(context.state.frame())
