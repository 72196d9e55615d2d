"""A script as the author typed it, with its syntax tree and a way back to the workflow's lines."""

import ast
import posixpath
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from statemark.model.text import Fetch, Hole, Piece, Var

from ..diagnostics import Place
from .shell_tree import HOLE, ShellScript

SHELLS = ("bash", "sh", "dash", "zsh", "ksh", "mksh", "ash")
# Stands in a Python script's tree for the hole at this position.
PYTHON_HOLE = re.compile(r"statemark_value_(\d+)_")


class Finding(NamedTuple):
    code: str
    at: int  # a position in the script's text
    message: str
    hint: str


@dataclass
class ScriptSource:
    text: str  # with a `HOLE` for each hole
    holes: dict[int, Hole]  # by their positions
    language: str  # one of `SHELLS`, `python`, or the name of any other interpreter
    is_check: bool  # it gives a verdict, as a gate's script, a `verify` and a poll do
    place_at: Callable[[int], Place]
    is_strict: bool = True  # unless it runs as Donna runs it
    tree: ShellScript | ast.Module | None = field(default=None, repr=False)

    @property
    def values(self) -> dict[int, str]:
        """The name of each value, by its position."""
        return {at: each.name for at, each in self.holes.items() if type(each) is Var}

    @property
    def value_holes(self) -> set[int]:
        """The positions of the values and paths, which are text, unlike a `fetch`."""
        return {at for at, each in self.holes.items() if not isinstance(each, Fetch)}

    def shown(self, start: int, end: int) -> str:
        """A part of the text, short enough for a message."""
        text = "".join(
            f"<{getattr(self.holes[at], 'name', 'path')}>" if at in self.holes else char
            for at, char in enumerate(self.text[start : min(end, start + 500)], start)
        )
        return shortened(text)

    def start_of_line(self, number: int) -> int:
        """The position of a line. They count from 1, as in Python."""
        return sum(len(line) + 1 for line in self.text.split("\n")[: number - 1])

    def parse_python(self) -> ast.Module:
        """Parse it as Python. Each hole becomes a name, which is valid wherever a hole may stand."""
        text = re.sub(HOLE, lambda hole: f"statemark_value_{hole.start()}_", self.text)
        with warnings.catch_warnings(action="ignore"):
            compile(
                text, "script", "exec", dont_inherit=True
            )  # finds more than `parse`
            return ast.parse(text)

    def shown_node(self, node: ast.AST) -> str:
        def name(hole: re.Match[str]) -> str:
            return self.shown(int(hole[1]), int(hole[1]) + 1)

        return shortened(PYTHON_HOLE.sub(name, ast.unparse(node)))


def shortened(code: str) -> str:
    code = " ".join(code.split())
    return code if len(code) <= 60 else f"{code[:59]}…"


def spell(pieces: Sequence[Piece]) -> tuple[str, dict[int, Hole]]:
    """The text with a `HOLE` for each hole, and the holes by their positions."""
    texts, holes, length = [], {}, 0
    for piece in pieces:
        if not isinstance(piece, str):
            holes[length] = piece
        texts.append(piece if isinstance(piece, str) else HOLE)
        length += len(texts[-1])
    return "".join(texts), holes


def language_of(text: str, interpreter: str) -> str:
    """The language of a script, by its `#!` line or else its fence."""
    words = text[2:].partition("\n")[0].split() if text[:2] == "#!" else [interpreter]
    names = [
        posixpath.basename(word.removeprefix("-S")).rstrip("0123456789.")
        for word in words
    ]
    if shell := next((name for name in names if name in SHELLS), None):
        return shell
    if {"python", "pypy", "uv", "pipx"} & {*names}:
        return "python"
    return next((name for name in names if re.match(r"(?!env$)[\w-]+$", name)), "")
