"""Find gates and `verify` scripts that check less than they seem to."""

import ast
import operator
from collections.abc import Callable, Iterator
from itertools import combinations, pairwise
from typing import Any

from statemark.model.expressions import Rule
from statemark.steps.gate import Gate
from statemark.steps.script import Scripted

from ..model import Document, Expression, Origin, Where, syntax_of
from ..scripts.value_uses import Use, uses_in
from .analysis import Analysis

_IDLE = {
    Use.NONE: "has it only in a comment, or in a variable of `env` that it never reads",
    Use.ASSIGNED: "only assigns it to a variable that it never reads",
    Use.UNCALLED: "uses it only in a function that it never calls",
    Use.PRINTED: "only prints it",
    Use.REMARKED: "goes on whatever its test of the value finds",
}


def _gates(document: Document) -> Iterator[tuple[Scripted, Origin]]:
    for step in document.workflow.steps.values():
        if isinstance(step, Scripted) and step.is_guard:
            yield step, document.origins[step.id]


def _rules(gate: Scripted) -> tuple[Rule, ...]:
    return gate.rules if isinstance(gate, Gate) else ()


def constant_rules(document: Document) -> None:
    """Report each rule whose result can't depend on its values."""
    for gate, origin in _gates(document):
        for rule in _rules(gate):
            require = rule.require
            if not isinstance(require, Expression) or require.tree is None:
                continue
            if found := _constant_part(require):
                place = origin.at(require.key)
                if not document.has_error_at(place):
                    document.report("constant-rule", origin, place, *found)


def _idle_values(gate: Scripted, origin: Origin) -> dict[str, tuple[Use, Where]]:
    """The values that the gate counts as checked, though it plainly doesn't check them."""
    script = origin.script
    if not script or not script.tree or not gate.script_reads():
        return {}
    uses = uses_in(script.tree)
    found: list[tuple[str, Use, Where]] = [
        (name, uses.of(at), script.place_at(at)) for at, name in script.values.items()
    ]
    found += [
        (name, uses.of_variable(variable), ("env", variable))
        for variable, name in gate.env.items()
    ]
    checked = {name for rule in _rules(gate) for name in rule.require.reads}
    checked |= {name for name, use, _ in found if use is Use.USED}
    found.sort(key=lambda each: each[1])
    return {name: (use, where) for name, use, where in found if name not in checked}


def idle_values(analysis: Analysis) -> None:
    """Report each value that counts as checked, though the script never tests it."""
    document = analysis.document
    idle = {gate.id: _idle_values(gate, origin) for gate, origin in _gates(document)}
    if not any(idle.values()):
        return
    unchecked = analysis.unchecked_without(idle)
    at_risk = {
        name
        for step in analysis.reachable()
        for name in analysis.workflow.acted_on(step)
        if step.irreversible and analysis.holds(unchecked, step, name)
    }
    at_risk |= {
        name
        for step in analysis.reachable()
        if step.irreversible and step.undo
        for name in analysis.steps[step.undo].reads()
        if analysis.holds_at_undo(unchecked, step, name)
    }
    for step in analysis.reachable():
        for name, (use, where) in idle.get(step.id, {}).items():
            # Printing a value to explain a refusal is ordinary, unless it stands in for a check.
            matters = use < Use.PRINTED or (name in at_risk and not step.branch_of)
            is_unseen = name in step.outputs or analysis.holds(unchecked, step, name)
            if matters and is_unseen:
                message = f"`{name}` counts as checked by `{step.id}`, but its script {_IDLE[use]}."
                hint = f"Test `{name}` in a rule or in a command of the script."
                if step.waits_for:
                    hint = f"Test `{name}` in a command of the `verify`."
                if use is Use.REMARKED:
                    hint = "Exit with 1 where the gate should refuse."
                origin = document.origins[step.id]
                document.report("idle-value", origin, where, message, hint)


_COMPARE: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_UNKNOWN = object()


