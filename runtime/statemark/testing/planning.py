"""A set of paths that covers every transition of a workflow."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..kinds.branch import Branch
from ..kinds.call import Call
from ..model.workflow import Workflow
from .transitions import MachineClass, Transition, leaving

# Routes avoid what a replay can't choose, and then what takes many turns of a loop.
_COST_OF_CONDITION = 1_000_000
_COST_OF_EXHAUSTING = 1_000
_Tree = dict[str, Transition | None]


@dataclass(frozen=True)
class Path:
    """A way through a workflow, from its start. `str(path)` suits a pytest id.

    `conditions` says in words what answers and exit codes can't choose: a branch, a callee's
    outcome or a visit limit. Such a path needs fitting values, and there may be none.
    The rules of gates must hold on any path, and are not listed.
    """

    name: str
    start: str
    transitions: tuple[Transition, ...]
    conditions: tuple[str, ...] = ()

    @property
    def steps(self) -> list[str]:
        """The steps that it visits, in order."""
        last = self.transitions[-1].target if self.transitions else self.start
        return [*(each.step for each in self.transitions if not each.exhausted), last]

    def __str__(self) -> str:
        return self.name


def paths(machine: MachineClass) -> list[Path]:
    """Paths that between them take every transition, the same on every call.

    There is at most one for each transition, and it is named for that one. Each goes on to
    a finish if it can. A call counts as one step: test the callee by itself.
    """
    return _Planner(machine.workflow).plan()


class _Planner:
    def __init__(self, workflow: Workflow) -> None:
        self.start, self.steps = workflow.start, workflow.steps
        self.out = {name: leaving(step) for name, step in self.steps.items()}
        self.into: dict[str, list[Transition]] = {name: [] for name in self.steps}
        for moves in self.out.values():
            for move in moves:
                self.into[move.target].append(move)
        ends = [name for name, step in self.steps.items() if step.ends]
        self.from_start = self._tree([self.start], self.out, lambda move: move.target)
        self.to_end = self._tree(ends, self.into, lambda move: move.step)
        self.covered: set[Transition] = set()

    def plan(self) -> list[Path]:
        found = []
        for name in self.from_start:
            for move in self.out[name]:
                if move not in self.covered:
                    route = self._with_loops(self._through(move))
                    self.covered.update(route)
                    conditions = self._conditions(route)
                    found.append(Path(str(move), self.start, tuple(route), conditions))
        return found or [Path(self.start, self.start, ())]

    def _tree(
        self,
        roots: Iterable[str],
        moves: dict[str, list[Transition]],
        far_end: Callable[[Transition], str],
        until: str | None = None,
    ) -> _Tree:
        """For each step, the move that joins it most cheaply to the roots."""
        tree: _Tree = {}
        queue: list[tuple[int, str, Transition | None]]
        queue = [(0, root, None) for root in sorted(roots)]
        while queue and until not in tree:
            cost, name, move = heapq.heappop(queue)
            if name not in tree:
                tree[name] = move
                for each in moves[name]:
                    heapq.heappush(
                        queue, (cost + self._cost(each), far_end(each), each)
                    )
        return tree

    def _cost(self, move: Transition) -> int:
        if move.exhausted:
            return _COST_OF_EXHAUSTING
        return _COST_OF_CONDITION if self._condition(move) else 1

    def _through(self, move: Transition) -> list[Transition]:
        route = [*_route_to(self.from_start, move.step), move]
        seen = {self.start, *(each.target for each in route)}
        # New transitions on the way make for fewer paths.
        while fresh := [
            each
            for each in self.out[route[-1].target]
            if each not in self.covered
            and each.target not in seen
            and self._cost(each) == 1
        ]:
            route.append(fresh[0])
            seen.add(fresh[0].target)
        while onward := self.to_end.get(route[-1].target):
            route.append(onward)
        return route

    def _with_loops(self, route: list[Transition]) -> list[Transition]:
        """Go round as often as it takes to use up a step's visits."""
        whole: list[Transition] = []
        for move in route:
            if move.exhausted:
                left = (self.steps[move.step].max_visits or 0) - sum(
                    each.step == move.step and not each.exhausted for each in whole
                )
                whole += self._loop(move.step) * left
            whole.append(move)
        return whole

    def _loop(self, name: str) -> list[Transition]:
        first = {each.target: each for each in self.out[name] if not each.exhausted}
        tree = self._tree(first, self.out, lambda move: move.target, until=name)
        if name not in tree:
            return []
        rest = _route_to(tree, name)
        return [first[rest[0].step if rest else name], *rest]

    def _condition(self, move: Transition) -> str | None:
        step = self.steps[move.step]
        if move.exhausted:
            return None
        if isinstance(step, Branch):
            arms = [
                arm.condition.source for arm in step.when if arm.goto == move.target
            ]
            cases = [f"`{source}` is the first condition to hold" for source in arms]
            cases += ["no condition holds"] * (step.otherwise == move.target)
            return f"at `{step.id}`, {' or '.join(cases)}"
        if isinstance(step, Call):
            outcome = "finishes" if move.target == step.goto_on_success else "fails"
            return f"at `{step.id}`, the callee {outcome}"
        return None

    def _conditions(self, route: list[Transition]) -> tuple[str, ...]:
        found = []
        visits: Counter[str] = Counter()
        for move in route:
            found.append(self._condition(move))
            limit = self.steps[move.step].max_visits
            if limit is not None and (visits[move.step] >= limit) != move.exhausted:
                found.append(f"`{move.step}` has another `max_visits` than {limit}")
            visits[move.step] += not move.exhausted
        return tuple(dict.fromkeys(filter(None, found)))


def _route_to(tree: _Tree, name: str) -> list[Transition]:
    route = []
    while move := tree[name]:
        route.append(move)
        name = move.step
    return route[::-1]
