"""The shape of a workflow's diagram. Its places are the keys of steps and of joins."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from statemark.model.workflow import Edge, Step, Workflow
from statemark.steps.parallel import Parallel

from .labels import join_of, key_of

# From this many arrows into one step, they read better as stubs, and Graphviz needs
# milliseconds instead of minutes. The same goes for an arrow that passes many rows.
CROWD_GOING_BACK = 3
CROWD_GIVING_UP = 4
CROWD_GOING_ON = 5
MOST_ROWS_PASSED = 12

Exits = dict[str, dict[str, list[Edge]]]  # by source, then by target


class Flow:
    """Which transitions loop back, which are the happy path and which are stubs."""

    def __init__(self, workflow: Workflow, *, stubs: bool) -> None:
        drawn = (step for step in workflow.steps.values() if not step.undoes)
        steps = {key_of(step.id): step for step in drawn}
        self.steps = steps
        self.titles = {key: step.title or step.id for key, step in steps.items()}
        uses = Counter(self.titles.values())
        self.namesakes = {key for key, title in self.titles.items() if uses[title] > 1}
        self.exits: Exits = {key: {} for key in steps}
        for step in steps.values():
            for source, target, edge in _arrows(step):
                self.exits.setdefault(source, {}).setdefault(target, []).append(edge)
        # Each step's place in an order where only loops lead to an earlier place.
        order = _flow_order(key_of(workflow.start), self.exits)
        self.place = {name: place for place, name in enumerate(order)}
        self.failed_ends = {key for key, step in steps.items() if step.ends_badly}
        self.happy = set(pairwise(self._happy_path(workflow)))
        self.stubs = set(self._stubs() if stubs else ())

    def loops_back(self, source: str, target: str) -> bool:
        return self.place[target] <= self.place[source]

    def is_in_fork(self, source: str, target: str) -> bool:
        return self.exits[source][target][0].kind == "branch"

    def _onward(self, source: str) -> list[str]:
        return [to for to in self.exits[source] if not self.loops_back(source, to)]

    def _happy_path(self, workflow: Workflow) -> list[str]:
        """The way to a good end with the fewest failures, and then the most steps."""
        score: dict[str, tuple[bool, int, int]] = {}
        best_next: dict[str, str] = {}
        for name in reversed(self.place):
            ways = {}
            for target in self._onward(name):
                ends_well, luck, length = score[target]
                fails = is_failure(self.exits[name][target])
                ways[target] = (ends_well, luck - fails, length + 1)
            if ways:
                best_next[name] = max(ways, key=ways.__getitem__)
                score[name] = ways[best_next[name]]
            else:
                score[name] = (
                    name in self.steps
                    and self.steps[name].ends
                    and name not in self.failed_ends,
                    0,
                    0,
                )
        path = [key_of(workflow.start)]
        while path[-1] in best_next:
            path.append(best_next[path[-1]])
        return path

    def _stubs(self) -> Iterator[tuple[str, str]]:
        row = dict.fromkeys(self.place, 0)
        # The arrow from the lowest row stays, or a step could float free of the rest.
        anchor: dict[str, str] = {}
        for source in self.place:
            for target in self._onward(source):
                if row[source] >= row[target]:
                    row[target], anchor[target] = row[source] + 1, source
        pairs = [(a, b) for a, targets in self.exits.items() for b in targets if a != b]
        crowds = Counter((b, self.loops_back(a, b)) for a, b in pairs)
        for source, target in pairs:
            if (source, target) in self.happy or anchor.get(target) == source:
                continue
            if self.is_in_fork(source, target):
                continue
            back = self.loops_back(source, target)
            onward = CROWD_GIVING_UP if target in self.failed_ends else CROWD_GOING_ON
            crowd = CROWD_GOING_BACK if back else onward
            far = abs(row[target] - row[source]) > MOST_ROWS_PASSED
            if far or crowds[target, back] >= crowd:
                yield source, target


def _arrows(step: Step) -> Iterator[tuple[str, str, Edge]]:
    """Branches lead to their join, and the routes of a `parallel` step begin there."""
    if step.branch_of:
        yield key_of(step.id), join_of(step.branch_of), Edge(step.branch_of, "branch")
    for edge in step.edges():
        is_joined = isinstance(step, Parallel) and edge.kind in ("success", "failure")
        yield (join_of if is_joined else key_of)(step.id), key_of(edge.target), edge


def _flow_order(start: str, exits: Exits) -> list[str]:
    """Reverse postorder, without recursion: workflows can be very long."""
    seen: set[str] = set()
    done: list[str] = []
    for root in (start, *exits):
        if root in seen:
            continue
        seen.add(root)
        stack = [(root, iter(exits[root]))]
        while stack:
            target = next((to for to in stack[-1][1] if to not in seen), None)
            if target is None:
                done.append(stack.pop()[0])
            else:
                seen.add(target)
                stack.append((target, iter(exits[target])))
    return done[::-1]


def is_failure(edges: list[Edge]) -> bool:
    kinds = ("failure", "code", "exhausted", "deadline")
    return all(edge.kind in kinds for edge in edges)
