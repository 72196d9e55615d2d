"""What follows from the shape of a condition."""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from ..model import Expression
from .types import family


class Operand(NamedTuple):
    """A part of an expression whose truth is taken."""

    code: str
    is_text: bool
    value: str | None  # the value that it is, or is an item or field of


def operands(expression: Expression, is_condition: bool) -> Iterator[Operand]:
    whole = deciding(expression.tree) if is_condition else ()
    for node in (*whole, *expression.conditions):
        root, of = node, expression.types.get(node)
        while isinstance(root, cst.Subscript):
            root = root.value
        yield Operand(
            cst.Module([]).code_for_node(node).strip(),
            of is not None and family(of) == "text",
            root.value if isinstance(root, cst.Name) else None,
        )


def set_if(node: cst.BaseExpression | None, outcome: bool) -> frozenset[str]:
    """The values that `is_set` shows to be set, if the condition has this outcome."""
    match node:
        case cst.Call(
            func=cst.Name(value="is_set"), args=[cst.Arg(value=cst.Name(value=name))]
        ) if outcome:
            return frozenset([name])
        case cst.UnaryOperation(operator=cst.Not()):
            return set_if(node.expression, not outcome)
        case cst.BooleanOperation():
            left, right = set_if(node.left, outcome), set_if(node.right, outcome)
            takes_both = isinstance(node.operator, cst.And) == outcome
            return left | right if takes_both else left & right
        case cst.IfExp():
            then = set_if(node.test, True) | set_if(node.body, outcome)
            return then & (set_if(node.test, False) | set_if(node.orelse, outcome))
    return frozenset()


def deciding(node: cst.BaseExpression) -> Iterator[cst.BaseExpression]:
    """The operands whose truth is taken, where that of the whole is."""
    match node:
        case cst.BooleanOperation(left=first, right=second) | cst.IfExp(
            body=first, orelse=second
        ):
            yield from deciding(first)
            yield from deciding(second)
        case _:
            yield node
