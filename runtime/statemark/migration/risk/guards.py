"""Risks at the guards and irreversible steps themselves: changed, gone or led round."""

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...model.flow import Bits, Flow
from ...model.workflow import Edge, Step, Workflow
from ...steps.call import Call
from ...steps.finish import Finish
from ...steps.parallel import Parallel
from ...steps.verified_action import VerifiedAction
from ..versions import as_data
from .dependencies import Program, guard_noun, only_guards


class Risk(NamedTuple):
    step: str  # empty for the head of the workflow
    reason: str
    bypassed: str | None = None  # the gate or approval that `step` can now do without
    # The parts of the step or head that bring it about, such as "script" or "value n".
    causes: tuple[str, ...] = ()


def is_altered(old: Step, new: Step) -> bool:
    """Whether the step has changed. If someone reads it and acts on it, its text counts too."""
    reworded = old.waits_for and old.text.pieces() != new.text.pieces()
    return reworded or differs(old, new)


def guard_risks(
    old: Workflow | None, new: Workflow | None, guarded: list[str]
) -> Iterator[Risk]:
    """The risks at guards and irreversible steps. None stands for a workflow that is not there."""
    before, after = (old.steps if old else {}), (new.steps if new else {})
    for name, step in before.items():
        noun = guard_noun(step) if step.is_guard else None
        if noun and name not in after:
            yield Risk(name, f"the {noun} `{name}` is gone")
        elif only_guards(step) and is_altered(step, after[name]):
            yield Risk(name, f"the {noun} `{name}` has changed")
        elif step.irreversible and name in after and not after[name].irreversible:
            yield Risk(name, f"`{name}` is no longer marked irreversible")
    for name, step in after.items():
        if step.irreversible and name not in before:
            yield Risk(name, f"`{name}` is a new irreversible step")
        elif step.irreversible and is_altered(before[name], step):
            yield Risk(name, f"the irreversible step `{name}` has changed")
    yield from _undo_risks(before, after)
    if old and new:
        yield from _verify_risks(old, new)
        yield from _bypasses(old, new)
        yield from _bypassed_calls(old, new, guarded)


def _undo_risks(before: dict[str, Step], after: dict[str, Step]) -> Iterator[Risk]:
    for name, step in before.items():
        if step.undo is None:
            continue
        undo = after[name].undo if name in after else None
        if undo is None:
            yield Risk(name, f"the undo of `{name}` is gone", causes=("undo",))
        elif differs(before[step.undo], after[undo]):
            causes = ("undo", "env", "timeout", "takes")  # it has these from its step
            yield Risk(name, f"the undo of `{name}` has changed", causes=causes)


def _verify_risks(old: Workflow, new: Workflow) -> Iterator[Risk]:
    for name, was in old.steps.items():
        step = new.steps.get(name)
        if not (step and isinstance(was, VerifiedAction)):
            continue
        if not isinstance(step, VerifiedAction):
            yield Risk(
                name, f"the `verify` of `{name}` is gone", causes=("script", "kind")
            )
            continue
        keys = ("script", "env", "timeout", "retries")
        if changed := [
            key for key in keys if differs(getattr(was, key), getattr(step, key))
        ]:
            yield Risk(
                name, f"the `verify` of `{name}` has changed", causes=(*changed,)
            )
        choices = () if step.branch_of else step.running.choices
        for target in (each for each in choices if each not in step.verify_on):
            is_new_way = target not in was.choices and not new.steps[target].ends_badly
            if target in was.verify_on or is_new_way:
                reason = f"`{name}` can now go on to `{target}` without its `verify`"
                yield Risk(name, reason, causes=("verify_on", f"to {target}"))


def _bypasses(old: Workflow, new: Workflow) -> Iterator[Risk]:
    guards = [
        name for name, step in old.steps.items() if step.is_guard and name in new.steps
    ]
    if not guards:
        return
    bits = Bits()
    before, after = (unpassed(each, bits, guards).facts for each in (old, new))
    for name in new.steps:
        lost = after.get(name, 0) & ~before[name] if name in before else 0
        for guard in guards if lost else ():
            if lost & bits.of([guard]):
                yield Risk(
                    name, f"`{name}` can now be reached without `{guard}`", guard
                )


def guarded_workflows(program: Program) -> list[str]:
    """The workflows that can't succeed without a guard. A call of one is as good as a guard."""
    guarded: list[str] = []
    while found := [
        name
        for name, callee in program.items()
        if name not in guarded and _is_guarded(callee, guarded)
    ]:
        guarded += found
    return guarded


def _bypassed_calls(old: Workflow, new: Workflow, guarded: list[str]) -> Iterator[Risk]:
    for callee in (each for each in guarded if each in old.callees):
        before, after = (_open_steps(each, [callee], False) for each in (old, new))
        for name in sorted((after - before) & old.steps.keys()):
            reason = f"`{name}` can now be reached without the checks of `{callee}`"
            yield Risk(name, reason, callee)


def _is_guarded(workflow: Workflow, guarded: list[str]) -> bool:
    steps = (workflow.steps[name] for name in _open_steps(workflow, guarded, True))
    return not any(
        isinstance(step, Finish) and step.outcome != "failed" for step in steps
    )


def _open_steps(workflow: Workflow, callees: list[str], own_guards: bool) -> set[str]:
    """The steps that a path reaches with no success of these callees, or guard passed."""
    bits = Bits()

    def carry(step: Step, edge: Edge, facts: int) -> int:
        joined = (workflow.steps[name] for name in _joined(step, edge))
        if any((own_guards and b.is_guard) or _calls(b, callees) for b in joined):
            return 0
        passes = (own_guards and edge.is_checked) or (
            isinstance(step, Call)
            and _calls(step, callees)
            and edge.target != step.goto_on_failure
        )
        return 0 if passes and edge.kind != "exhausted" else facts

    flow = Flow(workflow, bits.of(["open"]), carry)
    return {name for name, facts in flow.facts.items() if facts}


def unpassed(workflow: Workflow, bits: Bits, guards: list[str]) -> Flow:
    """For each step, the guards that some path to it has not passed."""

    def carry(step: Step, edge: Edge, facts: int) -> int:
        return facts & ~bits.of([step.id] if edge.is_checked else _joined(step, edge))

    return Flow(workflow, bits.of(guards), carry)


def _calls(step: Step, callees: list[str]) -> bool:
    return isinstance(step, Call) and step.workflow in callees and not step.for_each


def _joined(step: Step, edge: Edge) -> list[str]:
    """The branches whose checks a fork's success stands on, and its failure goes round."""
    if isinstance(step, Parallel) and edge.kind in ("success", "conflict"):
        return [arm.step for arm in step.branches]
    return []


def meaning(part: Any) -> Any:
    """A part as plain data, whatever the spacing, quotes and brackets of its expressions."""
    return as_data(part, _syntax)


def _syntax(source: str) -> str:
    try:
        return ast.dump(ast.parse(f"({source}\n)", mode="eval"))
    except (SyntaxError, RecursionError):
        return source


def differs(old: Any, new: Any) -> bool:
    # By `repr`, as 1, 1.0 and True are equal and yet reach a script as different text.
    return repr(_sorted(meaning(old))) != repr(_sorted(meaning(new)))


def _sorted(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _sorted(data[key]) for key in sorted(data)}
    return [*map(_sorted, data)] if isinstance(data, list) else data
