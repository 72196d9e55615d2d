"""Leaving a call, with outputs or with a failure."""

from collections.abc import Mapping

from ..model.expressions import Computed, Constant, Expr
from . import stack, tolerated
from .callers import caller_in
from .computing import compute
from .context import Context
from .effects import Work
from .render import render
from .state import Frame


def succeed(context: Context, values: Mapping[str, Computed]) -> Work[None]:
    """Give the outputs to the caller, or end the run with them. `values` compute some."""
    left, outputs = context.call, {}
    for name, declared in context.workflow.outputs.items():
        is_set = name in context.bindings
        by_name = Expr(name, (name,)) if is_set else Constant(declared.default)
        computed = values.get(name, by_name)
        outputs[name] = yield from compute(context, name, declared, computed)
    if left["caller"] is None:  # the run's last text is rendered when it is shown
        stack.finish(context, outputs)
        return
    text = last_text(context)
    frame: Frame = context.heap.get(left["caller"])
    caller = None if left["under"] else caller_in(context, frame)
    kept = (yield from caller.keep(context, frame, outputs)) if caller else {}
    context.say(text)
    _pop(context, frame, succeeded=True)
    if caller:
        caller.succeed(context, kept, left["id"])


def last_text(context: Context, whole: bool = False) -> str:
    """Of the step that ends the call."""
    step = context.step
    why = context.cursor.feedback if step.ends_badly else ""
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
    from .undoing import begin

    return begin(
        context, context.call["id"], ["fail", text, context.heap.put(whole_text)]
    )


def _pop(context: Context, caller: Frame, succeeded: bool) -> None:
    left, cursor = context.call, context.cursor
    context.log("returned", succeeded=succeeded, left=left["id"], counts=cursor.counts)
    if cursor.tolerated and not succeeded:
        tolerated.forget_call(context)
    context.go(caller["step"])
    context.switch(caller)
    cursor.entered = True
    if left["under"]:
        outcome = "finished" if succeeded else "failed"
        name = left["workflow"]["name"]
        cursor.feedback = f"`{name}` has {outcome}. Back to this step."
        cursor.shown_before = True
        context.wait()
