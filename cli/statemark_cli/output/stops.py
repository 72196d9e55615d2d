"""Format what a person is told about a run that has stopped for them."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from statemark import Fetch, Goto
from statemark.engine import blame
from statemark.engine.context import Context
from statemark.engine.heap import Heap, Key
from statemark.engine.render import get_command, shown, text_of
from statemark.engine.view import brief_of
from statemark.run import AnyRun

from .runs import as_own_step, framed_brief, heading
from .terminal import print_table
from .times import moment, span

# Names the person who gave a value, by its workflow, its name and its key.
Giver = Callable[[Heap, str, str, Key], str | None]

_MEANINGS = {
    "correct": "give the right value, and go on from the step that set it",
    "override": "waive this one check; the others still run",
    "done": "it took effect: go on as if it had succeeded",
    "fail": "fail this workflow; its caller goes on as for any failure",
    "abort": "end the whole run",
}
_RETRY_MEANINGS = {
    "outcome-unknown": "it did not take effect: run it again",
    "limit": "grant the allowance afresh",
    "error": "evaluate again, with any values that you change",
}

_UNDO_MEANINGS = {
    "retry": "run this undo again",
    "done": "it is undone: go on with the rest",
    "abort": "end the run, and list what is not undone",
}


def briefing(run: AnyRun, context: Context, giver: Giver) -> str:
    stop = run.stop or {}
    title = {
        "question": "",
        "rejected": "The gate said no:",
        "retries-used": "The gate's retries are used up:",
    }
    how: dict[str, Any] = {"whole": True, "reword": partial(by_name, context)}
    is_question = stop["reason"] == "question"
    parts = [
        framed_brief(brief_of(context, False, **how)) if is_question else "",
        heading(as_own_step(run.to_json())),
        title.get(stop["reason"], f"Stopped ({stop['reason']}):"),
    ]
    parts.append(text_of(context, first_showing=True, **how))
    values = []
    for name in context.bindings:
        text = shown(context, name, None).rstrip("\n")
        text = "\n      ".join(["", *text.split("\n")]) if "\n" in text else f" {text}"
        values.append(
            f"{'→' if name == stop['value'] else ' '} {name} ({origin_of(context, name, giver)}):{text}"
        )
    parts.append("\n".join(["Values:", *values]) if values else "")
    if context.wake_at:
        parts.append(f"The deadline for your answer: {moment(context.wake_at)}.")
    if not is_question:  # a question's text gives its own choices
        meanings = meanings_of_choices(context)
        lines = [f"  {each:9} {meanings[each]}" for each in run.choices]
        parts.append("\n".join(["Choices:", *lines]))
    return "\n\n".join(filter(None, parts)) + "\n"


def meanings_of_choices(context: Context) -> dict[str, str]:
    """Say what each choice does, at a stop that is no question."""
    meanings = _MEANINGS | {"retry": _retry_meaning(context)}
    if context.path and context.caller is None:
        meanings["fail"] = "fail this branch; the others go on"
    return meanings | (_UNDO_MEANINGS if context.cursor.undoing else {})


def framed_file(path: str, text: str, remark: str) -> str:
    """Put a margin before each line, so that no file can pass for statemark's own words."""
    lines = [f"┌ {path!r}  {remark}".rstrip()]
    return "\n".join([*lines, *(f"│ {line}" for line in text.splitlines()), "└"])


def print_inbox(stops: list[dict[str, Any]], root: str) -> None:
    has_roots = any(stop["root"] != root for stop in stops)
    rows = [
        (
            stop["ticket"],
            span(max(time.time() - stop["since"], 0)),
            *(stop[name] for name in ("workflow", "title", "reason")),
            *["." if stop["root"] == root else stop["root"]] * has_roots,
        )
        for stop in stops
    ]
    headers = ("ticket", "waiting for", "workflow", "step", "reason")
    print_table((*headers, *["root"] * has_roots), rows)


def _retry_meaning(context: Context) -> str:
    stop = context.cursor.stop
    assert stop is not None
    if "suspects" not in stop:
        return _RETRY_MEANINGS.get(stop["reason"], "run the step all the same")
    origin = blame.latest(context, stop["suspects"])
    if origin is None or blame.is_gone(context, origin):
        return "run this gate again"
    return f"do `{origin.binding['step']}` again, with your note on top"


def by_name(context: Context, hole: Goto | Fetch) -> str:
    """Word a choice for a person by its name, in place of an agent's command."""
    return (
        hole.word
        if isinstance(hole, Goto)
        else get_command(context, hole.name, hole.field)
    )


def origin_of(context: Context, name: str, giver: Giver) -> str:
    origin = blame.trace(context, name)
    binding = origin.binding
    by = giver(context.heap, origin.workflow, origin.name, binding["value"])
    if "step" not in binding:
        return f"an input, corrected by {by}" if by else "an input"
    steps = context.cursor.clock - binding["clock"]
    when = {0: "just now", 1: "1 step ago"}.get(steps, f"{steps} steps ago")
    where = "" if origin.workflow == context.workflow.name else f"{origin.workflow} › "
    verb = f"given by {by} for" if by else "set by"
    return f"{verb} {where}{binding['step']}, {when}"
