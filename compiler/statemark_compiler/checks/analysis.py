"""A workflow's graph, its loops, and the data-flow facts that the path checks share."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from statemark.errors import listing
from statemark.model.flow import Bits, Flow, forward_order
from statemark.model.rows import successes
from statemark.model.types import Type
from statemark.model.workflow import Edge, Step
from statemark.steps.branch import Branch
from statemark.steps.for_each import ForEach
from statemark.steps.gate import Gate
from statemark.steps.parallel import Parallel

from ..graphs import components, reachable
from ..model import Document, Expression, Mention

_LONGEST_PATH = 12


def is_gate(step: Step) -> bool:
    """Whether it is a guard that decides by itself: a gate, or a step's `verify`."""
    return step.is_guard and step.waits_for != "person"


def gated_by(step: Step) -> set[str]:
    """The values that a gate or a `verify` reads."""
    edges = step.exits() if is_gate(step) else ()
    return {name for edge in edges for name in edge.checks}


def entry_path(step: Step) -> tuple[str, ...]:
    """The last steps of any path to the step: a branch comes after its `parallel` step."""
    return (step.branch_of, step.id) if step.branch_of else (step.id,)


def ordered_conditions(step: Step) -> Iterator[tuple[Expression, frozenset[str]]]:
    """Each condition of a branch or gate, with the values that earlier ones show to be set."""
    known: frozenset[str] = frozenset()
    conditions = step.conditions() if isinstance(step, Branch) else []
    if isinstance(step, Gate):
        conditions = [rule.require for rule in step.rules_in_order]
    for each in conditions:
        assert isinstance(each, Expression)
        yield each, known
        known |= each.set_if_true if isinstance(step, Gate) else each.set_if_false


def required_by(step: Step) -> frozenset[str]:
    """The values that a gate's rules show to be set."""
    rules = ordered_conditions(step) if isinstance(step, Gate) else ()
    return frozenset(name for rule, _ in rules for name in rule.set_if_true)


def _tested(step: Step) -> dict[tuple[str, str], frozenset[str]]:
    """By an edge's kind and label, the values that `is_set` shows to be set on it."""
    found = {("next", ""): required_by(step)}
    for each, known in ordered_conditions(step) if isinstance(step, Branch) else ():
        found.setdefault(("when", each.source), known | each.set_if_true)
        found["otherwise", ""] = known | each.set_if_false
    for condition in step.conditions() if isinstance(step, Parallel) else ():
        assert isinstance(condition, Expression)
        found["branch", condition.source] = condition.set_if_true
    return found


