"""A set of paths that covers every transition of a workflow."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..model.workflow import Workflow
from ..steps.branch import Branch
from ..steps.call import Call
from ..steps.parallel import Parallel
from .fork_plans import moves_within, route_after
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

    Of a `parallel` step it has the branches that are sure to run. Any other may, and succeeds.
    """

    name: str
    start: str
    transitions: tuple[Transition, ...]
    conditions: tuple[str, ...] = ()
    branches: frozenset[str] = frozenset()  # their `done` and `fail` are no steps

    @property
    def steps(self) -> list[str]:
        """The steps that it visits, in order."""
        visited = [self.start]
        for move in self.transitions:
            if move.exhausted:
                visited[-1] = move.target
            elif move.step not in self.branches:
                visited.append(move.target)
        return visited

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
        self.branches = frozenset(
            name for name, step in self.steps.items() if step.branch_of
        )
        # Routes pass a fork as one step. What its branches do is filled in afterwards.
        self.out = {
            name: [move for move in leaving(step) if move.target not in self.branches]
            for name, step in self.steps.items()
            if not step.branch_of
        }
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
                    found.append(self._path(move, self._through(move)))
        for name in self.from_start:
            if isinstance(fork := self.steps[name], Parallel):
                found += self._paths_of_branches(fork)
        return found or [Path(self.start, self.start, ())]

    def _paths_of_branches(self, fork: Parallel) -> Iterator[Path]:
        for arm in fork.branches:
            for ending in leaving(self.steps[arm.step]):
                if ending in self.covered:
                    continue
                if target := route_after(fork, ending):
                    yield self._path(ending, self._through(Transition(fork.id, target)))
                else:  # the run fails at the join
                    last = moves_within(fork, self.steps, None, ending)
                    yield self._path(ending, _route_to(self.from_start, fork.id), last)

    def _path(
        self, aim: Transition, route: list[Transition], last: Sequence[Transition] = ()
    ) -> Path:
        moves: list[Transition] = []
        route = self._with_loops(route)
        for move in route:
            step = self.steps[move.step]
            is_aimed_at = self.steps[aim.step].branch_of == step.id and aim not in moves
            if isinstance(step, Parallel) and not move.exhausted:
                fits = is_aimed_at and route_after(step, aim) == move.target
                moves += moves_within(
                    step, self.steps, move.target, aim if fits else None
                )
            moves.append(move)
        moves += last
        self.covered.update(moves)
        conditions = self._conditions(moves)
        return Path(str(aim), self.start, tuple(moves), conditions, self.branches)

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
        moves = [move]
        if isinstance(step := self.steps[move.step], Parallel):
            moves = moves_within(step, self.steps, move.target)
        return _COST_OF_CONDITION if any(map(self._condition, moves)) else 1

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
        if isinstance(step, Parallel):
            for arm in step.branches:
                if arm.step == move.target and arm.condition:
                    return f"at `{step.id}`, `{arm.condition.source}` holds"
        if isinstance(step, Call):
            outcome = "finishes" if move.target == step.goto_on_success else "fails"
            return f"at `{step.id}`, the callee {outcome}"
        return None

    def _conditions(self, route: list[Transition]) -> tuple[str, ...]:
        found = []
        visits: Counter[str] = Counter()
        for move in route:
            found.append(self._condition(move))
            if move.target in self.branches:
                continue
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
