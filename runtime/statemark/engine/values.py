"""A run's values: evaluating expressions over them, and validating those that come in."""

from collections.abc import Mapping
from typing import Any

from ..errors import Refused, did_you_mean, listing
from ..model import readings
from ..model.expressions import Computed, Constant, Expr
from ..model.types import Type
from ..model.values import (
    MAX_SIZE,
    Typed,
    bad_value,
    complete,
    conform,
    plain,
    with_defaults,
)
from ..model.workflow import Workflow
from . import references
from .context import Context
from .effects import Work
from .heap import length
from .state import Binding, Pin


class ExpressionError(Exception):
    """An expression raised, or gave a value that does not fit."""


def evaluate(context: Context, computed: Computed) -> Any:
    if isinstance(computed, Constant):
        return computed.value
    value = _call_method(computed, _arguments(context, computed))
    is_verdict = isinstance(value, bool) and not computed.is_name
    return decide(context, computed) if is_verdict else value


def decide(context: Context, condition: Expr) -> bool:
    """Whether the condition holds for the values as a script would get them."""
    return bool(_call_method(condition, readings_of(context, condition)[0]))


def readings_of(context: Context, expr: Expr) -> list[dict[str, Any]]:
    stored = _arguments(context, expr)
    if not any(map(context.workflow.uses.get, stored)):  # no script gets them
        return [stored]
    found = readings.readings(context.workflow, stored)
    return found if found == [stored] or context.patched("readings") else [stored]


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


def _call_method(expr: Expr, values: Mapping[str, Any]) -> Any:
    try:
        return expr.method(*values.values()) if expr.method else values[expr.reads[0]]
    except (ArithmeticError, LookupError, MemoryError, TypeError, ValueError) as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise ExpressionError(f"`{expr.source}` raised {cause}") from None


_OF_THE_WORLD = ("path", "ref", "workflow")


def validate_all(
    context: Context,
    declared: Mapping[str, Type],
    given: Mapping[str, Any],
    owner: str,
    into: Workflow | None = None,
    from_python: bool = True,
) -> Work[dict[str, Binding]]:
    """Every declared value, or a refusal. `into` is the workflow that will hold them."""
    valid = {}
    for name, value in complete(declared, given, owner).items():
        valid[name] = yield from validate(
            context, name, declared[name], value, {}, into, from_python
        )
    return valid


def validate(
    context: Context,
    name: str,
    declared: Type,
    value: object,
    known: Mapping[str, Pin],
    into: Workflow | None = None,
    from_python: bool = False,
) -> Work[Binding]:
    """`known` are the `workflow` values that were accepted before, and keep their text."""
    try:
        box = [conform(declared, value, name)]
    except Refused:
        if not from_python:
            raise
        box = [conform(declared, with_defaults(declared, plain(value)), name)]
        if not context.patched("none-is-the-default"):
            raise
    pins: dict[str, Pin] = {}
    if any(
        each.kind in _OF_THE_WORLD or each.pattern is not None
        for each in declared.walk()
    ):
        folder = value.folder if isinstance(value, Typed) else "."
        pins = yield from references.verify(
            context, name, declared, box, folder, known, into
        )
    key = context.heap.put(box[0])
    if length(key) > MAX_SIZE:
        del context.heap.entries[key]
        raise bad_value(name, f"larger than the limit of {MAX_SIZE >> 20} MB.")
    return {"value": key, "pins": pins} if pins else {"value": key}


def require_known_values(
    context: Context, names: list[str], known: Mapping[str, object]
) -> None:
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or f" It has: {listing(known)}."
            raise Refused(
                "bad-value", f"`{context.workflow.name}` has no value `{name}`.{hint}"
            )
