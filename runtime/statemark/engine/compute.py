"""Computing a value that a step sets or passes on. One that is known to fit is not validated again."""

from dataclasses import replace

from ..errors import Refused
from ..model.expressions import Computed, Expr
from ..model.types import Type
from ..model.workflow import Workflow
from .context import Context
from .effects import Work
from .state import Binding, Pin
from .values import ExpressionError, evaluate, for_a_script, validate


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
        is_as_stored = not source.get("raw") or _stays_whole(context, reads[0])
        if is_as_stored and _always_fits(context.workflow, reads[0], declared):
            return carried(source)
    try:
        value = evaluate(context, computed)
        return (
            yield from validate(
                context, name, declared, value, pins_of(context, reads), into
            )
        )
    except Refused as refusal:
        origin = f"`{computed.source}`" if isinstance(computed, Expr) else "A constant"
        raise ExpressionError(f"{origin} does not fit. {refusal}") from None


def _stays_whole(context: Context, name: str) -> bool:
    """Saved output of several lines, such as a patch, keeps its last line end for later scripts."""
    leaves_the_run = context.step.ends and context.caller is None
    if leaves_the_run or not context.workflow.strict_values:
        return False
    return "\n" in for_a_script(context, name)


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
    """Whether a value that was valid as one needs no second look as the other."""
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
