"""Find which holes in a Python script stand inside string literals.

The tokenize module reads f-strings differently from one version to the next, so this
has its own scanner. It follows the grammar of 3.12, which includes that of 3.11.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from statemark.model.text import Absolute, Fetch, Form, Piece, Var

PREFIXES = {"r", "u", "b", "br", "rb", "f", "fr", "rf"}
CODE_TOKEN = re.compile(r"""(\w*)('{3}|"{3}|'|")|\w+|.""", re.DOTALL)
NAMED_ESCAPE = re.compile(r"\\N\{[\w -]*\}")


@dataclass
class StringLiteral:
    prefix: str
    quote: str

    def has(self, letter: str) -> bool:
        return letter in self.prefix.lower()


@dataclass
class Field:
    """A replacement field of an f-string."""

    open_brackets: int = 0
    in_format_spec: bool = False


class Scanner:
    """Follows the text between holes, and knows what is open where it stops."""

    def __init__(self) -> None:
        self.open: list[StringLiteral | Field] = []
        self.in_comment = False
        # Backslashes or quotes at the end, which would merge with a closing quote.
        self.loose_end = ""

    def read(self, text: str) -> None:
        at, self.loose_end = 0, ""
        while at < len(text):
            inner = self.open[-1] if self.open else None
            if self.in_comment:
                self.in_comment = text[at] != "\n"
                at += 1
            elif isinstance(inner, StringLiteral):
                at += self.read_literal(inner, text, at)
            elif inner and inner.in_format_spec:
                if text[at] == "{":
                    self.open.append(Field())
                elif text[at] == "}":
                    self.open.pop()
                at += 1
            else:
                at += self.read_code(inner, text, at)

    def read_code(self, field: Field | None, text: str, at: int) -> int:
        token = CODE_TOKEN.match(text, at)
        assert token
        if token[2]:
            prefix = token[1] if token[1].lower() in PREFIXES else ""
            self.open.append(StringLiteral(prefix, token[2]))
        elif token[0] == "#":
            self.in_comment = True
        elif field and token[0] in "([{":
            field.open_brackets += 1
        elif field and field.open_brackets:
            field.open_brackets -= token[0] in ")]}"
        elif field and token[0] == ":":
            field.in_format_spec = True
        elif field and token[0] == "}":
            self.open.pop()
        return len(token[0])

    def read_literal(self, literal: StringLiteral, text: str, at: int) -> int:
        char, following = text[at], text[at + 1 : at + 2]
        if text.startswith(literal.quote, at):
            self.open.pop()
            return len(literal.quote)
        if text[at : at + 3] in ("\\", literal.quote[0], literal.quote[:2]):
            self.loose_end = text[at:]
            return len(self.loose_end)
        if char == "\\":
            if not literal.has("r") and (escape := NAMED_ESCAPE.match(text, at)):
                return len(escape[0])
            return 1 if following == "{" else 2
        if char == "{" and literal.has("f"):
            if following == "{":
                return 2
            self.open.append(Field())
        elif char == "\n" and len(literal.quote) == 1:
            self.open.pop()  # Unterminated, which Python will report.
        return 1


def place(pieces: Sequence[Piece]) -> tuple[list[Piece], dict[int, str]]:
    """Give each value its form. Problems are keyed by the hole's index in `pieces`."""
    scanner = Scanner()
    placed: list[Piece] = []
    problems: dict[int, str] = {}
    pending: list[str] = []
    reopening = ""
    for index, piece in enumerate(pieces):
        if isinstance(piece, str):
            pending.append(piece)
            continue
        text = "".join(pending)
        scanner.read(text)
        text = _reopen(reopening, text)
        pending, reopening = [], ""
        if isinstance(piece, Fetch):
            problems[index] = "fetch"
        elif isinstance(piece, Var | Absolute):
            form: Form = "value"
            literal = scanner.open[0] if scanner.open else None
            if len(scanner.open) > 1:
                problems[index] = "f-string-field"
            elif isinstance(literal, StringLiteral):
                form = "bytes" if literal.has("b") else "string"
                text = _close(literal, text, scanner.loose_end)
                reopening = " " + literal.prefix + literal.quote
            piece = replace(piece, form=form)
        placed += [text, piece]
    placed.append(_reopen(reopening, "".join(pending)))
    return [piece for piece in placed if piece != ""], problems


def _close(literal: StringLiteral, text: str, loose_end: str) -> str:
    closed = text.removesuffix(loose_end) + literal.quote + " "
    if loose_end:
        closed += ("b" if literal.has("b") else "") + repr(loose_end) + " "
    return closed


def _reopen(reopening: str, text: str) -> str:
    quote = reopening[-1:]
    if quote and not reopening.endswith(quote * 3) and text.startswith(quote * 2):
        # An empty literal that touches the next one would read as a triple quote.
        return f"{reopening}{quote} {text[1:]}"
    return reopening + text
