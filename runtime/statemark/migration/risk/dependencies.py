"""What feeds the guards and irreversible steps of a program, found by working back from them.

Each finding comes with a goal: the guard or irreversible step that it feeds, in words.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from ...model.expressions import Computed, Expr
from ...model.flow import forward_order
from ...model.types import Type
from ...model.workflow import Step, Workflow
from ...steps.call import Call, misfits
from ...steps.finish import Finish
from ...steps.parallel import Parallel
from ...steps.set import Set

Program = Mapping[str, Workflow]

# The ways out of a workflow, which stand where a step's id can. No id holds a space.
SUCCEEDS, FAILS = "it succeeds", "it fails"
# The last text of a workflow that fails, which a caller can save like an output.
ERROR_TEXT = "its error text"


class Goal(NamedTuple):
    workflow: str
    words: str

    def seen_from(self, workflow: str) -> str:
        return self.words + (f" of `{self.workflow}`" * (workflow != self.workflow))


class Feeders:
    """What matters in one workflow. Its versions share this, so that they can be compared."""

    def __init__(self) -> None:
        self.steps: dict[str, Goal] = {}  # it matters whether a run comes here
        self.deciders: dict[str, Goal] = {}  # and which way it goes on
        self.working: dict[str, Goal] = {}  # and what it does, given what it reads
        self.values: dict[str, Goal] = {}
        self.outputs: dict[str, Goal] = {}
        self.tags: dict[str, Goal] = {}  # those by which a call may choose it
        # Under "goal" any goal in it or in its callees, under "action" an irreversible one,
        # and under "whole" an irreversible call of it.
        self.holds: dict[str, Goal] = {}

    def size(self) -> int:
        return sum(map(len, vars(self).values()))


def is_bounded(declared: Type) -> bool:
    """Whether the type can refuse a value of the right kind, and so is a check."""
    return any(
        (each.min, each.max, each.pattern) != (None, None, None) or each.fetch
        for each in declared.walk()
    )


def guard_noun(guard: Step) -> str:
    return {"person": "approval", "agent": "verified step", None: "gate"}[
        guard.waits_for
    ]


def only_guards(step: Step) -> bool:
    """Whether any change to it is a risk. A verified step is an agent's step too."""
    return step.is_guard and step.waits_for != "agent"


def ways_on(step: Step) -> dict[tuple[str, str], str]:
    """Where the step can lead, by the occasion."""
    ways = {}
    for index, edge in enumerate(step.edges()):
        label = {"choice": edge.target, "when": str(index)}.get(edge.kind, edge.label)
        if edge.kind != "branch":
            ways[str(edge.kind), label] = edge.target
    if isinstance(step, Finish):
        ways["outcome", ""] = FAILS if step.outcome == "failed" else SUCCEEDS
    elif (
        isinstance(step, Parallel)
        or (isinstance(step, Call) and not step.save_failed_to)
        or (step.is_function and not step.undoes)
    ):
        ways.setdefault(("failure", ""), FAILS)
    return ways


def _branches_of(step: Step) -> list[str]:
    return [arm.step for arm in step.branches] if isinstance(step, Parallel) else []


def returned(workflow: Workflow, step: Finish, name: str) -> Computed | None:
    """What a successful finish gives as an output."""
    if step.outcome == "failed" or name not in workflow.outputs:
        return None
    return step.values.get(name, Expr(name, (name,)))


class Version:
    """One version of a workflow."""

    def __init__(self, name: str, workflow: Workflow, feeders: Feeders) -> None:
        self.name, self.workflow, self.feeders = name, workflow, feeders
        reachable = forward_order(workflow)
        steps = workflow.steps
        self.order = [
            each
            for name in (*sorted(steps.keys() - {*reachable}), *reachable)
            if not steps[name].branch_of
            for each in (name, *_branches_of(steps[name]))
        ]
        self.ways = {each.id: ways_on(each) for each in steps.values()}
        self._sources: dict[str, list[str]] = {}
        for step in steps.values():
            if step.branch_of:  # it has a say in which way the join takes
                joins = self.ways[step.branch_of].items()
                self.ways[step.id] = {k: to for k, to in joins if k[0] != "exhausted"}
                self._sources[step.id] = [step.branch_of]
        for source, ways in self.ways.items():
            for target in ways.values():
                self._sources.setdefault(target, []).append(source)
        # From each step, the first one that matters, which may be itself. None if none does.
        self.first: dict[str, str | None] = {}
        self.may_stop = self._may_stop()
        self.callees: dict[str, list[Version]] = {}  # by the id of the call

    def leading_to(self, ends: Iterable[str]) -> dict[str, str]:
        """The steps from which one of these can be reached, each with a nearest one."""
        found = {end: end for end in ends}
        pending = list(found)
        for here in pending:
            for source in self._sources.get(here, ()):
                if source not in found:
                    found[source] = found[here]
                    pending.append(source)
        return found

    def _may_stop(self) -> bool:
        """Whether a call of it can do other than succeed."""
        workflow = self.workflow
        rank = {name: index for index, name in enumerate(self.order)}
        tables = [workflow.inputs, workflow.outputs]
        tables += [step.outputs for step in workflow.steps.values()]
        has_bounds = any(is_bounded(each) for of in tables for each in of.values())
        fails_or_loops = any(
            target == FAILS or rank.get(target, len(rank)) <= rank[source]
            for source, ways in self.ways.items()
            for target in ways.values()
        )
        has_deadline = any(step.deadline for step in workflow.steps.values())
        return has_bounds or fails_or_loops or has_deadline or bool(workflow.callees)