def _constant_part(rule: Expression) -> tuple[str, str] | None:
    """A message and a hint if some part of the rule is constant."""
    hint = "Compare a value with what it must be, or remove the rule."
    if not rule.names:
        return (
            f"`{rule.source}` reads no value, so its result is always the same.",
            hint,
        )
    tree = syntax_of(rule)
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
        result = _result(part)
        if result is not None and not (result and _is_harmless(part, tree)):
            verdict = "always holds" if result else "never holds"
            return f"`{code}` {verdict}, whatever the values.", _hint(part) or hint
    return None


def _is_harmless(part: ast.expr, rule: ast.expr) -> bool:
    """Whether an always-true part, such as `len(xs) >= 0`, reads only what other parts test."""
    if part is rule or isinstance(part, ast.BoolOp):
        return False
    own = {each for each in ast.walk(part) if isinstance(each, ast.Name)}
    others = {x.id for x in ast.walk(rule) if isinstance(x, ast.Name) and x not in own}
    return {each.id for each in own} <= {*others, "len", "abs"}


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
        ) if not isinstance(item, ast.Constant):
            yield from _required_parts(item)
    yield node


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return _UNKNOWN


def _result(node: ast.expr) -> bool | None:
    """True or False if the expression has that result for all values, and else None."""
    if (value := _literal(node)) is not _UNKNOWN:
        return bool(value)
    match node:
        case ast.List() | ast.Tuple():
            return True
        case ast.UnaryOp(ast.Not(), operand):
            result = _result(operand)
            return None if result is None else not result
        case ast.BoolOp(joiner, values):
            decisive = isinstance(joiner, ast.Or)
            results = set(map(_result, values))
            if decisive in results or any(
                _are_opposite(*pair) or _some_test_gives(decisive, *pair)
                for pair in combinations(values, 2)
            ):
                return decisive
            return None if None in results else not decisive
        case ast.Compare(left, [how], [right]) if type(how) in _COMPARE:
            if ast.dump(left) == ast.dump(right):
                return _COMPARE[type(how)](0, 0)
            return next((x for x in (True, False) if _some_test_gives(x, node)), None)
        case ast.Call(
            ast.Name("all"), [ast.ListComp(item) | ast.GeneratorExp(item)]
        ) if _result(item):
            return True
    return None


def _are_opposite(one: ast.expr, other: ast.expr) -> bool:
    """Whether one negates the other, as `a in b` and `a not in b` do."""

    def signed(node: ast.expr) -> tuple[str, bool]:
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return ast.dump(operand), False
            case ast.Compare(left, [ast.NotIn() | ast.NotEq() as how], rest):
                plain = ast.In() if isinstance(how, ast.NotIn) else ast.Eq()
                return ast.dump(ast.Compare(left, [plain], rest)), False
        return ast.dump(node), True

    (first, sign), (second, other_sign) = signed(one), signed(other)
    return first == second and sign != other_sign


def _some_test_gives(result: bool, *tests: ast.expr) -> bool:
    """Whether, for any value of the thing that they compare with literals, some test has this result."""
    subjects, bounds = set(), []
    for test in tests:
        match test:
            case ast.Compare(left, [how], [right]) if type(how) in _COMPARE:
                subjects.add(ast.unparse(left))
                bounds.append((_COMPARE[type(how)], _literal(right)))
            case _:
                return False
    samples = _samples([limit for _, limit in bounds]) if len(subjects) == 1 else []
    if isinstance(left, ast.Call) and ast.unparse(left.func) in ("len", "abs"):
        samples = [x for x in samples if not isinstance(x, str) and x >= 0]
    return bool(samples) and all(
        any(compare(each, limit) == result for compare, limit in bounds)
        for each in samples
    )


def _samples(literals: list[Any]) -> list[Any]:
    """Sample values: the literals, and one below, between and above them."""
    if all(isinstance(each, str) for each in literals):
        return ["", *literals, *(each + "\0" for each in literals)]
    if not all(type(each) in (int, float) and abs(each) < 1e12 for each in literals):
        return []
    points = sorted({0, *literals})
    between = [(low + high) / 2 for low, high in pairwise(points)]
    return [points[0] - 1, *points, *between, points[-1] + 1]
