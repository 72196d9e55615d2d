"""Calling a handler that was written for the present version with a run of an older one.

`wanted` works out what the function takes, on the side that has the function. `given`
picks those values from the run. On Temporal these are an activity and the workflow.
`require_compatible` refuses the changes that no choice of values makes up for.
"""

from collections.abc import Callable, Collection
from inspect import Parameter, signature
from typing import Any, NamedTuple

from ..engine.context import Context
from ..engine.effects import HandlerCall, HandlerResult
from ..engine.values import for_an_expression
from ..errors import Refused
from ..model.flow import Bits, Flow
from ..model.names import output_names, parameter_names
from ..model.subtyping import label
from ..model.types import STR, Type
from ..model.values import conform
from ..model.workflow import Edge, Step, Workflow
from ..project import modules


class Wanted(NamedTuple):
    """How a function's parameters differ from what the run's version of its step reads."""

    added: dict[str, str]  # the type of each, as its `label`
    dropped: list[str]
    is_irreversible: bool  # in the present version


class Contract(NamedTuple):
    """What the run's version of a step expects of its handler."""

    is_function: bool
    is_irreversible: bool
    types: dict[str, str]  # of what a function reads, each as its `label`
    outputs: list[str]  # those that the handler must return


def contract_at(place: Context) -> Contract:
    step, types = place.step, place.workflow.types
    reads = step.reads() if step.is_function else []
    labels = {name: label(types[name]) for name in reads if name in place.bindings}
    outputs = [name for name, each in step.outputs.items() if each.required]
    return Contract(step.is_function, step.irreversible, labels, outputs)


def require_compatible(
    contract: Contract,
    loader: modules.Loader,
    workflow: str,
    step_id: str,
    value_of: Callable[[str], object],
) -> None:
    """Refuse to call a handler that the run would repeat, misread or give an ill-typed value."""
    present = _present(loader, workflow)
    step = present and present.steps.get(step_id)
    if not (present and step and (step.is_function or step.waits_for == "agent")):
        return
    changes = [
        f"`{name}` is {old} and not {label(present.types[name])}"
        for name, old in contract.types.items()
        if name in step.reads()
        and old != label(present.types[name])
        and not _has_type(value_of(name), present.types[name])
    ]
    if step.is_function != contract.is_function:
        changes.append(f"the step is {'a' if contract.is_function else 'no'} function")
    elif step.is_function:
        missing = (name for name in contract.outputs if name not in step.outputs)
        changes += (f"the function must also return `{name}`" for name in missing)
    if step.irreversible and not contract.is_irreversible:
        changes.append("the step is not irreversible, so it could be repeated")
    if changes:
        message = f"The handler of `{step_id}` was not called. The run is of another version of `{workflow}`"
        raise Refused("no-handler", f"{message}, in which {', and '.join(changes)}.")


def _has_type(value: object, declared: Type) -> bool:
    """Unlike `conform`, it lets a record have fields that the handler no longer knows."""
    if declared.kind == "list" and isinstance(value, list):
        return all(_has_type(each, declared.items or STR) for each in value)
    if declared.fields and isinstance(value, dict):
        return all(
            _has_type(value[key], each) if key in value else not each.required
            for key, each in declared.fields.items()
        )
    try:
        return bool(conform(declared, value, "") == value)
    except Refused:
        return False


def wanted(
    function: Callable[..., object],
    loader: modules.Loader,
    workflow: str,
    step_id: str,
    reads: Collection[str],
) -> Wanted | None:
    """None if it is to be called with `reads` as they are."""
    try:
        parameters = signature(function, follow_wrapped=False).parameters
    except (TypeError, ValueError):  # a built-in may have no signature
        return None
    own = parameter_names(reads)
    if {*list(parameters)[1:]} == {*own.values()}:  # the usual case needs no loader
        return None
    present = _present(loader, workflow)
    step = present and present.steps.get(step_id)
    if not (present and step and step.is_function):
        return None
    takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values())
    added = {
        name: label(present.types[name])
        for name, keyword in parameter_names(step.reads()).items()
        if name not in own and (takes_any or keyword in parameters)
    }
    dropped = [
        name
        for name, keyword in own.items()
        if name not in step.reads() and not (takes_any or keyword in parameters)
    ]
    is_irreversible = present.steps[step.undoes or step.id].irreversible
    return Wanted(added, dropped, is_irreversible) if added or dropped else None


def given(place: Context, wants: Wanted) -> tuple[list[str], list[str]]:
    """The names to call the function with, and why each of the others is withheld."""
    names = [name for name in place.step.reads() if name not in wants.dropped]
    withheld = []
    # During a deploy it may be the function that is older, and it would act on too little.
    if wants.dropped and (wants.is_irreversible or place.step.irreversible):
        names = [*place.step.reads()]
        withheld.append("An irreversible step gets all that the run's version reads.")
    for name, type_label in wants.added.items():
        if reason := _objection(place, name, type_label, wants.is_irreversible):
            withheld.append(f"The run is of an older version, {reason}.")
        else:
            names.append(name)
    return names, withheld


def with_values(call: HandlerCall, place: Context, names: list[str]) -> HandlerCall:
    values: dict[str, Any] = {
        name: for_an_expression(place, name) for name in names if name in place.bindings
    }
    request = call.request._replace(values=values)
    return call._replace(request=request, keywords=parameter_names(names))


def without_new_outputs(
    result: HandlerResult, call: HandlerCall, loader: modules.Loader
) -> HandlerResult:
    """Drop the outputs that only the present version declares. No step of the run reads them."""
    unknown = result.outputs.keys() - call.outputs.values()
    present = _present(loader, call.request.workflow) if unknown else None
    if not (step := present and present.steps.get(call.request.step)):
        return result
    new = unknown & {*step.outputs, *output_names(step.outputs).values()}
    kept = {name: each for name, each in result.outputs.items() if name not in new}
    return result._replace(outputs=kept)


def _present(loader: modules.Loader, workflow: str) -> Workflow | None:
    try:
        text = loader.link(workflow)["modules"].get(workflow)
    except Refused:
        return None
    return modules.load_text(text) if text else None


def _objection(
    place: Context, name: str, type_label: str, is_irreversible: bool
) -> str | None:
    workflow, step = place.workflow, place.step
    acting = workflow.steps[step.undoes or step.id]
    if name not in place.bindings:
        return f"and has no value `{name}`"
    if label(workflow.types[name]) != type_label:
        return f"whose `{name}` is {label(workflow.types[name])}"
    if not (is_irreversible or acting.irreversible):
        return None
    if workflow.types[name].holds("path"):
        return f"which does not watch the file `{name}` for an irreversible step"
    if not _is_checked(workflow, acting, name):
        return f"in which no gate or person sees `{name}` before the irreversible step"
    return None


def _is_checked(workflow: Workflow, at: Step, name: str) -> bool:
    """Whether on every path to the step a guard has seen the value since it was last set."""
    bits = Bits()

    def unchecked(_: Step, edge: Edge, facts: int) -> int:
        changed = bits.of(edge.sets + edge.may_set + edge.unsets)
        return (facts | changed) & ~bits.of(edge.checks)

    flow = Flow(workflow, bits.of(workflow.types), unchecked)
    return not flow.facts[at.id] & bits.of([name])
