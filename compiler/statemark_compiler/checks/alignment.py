"""Report pairing a list by position with one that lacks the items which failed."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import permutations
from typing import NamedTuple

from statemark.errors import listing
from statemark.model.expressions import Computed, Expr, reads_of
from statemark.model.workflow import Step
from statemark.steps.call import Call
from statemark.steps.finish import Finish
from statemark.steps.for_each import ForEach
from statemark.steps.set import Set

from ..graphs import reachable
from ..model import Document, Expression, Origin, syntax_of


class _Scope(NamedTuple):
    """The checked workflow, or a callee with the calls that lead to it."""

    document: Document
    calls: tuple[Call, ...] = ()

    def values(self, names: Iterable[str]) -> set["_Value"]:
        return {(self.calls, name) for name in names}


_Value = tuple[tuple[Call, ...], str]


def misaligned_lists(
    document: Document, callee_of: Callable[[Step], Document | None]
) -> None:
    """Report each pairing with a list that `save_failed_to` can make shorter than the other."""
    scopes = _scopes(document, callee_of)
    loops = [
        (scope, step)
        for scope in scopes
        for step in scope.document.workflow.steps.values()
        if isinstance(step, Call | ForEach) and step.for_each and step.save_failed_to
    ]
    if not loops:
        return
    made_from = _made_from(scopes)
    inputs = scopes[0].values(document.workflow.inputs)

    def ancestors(values: set[_Value]) -> set[_Value]:
        return reachable(values, made_from.__getitem__)

    for scope, origin, expression, one, other in _pairs(scopes):
        first, whole = (ancestors(scope.values(each)) for each in (one, other))
        for owner, loop in loops:
            if scope.calls and scope.calls[:1] == owner.calls[:1]:
                continue  # the callee has the mistake, and reports it
            saved = owner.values(_collected(loop))
            failed = owner.values([loop.save_failed_to or ""])
            # A list that was made with the failed items in view may well match.
            if not saved & first or whole & (saved | failed):
                continue
            if not whole & ancestors(owner.values(reads_of(loop.for_each)) | inputs):
                continue
            short = listing(sorted(name for _, name in saved & first))
            message = (
                f"{short} has no entry for an item of `{loop.id}`{_within(owner)} that fails, so"
                f" `{expression.source}`{_within(scope)} would pair it wrongly with {listing(sorted(other))}."
            )
            place = origin.at(expression.key)
            if scope.calls:
                origin = document.origins[scope.calls[0].id]
                place = origin.at(("with",))
            hint = _hint(loop, owner, scope)
            document.report("misaligned-lists", origin, place, message, hint)


def _within(scope: _Scope) -> str:
    return f" in `{scope.document.workflow.name}`" if scope.calls else ""


def _hint(loop: Call | ForEach, owner: _Scope, scope: _Scope) -> str:
    items = "".join(getattr(each, "source", "…") for each in loop.for_each.values())
    matching = f"`[x for x in {items} if x not in {loop.save_failed_to}]`"
    if owner.calls:
        return f"If the items differ, have that workflow return {matching} too, and pair it with that."
    return (
        f"If the items differ, {'pass' if scope.calls else 'pair it with'} {matching}."
    )


def _scopes(
    document: Document, callee_of: Callable[[Step], Document | None]
) -> list[_Scope]:
    """The workflow and its callees. Each call is followed once, which also ends a recursion."""
    scopes, seen = [_Scope(document)], set[Step]()
    for scope in scopes:
        for step in scope.document.workflow.steps.values():
            if isinstance(step, Call) and step not in seen:
                seen.add(step)
                if callee := callee_of(step):
                    scopes.append(_Scope(callee, (*scope.calls, step)))
    return scopes


def _made_from(scopes: list[_Scope]) -> dict[_Value, set[_Value]]:
    """For each value that is computed, collected or passed on, those that give it its order."""
    found: dict[_Value, set[_Value]] = defaultdict(set)
    for scope in scopes:
        for step in scope.document.workflow.steps.values():
            if isinstance(step, Set | Finish):
                for name, computed in step.values.items():
                    found[scope.calls, name] |= scope.values(_reads(computed))
            elif isinstance(step, Call | ForEach) and step.for_each:
                for name in _collected(step):
                    found[scope.calls, name] |= scope.values(reads_of(step.for_each))
        if scope.calls:
            outer, call = scope.calls[:-1], scope.calls[-1]
            for name, computed in call.values.items():
                found[scope.calls, name] |= {(outer, each) for each in _reads(computed)}
            for mine, theirs in () if call.for_each else call.save.items():
                found[outer, mine].add((scope.calls, theirs))
    return found


def _reads(computed: Computed) -> tuple[str, ...]:
    return computed.reads if isinstance(computed, Expr) else ()


def _collected(loop: Call | ForEach) -> Iterable[str]:
    return loop.save if isinstance(loop, Call) else loop.for_one().declared()


def _pairs(
    scopes: list[_Scope],
) -> Iterator[tuple[_Scope, Origin, Expression, set[str], set[str]]]:
    for scope in scopes:
        for origin in scope.document.all_origins():
            for group in _paired_in(origin):
                for (expression, one), (_, other) in permutations(group, 2):
                    yield scope, origin, expression, one, other


def _paired_in(origin: Origin) -> Iterable[list[tuple[Expression, set[str]]]]:
    """The values of the lists that a section gives to one `zip`, or reads at one index."""
    groups: dict[object, list[tuple[Expression, set[str]]]] = {}
    for expression in (each for each in origin.expressions if each.tree):
        for node in ast.walk(syntax_of(expression)):
            match node:
                case ast.Call(ast.Name("zip"), lists):
                    group = groups.setdefault(node, [])
                case ast.Subscript(slice=ast.Constant(str()) | ast.Slice()):
                    continue
                case ast.Subscript(value, index):
                    group, lists = groups.setdefault(ast.dump(index), []), [value]
                case _:
                    continue
            for each in lists:
                names = {n.id for n in ast.walk(each) if isinstance(n, ast.Name)}
                if (entry := (expression, names & {*expression.reads})) not in group:
                    group.append(entry)
    return groups.values()