class Analysis:
    """Each fact is a `Flow` of bit sets, computed when a rule first asks for it."""

    def __init__(self, document: Document, types: dict[str, Type]) -> None:
        self.document, self.workflow, self.types = document, document.workflow, types
        self.steps = self.workflow.steps
        self.bits, self._step_bits = Bits(), Bits()
        # How a shortest path from the start arrives at each reachable step.
        self.parent: dict[str, str | None] = {self.workflow.start: None}
        self.incoming: dict[str, list[tuple[Step, Edge]]] = {
            name: [] for name in self.steps
        }
        pending = deque([self.workflow.start])
        while pending:
            step = self.steps[pending.popleft()]
            for edge in step.edges():
                self.incoming[edge.target].append((step, edge))
                if edge.target not in self.parent:
                    self.parent[edge.target] = step.id
                    pending.append(edge.target)

    def reachable(self) -> Iterator[Step]:
        return (step for step in self.steps.values() if step.id in self.parent)

    def ways_into(self, step: Step) -> list[tuple[Step, Edge]]:
        """The edges into a step. For a branch, they are those into its `parallel` step."""
        return self.incoming[step.branch_of or step.id]

    def branches_of(self, step: Step) -> list[Step]:
        edges = (edge for edge in step.edges() if edge.kind == "branch")
        return [self.steps[edge.target] for edge in edges]

    def checked_from_before(self, step: Step) -> list[Mention]:
        """The reads of the step's `verify` that some checked answer does not set."""
        one = step.for_one() if isinstance(step, ForEach) else step
        guarded = [edge for edge in one.exits() if edge.is_checked]
        return [
            each
            for each in self.document.origins[step.id].verified
            if any(each.name not in edge.sets for edge in guarded)
        ]

    def holds(self, flow: Flow, step: Step, name: str) -> bool:
        """Whether the flow's fact is true of the value on entry to the step."""
        return bool(flow.facts[step.id] & self.bits.of([name]))

    def holds_at_undo(self, flow: Flow, step: Step, name: str) -> bool:
        """Whether the flow's fact is still true of the value when the step's undo reads it."""
        return self.holds(flow, step, name) and any(
            name not in edge.sets for edge in successes(self.workflow, step)
        )

    def path_to(
        self, step: str, flow: Flow | None = None, name: str = ""
    ) -> tuple[str, ...]:
        """A path from the start: a shortest one, or one on which the flow's fact holds for `name`."""
        trail = flow.trail(step, self.bits.of([name])) if flow else [step]
        path = list(islice(trail, _LONGEST_PATH + 1))
        # Any way will do to the step that brought the fact about.
        while len(path) <= _LONGEST_PATH and (parent := self.parent[path[-1]]):
            path.append(parent)
        if len(path) > _LONGEST_PATH:
            path[_LONGEST_PATH:] = ["…", self.workflow.start]
        return tuple(reversed(path))

    def _flow(self, initial: int, carry: Callable[[Step, Edge, int], int]) -> Flow:
        def unless_exhausted(step: Step, edge: Edge, facts: int) -> int:
            return facts if edge.kind == "exhausted" else carry(step, edge, facts)

        return Flow(self.workflow, initial, unless_exhausted)

    @cached_property
    def _names(self) -> int:
        """Every value that is set or read anywhere."""
        mentions = (
            each.name
            for origin in self.document.all_origins()
            for each in (*origin.mentions, *origin.verified)
        )
        return self.bits.of([*self.types, *self.workflow.outputs, *mentions])

    @cached_property
    def unset(self) -> Flow:
        """The values that some path has not set."""
        initial = self._names & ~self.bits.of(self.workflow.inputs)
        tested = {name: _tested(step) for name, step in self.steps.items()}

        def carry(step: Step, edge: Edge, facts: int) -> int:
            known = (*edge.sets, *tested[step.id].get((edge.kind, edge.label), ()))
            lost = self.bits.of(edge.may_set + edge.unsets)
            return facts & ~self.bits.of(known) | lost

        return self._flow(initial, carry)

    @cached_property
    def ever_set(self) -> Flow:
        """The values that some path has set."""
        initial = self.bits.of(self.workflow.inputs)
        return self._flow(
            initial,
            lambda _, edge, facts: facts | self.bits.of(edge.sets + edge.may_set),
        )

    @cached_property
    def unchecked(self) -> Flow:
        """The values that, on some path, no gate or person has seen since they were last set."""
        return self.unchecked_without({})

    def unchecked_without(self, idle: Mapping[str, Collection[str]]) -> Flow:
        """Like `unchecked`, but each step in `idle` is taken not to check the values listed for it."""

        def carry(step: Step, edge: Edge, facts: int) -> int:
            seen = set(edge.checks).difference(idle.get(step.id, ()))
            changed = self.bits.of(edge.sets + edge.may_set + edge.unsets)
            return (facts | changed) & ~self.bits.of(seen)

        return self._flow(self._names, carry)

    @cached_property
    def ungated_answers(self) -> Flow:
        """The agent's outputs that, on some path, no gate has read and no person been shown."""

        def carry(step: Step, edge: Edge, facts: int) -> int:
            sets = self.bits.of(edge.sets + edge.may_set)
            answers = sets if step.waits_for == "agent" else sets & joined[step.id]
            return (facts & ~sets | answers) & ~self.bits.of(edge.checks + edge.unsets)

        joined = dict.fromkeys(self.steps, 0)
        for step in self.steps.values():
            if step.branch_of and step.waits_for == "agent":
                ungated = step.outputs.keys() - gated_by(step)
                joined[step.branch_of] |= self.bits.of(ungated)
        return self._flow(0, carry)

    def is_set_later_in_loop(self, step: Step, name: str) -> bool:
        """Whether the step, or one after it, sets the value and leads back to it."""
        here = step.branch_of or step.id
        before, earlier = self._steps_before
        bit = self._step_bits.of
        return any(
            before[here] & ~earlier[here] & bit([setter])
            and before[setter] & bit([here])
            for setter in self._setters.get(name, ())
        )

    @cached_property
    def _setters(self) -> dict[str, set[str]]:
        setters: dict[str, set[str]] = {}
        for step in self.reachable():
            for edge in step.edges():
                for name in edge.sets + edge.may_set:
                    setters.setdefault(name, set()).add(step.id)
        return setters

    @cached_property
    def _steps_before(self) -> tuple[dict[str, int], dict[str, int]]:
        """The steps that lead to each step, and those that do so without going round a loop."""
        rank = {name: at for at, name in enumerate(forward_order(self.workflow))}

        def along(step: Step, _: Edge, facts: int) -> int:
            return facts | self._step_bits.of([step.id])

        def onward(step: Step, edge: Edge, facts: int) -> int:
            return along(step, edge, facts) if rank[edge.target] > rank[step.id] else 0

        return Flow(self.workflow, 0, along).facts, Flow(self.workflow, 0, onward).facts

    @cached_property
    def traps(self) -> list[list[str]]:
        """The loops from which no path ends the run, each with its steps in source order."""
        ends = (step.id for step in self.reachable() if step.ends)
        can_end = reachable(ends, lambda to: (step.id for step, _ in self.incoming[to]))
        branches = {step.id for step in self.reachable() if step.branch_of}
        trapped = self.parent.keys() - can_end - branches
        return self.loops_among(trapped) if trapped else []

    def loops_among(self, steps: Collection[str]) -> list[list[str]]:
        """The largest sets of these steps that can all reach one another, each in source order."""
        position = {name: index for index, name in enumerate(self.steps)}
        onward = {
            name: [to for to in step.targets() if to in steps]
            for name, step in self.steps.items()
            if name in steps
        }
        return [
            sorted(members, key=position.__getitem__)
            for members in components(onward, onward.__getitem__)
            if members[1:] or members[0] in onward[members[0]]
        ]


