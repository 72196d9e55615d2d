"""Find rules whose result can't depend on their values.

A rule is tried on every case that its comparisons can tell apart. Any other part of it
may be true or false, so a rule that does depend on a value is never named.
"""

import ast
import operator
import warnings
from collections.abc import Callable, Iterator
from itertools import pairwise, product
from math import prod
from typing import Any

_MOST_CASES = 2_000
_COMPARE: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.In: lambda item, whole: item in whole,
    ast.NotIn: lambda item, whole: item not in whole,
}
_UNKNOWN = object()

Case = dict[str, Any]
Test = Callable[[Case], bool]


def constant_part(source: str, reads_values: bool) -> tuple[str, str] | None:
    """What is wrong with a rule, and a hint."""
    hint = "Compare a value with what it must be, or remove the rule."
    if not reads_values:
        return f"`{source}` reads no value, so its result is always the same.", hint
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(f"({source}\n)", mode="eval").body
    for node in ast.walk(tree):
        if isinstance(node, ast.BoolOp) and all(
            isinstance(_literal(each), str) for each in node.values
        ):
            message = f"`{ast.unparse(node)}` is always just one of those texts."
            return message, "For several values, write x in ['a', 'b']."
    for part in _required_parts(tree):
        code = ast.unparse(part)
        if isinstance(part, ast.ListComp | ast.GeneratorExp) and _is_test(part.elt):
            message = f"`{code}` holds even if an item fails its test."
            return message, "Put it in `all(...)`."
        if part is not tree and isinstance(part, ast.Constant):
            continue  # as a template may leave at the end of a chain of `and`
        if (result := _Cases().only_result(part)) is not None:
            verdict = "always holds" if result else "never holds"
            return f"`{code}` {verdict}, whatever the values.", _hint(part) or hint
    return None


def _hint(node: ast.expr) -> str | None:
    if not isinstance(node, ast.BoolOp):
        return None
    if any(isinstance(_literal(each), bool) for each in node.values):
        return "Remove the `True` or `False`."
    if any(_literal(each) is not _UNKNOWN for each in node.values):
        return "To allow several values, write x in ['a', 'b']."
    return (
        "Did you mean `and`?" if isinstance(node.op, ast.Or) else "Did you mean `or`?"
    )


def _is_test(node: ast.expr) -> bool:
    match node:
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
            return True
    return False


def _required_parts(node: ast.expr) -> Iterator[ast.expr]:
    """A rule's own conditions first, and then the whole."""
    match node:
        case ast.BoolOp(ast.And(), values):
            for value in values:
                yield from _required_parts(value)
        case ast.Call(
            ast.Name("all" | "any"), [ast.ListComp(item) | ast.GeneratorExp(item)]
        ):
            yield from _required_parts(item)
    yield node


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return _UNKNOWN


class _Cases:
    def __init__(self) -> None:
        # For each part of the rule that varies, a value from every range that matters.
        self.samples: dict[str, set[Any]] = {}

    def only_result(self, node: ast.expr) -> bool | None:
        test = self.test(node)
        choices = [_around(key, values) for key, values in self.samples.items()]
        if prod(map(len, choices)) > _MOST_CASES:
            return None
        cases = (dict(zip(self.samples, c, strict=True)) for c in product(*choices))
        try:
            results = set(map(test, cases))
        except TypeError:  # as in `1 < 'a'`, which is reported as a mismatch
            return None
        return results.pop() if len(results) == 1 else None

    def test(self, node: ast.expr) -> Test:
        if (value := _literal(node)) is not _UNKNOWN:
            return lambda _: bool(value)
        match node:
            case ast.BoolOp(joiner, values):
                tests = [self.test(each) for each in values]
                join = all if isinstance(joiner, ast.And) else any
                return lambda case: join(each(case) for each in tests)
            case ast.UnaryOp(ast.Not(), operand):
                inner = self.test(operand)
                return lambda case: not inner(case)
            case ast.IfExp(condition, first, second):
                holds, then, otherwise = map(self.test, (condition, first, second))
                return lambda case: (then if holds(case) else otherwise)(case)
            case ast.Compare(left, operators, rest):
                pairs = zip(pairwise([left, *rest]), operators, strict=True)
                tests = [self.comparison(a, how, b) for (a, b), how in pairs]
                return lambda case: all(each(case) for each in tests)
            case ast.List() | ast.Tuple() | ast.GeneratorExp():
                return lambda _: True
            case ast.Call(
                ast.Name("all"), [ast.ListComp(item) | ast.GeneratorExp(item)]
            ) if _Cases().only_result(item):
                return lambda _: True
        return self.either(ast.unparse(node))

    def either(self, code: str) -> Test:
        self.samples[f"truth {code}"] = set()
        return lambda case: bool(case[f"truth {code}"])

    def comparison(self, left: ast.expr, how: ast.cmpop, right: ast.expr) -> Test:
        compare, first, second = _COMPARE[type(how)], _literal(left), _literal(right)
        is_membership = isinstance(how, ast.In | ast.NotIn)
        if first is not _UNKNOWN and second is not _UNKNOWN:
            return lambda _: compare(first, second)
        if ast.dump(left) == ast.dump(right) and not is_membership:
            return lambda _: compare(0, 0)
        if is_membership and isinstance(second, list | tuple):
            if item := self.subject(left, list(second)):
                return lambda case: compare(case[item], second)
        elif not is_membership:
            if key := self.subject(left, [second]):
                return lambda case: compare(case[key], second)
            if other := self.subject(right, [first]):
                return lambda case: compare(first, case[other])
        if opposite := {ast.NotEq: ast.Eq, ast.NotIn: ast.In}.get(type(how)):
            test = self.either(ast.unparse(ast.Compare(left, [opposite()], [right])))
            return lambda case: not test(case)
        return self.either(ast.unparse(ast.Compare(left, [how], [right])))

    def subject(self, node: ast.expr, literals: list[Any]) -> str | None:
        """The key of a part that is compared with these, if they are all text or all numbers."""
        if all(isinstance(each, str) for each in literals):
            key = f"text {ast.unparse(node)}"
        elif all(type(each) in (int, float) and abs(each) < 1e12 for each in literals):
            is_size = isinstance(node, ast.Call) and ast.unparse(node.func) in (
                "len",
                "abs",
            )
            key = f"{'size' if is_size else 'number'} {ast.unparse(node)}"
        else:
            return None
        self.samples.setdefault(key, set()).update(literals)
        return key


def _around(key: str, literals: set[Any]) -> list[Any]:
    """The literals, and a value below, between and above them."""
    kind = key.partition(" ")[0]
    if kind == "truth":
        return [False, True]
    if kind == "text":
        return ["", *literals, *(each + "\0" for each in literals)]
    points = sorted(literals | {0})
    between = [(low + high) / 2 for low, high in pairwise(points)]
    numbers = [points[0] - 1, *points, *between, points[-1] + 1]
    return [each for each in numbers if each >= 0 or kind == "number"]
