"""Rendering a step's text: filling in its values and the commands that answer it."""

import os
import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any, assert_never

from ..model.text import (
    Absolute,
    EndIf,
    Fetch,
    Goto,
    Hole,
    If,
    Text,
    Value,
    Var,
    Workflows,
)
from ..model.types import Type, as_text
from . import failures, guards, live_text
from .context import Context
from .effects import Query
from .heap import LongText, ends, length

_ESCAPE_CODES = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])?"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)
_INVISIBLE = r"[\u200b\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]"
_COLOUR = r"\x1b\[[0-9;]*[mK]"


def printable(text: str) -> str:
    """The text without what a terminal would act on."""
    return _ESCAPE_CODES.sub("", text)


def spelt_out(text: str) -> str:
    """For a person who vouches for the text: nothing in it is hidden but colours."""

    def spell(code: re.Match[str]) -> str:
        return "" if re.fullmatch(_COLOUR, code[0]) else repr(code[0])[1:-1]

    return re.sub(
        _INVISIBLE, spell, _ESCAPE_CODES.sub(spell, text.replace("\r\n", "\n"))
    )


def placeholder(name: str) -> str:
    return name.upper()


def answer_command(
    context: Context, verb: str, choice: str, outputs: Mapping[str, Type]
) -> str:
    if not context.options.run:
        arguments = [repr(choice), *(f"{name}=…" for name in outputs)]
        return f"{_in_python(context)}.{verb}({', '.join(arguments)})"
    values = [f"{name}={placeholder(name)}" for name in outputs]
    words = _as_arguments(choice, *values)
    return shlex.join(
        [*context.options.program, verb, context.ticket or "TICKET", *words]
    )


def _in_python(context: Context) -> str:
    return f"run.at({context.ticket!r})" if context.path else "run"


def _as_arguments(*words: str) -> list[str]:
    """An id may start with a hyphen, and must not be taken for an option."""
    return ["--", *words] if any(word[:1] == "-" for word in words) else [*words]


def get_command(context: Context, name: str, field: str | None = None) -> str:
    if not context.options.run:
        return f"{_in_python(context)}.get({name!r}" + (
            f", field={field!r})" if field else ")"
        )
    place = (context.path and context.ticket) or context.options.run
    option = ["--field", field] if field else []
    words = [*option, "--", name] if name[:1] == "-" else [name, *option]
    return shlex.join([*context.options.program, "get", place, *words])


def render(
    context: Context,
    text: Text,
    *,
    whole: bool = False,
    reword: Callable[[Goto | Fetch], str] | None = None,
    quote: Callable[[str], str] = str,
) -> str:
    """`whole` lifts the budget. `reword` replaces the commands, for a reader with no shell.

    Each value goes through `quote`.
    """
    values: dict[str, str] = {}
    if text.is_live():
        text, values = live_text.resolved(context, text)
    if reword and context.step.waits_for == "person":
        text = live_text.without_echoes(text)
    share = None if whole else _share(context, text, values)

    def fill(hole: Hole) -> str:
        match hole:
            case Goto() | Fetch() if reword:
                return reword(hole)
            case Goto(target):
                step = context.step
                verb = "resolve" if step.waits_for == "person" else "next"
                return answer_command(context, verb, hole.word, step.choices[target])
            case Fetch(name, field):
                return get_command(context, name, field)
            case Var(name, _, default) if name not in context.bindings:
                return "" if default is None else printable(as_text(default))
            case Var(name):
                return shown(context, name, share, has_shell=reword is None)
            case Value(expr):
                whole = (
                    get_command(context, expr.reads[0])
                    if expr.reads and not reword
                    else ""
                )
                return _cut(
                    context, values[expr.source], len(values[expr.source]), share, whole
                )
            case If() | EndIf():
                return ""
            case Absolute(in_run_dir=True):
                return context.run_dir
            case Absolute(path):
                return os.path.normpath(os.path.join(context.cwd, path))
            case Workflows(tag):
                return printable(live_text.tagged(context, tag))
        assert_never(hole)

    return filled(
        text, lambda e: quote(fill(e)) if isinstance(e, Var | Value) else fill(e)
    )


def text_of(context: Context, first_showing: bool, **how: Any) -> str:
    """The text of the step that the run waits or ended at. `how` goes to `render`."""
    text = _step_text(context, first_showing, **how)
    return live_text.with_worktree(context, text) if context.cursor.worktree else text


