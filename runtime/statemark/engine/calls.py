"""Entering a workflow, and leaving it with outputs or with a failure."""

from collections.abc import Mapping

from ..model.expressions import Computed, Constant, Expr
from . import callers, compute, undo
from .context import Context
from .effects import Work
from .render import render
from .state import Activation, Binding, Frame, Pin


def push(
    context: Context, pin: Pin, inputs: Mapping[str, Binding], under: bool = False
) -> None:
    cursor, heap = context.cursor, context.heap
    stack = list(context.call["stack"]) if cursor.call else []
    repeats = stack.pop()[1] if stack and stack[-1][0] == pin["name"] else 0
    progress = context.call["progress"] if cursor.call else ""
    if cursor.loop:
        progress = f"{cursor.loop['index'] + 1}/{cursor.loop['count']}"
    values = heap.put(inputs)
    call: Activation = {
        "id": cursor.clock,
        "workflow": pin,
        "inputs": values,
        "caller": heap.put(cursor.frame()) if cursor.call else None,
        "stack": [*stack, (pin["name"], repeats + ("step" not in pin))],
        "progress": progress,
        "under": under,
    }
    start = context.pinned(pin).start
    context.switch(
        Frame(call=heap.put(call), step=start, values=values, counts={}, loop=None)
    )
    context.go(start)
    if context.workflow.brief.lines:
        context.state.briefed = {pin["name"]: 0} | context.state.briefed
    context.log("called", values={name: each["value"] for name, each in inputs.items()})


def finish(context: Context, outputs: Mapping[str, Binding]) -> None:
    keys = {name: each["value"] for name, each in outputs.items()}
    context.cursor.status, context.state.result = "finished", context.heap.put(keys)
    context.log("finished")


def succeed(context: Context, values: Mapping[str, Computed]) -> Work[None]:
    """Give the outputs to the caller, or end the run with them. `values` compute some."""
    outputs = {}
    for name, declared in context.workflow.outputs.items():
        is_set = name in context.bindings
        by_name = Expr(name, (name,)) if is_set else Constant(declared.default)
        computed = values.get(name, by_name)
        outputs[name] = yield from compute.compute(context, name, declared, computed)
    if (
        context.call["caller"] is None
    ):  # the run's last text is rendered when it is shown
        finish(context, outputs)
    else:
        yield from callers.succeed(context, last_text(context), outputs)


def last_text(context: Context, whole: bool = False) -> str:
    """Of the step that ends the call."""
    step = context.step
    why = context.feedback if step.ends_badly else ""
    return "\n\n".join(filter(None, [why, render(context, step.text, whole=whole)]))


def fail(context: Context, text: str, whole_text: str) -> None:
    """Fail this call, and each caller that has no route for a failure."""
    if _undoes_first(context, text, whole_text):
        return
    if context.caller is not None:
        context.say(text)
    while context.caller is not None:
        text = f"The call of `{context.call['workflow']['name']}` failed."
        if callers.recover(context, whole_text):
            return
        if _undoes_first(context, text, whole_text):
            return
    context.fail(text, whole_text)


def _undoes_first(context: Context, text: str, whole_text: str) -> bool:
    if context.cursor.undos is None:
        return False
    return undo.begin(
        context, context.call["id"], ["fail", text, context.heap.put(whole_text)]
    )
