"""How a workflow's loops nest, which decides when `max_visits` counts anew.

A loop is a set of steps that can all reach one another. Take away the steps by which it is
entered, and the loops that remain are those inside it.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from statemark.errors import listing

from .analysis import Analysis


class Loop(NamedTuple):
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
        if loop.outer:
            analysis.steps[name].renewed_by = tuple(sorted(loop.entrances))
    for loop in loops:
        bounds = {
            name
            for name in loop.members & limited
            if analysis.steps[name].goto_on_exhausted not in loop.members
        }
        own = {name for name in bounds if innermost[name] is loop}
        was_bound = own != bounds and _is_bound(analysis, loop, bounds)
        if was_bound and not _is_bound(analysis, loop, own):
            _warn(analysis, min(loop.heads), sorted(bounds - own))


def _nested_loops(analysis: Analysis, limited: set[str]) -> Iterator[Loop]:
    """Those that hold a limited step, each before the loops inside it."""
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


def _warn(analysis: Analysis, head: str, inner: list[str]) -> None:
    document = analysis.document
    document.report(
        "unbounded-loop",
        document.origins[head],
        (),
        f"The loop through `{head}` has no bound: each round gives {listing(inner)} its `max_visits` anew.",
        f"Put `max_visits` on `{head}`, if that loop is to have a bound too.",
    )
