"""Diagnostics for a terminal, and as GitHub's annotations."""

import os
import unicodedata
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import click
from statemark import Refused
from statemark.engine.render import printable
from statemark.errors import count
from statemark.project.files import read_text

from .terminal import visible

_WIDEST = 140


def describe_diagnostics(diagnostics: Iterable[dict[str, Any]], root: Path) -> str:
    @cache
    def lines_of(file: str) -> list[str]:
        try:
            return read_text(root, file).split("\n")
        except (OSError, Refused):
            return []

    blocks = []
    for each in diagnostics:
        colour = "red" if each["severity"] == "error" else "yellow"
        label = click.style(f"{each['severity']}[{each['code']}]", fg=colour, bold=True)
        file = os.path.relpath(root / each["file"])
        block = [
            f"{printable(file)}:{each['line']}:{each['column']}: {label}: {printable(each['message'])}"
        ]
        margin = " " * (len(str(each["line"])) + 2)
        for line in lines_of(each["file"])[each["line"] - 1 : each["line"]]:
            start = (
                max(each["column"] - 1 - _WIDEST // 2, 0) if len(line) > _WIDEST else 0
            )
            before, quoted = (
                printable(text).replace("\t", "    ")
                for text in (
                    line[start : each["column"] - 1],
                    line[start : start + _WIDEST],
                )
            )
            block += [
                f"  {each['line']} | {quoted}",
                f"{margin} | {' ' * _width(before)}{click.style('^', fg=colour)}",
            ]
        if each["hint"]:
            block.append(f"{margin} = {printable(each['hint'])}")
        blocks.append("\n".join(block))
    return "\n\n".join(blocks)


def _width(text: str) -> int:
    spacing = (char for char in text if not unicodedata.combining(char))
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in spacing)


def annotation(severity: str, message: str, **properties: object) -> str:
    def escaped(text: object) -> str:
        return visible(
            str(text).replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
        )

    spelt = (
        f"{key}={escaped(value).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    )
    return f"::{severity} {','.join(spelt)}::{escaped(message)}"


def repository_path(root: Path, file: str) -> str:
    """Return a file's path from the top of the checkout, as GitHub wants it."""
    checkout = Path(os.environ.get("GITHUB_WORKSPACE") or root)
    return (
        (root / file).relative_to(checkout).as_posix()
        if root.is_relative_to(checkout)
        else file
    )


def as_annotations(diagnostics: Iterable[dict[str, Any]], root: Path) -> str:
    """Format diagnostics as GitHub's annotations.

    GitHub shows a step's first ten errors. The rest are in its log, which has only the message.
    """
    lines = []
    for each in diagnostics:
        file = repository_path(root, each["file"])
        line, column = each["line"], each["column"]
        words = (f"{file}:{line}:{column}:", each["message"], each["hint"])
        message = " ".join(filter(None, words))
        place = {"file": file, "line": line, "col": column}
        lines.append(annotation(each["severity"], message, **place, title=each["code"]))
    return "\n".join(lines)


def tally(diagnostics: list[dict[str, Any]]) -> str:
    errors = sum(each["severity"] == "error" for each in diagnostics)
    return f"{count(errors, 'error')}, {count(len(diagnostics) - errors, 'warning')}"


def check_summary(diagnostics: list[dict[str, Any]], checked: int) -> str:
    return f"Checked {count(checked, 'workflow')}: {tally(diagnostics)}."
