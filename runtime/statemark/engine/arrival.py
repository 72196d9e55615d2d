"""How a value enters a run: checked against its type, and put in the heap."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..errors import Refused
from ..model.expressions import Computed, Expr
from ..model.types import Type
from ..model.values import MAX_SIZE, Typed, bad_value, complete, conform
from ..model.workflow import Workflow
from .context import Context
from .effects import Work
from .evaluating import ExpressionError, evaluate
from .heap import length
from .state import Binding, Pin

_OF_THE_WORLD = ("path", "ref", "workflow")


def admit_all(
    context: Context,
    declared: Mapping[str, Type],
    given: Mapping[str, Any],
    owner: str,
    into: Workflow | None = None,
    from_python: bool = True,
) -> Work[dict[str, Binding]]:
    """Every declared value, or a refusal. `into` is the workflow that will hold them."""
    admitted = {}
    for name, value in complete(declared, given, owner).items():
        admitted[name] = yield from admit(
            context, name, declared[name], value, {}, into, from_python
        )
    return admitted


def admit(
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
        from ..model.objects import plain, with_defaults

        box = [conform(declared, with_defaults(declared, plain(value)), name)]
        if not context.is_in_force("none-is-the-default"):
            raise
    pins: dict[str, Pin] = {}
    if any(
        each.kind in _OF_THE_WORLD or each.pattern is not None
        for each in declared.walk()
    ):
        from .verifying import verify

        folder = value.folder if isinstance(value, Typed) else "."
        pins = yield from verify(context, name, declared, box, folder, known, into)
    key = context.heap.put(box[0])
    if length(key) > MAX_SIZE:
        del context.heap.entries[key]
        raise bad_value(name, f"larger than the limit of {MAX_SIZE >> 20} MB.")
    return {"value": key, "pins": pins} if pins else {"value": key}


def compute(
    context: Context,
    name: str,
    declared: Type,
    computed: Computed,
    into: Workflow | None = None,
) -> Work[Binding]:
    """Evaluate an expression or take a constant, as a value of the declared type."""
    reads = computed.reads if isinstance(computed, Expr) else ()
    if isinstance(computed, Expr) and computed.is_name and reads[0] in context.bindings:
        source = context.bindings[reads[0]]
        if not source.get("raw") and _always_fits(context.workflow, reads[0], declared):
            return carried(source)
    try:
        value = evaluate(context, computed)
        return (
            yield from admit(
                context, name, declared, value, pins_of(context, reads), into
            )
        )
    except Refused as refusal:
        origin = f"`{computed.source}`" if isinstance(computed, Expr) else "A constant"
        raise ExpressionError(f"{origin} does not fit. {refusal}") from None


def _always_fits(workflow: Workflow, name: str, declared: Type) -> bool:
    """A name has one type, but each place that sets it may put other limits on it."""
    if not is_same(workflow.types[name], declared):
        return False
    if all(
        (each.min, each.max, each.pattern) == (None, None, None)
        and not each.tag
        and each.scripts
        for each in declared.walk()
    ):
        return True
    tables = [workflow.inputs, *(step.outputs for step in workflow.steps.values())]
    return all(is_same(table[name], declared) for table in tables if name in table)


def is_same(one: Type, other: Type) -> bool:
    """Whether a value that was admitted as one needs no second look as the other."""
    return replace(one, default=None, help="") == replace(other, default=None, help="")


def carried(binding: Binding) -> Binding:
    """The value without its history, to be passed on."""
    value: Binding = {"value": binding["value"]}
    if "pins" in binding:
        value["pins"] = binding["pins"]
    if "raw" in binding:
        value["raw"] = True
    return value


def pins_of(context: Context, names: tuple[str, ...]) -> dict[str, Pin]:
    bindings = (context.bindings[name] for name in names if name in context.bindings)
    return {
        text: pin
        for binding in bindings
        for text, pin in binding.get("pins", {}).items()
    }
