"""New ways to a failure that runs the undo of an irreversible step."""

from collections.abc import Iterator, Mapping
from dataclasses import fields

from ...model.expressions import Expr
from ...model.flow import Bits, Flow
from ...model.rows import successes
from ...model.workflow import Edge, Step
from ...steps.branch import Branch
from ...steps.call import Call
from ...steps.finish import Finish
from ...steps.parallel import Parallel
from ...steps.routes import is_route
from ...steps.set import Set
from .dependencies import FAILS, SUCCEEDS, Dependencies, Goal, Version
from .guards import Risk, differs

Way = tuple[str, str, str]  # the occasion, an exit code, and the next step that decides
Edit = tuple[str, Risk]  # a workflow, and the step and keys that changed in it
_FAILURE = ("failure", "", FAILS)
# Not the step's own doing: a failure is certain after it, or possible after its success.
_ALWAYS, _ONWARD = ("always", "", FAILS), ("onward", "", FAILS)
_GOOD = ("success", "next")
_OF_THE_AGENT = ("model", "tools", "effort", "role", "session")
_NO_BEARING = ("title", "text", "retry_delay", "every", "undo", *_OF_THE_AGENT)


def undo_risks(dependencies: Dependencies) -> Iterator[tuple[str, Risk]]:
    """Each risk, with the name of its workflow."""
    bits = Bits()
    old, new = (_Undos(program, bits) for program in dependencies.programs)
    if not new.names:
        return
    inherited, altered = new.inherited(), _altered_values(old.program, new.program)
    for name in (each for each in new.program if each in old.program):
        # A call answers for what its callee newly inherits, so both versions get the same.
        before, after = (each.ways(name, inherited[name]) for each in (old, new))
        were, steps = (each.program[name].workflow.steps for each in (old, new))
        for step in (steps[each] for each in after):
            known, was = before.get(step.id, {}), were.get(step.id)
            changed = _changed_keys(was, step) if was else ()
            reads = () if step.shows_text else step.reads()
            doubtful = (u for way, u in after[step.id].items() if way != _ONWARD)
            if _ALWAYS not in after[step.id] and (undos := max(doubtful, default=0)):
                goal = new.first_of(undos)
                for read in filter(altered[name].__contains__, reads):
                    if not new.cannot_fail(name, step):
                        owner, cause = altered[name][read]
                        reason = f"`{read}` may differ, and by it `{step.id}` can take a way to a failure that undoes {goal.seen_from(owner)}"
                        yield owner, Risk(cause.step, reason, causes=cause.causes)
            for way, undos in after[step.id].items():
                if way in (_ALWAYS, _ONWARD):
                    is_rerouted = was and was.targets() != step.targets()
                    undos *= bool(
                        was
                        and (is_rerouted or changed)
                        and not {way, _ALWAYS} & {*known}
                    )
                elif new.cannot_fail(name, step) and way[0] == "failure":
                    continue
                elif not changed:
                    undos &= ~(known.get(way, 0) | known.get((*way[:2], FAILS), 0))
                if undos:
                    undone = new.first_of(undos).seen_from(name)
                    reason = (
                        f"`{step.id}` has a new way to a failure that undoes {undone}"
                    )
                    causes = _causes(old.program[name], new.program[name], step.id)
                    yield name, Risk(step.id, reason, causes=(*changed, *causes))
                    break


def _altered_values(
    old: Mapping[str, Version], new: Mapping[str, Version]
) -> dict[str, dict[str, Edit]]:
    """For each workflow, the values that may now come out otherwise, each with the edit behind it."""
    found = {
        name: dict(_edited_values(old[name], each)) if name in old else {}
        for name, each in new.items()
    }
    known = -1
    while known != (known := sum(map(len, found.values()))):
        for version in new.values():
            for step in version.workflow.steps.values():
                for table, value, edit in [*_follow(version, step, found)]:
                    found[table].setdefault(value, edit)
    return found


