"""The call stack: entering a workflow, and leaving it with outputs or a failure."""

from collections.abc import Mapping
from typing import Any

from ..errors import Refused
from ..fitting import misfits, saved_type
from ..parts import Call, Constant, Expr, Finish, Workflow
from ..values import complete
from .arrival import admit, carried, compute, is_same, pins_of
from .context import Context, ExpressionError
from .effects import Work
from .render import render
from .state import Activation, Binding, Frame, Pin


def push(
    context: Context, pin: Pin, inputs: Mapping[str, Binding], under: bool = False
) -> None:
    state, heap = context.state, context.heap
    stack = list(context.call["stack"]) if state.call else []
    repeats = stack.pop()[1] if stack and stack[-1][0] == pin["name"] else 0
    progress = context.call["progress"] if state.call else ""
    if state.loop:
        progress = f"{state.loop['index'] + 1}/{state.loop['count']}"
    values = heap.put(inputs)
    call: Activation = {
        "id": state.clock,
        "workflow": pin,
        "inputs": values,
        "caller": heap.put(state.frame()) if state.call else None,
        "stack": [*stack, (pin["name"], repeats + 1)],
        "progress": progress,
        "under": under,
    }
    start = context.load(context.module(pin)).start
    context.switch(
        {
            "call": heap.put(call),
            "step": start,
            "values": values,
            "counts": {},
            "loop": None,
        }
    )
    context.go(start)
    context.log("called", values={name: each["value"] for name, each in inputs.items()})


def has_room(context: Context) -> bool:
    return (
        sum(repeats for _, repeats in context.call["stack"]) < context.state.max_depth
    )


def run_call(context: Context, step: Call) -> Work[None]:
    """Enter the callee. A `for_each` comes back here after each item."""
    state = context.state
    if step.for_each:
        _list_items(context, step)
    if state.loop and state.loop["index"] >= state.loop["count"]:
        _end_loop(context, step)
    elif not has_room(context):
        message = f"The call stack has reached its limit of {state.max_depth:,} calls."
        context.halt(reason="limit", message=message, check="depth")
    else:
        pin = _callee(context, step)
        inputs = yield from _arguments(context, step, context.load(context.module(pin)))
        push(context, pin, inputs)


def _list_items(context: Context, step: Call) -> None:
    """Begin the loop. If a person corrects its list midway, it keeps its place."""
    state, loop = context.state, context.state.loop
    if loop and not any(
        context.bindings.get(name, {}).get("clock", 0) >= loop["visit"]
        for name in _loop_reads(step)
    ):
        return
    (source,) = step.for_each.values()
    items = context.evaluate(source)
    if not isinstance(items, list):
        raise ExpressionError(
            f"`for_each` needs a list, but got {type(items).__name__}."
        )
    state.loop = {
        "items": context.heap.put(items),
        "count": len(items),
        "index": loop["index"] if loop else 0,
        "results": loop["results"] if loop else None,
        "visit": loop["visit"] if loop else state.clock,
    }


def _loop_reads(step: Call) -> tuple[str, ...]:
    (source,) = step.for_each.values()
    return source.reads if isinstance(source, Expr) else ()


def _callee(context: Context, step: Call) -> Pin:
    if step.workflow is not None:
        return {
            "name": step.workflow,
            "file": "",
            "program": context.call["workflow"]["program"],
        }
    name = step.workflow_from or ""
    chosen, pins = context.evaluate(Expr(name, (name,))), pins_of(context, (name,))
    if not isinstance(chosen, str) or chosen not in pins:
        raise ExpressionError(f'`{name}` is not declared with the type "workflow".')
    # A value that was copied or passed in has not been held against this call yet.
    callee = context.load(context.module(pins[chosen]))
    if problems := [misfit.message for misfit in misfits(step, callee)]:
        raise ExpressionError(" ".join(problems))
    return pins[chosen]


def _arguments(
    context: Context, step: Call, callee: Workflow
) -> Work[dict[str, Binding]]:
    inputs = {}
    try:
        sources = complete(
            callee.inputs, {**step.values, **step.for_each}, f"`{callee.name}`"
        )
        for name, source in sources.items():
            declared = callee.inputs[name]
            if name in step.values:
                inputs[name] = yield from compute(
                    context, name, declared, source, callee
                )
                continue
            value, pins = source, {}
            if name in step.for_each:
                value = _present_item(context)
                pins = pins_of(context, _loop_reads(step))
            inputs[name] = yield from admit(
                context, name, declared, value, pins, callee
            )
    except Refused as refusal:
        raise ExpressionError(
            f"The inputs of `{callee.name}` don't fit. {refusal}"
        ) from None
    return inputs


def _present_item(context: Context) -> Any:
    loop = context.state.loop
    assert loop is not None
    return context.heap.get(loop["items"])[loop["index"]]


