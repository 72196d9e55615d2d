"""Arrange a workflow's graph for a diagram: its spine, what stands beside that, and its stubs."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise

from statemark.model.workflow import Edge, Step, Workflow
from statemark.steps.parallel import Parallel

from ..graphs import reverse_postorder, ways_on
from ..model import FAILURE_KINDS

UNSAFE_IN_TEXT = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_UNSAFE_IN_KEY = re.compile(rf'[\s"\\&<>:%~]|{UNSAFE_IN_TEXT.pattern}')

# From this many arrows into one step, they read better as stubs, and Graphviz needs
# milliseconds instead of minutes. The same goes for an arrow that passes many rows.
CROWD_GOING_BACK = 3
CROWD_GIVING_UP = 4
CROWD_GOING_ON = 5
MOST_ROWS_PASSED = 12
MOST_ROWS_BETWEEN_GROUPS = 3

_OF_A_JOIN = ("success", "failure", "conflict")
Exits = dict[str, dict[str, list[Edge]]]  # by source, then by target


def key_of(step_id: str) -> str:
    """The id, with the characters that diagram formats trip over spelled in hex."""
    return _UNSAFE_IN_KEY.sub(lambda found: f"~{ord(found[0]):x}~", step_id)


def join_of(step_id: str) -> str:
    """The key of the place where a `parallel` step's branches meet."""
    return f"{key_of(step_id)} join"


def is_failure(edges: list[Edge]) -> bool:
    return all(edge.kind in FAILURE_KINDS for edge in edges)


