"""How two versions of a workflow differ, and which differences are risky."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any, NamedTuple

from .flow import Bits, Flow
from .parts import (
    AskHuman,
    Call,
    Edge,
    Expr,
    Finish,
    Gate,
    Rule,
    Step,
    Type,
    Waiting,
    Workflow,
)
from .text import Text


class Risk(NamedTuple):
    step: str
    reason: str
    bypassed: str | None = None  # the gate or approval that `step` can now do without


def substance(part: Any) -> Any:
    """A part as plain data, without its wording."""
    match part:
        case Workflow():
            steps = sorted(part.steps.items())
            return substance([part.start, part.inputs, part.outputs, dict(steps)])
        case Step():
            keys = [
                each.name for each in fields(part) if each.name not in ("title", "text")
            ]
            data = {key: substance(getattr(part, key)) for key in keys}
            choices = part.choices if isinstance(part, Waiting) else {}
            return data | {
                "kind": part.kind,
                "choices": {to: sorted(choices[to]) for to in choices},
            }
        case Type():
            data = {
                key: substance(value)
                for key, value in vars(part).items()
                if key != "help"
            }
            return data | {"default": None if part.required else [part.default]}
        case Rule():
            return substance([part.require, part.layer, part.blame])
        case Expr():
            return part.source
        case Text():
            return [
                *(each if isinstance(each, str) else vars(each) for each in part)
            ] + [getattr(part, "interpreter", None)]
        case Mapping():
            return {str(key): substance(value) for key, value in part.items()}
        case tuple() | list():
            return [substance(each) for each in part]
    return part


def is_guard(step: Step) -> bool:
    return isinstance(step, Gate | AskHuman)


def is_altered(old: Step, new: Step) -> bool:
    """For a step that someone reads and acts on, the text is substance too."""
    reworded = isinstance(old, Waiting) and list(old.text) != list(new.text)
    return reworded or bool(substance(old) != substance(new))


def risks(
    old: Workflow | None,
    new: Workflow | None,
    callees: Mapping[str, Workflow] | None = None,
) -> Iterator[Risk]:
    """None stands for a workflow that is not there. `callees` are those of `old`."""
    before, after = (old.steps if old else {}), (new.steps if new else {})
    for name, step in before.items():
        noun = {"gate": "gate", "ask_human": "approval"}.get(step.kind)
        if noun and name not in after:
            yield Risk(name, f"the {noun} `{name}` is gone")
        elif noun and is_altered(step, after[name]):
            yield Risk(name, f"the {noun} `{name}` has changed")
        elif step.irreversible and name in after and not after[name].irreversible:
            yield Risk(name, f"`{name}` is no longer marked irreversible")
    for name, step in after.items():
        if step.irreversible and name not in before:
            yield Risk(name, f"`{name}` is a new irreversible step")
        elif step.irreversible and is_altered(before[name], step):
            yield Risk(name, f"the irreversible step `{name}` has changed")
    if old and new:
        yield from _bypasses(old, new)
        yield from _bypassed_calls(old, new, callees or {})


def _bypasses(old: Workflow, new: Workflow) -> Iterator[Risk]:
    guards = [
        name for name, step in old.steps.items() if is_guard(step) and name in new.steps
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


def _bypassed_calls(
    old: Workflow, new: Workflow, callees: Mapping[str, Workflow]
) -> Iterator[Risk]:
    """A callee that can't succeed without a guard is as good as one."""
    guarded: list[str] = []
    while found := [
        name
        for name, callee in callees.items()
        if name not in guarded and _is_guarded(callee, guarded)
    ]:
        guarded += found
    for callee in guarded:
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
        passes = (own_guards and is_guard(step)) or (
            isinstance(step, Call)
            and step.workflow in callees
            and not step.for_each
            and edge.target != step.goto_on_failure
        )
        return 0 if passes and edge.kind != "exhausted" else facts

    flow = Flow(workflow, bits.of(["open"]), carry)
    return {name for name, facts in flow.facts.items() if facts}


def unpassed(workflow: Workflow, bits: Bits, guards: list[str]) -> Flow:
    """For each step, the guards that some path to it has not passed."""

    def carry(step: Step, edge: Edge, facts: int) -> int:
        passes = is_guard(step) and edge.kind != "exhausted"
        return facts & ~bits.of([step.id]) if passes else facts

    return Flow(workflow, bits.of(guards), carry)
