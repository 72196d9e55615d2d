"""A text: lines as the author typed them, with holes that a run fills."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from .expressions import Expr

# How a hole is written into a script, which depends on the quotes around it:
#   word    shell, outside quotes: one word, or a word for each item of a list
#   quoted  shell, where "$x" expands: between double quotes, in a here-document
#   value   Python, an expression of the value's type
#   string  Python, a str literal of its text
#   bytes   Python, a bytes literal of its text
Form = Literal["text", "word", "quoted", "value", "string", "bytes"]


@dataclass
class Goto:
    """A choice. `outputs` names what comes with it; None means all of the step's."""

    target: str
    outputs: tuple[str, ...] | None = None
    name: str | None = None

    @property
    def word(self) -> str:
        """What an answer says to take it."""
        return self.name or self.target


@dataclass
class Var:
    """A value, inserted as text. `default` stands for it while it is unset."""

    name: str
    form: Form = "text"
    default: Any = None


@dataclass
class Absolute:
    """The absolute form of a path in the project, or in the run's own folder."""

    path: str
    form: Form = "text"
    in_run_dir: bool = False


@dataclass
class Fetch:
    """The command that reads the record behind a `ref`."""

    name: str
    field: str | None = None


@dataclass
class Workflows:
    """The workflows that had a tag when the run began."""

    tag: str


@dataclass
class Value:
    """An expression's value, laid out for a reader."""

    expr: Expr


@dataclass
class If:
    """What follows, up to its `EndIf`, is shown only if the condition holds."""

    expr: Expr


@dataclass
class EndIf:
    pass


Hole = Goto | Var | Absolute | Fetch | Workflows | Value | If | EndIf
Piece = str | Hole
Line = Piece | tuple[Piece, ...]
HOLE_NAME = re.compile(r"\{([^{}\s]+)\}")


class Text:
    """One argument per line; a line with holes in it is a tuple of its pieces."""

    _spelt: tuple[str, dict[str, Hole]]

    def __init__(self, *lines: Line) -> None:
        self.lines = lines

    @cached_property
    def lines(self) -> tuple[Line, ...]:
        """Of `prose` and `script`. Cut when first used, as a command reads few of a machine's texts."""
        spelt, holes = self._spelt
        rows = spelt.split("\n")
        if len(rows) > 1:
            rows = [row[len(rows[-1]) :] for row in rows[1:-1]]
        return tuple(_with_holes(row, holes) for row in rows)

    @staticmethod
    def joined(first: "Text", second: "Text") -> "Text":
        """The two texts, with a blank line between them."""
        return Text(*first.lines, "", *second.lines)

    def __iter__(self) -> Iterator[Piece]:
        for number, line in enumerate(self.lines):
            if number:
                yield "\n"
            if isinstance(line, tuple):
                yield from line
            else:
                yield line

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            getattr(other, key, None) == getattr(self, key, None)
            for key in ("lines", "interpreter")
        )

    def __hash__(self) -> int:
        return len(self.lines)

    def __repr__(self) -> str:
        return f"Text{self.lines!r}"

    def pieces(self) -> list[Piece]:
        """With neighbouring texts joined, so that how a module spells it is no difference."""
        joined: list[Piece] = []
        for piece in filter(None, self):
            if joined and isinstance(piece, str) and isinstance(joined[-1], str):
                joined[-1] += piece
            else:
                joined.append(piece)
        return joined

    def reads(self, *, only_shown: bool = False) -> list[str]:
        """`only_shown` leaves out what a reader may not get to see, or not whole."""
        names, depth = [], 0
        for piece in self:
            depth += isinstance(piece, If) - isinstance(piece, EndIf)
            is_part = isinstance(piece, Value) and not piece.expr.is_name
            if not (only_shown and (depth or is_part)):
                names += [piece.name] if isinstance(piece, Var | Fetch) else []
                names += piece.expr.names if isinstance(piece, Value | If) else ()
        return names

    def has(self, kind: type[Hole]) -> bool:
        return any(isinstance(each, kind) for each in self)

    def is_live(self) -> bool:
        """Whether it holds an expression, or names the run's folder."""
        return any(
            isinstance(each, Value | If) or getattr(each, "in_run_dir", False)
            for each in self
        )


def prose(spelt: str, /, **holes: Hole) -> Text:
    """One line, or the lines between quotes that stand alone, less the margin of the closing ones.

    `{name}` is a hole if `holes` has that name. All other braces are text.
    """
    text = Text.__new__(Text)
    text._spelt = spelt, holes
    return text


def _with_holes(row: str, holes: dict[str, Hole]) -> Line:
    pieces: list[Piece] = []
    done = 0
    for found in HOLE_NAME.finditer(row):
        if found[1] in holes:
            pieces += row[done : found.start()], holes[found[1]]
            done = found.end()
    line = tuple(filter(None, [*pieces, row[done:]])) or ("",)
    return line if len(line) > 1 else line[0]
