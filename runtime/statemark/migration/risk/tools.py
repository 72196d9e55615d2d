"""Risks in what agents may use: at a step, through a call, or under a new name."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from ...errors import listing
from ...model.workflow import Step
from ...steps.request_action import RequestAction
from .dependencies import Program
from .guards import Risk

Limit = frozenset[str] | None  # None is no limit
Limits = dict[str, list[Limit]]  # of the agent steps that each step is, or calls


def tool_risks(before: Program, after: Program) -> Iterator[tuple[str, Risk]]:
    """Each risk, with the name of its workflow."""
    if not any(
        isinstance(step, RequestAction) and step.tools is not None
        for each in before.values()
        for step in each.steps.values()
    ):
        return
    # A file that is renamed and edited is one workflow removed and another added.
    kept = {each.name for name, each in before.items() if name in after}
    removed = [
        limit
        for name, each in before.items()
        if name not in after and each.name not in kept
        for limit in _all(_limits(before, name).values())
    ]
    for name in after:
        if name in before:
            found = _in_workflow(before, after, name)
        else:
            found = _in_new_steps(_limits(after, name), removed, [])
        yield from ((name, risk) for risk in found)


def _in_workflow(before: Program, after: Program, name: str) -> Iterator[Risk]:
    old, new = _limits(before, name), _limits(after, name)
    were, steps = before[name].steps, after[name].steps
    for step in (each for each in new if each in old):
        # A callee that is still called answers for its own changes.
        if not steps[step].callee or steps[step].callee != were[step].callee:
            yield from _in_new_steps({step: new[step]}, old[step], old[step])
    own = [old[step] for step in old if isinstance(were[step], RequestAction)]
    yield from _in_new_steps(
        {step: limits for step, limits in new.items() if step not in old},
        _all(limits for step, limits in old.items() if step not in new),
        _all(own or old.values()),
    )


def _in_new_steps(came: Limits, gone: list[Limit], had: list[Limit]) -> Iterator[Risk]:
    """The steps that `came` with more tools than the limits that are `gone`, or than the agents `had`."""
    now = Counter(_all(came.values()))
    ceilings = []
    if had and None not in had:
        ceilings.append((_union(had), now))
    if lost := [each for each in Counter(gone) - now if each is not None]:
        ceilings.append((_union(lost), now - Counter(gone)))
    for step, limits in came.items():
        wider = [
            None if limit is None else limit - ceiling
            for ceiling, held in ceilings
            for limit in limits
            if limit in held and (limit is None or limit - ceiling)
        ]
        if wider:
            what = "any tool" if None in wider else listing(sorted(_union(wider)))
            reason = f"the agent may now use {what} at `{step}`"
            yield Risk(step, reason, causes=("tools", "workflow", "kind"))


def _limits(program: Program, name: str) -> Limits:
    steps = program[name].steps.items()
    return {key: found for key, step in steps if (found := _reached(program, step))}


def _reached(program: Program, first: Step) -> list[Limit]:
    limits: list[Limit] = []
    steps, seen = [first], set()
    for step in steps:
        if isinstance(step, RequestAction):
            limits.append(None if step.tools is None else frozenset(step.tools))
        elif step.callee_from:  # its callee may hold anything
            limits.append(None)
        elif step.callee and step.callee in program and step.callee not in seen:
            seen.add(step.callee)
            steps += program[step.callee].steps.values()
    return limits


def _all(groups: Iterable[list[Limit]]) -> list[Limit]:
    return list(chain.from_iterable(groups))


def _union(limits: Iterable[Limit]) -> frozenset[str]:
    return frozenset(tool for each in limits for tool in each or ())
