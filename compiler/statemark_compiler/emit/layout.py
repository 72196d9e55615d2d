"""Format generated Python: calls, blocks, and strings that read as the author typed them.

Black would take ten times as long, so it gets only the long expressions.
"""

import re
from collections.abc import Callable
from itertools import chain, count
from typing import assert_never

from statemark.model.names import identifier
from statemark.model.script import Script
from statemark.model.text import (
    HOLE_NAME,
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

from ..expressions.literals import escaped, literal

LINE_LENGTH = 88
# What is left of a line at the depth where most calls stand.
_ROOM = 68

# A host's formatter would rewrite the files, and `compile --check` would then fail.
# The rules that are named are those about such comments, which a bare `noqa` leaves on.
LEAVE_ALONE = """\
# ruff: noqa
# ruff: noqa: PGH004, RUF100, RUF102, RUF105
# flake8: noqa
# pylint: skip-file
# isort: skip_file
# fmt: off
"""

# Users' text never stands at this depth, so it can't imitate a method.
_METHOD = re.compile(
    r"^    @staticmethod\n    def .*\n        return .*\n", re.MULTILINE
)


def indented(code: str) -> str:
    return "\n".join(line and f"    {line}" for line in code.split("\n"))


def block(brackets: str, items: list[str]) -> str:
    """Put the items between brackets, one to a line."""
    lines = "".join(f"{indented(item)},\n" for item in items)
    return f"{brackets[0]}\n{lines}{brackets[1]}" if items else brackets


def call(function: str, arguments: list[str]) -> str:
    """Write a call on one line if it is short, and otherwise with an argument to a line."""
    line = f"{function}({', '.join(arguments)})"
    fits = len(line) <= _ROOM and "\n" not in line
    return line if fits else function + block("()", arguments)


def formatted(code: str, *, keep_quotes: bool = False) -> str:
    import black  # slow to import, and most modules have no long expression

    return black.format_str(code, mode=black.Mode(string_normalization=not keep_quotes))


def with_methods_wrapped(module: str) -> str:
    """The module with each expression that is too long for a line broken up."""

    def wrapped(method: re.Match[str]) -> str:
        if max(map(len, method[0].split("\n"))) <= LINE_LENGTH:
            return method[0]
        # The quotes stay as they are in the short ones.
        return formatted(f"class A:\n{method[0]}", keep_quotes=True).partition("\n")[2]

    return _METHOD.sub(wrapped, module)


def text_code(text: Text, hole_code: Callable[[Hole], str]) -> str:
    """A call of `sm.prose` or `sm.script` that gives this text."""
    is_script = isinstance(text, Script)
    options = []
    if isinstance(text, Script) and text.interpreter != "bash":
        options.append(f"interpreter={literal(text.interpreter)}")
    if isinstance(text, Script) and text.runs_as:
        options.append(f"runs_as={text_code(text.runs_as, hole_code)}")
    if not text.lines:
        return call("sm.Script" if is_script else "sm.Text", options)

    pieces = text.pieces()
    # No hole takes a name that the author has put in braces, so no brace needs an escape.
    taken = {"interpreter", "runs_as"}.union(
        *(HOLE_NAME.findall(each) for each in pieces if isinstance(each, str))
    )
    names: dict[str, str] = {}  # by the hole's code
    parts = []
    for piece in pieces:
        if isinstance(piece, str):
            parts.append(piece)
            continue
        code = hole_code(piece)
        if code not in names:
            stem = identifier(_name_for(piece))
            spellings = chain([stem], (f"{stem}_{number}" for number in count(2)))
            names[code] = next(each for each in spellings if each not in taken)
            taken.add(names[code])
        parts.append(f"{{{names[code]}}}")
    holes = [f"{name}={code}" for code, name in names.items()]
    function = "sm.script" if is_script else "sm.prose"
    return call(function, [_quoted("".join(parts)), *options, *holes])


def _name_for(hole: Hole) -> str:
    match hole:
        case Var(name):
            return name
        case Goto():
            return f"goto_{hole.word}"
        case Fetch(name, field):
            return f"fetch_{name}_{field}" if field else f"fetch_{name}"
        case Absolute():
            return "run_dir" if hole.in_run_dir else "path"
        case Workflows(tag):
            return f"workflows_{tag}"
        case Value(expr):
            return "_".join(["value", *expr.reads[:1]])
        case If(expr):
            return "_".join(["if", *expr.reads[:1]])
        case EndIf():
            return "end_if"
    assert_never(hole)


def _quoted(text: str) -> str:
    """A string with as few escapes as the text allows. Its margin is that of its closing quotes."""
    if "\\" not in (line := literal(text)):
        return line
    quotes = "'''" if '"""' in text and "'''" not in text else '"""'
    body = "\n".join(map(_escaped_line, text.split("\n")))
    body = body.replace(quotes, f"\\{quotes[0]}" * 3)
    if "\\" in text and body == text.replace("\\", "\\\\"):
        return f"r{quotes}\n{text}\n{quotes}"
    return f"{quotes}\n{body}\n{quotes}"


def _escaped_line(line: str) -> str:
    """Escape a line, and its trailing space too, which editors and hooks would strip."""
    line = "\t".join(map(escaped, line.split("\t")))
    ending = {" ": "\\x20", "\t": "\\t"}.get(line[-1:])
    return line[:-1] + ending if ending else line
