"""Expressions, applied to the values of the call on top."""

from collections.abc import Mapping
from typing import Any

from ..model.expressions import Computed, Constant, Expr
from .context import Context


class ExpressionError(Exception):
    """An expression raised, or gave a value that does not fit."""


def evaluate(context: Context, computed: Computed) -> Any:
    if isinstance(computed, Constant):
        return computed.value
    value = _apply(computed, _arguments(context, computed))
    is_verdict = isinstance(value, bool) and not computed.is_name
    return decide(context, computed) if is_verdict else value


def decide(context: Context, condition: Expr) -> bool:
    """Whether the condition holds for the values as a script would get them."""
    return bool(_apply(condition, readings_of(context, condition)[0]))


def always_holds(context: Context, rule: Expr) -> bool:
    """Whether the rule holds in every form in which a script may get its values."""
    return all(_apply(rule, values) for values in readings_of(context, rule))


def readings_of(context: Context, expr: Expr) -> list[dict[str, Any]]:
    stored = _arguments(context, expr)
    if not any(map(context.workflow.uses.get, stored)):  # no script gets them
        return [stored]
    from .readings import readings

    found = readings(context.workflow, stored)
    return found if found == [stored] or context.is_in_force("readings") else [stored]


def _arguments(context: Context, expr: Expr) -> dict[str, Any]:
    arguments, bindings = {}, context.bindings
    for name in expr.reads:
        if name in bindings:
            arguments[name] = for_an_expression(context, name)
        elif name in expr.tests:  # the compiler has seen that `is_set` guards each read
            arguments[name] = None
        else:
            raise ExpressionError(f"`{expr.source}` reads `{name}`, which is not set.")
    return arguments | {f"is_set({name})": name in bindings for name in expr.tests}


def for_a_script(context: Context, name: str) -> Any:
    """The value. Saved output of one line comes without its line end."""
    binding = context.bindings[name]
    value = context.heap.get(binding["value"])
    if binding.get("raw") and context.workflow.strict_values:
        line = value.rstrip("\r\n")
        return value if "\n" in line else line
    return value


def for_an_expression(context: Context, name: str) -> Any:
    """The value. Saved output of any length comes without its final line ends."""
    value = for_a_script(context, name)
    return value.rstrip("\n") if context.bindings[name].get("raw") else value


def _apply(expr: Expr, values: Mapping[str, Any]) -> Any:
    try:
        return expr.method(*values.values()) if expr.method else values[expr.reads[0]]
    except (ArithmeticError, LookupError, MemoryError, TypeError, ValueError) as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise ExpressionError(f"`{expr.source}` raised {cause}") from None