class Dependencies:
    """Works back through several versions of a program at once."""

    def __init__(self, *programs: Program) -> None:
        self.feeders = {name: Feeders() for program in programs for name in program}
        self.programs = [
            {name: Version(name, each, self.feeders[name]) for name, each in of.items()}
            for of in programs
        ]
        sweeps = [
            _Sweep(version, program)
            for program in self.programs
            for version in program.values()
        ]
        # One sweep settles a workflow but for its loops and calls.
        known = -1
        while known != (known := sum(each.size() for each in self.feeders.values())):
            for sweep in sweeps:
                sweep.run()


def _note(findings: dict[str, Goal], names: Iterable[str], goal: Goal | None) -> None:
    if goal:
        for name in names:
            findings.setdefault(name, goal)


def _reads(computed: Computed | None) -> tuple[str, ...]:
    return computed.names if isinstance(computed, Expr) else ()


class _Sweep:
    """Goes through one workflow from its ends to its start."""

    def __init__(self, version: Version, program: Mapping[str, Version]) -> None:
        self.version, self.workflow = version, version.workflow
        self.found = version.feeders
        self.tags = self._tags_of_values()
        self.setters: dict[str, list[Step]] = {}
        for step in self.workflow.steps.values():
            for name in step.declared():
                self.setters.setdefault(name, []).append(step)
        self.followed = 0  # how many of the values have been followed to their setters
        version.callees = {
            step.id: list(self._callees(step, program))
            for step in self.workflow.steps.values()
            if isinstance(step, Call)
        }

    def _tags_of_values(self) -> dict[str, set[str | None]]:
        tags: dict[str, set[str | None]] = {}
        steps = self.workflow.steps.values()
        for table in (self.workflow.inputs, *(step.outputs for step in steps)):
            for name, declared in table.items():
                tags.setdefault(name, set()).add(declared.tag)
        return tags

    def _callees(self, call: Call, program: Mapping[str, Version]) -> Iterator[Version]:
        """With `workflow_from`, all that the value could name."""
        if call.workflow and call.workflow in program:
            yield program[call.workflow]
        elif call.workflow_from:
            tags = self.tags.get(call.workflow_from, {None})
            for callee in program.values():
                if tags & {None, *callee.workflow.tags} and not any(
                    misfits(call, callee.workflow)
                ):
                    yield callee

    def run(self) -> None:
        version, found = self.version, self.found
        self.leading = version.leading_to(found.steps)
        version.first = {
            end: end if end in found.steps else None for end in (SUCCEEDS, FAILS)
        }
        for table, names in (
            (self.workflow.inputs, found.values),
            (self.workflow.outputs, found.outputs),
        ):
            bounded = (name for name, each in table.items() if is_bounded(each))
            _note(names, bounded, found.steps.get(SUCCEEDS) or found.steps.get(FAILS))
        for name in reversed(version.order):
            self._visit(self.workflow.steps[name])
        # In a loop, a value may be set after it is read. A chain of those needs no sweep each.
        while fresh := [
            *islice(reversed(found.values), len(found.values) - self.followed)
        ]:
            self.followed = len(found.values)
            for name in fresh:
                for step in self.setters.get(name, ()):
                    self._visit(step)

    def _first(self, target: str) -> str | None:
        if target in self.version.first:
            return self.version.first[target]
        if target not in self.leading:
            return None
        # A run may go round a loop for ever, so the way back differs from any way out.
        _note(self.found.steps, [target], self.found.steps[self.leading[target]])
        return target

    def _goal_at(self, firsts: Iterable[str | None]) -> Goal | None:
        return next((self.found.steps[each] for each in firsts if each), None)

    def _visit(self, step: Step) -> None:
        found, here = self.found, [step.id]
        firsts = {
            occasion: self._first(target)
            for (occasion, target) in self.version.ways[step.id].items()
        }
        ahead = self._goal_at(firsts.values())
        if step.max_visits is not None or step.deadline:
            _note(found.steps, here, ahead)
        if step.deadline and step.acts:  # a script that is waited for is a check
            _note(found.deciders, here, ahead)
        firsts.pop(("exhausted", ""), None)

        if goal := self._own_goal(step):
            _note(found.working, here, goal)
            _note(found.values, self._own_reads(step), goal)
            _note(found.holds, ["goal", *["action"] * step.irreversible], goal)
        if ahead:
            if isinstance(step, Set | Call):
                bounded = (n for n, each in step.outputs.items() if is_bounded(each))
                _note(found.values, bounded, ahead)
            for name in step.declared():
                _note(found.working, here, found.values.get(name))
        if isinstance(step, Call):
            self._call(step, firsts, ahead)
        elif len({*firsts.values()}) > 1:
            _note(found.deciders, here, self._goal_at(firsts.values()))
        if isinstance(step, Parallel):
            self._fork(step, ahead)
        _note(found.working, here, found.deciders.get(step.id))
        self._follow_reads(step)
        _note(found.steps, here, found.working.get(step.id))

        matters = step.id in found.steps
        self.version.first[step.id] = (
            step.id if matters else next(iter(firsts.values()), None)
        )

    def _fork(self, fork: Parallel, ahead: Goal | None) -> None:
        found, branches = self.found, _branches_of(fork)
        if ahead:
            _note(found.deciders, branches, found.values.get(fork.save_failed_to or ""))
        if fork.goto_on_failure is None:
            _note(found.deciders, branches, found.outputs.get(ERROR_TEXT))
        later = None
        for name in reversed(branches):
            # A failure stops the branches that have not begun, and a call can fail at once.
            if fork.limit or isinstance(self.workflow.steps[name], Call):
                _note(found.deciders, [name], later)
            later = later or found.steps.get(name)
        _note(found.working, [fork.id], later)

    def _own_goal(self, step: Step) -> Goal | None:
        if step.irreversible:
            noun = "irreversible step"
        elif step.is_guard:
            noun = guard_noun(step)
        elif step.callee_from:
            noun = "open call"  # its callee may hold anything
        else:
            return self.found.holds.get("whole") if step.acts else None
        return Goal(self.version.name, f"the {noun} `{step.id}`")

    def _own_reads(self, step: Step) -> list[str]:
        checked = [name for edge in step.exits() for name in edge.checks]
        if step.irreversible:
            return self.workflow.acted_on(step) + checked
        # The text of a verified step is wording.
        return checked if step.waits_for == "agent" else step.reads()

    def _follow_reads(self, step: Step) -> None:
        found = self.found
        if isinstance(step, Finish):
            for name, goal in list(found.outputs.items()):
                if name == ERROR_TEXT and step.outcome == "failed":
                    _note(found.values, step.text.reads(), goal)
                elif (computed := returned(self.workflow, step, name)) is not None:
                    _note(found.values, _reads(computed), goal)
                else:
                    continue
                _note(found.working, [step.id], goal)
        elif step.id not in found.working:
            return
        elif isinstance(step, Set):
            for name, computed in step.values.items():
                _note(found.values, _reads(computed), found.values.get(name))
        elif not (step.shows_text or step.callee or step.callee_from):
            # A text is wording, and `_call` follows what a call reads.
            _note(found.values, step.reads(), found.working[step.id])

    def _call(
        self, call: Call, firsts: dict[tuple[str, str], str | None], ahead: Goal | None
    ) -> None:
        found, here = self.found, [call.id]
        on_success = self._goal_at(
            [firsts["success", ""], firsts.get(("conflict", ""))]
        )
        on_failure = self._goal_at([firsts.get(("failure", ""))])
        if call.branch_of:
            on_success = on_success or found.deciders.get(call.id)
        if call.save_failed_to:
            on_failure = on_success
        error = found.values.get(call.save_error_to or "") if ahead else None
        if self.version.ways[call.id].get(("failure", ""), FAILS) == FAILS:
            error = error or found.outputs.get(ERROR_TEXT)
        if call.workflow_from:
            _note(found.holds, ["action"], found.working[call.id])
        whole = self._own_goal(call) if call.irreversible else found.holds.get("whole")

        for callee in self.version.callees[call.id]:
            theirs = callee.feeders
            _note(theirs.steps, [SUCCEEDS], on_success)
            _note(theirs.steps, [FAILS], on_failure)
            _note(theirs.outputs, [ERROR_TEXT], error)
            _note(theirs.holds, ["whole"], whole)
            for mine, output in call.save.items() if ahead else ():
                _note(theirs.outputs, [output], found.values.get(mine))
            _note(found.holds, ["goal"], theirs.holds.get("goal"))
            _note(found.holds, ["action"], theirs.holds.get("action"))
            _note(found.working, here, theirs.holds.get("goal") or error)
            if callee.may_stop:
                _note(found.working, here, on_success or on_failure)
            if call.workflow_from:
                tags = filter(None, self.tags.get(call.workflow_from, ()))
                _note(theirs.tags, tags, found.working[call.id])
            if call.id in found.working:
                for name, computed in call.values.items():
                    _note(found.values, _reads(computed), theirs.values.get(name))
        for items in call.for_each.values():
            _note(found.values, _reads(items), found.working.get(call.id))
