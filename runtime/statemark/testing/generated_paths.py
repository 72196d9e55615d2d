"""`paths`, which plans a set of paths that covers every transition, and `replay`, which takes one."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, zip_longest
from typing import Any

from ..engine.effects import Result
from ..engine.forks import MOST_AT_ONCE
from ..errors import Failed
from ..machine import Root
from ..model.workflow import DONE, FAIL, Step, Workflow
from ..runner.handlers import ScriptResult
from ..steps.branch import Branch
from ..steps.call import Call
from ..steps.for_each import ForEach
from ..steps.function import Function
from ..steps.parallel import Parallel
from ..steps.run_script import RunScript
from ..steps.script import is_transient
from ..steps.verified_action import VerifiedAction
from ..steps.wait import Wait
from .fakes import LATE, Late
from .simulation import (
    Answer,
    Answers,
    Events,
    Functions,
    Records,
    Scripts,
    Trial,
    simulate,
)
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
                if target := _route_after(fork, ending):
                    yield self._path(ending, self._through(Transition(fork.id, target)))
                else:  # the run fails at the join
                    last = _moves_within(fork, self.steps, None, ending)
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
                fits = is_aimed_at and _route_after(step, aim) == move.target
                moves += _moves_within(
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
            moves = _moves_within(step, self.steps, move.target)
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
        if isinstance(step, ForEach) and not _succeeds(step, move.target):
            return f"at `{step.id}`, an item fails the step"
        if isinstance(step, Call):
            outcome = "finishes" if _succeeds(step, move.target) else "fails"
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


def _route_after(fork: Parallel, ending: Transition) -> str | None:
    """Where the step goes if one branch ends so, and the others succeed."""
    is_borne = fork.need is not None and fork.need < len(fork.branches)
    succeeds = ending.target == DONE or is_borne
    return fork.goto_on_success if succeeds else fork.goto_on_failure


def _moves_within(
    fork: Parallel,
    steps: Mapping[str, Step],
    route: str | None,
    wanted: Transition | None = None,
) -> list[Transition]:
    """The transitions into and out of each branch that is sure to run. `wanted` is one's ending.

    A branch with an `if` is among them only if the route can't do without it.
    """
    ends = {arm.step: DONE for arm in fork.branches if arm.condition is None}
    if wanted:
        ends[wanted.step] = wanted.target
    names = [arm.step for arm in fork.branches]
    free = [name for name in names if not (wanted and wanted.step == name)]
    if _succeeds(fork, route):
        for name in free:
            if list(ends.values()).count(DONE) < (fork.need or 0):
                ends.setdefault(name, DONE)
    else:
        # Those that a replay can make fail come first, and of them the last to begin.
        free = [name for name in free if Transition(name, FAIL) in leaving(steps[name])]
        free.reverse()
        free.sort(key=lambda name: (isinstance(steps[name], Call), name not in ends))
        for name in free:
            if list(ends.values()).count(FAIL) <= _tolerance(fork):
                ends[name] = FAIL
    return [
        move
        for name in _begun(fork, steps, ends)
        if name in ends
        for move in (Transition(fork.id, name), Transition(name, ends[name]))
    ]


def _succeeds(step: Parallel | Call | ForEach, route: str | None) -> bool:
    """Whether its branches or its callee succeed on the way there, as they do before a conflict."""
    is_conflict = (
        route not in (None, step.goto_on_failure) and route == step.goto_on_conflict
    )
    return is_conflict or route == step.goto_on_success


def _tolerance(fork: Parallel) -> int:
    return len(fork.branches) - (fork.need or len(fork.branches))


def _begun(
    fork: Parallel, steps: Mapping[str, Step], ends: Mapping[str, str]
) -> list[str]:
    """The branches that begin: none after the failure that decides. A call may fail before the next begins."""
    names = [arm.step for arm in fork.branches]
    failures = [at for at, name in enumerate(names) if ends.get(name) == FAIL]
    if len(failures) <= _tolerance(fork):
        return names
    deciding = failures[_tolerance(fork)]
    is_sudden = isinstance(steps[names[deciding]], Call)
    return names[: deciding + (1 if is_sudden else fork.limit or MOST_AT_ONCE)]


def replay(
    machine: MachineClass,
    path: Path,
    inputs: Mapping[str, object] | None = None,
    *,
    values: Mapping[str, object] | None = None,
    answers: Answers | None = None,
    people: Answers | None = None,
    scripts: Scripts | None = None,
    functions: Functions | None = None,
    events: Events | None = None,
    records: Records | None = None,
    files: Collection[str] = (),
    root: Root | None = None,
) -> Trial:
    """Simulate one of `paths(machine)`, and raise AssertionError if the run leaves it.

    The choices and exit codes come from the path, and each gate script, `verify` and undo passes.
    `values` has, by name, what steps set: their outputs, and what a script's stdout or
    stderr is saved to.
    Branches, gate rules and callees really run, so the values must meet `path.conditions`.

    The rest is as for `simulate`. Use `answers`, `people`, `scripts`, `functions` and `events`
    for the steps of callees, or to replace what the path chose for a step.
    """
    __tracebackhide__ = True
    workflow, given = machine.workflow, values or {}
    agent: dict[str, list[Any]] = {}
    person: dict[str, list[Any]] = {}
    results: dict[str, list[Any]] = {}
    returned: dict[str, list[Any]] = {}
    sent: dict[str, list[Any]] = {}
    each_item: set[str] = set()
    conflicts: dict[str, list[Any]] = {}
    # For the branches that run though the path does not count on them.
    spare = [Transition(name, DONE) for name in sorted(path.branches)]
    spare *= max(Counter(path.steps).values())
    for move in (each for each in (*path.transitions, *spare) if not each.exhausted):
        step = workflow.steps[move.step]
        if isinstance(step, Parallel | Call | ForEach) and step.goto_on_conflict:
            goes_on = _succeeds(step, move.target)
            if move.target not in path.branches:
                is_conflict = goes_on and move.target != step.goto_on_success
                conflicts.setdefault(step.id, []).append(is_conflict)
        if isinstance(step, ForEach):  # one answer or result serves for all its items
            end = DONE if _succeeds(step, move.target) else FAIL
            step, move = step.for_one(), Transition(step.id, end)
            each_item.add(step.id)
        if step.waits_for:
            chosen: Answer | Late = LATE
            if move.target in step.choices:
                word = next(
                    k for k, to in step.choice_names.items() if to == move.target
                )
                chosen = Answer(word, _among(given, step.choices[move.target]))
            turns = person if step.waits_for == "person" else agent
            turns.setdefault(step.id, []).append(chosen)
            if isinstance(step, VerifiedAction) and move.target in step.verify_on:
                results.setdefault(step.id, []).append(0)
        elif isinstance(step, RunScript):
            results.setdefault(step.id, []).extend(_results(step, move.target, given))
        elif isinstance(step, Wait) and step.has_script:
            codes = {to: code for code, to in step.goto_on_code.items()} | {
                step.next: 0
            }
            results.setdefault(step.id, []).append(codes.get(move.target, LATE))
        elif isinstance(step, Wait) and step.event:
            comes = move.target == step.next
            event = _among(given, step.outputs) if comes else LATE
            if step.event not in (events or {}):
                sent.setdefault(step.id, []).append(event)
        elif isinstance(step, Function):
            failure = Failed(given.get(step.save_error_to or "", "as the path has it"))
            succeeds = move.target == step.goto_on_success
            result = _among(given, step.outputs) if succeeds else failure
            returned.setdefault(step.id, []).append(result)
        elif step.is_guard:
            results.setdefault(step.id, []).append(0)

    undos = [step for step in workflow.steps.values() if step.undoes]
    undone = {step.id: 0 for step in undos if not step.is_function}
    unmade = {step.id: None for step in undos if step.is_function}

    def merged(planned: Mapping[str, Any], own: Any) -> dict[str, Any]:
        own = own or {}
        kept = (name for name in planned if name not in own)
        return {
            f"{workflow.name}:{name}": (
                planned[name][0] if name in each_item else planned[name]
            )
            for name in kept
        } | dict(own)

    try:
        trial = simulate(
            machine,
            inputs,
            answers=merged(agent, answers),
            people=merged(person, people),
            scripts=merged({**results, **undone}, scripts),
            functions=merged({**returned, **unmade}, functions),
            events=merged(sent, events),
            records=records,
            files=files,
            conflicts=merged(conflicts, None),
            root=root,
        )
        for planned, took in zip_longest(path.transitions, _counted_on(path, trial)):
            if planned != took:
                raise trial.failure(
                    f"Expected {planned or 'no more'}, but the run took {took or 'no more'}."
                )
    except AssertionError as error:
        error.add_note(f"The path to replay: {' -> '.join(path.steps)}")
        for condition in path.conditions:
            error.add_note(f"It needs this: {condition}.")
        raise
    return trial


def _counted_on(path: Path, trial: Trial) -> Iterator[Transition]:
    """The trial's moves, without those of the branches that the path leaves open."""
    planned = iter(path.transitions)
    due = next(planned, None)
    for move in trial.taken():
        is_left = move.step in path.branches and move.target != FAIL
        is_entered = move.step not in path.branches and move.target in path.branches
        if move == due or not (is_left or is_entered):
            yield move
            due = next(planned, None)


def _among(values: Mapping[str, object], names: Collection[str]) -> dict[str, object]:
    return {name: values[name] for name in names if name in values}


def _results(
    step: RunScript, target: str, values: Mapping[str, object]
) -> list[ScriptResult]:
    """What the script must give, on each of its attempts, to lead to the target."""
    edge = next(each for each in step.exits() if each.target == target)
    if edge.kind == "failure":
        code = next(each for each in count(1) if each not in step.goto_on_code)
    else:
        code = int(edge.label or 0)
    stdout, stderr = (
        str(values.get(name or "", ""))
        for name in (step.save_stdout_to, step.save_stderr_to)
    )
    result = ScriptResult(code, stdout, stderr, _among(values, step.outputs))
    return [result] * (1 + step.retries * is_transient(Result(code)))
