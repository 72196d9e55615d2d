"""Compute the most steps that can pass between an agent's answer and the gate that checks it."""

from collections.abc import Callable, Mapping
from graphlib import CycleError, TopologicalSorter
from math import inf
from typing import Any

from statemark import Call, Workflow
from statemark.errors import count
from statemark.model.workflow import Edge, Step

from ..graphs import reachable
from .analysis import gated_by, is_gate


def worst_lags(
    workflow: Workflow, program: Mapping[str, Workflow]
) -> list[dict[str, Any]]:
    """For each output of an agent's step, the most steps until a gate reads it.

    `lag` is None if no gate does, or if a loop or a call leaves it without a bound.
    """
    lengths = _lengths(program)
    gated = {name for step in workflow.steps.values() for name in gated_by(step)}
    rows = []
    for step in workflow.steps.values():
        for name in step.outputs if step.waits_for == "agent" else ():
            lag, may_escape = (
                _worst(workflow, step, name, lengths) if name in gated else (0, True)
            )
            bounded = int(lag) if 0 < lag < inf else None
            rows.append(
                {
                    "step": step.id,
                    "value": name,
                    "lag": bounded,
                    "unbounded": lag == inf,
                    "may_escape": may_escape,
                }
            )
    return rows


def _cost(workflow: Workflow, step: Step, lengths: Mapping[str, float]) -> float:
    if branches := [edge.target for edge in step.edges() if edge.kind == "branch"]:
        costs = (_cost(workflow, workflow.steps[each], lengths) for each in branches)
        return 2 + max(costs)  # the fork and the join are a step each
    if not isinstance(step := step.running, Call):
        return 1
    return inf if step.for_each else 1 + lengths.get(step.workflow or "", inf)


def _lengths(program: Mapping[str, Workflow]) -> dict[str, float]:
    """The most steps that a call of each workflow can take. A recursive one is left out."""
    lengths: dict[str, float] = {}
    while ready := [
        each
        for name, each in program.items()
        if name not in lengths and set(each.callees) <= lengths.keys()
    ]:
        for workflow in ready:
            following = {name: step.targets() for name, step in workflow.steps.items()}
            ends = {name for name, step in workflow.steps.items() if step.ends}
            lengths[workflow.name] = _longest(
                workflow, [workflow.start], following.__getitem__, ends, lengths
            )[0]
    return lengths


def _worst(
    workflow: Workflow, setter: Step, name: str, lengths: Mapping[str, float]
) -> tuple[float, bool]:
    """The most steps from the setter to a check of the value, and whether the run can end first."""
    steps = workflow.steps

    def is_checked(step: Step, edge: Edge) -> bool:
        return is_gate(step) and name in edge.checks

    def keeping(step: Step) -> list[Edge]:
        edges = step.edges()
        return [e for e in edges if name not in e.sets + e.may_set + e.unsets]

    def following(at: str) -> list[str]:
        return [e.target for e in keeping(steps[at]) if not is_checked(steps[at], e)]

    gates = {
        each.id
        for each in steps.values()
        if any(is_checked(each, edge) for edge in keeping(each))
    }
    if setter.branch_of:
        if name in gated_by(setter):
            return 1, False
        setter = steps[setter.branch_of]  # the value arrives at the join
    setting = [edge for edge in setter.edges() if name in edge.sets + edge.may_set]
    starts = [edge.target for edge in setting if not is_checked(setter, edge)]
    lag, passed = _longest(workflow, starts, following, gates, lengths)
    if len(starts) < len(setting):  # its own `verify` counts as the next step
        lag = max(lag, 1)
    return lag, any(steps[each].ends for each in passed)


def _longest(
    workflow: Workflow,
    starts: list[str],
    following: Callable[[str], list[str]],
    goals: set[str],
    lengths: Mapping[str, float],
) -> tuple[float, set[str]]:
    """The most steps on a path from a start to a goal (0 if there is none), and all steps in reach."""
    earlier: dict[str, list[str]] = {name: [] for name in reachable(starts, following)}
    for at in earlier:
        for target in following(at):
            earlier[target].append(at)
    to_a_goal = reachable(goals & earlier.keys(), earlier.__getitem__)
    on_the_way = {name: earlier[name] for name in to_a_goal}
    distance: dict[str, float] = {}
    try:
        for at in TopologicalSorter(on_the_way).static_order():
            distance[at] = _cost(workflow, workflow.steps[at], lengths) + max(
                (distance[each] for each in earlier[at]), default=0
            )
    except CycleError:
        return inf, set(earlier)
    return max(distance.values(), default=0), set(earlier)


def in_words(row: Mapping[str, Any]) -> str:
    if not row["lag"] and not row["unbounded"]:
        return f"No gate checks `{row['value']}`."
    how_late = (
        "after any number of steps"
        if row["unbounded"]
        else f"at most {count(row['lag'], 'step')} later"
    )
    return f"A gate checks `{row['value']}` {how_late}" + (
        ", unless the run ends first." if row["may_escape"] else "."
    )
