"""Facts that flow along a workflow's transitions, as bit sets."""

import heapq
from collections.abc import Callable, Iterable, Iterator

from .workflow import Edge, Step, Workflow


def forward_order(workflow: Workflow) -> list[str]:
    """The reachable steps, each before those it leads to unless a loop prevents that."""
    steps, finished = workflow.steps, []
    left, pending = set(steps), [("", iter([workflow.start]))]
    while pending:
        target = next((each for each in pending[-1][1] if each in left), None)
        if target is None:
            finished.append(pending.pop()[0])
        else:
            left.remove(target)
            pending.append((target, iter(steps[target].targets())))
    return finished[-2::-1]


class Bits:
    """Gives each name a bit of its own."""

    def __init__(self) -> None:
        self.positions: dict[str, int] = {}

    def of(self, names: Iterable[str]) -> int:
        bits = 0
        for name in names:
            bits |= 1 << self.positions.setdefault(name, len(self.positions))
        return bits


class Flow:
    """Which facts hold on some path to each reachable step.

    `carry` gives the facts after an edge from the facts before its step.
    """

    def __init__(
        self, workflow: Workflow, initial: int, carry: Callable[[Step, Edge, int], int]
    ) -> None:
        order = forward_order(workflow)
        rank = {name: index for index, name in enumerate(order)}
        self.facts = dict.fromkeys(order, 0) | {workflow.start: initial}
        self._brought_by: dict[str, list[tuple[int, Step, Edge]]] = {
            name: [] for name in order
        }
        self._carry = carry

        # Whole sweeps, so that many edges back to one step cost one more sweep and not one each.
        sweep = list(range(len(order)))
        while sweep:
            queued, again = set(sweep), set()
            while sweep:
                here = heapq.heappop(sweep)
                step = workflow.steps[order[here]]
                for edge in step.edges():
                    new = (
                        carry(step, edge, self.facts[step.id])
                        & ~self.facts[edge.target]
                    )
                    if not new:
                        continue
                    self.facts[edge.target] |= new
                    self._brought_by[edge.target].append((new, step, edge))
                    if rank[edge.target] <= here:
                        again.add(rank[edge.target])
                    elif rank[edge.target] not in queued:
                        queued.add(rank[edge.target])
                        heapq.heappush(sweep, rank[edge.target])
            sweep = sorted(again)

    def trail(self, step: str, bit: int) -> Iterator[str]:
        """Backwards from a step where the fact holds, to the start or the step that brings it about."""
        yield step
        while way := next(
            (way for way in self._brought_by[step] if way[0] & bit), None
        ):
            _, source, edge = way
            yield (step := source.id)
            if self._carry(source, edge, 0) & bit:
                return
