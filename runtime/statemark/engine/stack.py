"""The call stack: entering a workflow, and leaving it with outputs or a failure."""

from collections.abc import Mapping

from .context import Context
from .effects import Work
from .kind import caller_in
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


def succeed(context: Context, outputs: dict[str, Binding], text: str) -> Work[None]:
    """Give the outputs to the caller, or end the run with them."""
    left = context.call
    if left["caller"] is None:
        keys = {name: each["value"] for name, each in outputs.items()}
        context.cursor.status, context.state.result = "finished", context.heap.put(keys)
        context.log("finished")
        return
    frame: Frame = context.heap.get(left["caller"])
    caller = None if left["under"] else caller_in(context, frame)
    kept = (yield from caller.keep(context, frame, outputs)) if caller else {}
    context.say(text)
    _pop(context, frame, succeeded=True)
    if caller:
        caller.succeed(context, kept, left["id"])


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


def _undoes_first(context: Context, text: str, whole_text: str) -> bool:
    if context.cursor.undos is None:
        return False
    from .undoing import begin

    return begin(
        context, context.call["id"], ["fail", text, context.heap.put(whole_text)]
    )


def _pop(context: Context, caller: Frame, succeeded: bool) -> None:
    left, cursor = context.call, context.cursor
    context.log("returned", succeeded=succeeded, left=left["id"], counts=cursor.counts)
    context.go(caller["step"])
    context.switch(caller)
    cursor.entered = True
    if left["under"]:
        outcome = "finished" if succeeded else "failed"
        name = left["workflow"]["name"]
        cursor.feedback = f"`{name}` has {outcome}. Back to this step."
        cursor.shown_before = True
        context.wait()
