"""The ceiling: the most steps that a run can give to agents between two answers of a person.

It is the longest path through the workflow that keeps to `max_visits` and `retries`. Finding
that exactly is NP-hard, so a loop is charged its longest round for each visit that it allows.
Conditions are not evaluated: any transition may be taken.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from math import inf
from typing import Literal, NamedTuple, NotRequired, TypedDict

from statemark.errors import count
from statemark.model.expressions import Computed, Constant, Expr
from statemark.model.workflow import Edge, Step, Workflow
from statemark.steps.call import Call
from statemark.steps.for_each import ForEach
from statemark.steps.gate import Gate
from statemark.steps.parallel import Parallel
from statemark.steps.set import Set
from statemark.steps.verified_action import VerifiedAction

from ..graphs import components, reachable, reverse_postorder
from ..model import syntax_of

Reason = Literal["loop", "list", "recursion", "chosen-workflow"]
_REASONS: dict[Reason, str] = {
    "loop": "the loop through {} has no `max_visits` that holds for all its rounds",
    "list": "the list of {} has no `max`",
    "recursion": "the call at {} is recursive",
    "chosen-workflow": "the workflow that {} calls is chosen during the run",
}


class Unbounded(TypedDict):
    workflow: str
    step: str
    reason: Reason


class Ceiling(TypedDict):
    agent_steps: int | None
    unbounded_at: NotRequired[list[Unbounded]]


def ceiling(workflow: Workflow, program: Mapping[str, Workflow]) -> Ceiling:
    """Work out a workflow's ceiling. `program` has the workflows that it calls."""
    bounds = _Program(program)
    most = bounds.of_workflow(workflow).most
    if most < inf:
        return {"agent_steps": int(most)}
    places = [
        Unbounded(workflow=name, step=step, reason=reason)
        for name, step, reason in sorted(bounds.unbounded)
    ]
    return {"agent_steps": None, "unbounded_at": places}


def in_words(found: Ceiling) -> str:
    most = found["agent_steps"]
    if most is None:
        return "no bound on agent steps"
    return f"at most {count(most, 'agent step')}"


def why_unbounded(found: Ceiling, workflow: str) -> list[str]:
    """A clause for each place. A step of another workflow than this one reads `workflow:step`."""
    return [
        _REASONS[each["reason"]].format(
            f"`{each['step']}`"
            if each["workflow"] == workflow
            else f"`{each['workflow']}:{each['step']}`"
        )
        for each in found.get("unbounded_at", ())
    ]


class _Bound(NamedTuple):
    """The most agent steps in each stretch of a step or a call. None if it has no such stretch."""

    through: float | None  # from its start to its end, with no person
    first: float  # from its start, wherever that stretch stops
    last: float | None  # from a person's answer to its end
    most: float  # in any stretch


_UNBOUNDED = _Bound(inf, inf, inf, inf)


def _fixed(steps: float) -> _Bound:
    return _Bound(steps, steps, None, steps)


def _times(number: float, steps: float) -> float:
    return number * steps if number and steps else 0  # `inf * 0` is no number


