"""The parts of a text that are looked up or computed: expressions, records, folders and workflows."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from textwrap import indent
from typing import Any

from ..model.text import (
    Absolute,
    EndIf,
    Fetch,
    Goto,
    If,
    Piece,
    Text,
    Value,
)
from ..model.types import as_text, field_of
from .context import Context
from .effects import Work
from .lookups import FetchRecord, MakeRunDir
from .state import ENDED
from .values import ExpressionError, decide, evaluate


def prepare_text(context: Context) -> Work[None]:
    """Raise now what would go wrong in showing the step, while a person can still mend it."""
    if context.cursor.answer:  # it was shown, and its check is due
        return
    step = context.step
    kept = list(shown_pieces(context, step.text)) if step.shows_text else []
    for piece in kept:
        if isinstance(piece, Value):
            evaluate(context, piece.expr)
    if step.waits_for:
        _renew_brief(context)
    pieces = (*kept, *context.workflow.brief)
    if any(isinstance(each, Absolute) and each.in_run_dir for each in pieces):
        yield MakeRunDir(context.run_dir)


def _renew_brief(context: Context) -> None:
    """A brief whose values have changed is a new one, as for the next item of a `for_each`."""
    state, name = context.state, context.workflow.name
    read = (each for each in context.workflow.brief.reads() if each in context.bindings)
    values = [context.bindings[each]["value"] for each in read]
    if values != state.briefed_with.get(name, []):
        state.briefed_with = state.briefed_with | {name: values}
        state.briefed = state.briefed | {name: 0}


def without_echoes(text: Text) -> Text:
    """Shorten "approve → `approve`", which is how a named choice reads with no command."""
    pieces = text.pieces()
    for index, (before, hole) in enumerate(pairwise(text.pieces())):
        if isinstance(before, str) and isinstance(hole, Goto):
            echo = (
                rf"(?m)^([ >]*(?:[-+*]|\d+[.)]) +){re.escape(hole.word)} *(?:→|->) *`\Z"
            )
            pieces[index] = re.sub(echo, r"\1`", before)
    return Text(tuple(pieces))


def resolved(context: Context, text: Text) -> tuple[Text, dict[str, str]]:
    """The text whose conditions hold, and what each `value` in it comes to."""
    pieces: list[Piece] = []
    values = {}
    follows_block = False  # a list or a record has its lines to itself
    try:
        for piece in shown_pieces(context, text):
            if follows_block and not (isinstance(piece, str) and piece[:1] == "\n"):
                pieces.append("\n")
            follows_block = False
            if isinstance(piece, Value):
                value = evaluate(context, piece.expr)
                values[piece.expr.source] = for_a_reader(value)
                follows_block = isinstance(value, list | dict) and bool(value)
                if follows_block and _is_midline(pieces):
                    pieces.append("\n")
            pieces.append(piece)
    except ExpressionError as error:  # a migration may have brought in a new one
        pieces.append(f"[The rest can't be shown: {error}]")
    return Text(tuple(pieces)), values


def shown_pieces(context: Context, text: Text) -> Iterator[Piece]:
    holding = [True]
    for piece in text:
        if isinstance(piece, If):
            holding.append(holding[-1] and decide(context, piece.expr))
        elif isinstance(piece, EndIf):
            holding.pop()
        elif holding[-1]:
            yield piece


def fetches(context: Context, holes: Iterable[Fetch]) -> Iterator[FetchRecord]:
    """For the records that go in the place of these commands."""
    names = dict.fromkeys(each.name for each in holes)
    for name, value in context.read(list(names)).items():
        yield FetchRecord(name, context.workflow.types[name].fetch, value)


def record_text(records: Mapping[str, Any], hole: Fetch) -> str:
    if hole.name not in records:
        return ""
    record = records[hole.name]
    if hole.field is not None:
        record = field_of(hole.name, record, hole.field)
    return as_text(record)


def with_worktree(context: Context, text: str) -> str:
    """A step's text, with the place of its files."""
    status, own = context.cursor.status, context.cursor.worktree or {}
    if status not in (*ENDED, "waiting", "needs_person"):
        return text
    if status == "waiting" and not context.step.is_function:
        where = f"Work in the git worktree {context.cwd}. Read, edit and run commands there, and nowhere else."
        return f"{where}\n\n{text}"
    where = f"Its files are in {context.cwd}."
    if problem := own.get("problem"):
        where = f"Not all of its work is on the git branch {own['git_branch']}. {problem}\n{where}"
    elif "git_branch" in own and not context.is_open:
        where = f"Its work is on the git branch {own['git_branch']}. {where}"
    return f"{text}\n\n{where}".lstrip()


def tagged(context: Context, tag: str) -> str:
    catalog = context.heap.get(context.state.catalog or "J[]")
    lines = [
        f"- `{each['name']}`: {each['summary']}"
        for each in catalog
        if tag in each["tags"]
    ]
    return "\n".join(lines) or f"(No workflow has the tag `{tag}`.)"


def _is_midline(pieces: list[Piece]) -> bool:
    line = "".join(each if isinstance(each, str) else "x" for each in pieces)
    return bool(line.rpartition("\n")[2].strip())


def for_a_reader(value: Any) -> str:
    return _as_table(value) if _is_table(value) else _as_list(value)


def _is_table(value: Any) -> bool:
    """Whether it is a list of like records, whose fields are single values of one line."""
    first = value[0] if value and isinstance(value, list) else None
    return bool(first) and all(
        isinstance(row, dict)
        and row.keys() == value[0].keys()
        and not any(
            isinstance(each, list | dict) or "\n" in str(each)
            for each in (*row, *row.values())
        )
        for row in value
    )


def _cell(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.replace("|", "\\|")


def _as_table(records: list[dict[str, Any]]) -> str:
    names = list(records[0])
    rows = [names, ["---"] * len(names), *([row[n] for n in names] for row in records)]
    return "\n".join(f"| {' | '.join(map(_cell, row))} |" for row in rows)


def _as_list(value: Any) -> str:
    if isinstance(value, list | dict) and not value:
        return "(none)"
    if isinstance(value, list):
        return "\n".join(f"- {_nested(item).lstrip()}" for item in value)
    if isinstance(value, dict):
        return "\n".join(
            (
                f"{name}:\n{_nested(item)}"
                if item and isinstance(item, list | dict)
                else f"{name}: {_nested(item).lstrip()}"
            )
            for name, item in value.items()
        )
    return value if isinstance(value, str) else json.dumps(value)


def _nested(value: Any) -> str:
    return indent(_as_list(value).rstrip("\n"), "  ")
