"""Report pairing a list by position with one that lacks the items which failed."""

import ast
from collections.abc import Collection, Iterator
from itertools import permutations

from statemark.errors import listing
from statemark.model.expressions import reads_of
from statemark.model.workflow import Step
from statemark.steps.call import Call
from statemark.steps.for_each import ForEach
from statemark.steps.set import Set

from ..model import Document, Expression, Origin, reachable


def misaligned_lists(document: Document) -> None:
    """With `save_failed_to`, a `for_each` saves lists that are shorter than its own."""
    workflow = document.workflow
    loops = [
        step
        for step in workflow.steps.values()
        if isinstance(step, Call | ForEach) and step.for_each and step.save_failed_to
    ]
    if not loops:
        return
    made_from: dict[str, list[str]] = {}
    for step in workflow.steps.values():
        for name, reads in _sources(step):
            made_from.setdefault(name, []).extend(reads)

    def ancestors(names: Collection[str]) -> set[str]:
        return reachable(names, lambda name: made_from.get(name, ()))

    for origin in document.all_origins():
        for expression, one, other in _pairs(origin):
            for loop in loops:
                saved, failed = {
                    name for name, _ in _sources(loop)
                }, loop.save_failed_to
                short, whole = saved & ancestors(one), ancestors(other)
                # A list that was made with the failed items in view may well match.
                if not short or whole & {*saved, failed}:
                    continue
                if whole & ancestors([*reads_of(loop.for_each), *workflow.inputs]):
                    message = (
                        f"{listing(sorted(short))} has no entry for an item of `{loop.id}` that fails,"
                        f" so `{expression.source}` would pair it wrongly with {listing(sorted(other))}."
                    )
                    items = "".join(
                        getattr(each, "source", "…") for each in loop.for_each.values()
                    )
                    hint = f"If the items differ, pair it with `[x for x in {items} if x not in {failed}]`."
                    code = "misaligned-lists"
                    document.report(code, origin, expression.key, message, hint)


def _sources(step: Step) -> Iterator[tuple[str, list[str]]]:
    """Each value that the step computes or collects, with the values that give it its order."""
    if isinstance(step, Set):
        for name, computed in step.values.items():
            yield name, reads_of({name: computed})
    elif isinstance(step, Call | ForEach) and step.for_each:
        for name in step.save if isinstance(step, Call) else step.for_one().declared():
            yield name, reads_of(step.for_each)


def _pairs(origin: Origin) -> Iterator[tuple[Expression, set[str], set[str]]]:
    """The values of two lists that a section gives to one `zip`, or reads at one index."""
    groups: dict[object, list[tuple[Expression, set[str]]]] = {}
    for expression in (each for each in origin.expressions if each.tree):
        for node in ast.walk(ast.parse(f"({expression.source}\n)", mode="eval")):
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
    for group in groups.values():
        for (expression, one), (_, other) in permutations(group, 2):
            yield expression, one, other