def _edited_values(old: Version, new: Version) -> Iterator[tuple[str, Edit]]:
    before, after = old.workflow, new.workflow
    for name in before.inputs.keys() & after.inputs.keys():
        if differs(before.inputs[name].default, after.inputs[name].default):
            yield name, (new.name, Risk("", "", causes=(f"value {name}",)))
    for name in {**before.steps, **after.steps}:
        was, step = before.steps.get(name), after.steps.get(name)
        keys = _changed_keys(was, step) if was and step else ()
        versions = [each for each in (was, step) if each and not each.waits_for]
        values = {value for each in versions for value in each.declared()}
        if isinstance(was, Set | Finish) and isinstance(step, Set | Finish):
            both = {**was.values, **step.values}
            values = {n for n in both if differs(was.values.get(n), step.values.get(n))}
        for value in sorted(values) if keys or not (was and step) else ():
            yield value, (new.name, Risk(name, "", causes=keys))


def _follow(
    version: Version, step: Step, altered: Mapping[str, Mapping[str, Edit]]
) -> Iterator[tuple[str, str, Edit]]:
    """The values that a step makes from altered ones, each with its workflow."""
    own, callees = altered[version.name], version.callees.get(step.id, [])
    if isinstance(step, Set | Finish | Call):
        for value, computed in step.values.items():
            reads = computed.names if isinstance(computed, Expr) else ()
            for owner in callees if isinstance(step, Call) else [version]:
                yield from ((owner.name, value, own[n]) for n in reads if n in own)
        for mine, output in step.save.items() if isinstance(step, Call) else ():
            for theirs in (altered[each.name] for each in callees):
                if output in theirs:
                    yield version.name, mine, theirs[output]
    elif not step.shows_text:
        for read in filter(own.__contains__, step.reads()):
            yield from ((version.name, value, own[read]) for value in step.declared())


def _changed_keys(old: Step, new: Step) -> tuple[str, ...]:
    """The changed keys, apart from routes, that bear on which way the step takes."""
    if type(old) is not type(new):
        return ("kind",)
    if isinstance(old, Branch) and isinstance(new, Branch):
        tests = ([arm.condition for arm in each.when] for each in (old, new))
        if differs(*tests):
            return ("order", *(f"to {arm.goto}" for arm in new.when))
    keys = (each.name for each in fields(new) if each.name not in _NO_BEARING)
    return tuple(
        key
        for key in keys
        if not is_route(key) and differs(getattr(old, key), getattr(new, key))
    )


def _causes(old: Version, new: Version, step: str) -> list[str]:
    before = old.ways.get(step, {})
    ways = new.ways[step].items() if before else ()
    return [f"to {to}" for occasion, to in ways if before.get(occasion) != to]