class _Program:
    def __init__(self, workflows: Mapping[str, Workflow]) -> None:
        self.workflows = workflows
        self.unbounded: set[tuple[str, str, Reason]] = set()
        self._known: dict[str, _Bound | None] = {}  # None while it is worked out

    def of_workflow(self, workflow: Workflow) -> _Bound:
        self._known[workflow.name] = None
        bound = self._known[workflow.name] = _Graph(workflow, self).bound()
        return bound

    def of_step(self, workflow: Workflow, step: Step) -> _Bound:
        """The bound of one visit."""
        if isinstance(step, Parallel):
            arms = (workflow.steps[arm.step] for arm in step.branches)
            return _side_by_side([(1, self.of_step(workflow, arm)) for arm in arms])
        if isinstance(step, Call):
            once = self._of_call(workflow, step)
            return self._for_each(workflow, step, once) if step.for_each else once
        if isinstance(step, ForEach):
            return self._for_each(
                workflow, step, self.of_step(workflow, step.for_one())
            )
        if isinstance(step, VerifiedAction) and not step.irreversible:
            return _fixed(1 + step.retries)
        return _fixed(step.waits_for == "agent")

    def _of_call(self, workflow: Workflow, call: Call) -> _Bound:
        if call.callee is None:
            self.unbounded.add((workflow.name, call.id, "chosen-workflow"))
            return _UNBOUNDED
        if call.callee not in self._known:
            return self.of_workflow(self.workflows[call.callee])
        if bound := self._known[call.callee]:
            return bound
        names = reachable([call.callee], lambda n: self.workflows[n].callees)
        steps = (step for name in names for step in self.workflows[name].steps.values())
        if not any(step.waits_for == "agent" or step.callee_from for step in steps):
            return _Bound(0, 0, 0, 0)
        self.unbounded.add((workflow.name, call.id, "recursion"))
        return _UNBOUNDED

    def _for_each(
        self, workflow: Workflow, call: Call | ForEach, once: _Bound
    ) -> _Bound:
        (source,) = call.for_each.values()
        items = _most_items(workflow, source)
        bound = (
            _side_by_side([(items, once)]) if call.parallel else _in_a_row(items, once)
        )
        if bound.most == inf and once.most < inf:
            self.unbounded.add((workflow.name, call.id, "list"))
        return bound


def _side_by_side(parts: list[tuple[float, _Bound]]) -> _Bound:
    """The bound of parts that run at once, so many of each. While one waits for a person, the others go on."""

    def total(steps: Iterable[float]) -> float:
        return sum(_times(n, each) for (n, _), each in zip(parts, steps, strict=True))

    bounds = [bound for _, bound in parts]
    last = total(max(each.last or 0, each.most) for each in bounds)
    return _Bound(
        total(each.through or 0 for each in bounds),
        total(each.first for each in bounds),
        last if any(each.last is not None for each in bounds) else None,
        total(each.most for each in bounds),
    )


def _in_a_row(items: float, once: _Bound) -> _Bound:
    if not items:
        return _fixed(0)
    through = once.through or 0
    first = _times(items - 1, through) + once.first
    last, most = once.last, max(first, once.most)
    if once.last is not None and items > 1:
        last = once.last + _times(items - 1, through)
        most = max(most, once.last + _times(items - 2, through) + once.first)
    return _Bound(_times(items, through), first, last, most)


def _most_items(workflow: Workflow, source: Computed) -> float:
    """The length of a list as it is written, or the `max` that each declaration gives it."""
    if not (isinstance(source, Expr) and source.is_name):
        return _written_length(source)
    name, lengths = source.source, []
    for step in (None, *workflow.steps.values()):
        declared = (step.declared() if step else workflow.inputs).get(name)
        if declared:
            given = step.values.get(name) if isinstance(step, Set) else None
            limit = inf if declared.max is None else int(declared.max)
            lengths.append(min(limit, _written_length(given) if given else inf))
    return max(lengths, default=inf)


def _written_length(source: Computed) -> float:
    if isinstance(source, Constant):
        return len(source.value) if isinstance(source.value, list | tuple) else inf
    match syntax_of(source):
        case ast.List(items) | ast.Tuple(items):
            return len(items)
        case ast.Subscript(slice=ast.Slice(None, ast.Constant(int(end)), None)):
            return end
    return inf


class _Node(NamedTuple):
    """A point in a step: a run arrives, visits it and leaves, or a gate retries."""

    step: str
    point: Literal["arrive", "visit", "leave", "retry"]


class _Limit(NamedTuple):
    visits: int
    renewed_by: list[_Node]


_Costs = dict[_Node, float]  # the most agent steps on a way to each node, with its own


