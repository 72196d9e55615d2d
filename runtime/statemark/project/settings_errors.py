"""Explaining what is wrong with a settings file. One with no mistake never loads this."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from ..errors import Refused, nearest
from .files import Unreadable
from .toml_errors import Mistake, toml_mistake


def unreadable(file: str, text: str, error: Exception) -> Refused:
    """The refusal of a file that can't be read as text, or as TOML."""
    if not isinstance(error, Unreadable):
        return _refusal([_problem(file, "bad-config", toml_mistake(text, error))])
    code = error.code if error.code in ("too-large", "bad-encoding") else "bad-config"
    return _refusal([_problem(file, code, Mistake(error.line - 1, 0, error.message))])


def misfits(
    file: str, text: str, wanted: Mapping[str, str | None], known: Collection[str]
) -> Refused:
    """The refusal of wrong keys. `wanted` says what each must be, or None if there is no such setting."""
    table = "tool.statemark" if file == "pyproject.toml" else ""
    problems = []
    for key, what in wanted.items():
        line = _line_of(text, key, "tool" if key == "tool.statemark" else table)
        if what is None:
            message, hint = f"There is no setting `{key}`.", _advice(key, known)
            code, mistake = "unknown-key", Mistake(line, 0, message, hint)
        else:
            code, mistake = "bad-config", Mistake(line, 0, f"`{key}` must be {what}.")
        problems.append(_problem(file, code, mistake))
    return _refusal(problems)


def _advice(key: str, known: Collection[str]) -> str:
    inner = [each.partition(".")[2] for each in known if each.startswith(f"{key}.")]
    if inner:
        return f"`{key}` is a table. Its keys: {', '.join(inner)}."
    if key == "tool":
        return "Only pyproject.toml takes [tool.statemark]. Remove that line."
    match = nearest(key, [*known, *(each.partition(".")[0] for each in known)])
    return f"Did you mean `{match}`?" if match else f"The settings: {', '.join(known)}."


def _line_of(text: str, key: str, table: str) -> int:
    lines = text.split("\n")
    word = re.compile(rf"(?<![\w-]){re.escape(key.rpartition('.')[2])}(?![\w-])")
    first = next((n for n, line in enumerate(lines) if table in line), 0)
    starts = (
        n
        for n in range(first, len(lines))
        if word.search(lines[n].partition("=")[0].partition("#")[0])
    )
    return next(starts, first)


def _problem(file: str, code: str, mistake: Mistake) -> dict[str, Any]:
    return {
        "code": code,
        "severity": "error",
        "file": file,
        "line": mistake.line + 1,
        "column": mistake.column + 1,
        "message": mistake.message,
        "hint": mistake.hint,
    }


def _refusal(problems: list[dict[str, Any]]) -> Refused:
    lines = (
        f"{each['file']}:{each['line']}: {each['message']} {each['hint'] or ''}"
        for each in problems
    )
    return Refused("bad-settings", "\n".join(line.rstrip() for line in lines), problems)
