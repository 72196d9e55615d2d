"""Where a run stands, as the JSON that every front end shows."""

from textwrap import indent
from typing import Any

from ..errors import count
from ..parts import Finish, Waiting
from ..values import declaration
from .context import Context
from .render import answer_command, render

_MOST_FAILURES = 3
BEGUN = (
    "This step can't be undone and was shown before, so it may have begun."
    " Find out what has been done before you do anything."
)


def status_of(context: Context, is_driven: bool) -> str:
    """`is_driven` says whether a process is at work on the run or on its script."""
    state = context.state
    if state.parked:
        return "parked"
    return (
        "interrupted" if state.status == "running" and not is_driven else state.status
    )


def text_of(context: Context, first_showing: bool, **how: Any) -> str:
    """The text of the step that the run waits or ended at. `how` goes to `render`."""
    state, step = context.state, context.step
    if state.status == "failed" and state.result is not None:
        return str(context.heap.get(state.result))
    if state.stop and state.stop["reason"] != "question":
        return state.stop["message"]
    if state.status in ("running", "aborted") or not isinstance(step, Waiting | Finish):
        return ""
    begun = step.irreversible and (state.shown_before or not first_showing)
    parts = [BEGUN if begun else "", state.feedback, render(context, step.text, **how)]
    return "\n\n".join(filter(None, parts))


def failures_text(failures: list[dict[str, Any]]) -> str:
    """The last few that printed something. A silent one is most often a mere test."""
    told = [each for each in failures if each["output"]]
    parts = [
        f"`{each['step']}` "
        + ("timed out" if each["timed_out"] else f"failed with exit {each['code']}")
        + f". The end of its output:\n\n{indent(each['output'], '    ')}"
        for each in told[-_MOST_FAILURES:]
    ]
    if earlier := told[:-_MOST_FAILURES]:
        parts.insert(0, f"The log has {count(len(earlier), 'earlier failure')}.")
    return "\n\n".join(parts)


def choices_of(context: Context) -> list[dict[str, Any]]:
    step = context.step
    if context.state.status == "needs_person":
        from . import resolve

        verb, choices = "resolve", resolve.choices(context)
    elif context.state.status == "waiting" and isinstance(step, Waiting):
        verb, choices = "next", dict(step.choices)
    else:
        return []
    return [
        {
            "target": target,
            "command": answer_command(context, verb, target, outputs),
            "outputs": {name: declaration(each) for name, each in outputs.items()},
        }
        for target, outputs in choices.items()
    ]


def outputs_of(context: Context) -> dict[str, Any]:
    state = context.state
    if state.status != "finished" or state.result is None:
        return {}
    return {
        name: context.heap.get(key)
        for name, key in context.heap.get(state.result).items()
    }


def stop_of(context: Context) -> dict[str, Any] | None:
    stop = context.state.stop
    public = ("reason", "message", "value", "set_by", "lag")
    return None if stop is None else {key: stop.get(key) for key in public}


def view(context: Context, is_driven: bool, first_showing: bool) -> dict[str, Any]:
    return {
        "run": context.options.run or None,
        "workflow": context.workflow.name,
        "stack": [
            name for name, repeats in context.call["stack"] for _ in range(repeats)
        ],
        "status": status_of(context, is_driven),
        "step": context.state.step,
        "title": context.step.title,
        "progress": context.call["progress"] or None,
        "ticket": context.ticket,
        "text": text_of(context, first_showing),
        "choices": choices_of(context),
        "messages": context.messages,
        "failures": context.failures,
        "outputs": outputs_of(context),
        "stop": stop_of(context),
    }
