"""Transitions that take a run somewhere else that matters than they used to."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from ...model.flow import Bits, Flow
from ...model.workflow import Step
from ...steps.branch import Branch
from .dependencies import FAILS, SUCCEEDS, Version, only_guards
from .guards import Risk, differs

_FAILURE = ("failure", "")
_LIMITS = ("exhausted", "deadline")


class Routes:
    def __init__(self, old: Version, new: Version) -> None:
        self.old, self.new, self.found = old, new, new.feeders
        self._bits = Bits()
        self._arrivals: dict[str, list[str | None]] = {}

    def risks(self) -> Iterator[Risk]:
        old, new = self.old.workflow, self.new.workflow
        if effect := self._effect(None, [old.start], new.start):
            yield Risk("", f"the start {effect}", causes=("start",))
        for step in new.steps.values():
            was = old.steps.get(step.id)
            if was is None or only_guards(was):
                continue  # any change to a guard is a risk already
            if was.branch_of or step.branch_of:
                continue  # its ways on are those of its `parallel` step
            for before, target in self._counterparts(was, step):
                if effect := self._effect(step.id, before, target):
                    causes: tuple[str, ...] = (f"to {target}",)
                    if target in (SUCCEEDS, FAILS):
                        causes = ("outcome", "kind", "save_failed_to")
                    # With a route taken away, its runs follow one that has not changed.
                    if target in (FAILS, *was.targets()):
                        causes += tuple(f"to {each}" for each in before)
                    yield Risk(step.id, f"`{step.id}` {effect}", causes=causes)

    def _counterparts(self, old: Step, new: Step) -> Iterator[tuple[list[str], str]]:
        """Each way on, after the ways that a run could have taken in its place."""
        before, after = self.old.ways[old.id], self.new.ways[new.id]
        usual = [to for (kind, _), to in before.items() if kind not in _LIMITS]
        is_alike = old.kind == new.kind
        if isinstance(old, Branch) and isinstance(new, Branch):
            tests = ([arm.condition for arm in each.when] for each in (old, new))
            is_alike = not differs(*tests)
        for occasion in {**before, **after}:
            kind = occasion[0]
            if kind == "code" and is_alike and _FAILURE not in after:
                # A `wait` tries again after a code with no route, so it may end in any way.
                ends = [after[occasion]] if occasion in after else after.values()
                earlier = [before[occasion]] if occasion in before else []
                yield from ((earlier, end) for end in ends)
            elif kind == "code" and is_alike:
                was = before.get(occasion, before[_FAILURE])
                yield [was], after.get(occasion, after[_FAILURE])
            elif occasion not in after:
                continue
            elif kind == "choice" or (kind not in _LIMITS and not is_alike):
                yield usual, after[occasion]
            else:
                yield [before[occasion]] if occasion in before else [], after[occasion]

    def _effect(self, step: str | None, before: list[str], target: str) -> str | None:
        """What going to `target` does that going to one of `before` did not."""
        if target in before:
            return None
        firsts = [self.old.first[each] for each in before]
        if any(each and each not in self.new.first for each in firsts):
            return None  # a step that matters is gone, which is a risk of its own
        for arrival in self._arrivals_from(target):
            if arrival in firsts or (arrival and self._is_way_back(step, arrival)):
                continue
            if arrival:
                return f"now leads another way to {self._goal(arrival)}"
            if firsts and firsts[0]:
                return f"can now lead past {self._goal(firsts[0])}"
        return None

    def _goal(self, step: str) -> str:
        return self.found.steps[step].seen_from(self.new.name)

    def _arrivals_from(self, target: str) -> list[str | None]:
        """The first old steps that matter from here. None is a success that meets none.

        New steps on the way are looked through: unless they set a value, which is a risk
        of its own, they can only hold a run up.
        """
        if target not in self._arrivals:
            arrivals: list[str | None] = []
            seen, pending = {target}, [target]
            for here in pending:
                first = self.new.first[here]
                if first is None:
                    arrivals += [None] * (here in self._succeeding)
                elif first in self.old.first or self._returns_something(first):
                    arrivals.append(first)
                else:
                    onward = [*dict.fromkeys(self.new.ways[first].values())]
                    pending += [each for each in onward if each not in seen]
                    seen.update(onward)
            self._arrivals[target] = arrivals
        return self._arrivals[target]

    def _returns_something(self, step: str) -> bool:
        return ("outcome", "") in self.new.ways[step]

    @cached_property
    def _succeeding(self) -> dict[str, str]:
        return self.new.leading_to([SUCCEEDS])

    def _is_way_back(self, step: str | None, target: str) -> bool:
        """Whether a run at `step` has been at `target` already, with the same chances."""
        if step is None or target not in self.old.ways or self._remembers_rounds:
            return False
        unvisited = self._unvisited.facts.get(step, -1)
        return step == target or not unvisited & self._bits.of([target])

    @cached_property
    def _unvisited(self) -> Flow:
        """For each old step, those that some path to it has not come through."""
        workflow, bits = self.old.workflow, self._bits
        return Flow(
            workflow,
            bits.of(workflow.steps),
            lambda step, _, facts: facts & ~bits.of([step.id]),
        )

    @cached_property
    def _remembers_rounds(self) -> bool:
        """Whether a second round can start from other values or counts than the first."""
        workflow = self.new.workflow
        steps = workflow.steps.values()
        sources = Counter([*workflow.inputs, *(n for s in steps for n in s.declared())])
        return any(sources[name] > 1 for name in self.found.values) or any(
            self.new.first.get(step.goto_on_exhausted or "") for step in steps
        )