class Graph:
    """Which transitions loop back, which are the spine and which are stubs."""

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
        self.failed_ends = {key for key, step in steps.items() if step.ends_badly}
        self.groups = {
            key: number
            for number, (_, names) in enumerate(workflow.groups)
            for name in names
            for key in (key_of(name), join_of(name))
        }
        self.spine = self._choose_spine(workflow)
        self.main = set(pairwise(self.spine))
        self.stubs = set(self._stubs() if stubs else ())
        for end in self.failed_ends - self.groups.keys():
            sources = [
                a
                for a in self.exits
                if end in self.exits[a] and (a, end) not in self.stubs
            ]
            if len(sources) == 1 and sources[0] in self.groups:
                self.groups[end] = self.groups[sources[0]]
        self.beside = set(self._beside())

    def loops_back(self, source: str, target: str) -> bool:
        return self.place[target] <= self.place[source]

    def is_in_fork(self, source: str, target: str) -> bool:
        return self.exits[source][target][0].kind == "branch"

    def _onward(self, source: str) -> list[str]:
        return [to for to in self.exits[source] if not self.loops_back(source, to)]

    def _choose_spine(self, workflow: Workflow) -> list[str]:
        """The way that `try` takes, unless that is an early exit which leaves out most of the work."""
        usual = list(_usual_way(workflow))
        following = dict(pairwise(usual))
        # Each step's place in an order where only loops lead to an earlier place.
        order = reverse_postorder(
            [usual[0], *self.exits],
            lambda key: sorted(
                self.exits[key], key=lambda to: to != following.get(key)
            ),
        )
        self.place = {name: place for place, name in enumerate(order)}
        longest = self._longest_way(usual[0])
        return longest if len(longest) > 2 * len(usual) else usual

    def _longest_way(self, start: str) -> list[str]:
        """The way to a good end with the fewest failures, and then the most steps."""
        score: dict[str, tuple[bool, int, int]] = {}
        best_next: dict[str, str] = {}
        for name in reversed(self.place):
            ways = {}
            for target in self._onward(name):
                ends_well, rating, length = score[target]
                fails = is_failure(self.exits[name][target])
                ways[target] = (ends_well, rating - fails, length + 1)
            if ways:
                best_next[name] = max(ways, key=ways.__getitem__)
                score[name] = ways[best_next[name]]
            else:
                ends = name in self.steps and self.steps[name].ends
                score[name] = (ends and name not in self.failed_ends, 0, 0)
        path = [start]
        while path[-1] in best_next:
            path.append(best_next[path[-1]])
        return path

    def _crosses(self, source: str, target: str) -> bool:
        """Whether it leads off the spine into another group, whose frame it would stretch."""
        group = self.groups.get(target)
        is_inside = group is None or group == self.groups.get(source)
        return not (is_inside or (source, target) in self.main)

    def _stubs(self) -> Iterator[tuple[str, str]]:
        pairs = [(a, b) for a, targets in self.exits.items() for b in targets if a != b]
        held = {
            b for a, b in pairs if not (self.loops_back(a, b) or self._crosses(a, b))
        }
        row = dict.fromkeys(self.place, 0)
        # The arrow from the lowest row stays, or a step could float free of the rest.
        anchor: dict[str, str] = {}
        for source in self.place:
            for target in self._onward(source):
                may_anchor = not (target in held and self._crosses(source, target))
                if may_anchor and row[source] >= row[target]:
                    row[target], anchor[target] = row[source] + 1, source
        crowds = Counter((b, self.loops_back(a, b)) for a, b in pairs)
        for source, target in pairs:
            if (source, target) in self.main or anchor.get(target) == source:
                continue
            if self.is_in_fork(source, target):
                continue
            back = self.loops_back(source, target)
            onward = CROWD_GIVING_UP if target in self.failed_ends else CROWD_GOING_ON
            crowd = CROWD_GOING_BACK if back else onward
            crosses = self._crosses(source, target)
            most = MOST_ROWS_BETWEEN_GROUPS if crosses else MOST_ROWS_PASSED
            if abs(row[target] - row[source]) > most or crowds[target, back] >= crowd:
                yield source, target

    def _beside(self) -> Iterator[tuple[str, str]]:
        """The arrows to draw level with their step, which are those that no other could cross."""
        drawn = {(a, b) for a in self.exits for b in self.exits[a]} - self.main
        arrivals = Counter(target for _, target in drawn - self.stubs)
        spine = set(self.spine)
        for source in self.spine:
            aside = [to for to in self.exits[source] if (source, to) in drawn]
            if len(aside) != 1 or arrivals[source] or self.is_in_fork(source, *aside):
                continue
            if source in self.steps and self.steps[source].undo:  # that stands there
                continue
            (target,) = aside
            onward = {(target, to) for to in self.exits[target]}
            is_alone = target not in spine and arrivals[target] == 1
            is_alone &= not self._crosses(source, target)
            if (source, target) in self.stubs:
                yield source, target
            elif is_alone and len(onward) < 2 and onward <= self.stubs:
                yield from [(source, target), *onward]

    def stacking(self) -> Iterator[tuple[str, str]]:
        """Pairs of steps to keep one above the other, so that the groups don't stand side by side."""
        entrances = [key for key in self.spine if key in self.groups]
        entrances = [next(keys) for _, keys in groupby(entrances, self.groups.get)]
        below = {self.groups[above]: key for above, key in pairwise(entrances)}
        if len({self.groups[key] for key in entrances}) == len(entrances):
            for key in self.exits:
                if entrance := below.get(self.groups.get(key, -1)):
                    yield key, entrance


def _usual_way(workflow: Workflow) -> Iterator[str]:
    """The keys along the usual way. It takes a fork's middle branch, so the others flank it."""
    ways, seen = ways_on(workflow), set()
    name: str | None = workflow.start
    while name is not None and name not in seen:
        seen.add(name)
        yield key_of(name)
        step, edge = workflow.steps[name], next(iter(ways[name]), None)
        if isinstance(step, Parallel) and edge and edge.kind != "exhausted":
            yield key_of(step.branches[(len(step.branches) - 1) // 2].step)
            yield join_of(name)
        name = edge.target if edge else None


def _arrows(step: Step) -> Iterator[tuple[str, str, Edge]]:
    """A step's arrows. Branches lead to their join, where a `parallel` step's routes begin."""
    if step.branch_of:
        yield key_of(step.id), join_of(step.branch_of), Edge(step.branch_of, "branch")
    for edge in step.edges():
        is_joined = isinstance(step, Parallel) and edge.kind in _OF_A_JOIN
        yield (join_of if is_joined else key_of)(step.id), key_of(edge.target), edge