class _Graph:
    """A workflow's transitions and its gates' retries, cut wherever a person answers."""

    def __init__(self, workflow: Workflow, program: _Program) -> None:
        self.workflow, self.program = workflow, program
        self.bounds: dict[str, _Bound] = {}
        self.costs: _Costs = defaultdict(int)
        self.successors: dict[_Node, list[_Node]] = defaultdict(list)
        self.limits: dict[_Node, _Limit] = {}
        self._incoming: dict[str, list[tuple[Step, Edge]]] = defaultdict(list)
        self._loops: dict[tuple[frozenset[_Node], _Node], _Costs] = {}
        names = reverse_postorder(
            [workflow.start], lambda n: workflow.steps[n].targets()
        )
        steps = [workflow.steps[n] for n in names if not workflow.steps[n].branch_of]
        for step in steps:
            self._add(step)
        for gate in (step for step in steps if isinstance(step, Gate)):
            self._add_retry(gate)

    def _add(self, step: Step) -> None:
        arrive, visit = _Node(step.id, "arrive"), _Node(step.id, "visit")
        leave = _Node(step.id, "leave")
        bound = self.program.of_step(self.workflow, step)
        if step.waits_for == "person":
            bound = _Bound(None, 0, 0, 0)
        self.bounds[step.id], self.costs[visit] = bound, bound.through or 0
        self.successors[arrive].append(visit)
        if bound.through is not None:
            self.successors[visit].append(leave)
        if step.max_visits is not None:
            renewers = [_Node(name, "arrive") for name in step.renewed_by]
            self.limits[visit] = _Limit(step.max_visits, renewers)
        for edge in (each for each in step.edges() if each.kind != "branch"):
            source = {"exhausted": arrive, "deadline": visit}.get(edge.kind, leave)
            self.successors[source].append(_Node(edge.target, "arrive"))
            self._incoming[edge.target].append((step, edge))

    def _add_retry(self, gate: Gate) -> None:
        suspects = set(_suspects(self.workflow, gate)) if gate.retries else ()
        setters = {step for names in suspects for step in self._setters(gate, names)}
        if setters:
            retry = _Node(gate.id, "retry")
            self.successors[_Node(gate.id, "visit")].append(retry)
            self.successors[retry] = [_Node(name, "arrive") for name in sorted(setters)]
            self.limits[retry] = _Limit(gate.retries, [_Node(gate.id, "leave")])

    def _setters(self, gate: Gate, names: frozenset[str]) -> Iterator[str]:
        """The steps that may be the last to set one of these values, where a retry can reach them."""
        seen = {(gate.id, names)}
        pending = list(seen)
        while pending:
            target, names = pending.pop()
            for step, edge in self._incoming[target]:
                is_barrier = step.irreversible or step.waits_for == "person"
                if is_barrier and edge.kind not in ("exhausted", "deadline"):
                    continue
                if not names.isdisjoint(edge.sets + edge.may_set):
                    yield step.id
                earlier = step.id, names.difference(edge.may_set, edge.unsets)
                if names.isdisjoint(edge.sets) and earlier not in seen:
                    seen.add(earlier)
                    pending.append(earlier)

    def bound(self) -> _Bound:
        answers = {
            _Node(name, "leave"): bound.last
            for name, bound in self.bounds.items()
            if bound.last is not None
        }
        through, first = self._stretch({_Node(self.workflow.start, "arrive"): 0})
        last, later = self._stretch(answers)
        inner = max(each.most for each in self.bounds.values())
        return _Bound(through, first, last, max(first, later, inner))

    def _stretch(self, starts: _Costs) -> tuple[float | None, float]:
        """The most agent steps from these nodes to the workflow's end, and to anywhere."""
        costs, _ = self._longest(starts)
        to_end, most = [], max(costs.values(), default=0)
        for (name, point), cost in costs.items():
            step = self.workflow.steps[name]
            # A failure that has no route ends the workflow too.
            may_end = step.ends or getattr(step, "goto_on_failure", "") is None
            if point == "leave" and may_end:
                to_end.append(cost)
            elif point == "visit" and cost < inf:
                own = self.costs[_Node(name, point)]
                most = max(most, cost - own + self.bounds[name].first)
        return max(to_end, default=None), most

    def _longest(
        self, starts: _Costs, within: frozenset[_Node] | None = None
    ) -> tuple[_Costs, _Costs]:
        """The cost of each node within reach, and the cost of arriving at each that it leads to."""

        def inside(nodes: Iterable[_Node]) -> list[_Node]:
            return [node for node in nodes if within is None or node in within]

        costs: _Costs = {}
        arriving = dict(starts)
        for members in components(inside(starts), lambda n: inside(self.successors[n])):
            loop = frozenset(members)
            for entry in loop & arriving.keys():
                for node, cost in self._round_loop(loop, entry).items():
                    costs[node] = max(costs.get(node, 0), arriving[entry] + cost)
            for node in members:
                for target in self.successors[node]:
                    if target not in loop:
                        arriving[target] = max(arriving.get(target, 0), costs[node])
        return costs, arriving

    def _round_loop(self, loop: frozenset[_Node], entry: _Node) -> _Costs:
        """The costs in a strongly connected component, for a run that enters it here."""
        if len(loop) == 1 or not any(self.costs[node] for node in loop):
            return {node: self.costs[node] for node in loop}
        if (loop, entry) not in self._loops:
            limited = frozenset(
                node
                for node in loop & self.limits.keys()
                if loop.isdisjoint(self.limits[node].renewed_by)
            )
            tries = [
                self._by_rounds(loop, entry, each)
                for each in {limited, self._tightest(loop, limited)}
            ]
            self._loops[loop, entry] = {n: min(each[n] for each in tries) for n in loop}
        return self._loops[loop, entry]

    def _tightest(
        self, loop: frozenset[_Node], limited: frozenset[_Node]
    ) -> frozenset[_Node]:
        """The limited nodes, without those that a lower limit makes needless."""
        kept = set(limited)

        def onward(node: _Node) -> list[_Node]:
            return [] if node in kept or node not in loop else self.successors[node]

        for node in sorted(limited, key=lambda n: (-self.limits[n].visits, n)):
            if node not in reachable(self.successors[node], onward):
                kept.remove(node)
        return frozenset(kept)

    def _by_rounds(
        self, loop: frozenset[_Node], entry: _Node, limited: frozenset[_Node]
    ) -> _Costs:
        """Cut the run at each visit to a limited node, and charge each piece at its longest."""
        if not limited:
            steps = {node.step for node in loop if self.costs[node]}
            first = next(name for name in self.workflow.steps if name in steps)
            self.program.unbounded.add((self.workflow.name, first, "loop"))
            return dict.fromkeys(loop, inf)
        rest = loop - limited

        def piece(starts: _Costs) -> tuple[_Costs, float]:
            costs, arriving = self._longest(starts, rest)
            return costs, max(arriving[node] for node in limited & arriving.keys())

        costs, total = piece({entry: 0})
        pieces = {
            node: piece(dict.fromkeys(self.successors[node], self.costs[node]))
            for node in limited
        }
        total += sum(_times(self.limits[n].visits, pieces[n][1]) for n in limited)
        if total == inf:
            return dict.fromkeys(loop, inf)
        for start, (reached, whole) in pieces.items():  # the last piece may stop short
            for node, cost in (reached | {start: self.costs[start]}).items():
                costs[node] = max(costs.get(node, 0), total - whole + cost)
        return costs


def _suspects(workflow: Workflow, gate: Gate) -> Iterator[frozenset[str]]:
    """For each way in which the gate can ask for a retry, the values whose last setter gets it."""
    for rule in gate.rules:
        if rule.layer == "validation" or _may_raise(workflow, rule.require):
            yield frozenset(rule.require.names)
            if rule.blame:
                yield frozenset([rule.blame])
    if gate.has_script:  # it may blame any value
        yield from (frozenset([name]) for name in workflow.types)


def _may_raise(workflow: Workflow, expr: Expr) -> bool:
    """Whether a rule can raise, and so count as a validation rule. Comparing typed values can't."""
    safe = (
        ast.Compare,
        ast.BoolOp,
        ast.UnaryOp,
        ast.Name,
        ast.Constant,
        ast.List,
        ast.Tuple,
    )

    def is_safe(node: ast.AST) -> bool:
        match node:
            case ast.Call(ast.Name("len" | "is_set" | "abs")):
                return True
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return True
        return isinstance(node, safe) or not isinstance(node, ast.expr)

    is_typed = not any(workflow.types[name].holds("json") for name in expr.reads)
    return not (is_typed and all(map(is_safe, ast.walk(syntax_of(expr)))))