def _step_text(context: Context, first_showing: bool, **how: Any) -> str:
    cursor, step = context.cursor, context.step
    if cursor.status == "failed" and context.state.result is not None:
        return str(context.heap.get(context.state.result))
    if cursor.stop and cursor.stop["reason"] != "question":
        notes = (spelt_out(each["note"]) for each in context.notes)
        return "\n\n".join([*notes, cursor.stop["message"]])
    if function := context.step.awaited_function(context):
        return f"It waits for the application's function `{function}`, which `run` or `arun` calls."
    if cursor.status in ("running", "aborted") or not (step.waits_for or step.ends):
        return ""
    feedback = (spelt_out if cursor.stop else printable)(context.feedback)
    parts = guards.cautions(context, first_showing) if step.irreversible else []
    parts += [feedback, render(context, step.text, **how)]
    if cursor.stop:
        printed = [each["output"] for each in context.failures]
        parts.insert(0, printable(failures.listed(context, "\n".join(parts + printed))))
    return "\n\n".join(filter(None, [*parts, step.afterword]))


def _share(context: Context, text: Text, values: Mapping[str, str]) -> int:
    """The most characters that one value may take. Short ones leave more for long ones."""
    bindings = context.bindings
    names = [piece.name for piece in text if isinstance(piece, Var)]
    sizes = [length(bindings[name]["value"]) for name in names if name in bindings]
    sizes = sorted([*sizes, *map(len, values.values())])
    left = most = context.workflow.max_shown or context.options.max_shown
    for index, size in enumerate(sizes):
        if size * (len(sizes) - index) > left:
            return left // (len(sizes) - index)
        left -= size
    return most


def shown(
    context: Context, name: str, limit: int | None, has_shell: bool = True
) -> str:
    key = context.bindings[name]["value"]
    whole = get_command(context, name) if has_shell else ""
    text = _cut(context, context.heap.entry(key), length(key), limit, whole)
    source = context.workflow.types[name].of
    if source is not None:
        text += f" [a summary; its source: {get_command(context, source) if has_shell else source}]"
    return text


def _cut(
    context: Context, text: str | LongText, size: int, limit: int | None, command: str
) -> str:
    """The text or, past the limit, its two ends and the command that gives the rest."""
    clean = spelt_out if context.cursor.status == "needs_person" else printable
    if limit is None or size <= limit:
        return clean(text if isinstance(text, str) else "".join(text.chunks()))
    note = f"characters left out{command and f'; for all of it: {command}'} …]\n"
    kept = max(limit - len(note) - 20, 0) // 2
    head, tail = map(clean, ends(text, kept))
    return f"{head}\n[… {size - 2 * kept:,} {note}{tail}"


_HOLE = "\0"
_OPENING = re.compile(r"((?:[ \t>]|[-+*] |\d+[.)] )*)(`{3,}(?!.*`)|~{3,})")


def filled(text: Text, filling: Callable[[Hole], str]) -> str:
    """A fence grows as long as its content needs."""
    rest = iter([filling(each) for each in text if not isinstance(each, str)])
    template = "".join(
        each.replace(_HOLE, "") if isinstance(each, str) else _HOLE for each in text
    )
    lines: list[str] = []
    opened_at, margin, fence = 0, "", ""

    def fill(line: str) -> str:
        # Without the margin, a second line would end the list item or the quote.
        return re.sub(_HOLE, lambda _: next(rest).replace("\n", "\n" + margin), line)

    for line in template.split("\n"):
        bare = line.lstrip(" \t>").rstrip()
        if fence and bare.startswith(fence) and not bare.strip(fence[0]):
            inside = "\n".join(lines[opened_at + 1 :])
            runs = re.findall(rf"(?m)^[ \t>]*({fence}+)[ \t]*$", inside)
            longer = max(runs, key=len) + fence[0] if runs else fence
            lines[opened_at] = lines[opened_at].replace(fence, longer, 1)
            line, margin, fence = line.replace(bare, max(bare, longer)), "", ""
        elif not fence and (opening := _OPENING.match(line)):
            opened_at, fence = len(lines), opening[2]
            margin = re.sub(r"[^\t>]", " ", opening[1])
        lines.append(fill(line))
    return "\n".join(lines)


def in_words(records: Mapping[str, Any], hole: Goto | Fetch) -> str:
    if isinstance(hole, Goto):
        return f'answer "{hole.word}"'
    return printable(live_text.record_text(records, hole)).strip()


def prompt_of(
    context: Context, first_showing: bool, fetch: Callable[[Query], Any]
) -> str:
    """What `text_of` gives, reworded. Only a record that it shows is fetched."""
    records: dict[str, Any] = {}

    def reword(hole: Goto | Fetch) -> str:
        if isinstance(hole, Goto) and context.step.waits_for == "person":
            return hole.word  # a person picks it from `choices`, and types no answer
        if isinstance(hole, Fetch) and hole.name not in records:
            for query in live_text.fetches(context, [hole]):
                records[query.name] = fetch(context.in_cwd(query))
        return in_words(records, hole)

    cursor, step = context.cursor, context.step
    text = text_of(context, first_showing, reword=reword)
    # A failed end stored its text with commands, unless a person failed the run at that very step.
    if cursor.status == "failed" and step.ends_badly and cursor.barrier < cursor.clock:
        parts = [context.feedback, render(context, step.text, reword=reword)]
        return "\n\n".join(filter(None, parts))
    return text