def run_finish(context: Context, step: Finish) -> Work[None]:
    if step.outcome == "failed":
        fail(
            context, render(context, step.text), render(context, step.text, whole=True)
        )
        return
    outputs = {}
    for name, declared in context.workflow.outputs.items():
        by_name = (
            Expr(name, (name,))
            if name in context.bindings
            else Constant(declared.default)
        )
        outputs[name] = yield from compute(
            context, name, declared, step.values.get(name, by_name)
        )
    if context.call["caller"] is None:
        context.state.status = "finished"
        context.state.result = context.heap.put(
            {name: each["value"] for name, each in outputs.items()}
        )
        context.log("finished")
        return

    caller: Frame = context.heap.get(context.call["caller"])
    saved = (
        {} if context.call["under"] else (yield from _saved(context, caller, outputs))
    )
    context.say(render(context, step.text))
    visit = context.call["id"]
    call = _pop(context, succeeded=True)
    if call is None:
        return
    if context.state.loop:
        _next_item(context, {"saved": saved})
    else:
        context.bind(saved, call.goto_on_success, visit)
        context.go(call.goto_on_success)


def _saved(
    context: Context, caller: Frame, outputs: dict[str, Binding]
) -> Work[dict[str, Binding]]:
    """The outputs that the caller keeps. They are checked before the callee is left."""
    into = context.workflow_of(caller)
    call = into.steps[caller["step"]]
    assert isinstance(call, Call)
    saved = {}
    for name, output in call.save.items():
        if output not in outputs:
            raise ExpressionError(
                f"`{call.id}` saves `{output}`, which is no output of this workflow."
            )
        binding, wanted = outputs[output], saved_type(call, name)
        if is_same(context.workflow.outputs[output], wanted):
            saved[name] = carried(binding)
            continue
        try:
            value = context.heap.get(binding["value"])
            saved[name] = yield from admit(
                context, name, wanted, value, binding.get("pins", {}), into
            )
        except Refused as refusal:
            raise ExpressionError(
                f"`{call.id}` can't save `{output}`. {refusal}"
            ) from None
    return saved


def fail(context: Context, text: str, whole_text: str) -> None:
    """Fail this call, and each caller that has no route for a failure."""
    state = context.state
    if context.call["caller"] is not None:
        context.say(text)
    while context.call["caller"] is not None:
        visit, callee = context.call["id"], context.workflow.name
        call = _pop(context, succeeded=False)
        if call is None:
            return
        error = context.heap.put(whole_text)
        if state.loop and call.save_failed_to:
            _next_item(context, {"failed": _present_item(context), "error": error})
            return
        if call.goto_on_failure is not None:
            saved: dict[str, Binding] = (
                {call.save_error_to: {"value": error}} if call.save_error_to else {}
            )
            context.bind(
                saved,
                call.goto_on_failure,
                state.loop["visit"] if state.loop else visit,
            )
            context.go(call.goto_on_failure)
            return
        text = f"The call of `{callee}` failed."
    state.status, state.stop, state.result = "failed", None, context.heap.put(text)
    context.log("failed")


def _pop(context: Context, succeeded: bool) -> Call | None:
    """Return to the caller. Gives its `call` step, or None if it waits for an answer."""
    left = context.call
    assert left["caller"] is not None
    context.log(
        "returned", succeeded=succeeded, left=left["id"], counts=context.state.counts
    )
    caller: Frame = context.heap.get(left["caller"])
    context.go(caller["step"])
    context.switch(caller)
    context.state.entered = True
    if left["under"]:
        outcome = "finished" if succeeded else "failed"
        context.state.feedback = (
            f"`{left['workflow']['name']}` has {outcome}. Back to this step."
        )
        context.state.shown_before = True
        context.wait()
        return None
    assert isinstance(context.step, Call)
    return context.step


def _next_item(context: Context, result: dict[str, Any]) -> None:
    loop = context.state.loop
    assert loop is not None
    results = context.heap.put([result, loop["results"]])
    context.state.loop = loop | {"index": loop["index"] + 1, "results": results}


def _end_loop(context: Context, step: Call) -> None:
    heap, loop = context.heap, context.state.loop
    assert loop is not None
    results = context.unlink(loop["results"])
    failures = [result for result in results if "failed" in result]
    values: dict[str, Binding] = {}
    for name in step.save:
        each = [result["saved"][name] for result in results if "saved" in result]
        values[name] = {"value": heap.put([heap.get(one["value"]) for one in each])}
        if pins := {
            text: pin for one in each for text, pin in one.get("pins", {}).items()
        }:
            values[name]["pins"] = pins
    if step.save_failed_to:
        values[step.save_failed_to] = {
            "value": heap.put([each["failed"] for each in failures])
        }
        if pins := pins_of(context, _loop_reads(step)):
            values[step.save_failed_to]["pins"] = pins
        if step.save_error_to:
            last = failures[-1]["error"] if failures else heap.put("")
            values[step.save_error_to] = {"value": last}
    context.bind(values, step.goto_on_success, loop["visit"])
    context.go(step.goto_on_success)
