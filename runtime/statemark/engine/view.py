"""Where a run stands, as the JSON that every front end shows."""

from collections.abc import Callable, Mapping
from typing import Any

from ..errors import Refused, did_you_mean, listing
from ..model.types import Type, declaration, field_of
from ..model.workflow import Step
from . import briefs, lookups, stops
from .context import Context
from .effects import Query
from .heap import Heap, length
from .render import answer_command, text_of
from .state import Event


def brief_of(context: Context, first_showing: bool, **how: Any) -> str:
    """The standing instructions that are due to be shown. `how` goes to `render`."""
    has_any = context.state.briefed or context.workflow.brief.lines
    return briefs.due(context, first_showing, **how) if has_any else ""


def stop_choices(context: Context) -> dict[str, Mapping[str, Type]]:
    """What a person may answer, each with the values that usually go with it."""
    stop = context.cursor.stop
    assert stop is not None
    if stop["reason"] in ("error", "limit") and not context.cursor.undoing:
        return {"retry": {}, "fail": {}, "abort": {}}
    return stops.choices(context, stop)


def choices_of(context: Context) -> list[dict[str, Any]]:
    step = context.step
    if context.cursor.status == "needs_person":
        verb, choices = "resolve", stop_choices(context)
    elif context.cursor.status == "waiting":
        verb, choices = "next", step.named_choices()
    else:
        return []
    stop = context.cursor.stop
    targets = step.choice_names if not stop or stop["reason"] == "question" else {}
    return [
        {
            "name": name,
            "target": targets.get(name, name),
            "command": answer_command(context, verb, name, outputs),
            "outputs": {key: declaration(each) for key, each in outputs.items()},
        }
        for name, outputs in choices.items()
    ]


def outputs_of(context: Context) -> dict[str, Any]:
    cursor = context.cursor
    if cursor.status != "finished" or context.state.result is None:
        return {}
    return {
        name: context.heap.get(key)
        for name, key in context.heap.get(context.state.result).items()
    }


def stop_of(context: Context) -> dict[str, Any] | None:
    stop = context.cursor.stop
    public = ("reason", "message", "value", "set_by", "lag")
    return None if stop is None else {key: stop.get(key) for key in public}


def event_of(context: Context) -> dict[str, Any] | None:
    """The event that the cursor sleeps for."""
    step = context.step
    if not (step.awaited_event and context.cursor.status == "sleeping"):
        return None
    outputs = {name: declaration(each) for name, each in step.outputs.items()}
    return {"name": step.awaited_event, "outputs": outputs}


def agent_of(step: Step) -> dict[str, Any]:
    return {
        "model": step.model,
        "tools": None if step.tools is None else list(step.tools),
        "timeout": step.agent_timeout,
        "effort": step.effort,
        "role": step.role,
        "session": step.session,
    }


def place_of(context: Context, first_showing: bool) -> dict[str, Any]:
    """An entry of `open`."""
    origin, step = context.cursor.branch or {}, context.step
    is_for_agent = context.cursor.status == "waiting" and not step.is_function
    return {
        "ticket": context.ticket,
        "status": context.cursor.status,
        "branch": origin.get("label"),
        "workflow": context.workflow.name,
        "step": context.cursor.step,
        "text": text_of(context, first_showing),
        "choices": choices_of(context),
        "function": context.step.awaited_function(context),
        "agent": agent_of(step) if is_for_agent else None,
        "cwd": context.cwd,
    }


def view(context: Context, status: str, first_showing: bool) -> dict[str, Any]:
    """For a forked run, see `fork_view`."""
    place = place_of(context, first_showing)
    return {
        "run": context.options.run or None,
        "workflow": context.workflow.name,
        "stack": [
            name for name, repeats in context.call["stack"] for _ in range(repeats)
        ],
        "status": status,
        "step": context.cursor.step,
        "title": context.step.title,
        "progress": context.call["progress"] or None,
        "ticket": context.ticket,
        "brief": brief_of(context, first_showing),
        **{key: place[key] for key in ("text", "choices", "function", "agent", "cwd")},
        "root": context.options.root,
        "git_branch": (context.root.cursor.worktree or {}).get("git_branch"),
        "messages": context.messages,
        "failures": context.failures,
        "outputs": outputs_of(context),
        "stop": stop_of(context),
        "wake_at": None if context.state.parked else context.wake_at,
        "event": event_of(context),
        "park_reason": (context.state.parked and context.state.park_reason) or None,
        "open": [place] if context.ticket else [],
    }


def whole_value(
    context: Context, name: str, field: str | None, fetch: Callable[[Query], Any]
) -> Any:
    key, declared = find_value(context, name)
    value = context.heap.get(key)
    if declared.kind == "ref":
        value = fetch(context.in_cwd(lookups.FetchRecord(name, declared.fetch, value)))
    return value if field is None else field_of(name, value, field)


def find_value(context: Context, name: str) -> tuple[str, Type]:
    """The value of that name in the innermost call that has one."""
    known: dict[str, None] = {}
    for frame in context.frames():
        bindings = context.bindings_of(frame)
        if name in bindings:
            return bindings[name]["value"], context.workflow_of(frame).types[name]
        known |= dict.fromkeys(bindings)
    if context.cursor.status == "finished" and name in context.workflow.outputs:
        return (
            context.heap.get(context.state.result or "")[name],
            context.workflow.outputs[name],
        )
    hint = did_you_mean(name, known) or f" It has: {listing(known)}."
    raise Refused("unknown-value", f"This run has no value `{name}`.{hint}")


_BOOKKEEPING = ("frame", "counts", "left", "call")
_SHORT, _SHOWN = 200, 60


def public(event: Event, heap: Heap) -> Event:
    """The event without the engine's bookkeeping, and with its short values spelt out."""
    shown = event.copy()
    for key in _BOOKKEEPING:
        shown.pop(key, None)
    if "values" in shown:
        shown["values"] = {
            name: short_value(heap, key) for name, key in shown["values"].items()
        }
    return shown


def short_value(heap: Heap, key: str) -> Any:
    if length(key) <= _SHORT:
        return heap.get(key)
    return cut(heap.ends(key, _SHOWN)[0], key)


def cut(beginning: str, key: str) -> str:
    return f"{beginning[:_SHOWN]}… ({length(key):,} characters)"
