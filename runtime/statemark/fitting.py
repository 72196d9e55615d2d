"""Whether a workflow fits a call. The compiler asks for fixed callees, a run for chosen ones."""

from collections.abc import Iterator
from typing import NamedTuple

from .errors import Refused, did_you_mean, listing
from .parts import JSON, STR, Call, Computed, Constant, Gate, RunScript, Type, Workflow
from .values import conform, fits, label


class Misfit(NamedTuple):
    key: tuple[str, ...]  # where in the call's config
    message: str
    is_about_type: bool = False


def misfits(call: Call, callee: Workflow) -> Iterator[Misfit]:
    inputs, outputs = callee.inputs, callee.outputs
    given = [("with", *each) for each in call.values.items()]
    given += [("for_each", *each) for each in call.for_each.items()]
    unknown = False
    for key, name, computed in given:
        if name not in inputs:
            hint = did_you_mean(name, inputs)
            unknown = unknown or bool(hint)
            hint = hint or f" Its inputs: {listing(inputs)}."
            yield Misfit((key, name), f"`{callee.name}` has no input `{name}`.{hint}")
            continue
        wanted = Type("list", items=inputs[name]) if key == "for_each" else inputs[name]
        if problem := mismatch(computed, wanted, name):
            yield Misfit((key, name), f"Input of `{callee.name}`: {problem}", True)
    for name, declared in inputs.items():
        if (
            declared.required
            and not unknown
            and name not in {**call.values, **call.for_each}
        ):
            message = f"`{callee.name}` needs the input `{name}`, which step `{call.id}` lacks."
            yield Misfit(("with",), message)
    for name, output in call.save.items():
        if output not in outputs:
            hint = did_you_mean(output, outputs) or f" Its outputs: {listing(outputs)}."
            yield Misfit(
                ("save", name), f"`{callee.name}` has no output `{output}`.{hint}"
            )
        elif not fits(outputs[output], saved_type(call, name)):
            message = (
                f"The output `{output}` of `{callee.name}` is {label(outputs[output])},"
                f" but is saved as {label(saved_type(call, name))}."
            )
            yield Misfit(("save", name), message, True)


def saved_type(call: Call, name: str) -> Type:
    """The type that one callee's output must have to be saved under this name."""
    declared = call.outputs.get(name, JSON)
    return (
        (declared.items or STR)
        if call.for_each and declared.kind == "list"
        else declared
    )


def mismatch(computed: Computed, wanted: Type, name: str) -> str | None:
    """Why an expression or a constant can't be a value of this type."""
    if isinstance(computed, Constant):
        try:
            conform(wanted, computed.value, name)
        except Refused as refusal:
            return refusal.message
    elif computed.type and not fits(computed.type, wanted):
        return f"`{name}` is {label(wanted)}, but `{computed.source}` is {label(computed.type)}."
    return None


def can_run_commands(workflow: Workflow) -> str | None:
    """The first way in which the workflow could start a program."""
    declared = [*workflow.inputs.items(), *workflow.outputs.items()]
    for step in workflow.steps.values():
        if isinstance(step, RunScript | Gate) and step.script:
            return f"step `{step.id}` of `{workflow.name}` has a script"
        declared += step.outputs.items()
    for name, each in declared:
        for inner in each.walk():
            if inner.kind == "ref":
                return f"`{name}` in `{workflow.name}` has a `fetch` command"
            if inner.kind == "workflow" and inner.scripts:
                return f"`{name}` in `{workflow.name}` may name a workflow with scripts"
    return None