class Loop(NamedTuple):
    """A strongly connected set of steps, possibly inside another."""

    members: set[str]
    heads: set[str]  # the members at which it is entered
    entrances: set[str]  # the steps outside it that lead there
    outer: "Loop | None"


def renew_visits(analysis: Analysis) -> None:
    """Set each limited step's `renewed_by`, and warn where that takes a loop's only bound."""
    limited = {step.id for step in analysis.reachable() if step.max_visits is not None}
    loops = list(_nested_loops(analysis, limited))
    innermost = {name: loop for loop in loops for name in loop.members & limited}
    for name, loop in innermost.items():
        analysis.steps[name].renewed_by = _renewers(analysis, name, loop)
    for loop in loops:
        bounds = {
            name
            for name in loop.members & limited
            if analysis.steps[name].goto_on_exhausted not in loop.members
        }
        own = {name for name in bounds if innermost[name] is loop}
        was_bound = own != bounds and _is_bound(analysis, loop, bounds)
        if was_bound and not _is_bound(analysis, loop, own):
            head, inner = min(loop.heads), listing(sorted(bounds - own))
            message = f"The loop through `{head}` has no bound: each round gives {inner} its `max_visits` anew."
            hint = f"Put `max_visits` on `{head}`, if that loop is to have a bound too."
            origin = analysis.document.origins[head]
            analysis.document.report("unbounded-loop", origin, (), message, hint)


def _renewers(analysis: Analysis, name: str, loop: Loop) -> tuple[str, ...]:
    """The ways into the loop, and the step where the run moves on when the visits are used up.

    The second tells a task's rounds from the next task, where both lead back to one step.
    """
    renewers = set(loop.entrances if loop.outer else ())
    onward = analysis.steps[name].goto_on_exhausted
    if onward is not None and onward in loop.members:
        rounds = analysis.loops_among(loop.members - {onward})
        renewers |= {onward for members in rounds if name in members}
    return tuple(sorted(renewers))


def _nested_loops(analysis: Analysis, limited: set[str]) -> Iterator[Loop]:
    """The loops that hold a step with `max_visits`, each before the loops inside it."""
    pending: list[tuple[set[str], Loop | None]] = [(set(analysis.parent), None)]
    while limited and pending:
        steps, outer = pending.pop()
        for members in map(set, analysis.loops_among(steps)):
            if members.isdisjoint(limited):
                continue
            ways_in = [
                (step.id, name)
                for name in members
                for step, _ in analysis.incoming[name]
                if step.id not in members
            ]
            heads = {name for _, name in ways_in} or {analysis.workflow.start}
            loop = Loop(members, heads, {name for name, _ in ways_in}, outer)
            pending.append((members - heads, loop))
            yield loop


def _is_bound(analysis: Analysis, loop: Loop, by: Collection[str]) -> bool:
    """Whether each way round the loop passes one of these steps."""
    rest = analysis.loops_among(loop.members.difference(by))
    return all(loop.heads.isdisjoint(members) for members in rest)
