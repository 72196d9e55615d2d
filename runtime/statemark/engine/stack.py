"""The call stack: entering a workflow, and ending the run at its foot."""

from collections.abc import Mapping

from .context import Context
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
        "stack": [*stack, (pin["name"], repeats + 1)],
        "progress": progress,
        "under": under,
    }
    start = context.load(context.module(pin)).start
    context.switch(
        Frame(call=heap.put(call), step=start, values=values, counts={}, loop=None)
    )
    context.go(start)
    if context.workflow.brief.lines:
        context.state.briefed = {pin["name"]: 0} | context.state.briefed
    context.log("called", values={name: each["value"] for name, each in inputs.items()})


def has_room(context: Context) -> bool:
    depth = sum(repeats for _, repeats in context.call["stack"])
    return depth < context.state.max_depth


def finish(context: Context, outputs: Mapping[str, Binding]) -> None:
    keys = {name: each["value"] for name, each in outputs.items()}
    context.cursor.status, context.state.result = "finished", context.heap.put(keys)
    context.log("finished")