class _Undos:
    """In one version of a program, which irreversible steps a failure would undo, as bit sets."""

    def __init__(self, program: Mapping[str, Version], bits: Bits) -> None:
        self.program, self.names = program, dict[int, Goal]()
        # What each step leaves to be undone, with its callees and branches.
        self.left: dict[str, dict[str, int]] = {}
        for name, version in program.items():
            self.left[name] = dict.fromkeys(version.workflow.steps, 0)
            for step in version.workflow.steps.values():
                if step.undo and (
                    step.irreversible or "whole" in version.feeders.holds
                ):
                    bit = self.left[name][step.id] = bits.of([f"{name} {step.id}"])
                    self.names[bit] = Goal(name, f"the irreversible step `{step.id}`")
        while self.names and self._gather():
            pass

    def _gather(self) -> bool:
        """Hand each callee's and branch's undos one level up. False once nothing is new."""
        grew = False
        for name, version in self.program.items():
            own = self.left[name]
            for step in version.workflow.steps.values():
                owner = step.branch_of or step.id
                parts = [own[step.id]]
                for callee in version.callees.get(step.id, ()):
                    parts += self.left[callee.name].values()
                for each in parts:
                    grew |= bool(each & ~(own[step.id] & own[owner]))
                    own[step.id] |= each
                    own[owner] |= each
        return grew

    def first_of(self, undos: int) -> Goal:
        return next(goal for bit, goal in self.names.items() if bit & undos)

    def cannot_fail(self, name: str, step: Step) -> bool:
        callees = self.program[name].callees.get(step.id, ()) if step.callee else ()
        return any(
            each.workflow.start not in each.leading_to([FAILS]) for each in callees
        )

    def inherited(self) -> dict[str, int]:
        """For each workflow, what its failure would undo in its callers."""
        found, pending = dict.fromkeys(self.program, 0), list(self.program)
        while pending:
            name = pending.pop()
            for step, ways in self.ways(name, found[name]).items():
                for callee in self.program[name].callees.get(step, ()):
                    for (kind, _, _), undos in ways.items():
                        if kind == "failure" and undos & ~found[callee.name]:
                            found[callee.name] |= undos
                            pending.append(callee.name)
        return found

    def ways(self, name: str, inherited: int) -> dict[str, dict[Way, int]]:
        """For each step, its ways towards a failure, and what each of them would undo."""
        version, left = self.program[name], self.left[name]
        workflow = version.workflow

        def carry(step: Step, edge: Edge, undos: int) -> int:
            if not (left[step.id] or step.irreversible):
                return undos
            if edge not in successes(workflow, step):
                return undos
            is_final = step.irreversible and not (step.undo or left[step.id])
            return 0 if is_final else undos | left[step.id]

        pending = Flow(workflow, inherited, carry).facts
        succeeding = version.leading_to([SUCCEEDS])
        doomed = version.leading_to([FAILS]).keys() - succeeding.keys()
        found: dict[str, dict[Way, int]] = {}
        for step in (workflow.steps[each] for each in pending):
            undos = pending[step.id]
            if step.branch_of or not (undos or left[step.id]):
                continue
            if step.id in doomed:
                found[step.id] = {_ALWAYS: undos | left[step.id]}
                continue
            ways = found[step.id] = {}
            for way in _ways_down(version, step.id, doomed):
                is_done = way[0] in ("success", "choice") and way[2] != FAILS
                ways[way] = undos | (left[step.id] if is_done else 0)
            has_parts = isinstance(step, Parallel) or (
                isinstance(step.running, Call) and step.running.for_each
            )
            if has_parts and ("failure", "") in version.ways[step.id]:
                # One part's failure undoes the parts that succeeded, whatever the route.
                ways[_FAILURE] = ways.get(_FAILURE, 0) | left[step.id]
            for arm in step.branches if isinstance(step, Parallel) else ():
                found[arm.step] = {
                    way: each for way, each in ways.items() if way[0] == "failure"
                }
        ahead = version.leading_to(
            each
            for each, ways in found.items()
            if ways and not self.cannot_fail(name, workflow.steps[each])
        )
        for each, ways in found.items():
            routes = version.ways[each].items()
            if any(kind in _GOOD and to in ahead for (kind, _), to in routes):
                ways[_ONWARD] = pending[each] | left[each]
        return found


def _ways_down(version: Version, step: str, doomed: set[str]) -> Iterator[Way]:
    """The ways that can end in a failure without coming back to the step or its success."""

    def deciding(target: str) -> str:
        seen = set()
        while target not in doomed and target not in seen:
            seen.add(target)
            onward = {*version.ways.get(target, {}).values()}
            target = onward.pop() if len(onward) == 1 else target
        return FAILS if target in doomed else target

    ways = {occasion: deciding(to) for occasion, to in version.ways[step].items()}
    if len({*ways.values()}) < 2:
        return
    avoided = {
        step,
        *(to for (kind, _), to in ways.items() if kind in _GOOD),
    }
    for (kind, label), target in ways.items():
        pending, seen = [target], avoided - {FAILS}
        while pending and FAILS not in seen:
            if (here := pending.pop()) not in seen:
                seen.add(here)
                pending += version.ways.get(here, {}).values()
        if FAILS in seen:
            yield kind, label if kind == "code" else "", target
