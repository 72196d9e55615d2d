"""The call stack: entering a workflow, and leaving it with outputs or with a failure."""

from collections.abc import Mapping

from ..model.expressions import Computed, Constant, Expr
from . import failures, undo
from .context import Context
from .effects import Work
from .render import render
from .state import Activation, Binding, Frame, Pin
from .step import caller_in
from .values import compute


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


def has_room(context: Context) -> bool:
    depth = sum(repeats for _, repeats in context.call["stack"])
    return depth < context.state.max_depth


def finish(context: Context, outputs: Mapping[str, Binding]) -> None:
    keys = {name: each["value"] for name, each in outputs.items()}
    context.cursor.status, context.state.result = "finished", context.heap.put(keys)
    context.log("finished")


def succeed(context: Context, values: Mapping[str, Computed]) -> Work[None]:
    """Give the outputs to the caller, or end the run with them. `values` compute some."""
    left, outputs = context.call, {}
    for name, declared in context.workflow.outputs.items():
        is_set = name in context.bindings
        by_name = Expr(name, (name,)) if is_set else Constant(declared.default)
        computed = values.get(name, by_name)
        outputs[name] = yield from compute(context, name, declared, computed)
    if left["caller"] is None:  # the run's last text is rendered when it is shown
        finish(context, outputs)
        return
    text = last_text(context)
    frame: Frame = context.heap.get(left["caller"])
    caller = None if left["under"] else caller_in(context, frame)
    kept = (yield from caller.keep(context, frame, outputs)) if caller else {}
    give_back(context, text, kept)


def give_back(context: Context, text: str, kept: dict[str, Binding]) -> None:
    """Leave the call as a success, with the outputs that its caller saves."""
    left = context.call
    frame: Frame = context.heap.get(left["caller"] or "")
    context.say(text)
    _pop(context, frame, succeeded=True)
    if not left["under"]:
        caller_in(context, frame).succeed(context, kept, left["id"])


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
    while (key := context.caller) is not None:
        left, frame = context.call, context.heap.get(key)
        _pop(context, frame, succeeded=False)
        if left["under"] or caller_in(context, frame).recover(
            context, whole_text, left["id"]
        ):
            return
        text = f"The call of `{left['workflow']['name']}` failed."
        if _undoes_first(context, text, whole_text):
            return
    context.fail(text, whole_text)


def abandon(context: Context, text: str) -> None:
    """Fail every call of a branch, whatever routes they have for that."""
    while (key := context.caller) is not None:
        _pop(context, context.heap.get(key), succeeded=False)
    context.fail(text, text)


def _undoes_first(context: Context, text: str, whole_text: str) -> bool:
    if context.cursor.undos is None:
        return False
    return undo.begin(
        context, context.call["id"], ["fail", text, context.heap.put(whole_text)]
    )


def _pop(context: Context, caller: Frame, succeeded: bool) -> None:
    left, cursor = context.call, context.cursor
    context.log("returned", succeeded=succeeded, left=left["id"], counts=cursor.counts)
    if cursor.tolerated and not succeeded:
        failures.forget_call(context)
    context.go(caller["step"])
    context.switch(caller)
    cursor.entered = True
    if left["under"]:
        outcome = "finished" if succeeded else "failed"
        name = left["workflow"]["name"]
        cursor.feedback = f"`{name}` has {outcome}. Back to this step."
        cursor.shown_before = True
        context.wait()
