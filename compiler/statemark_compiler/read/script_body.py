"""A section's script, with each value placed for the language that it is in."""

import posixpath
import re
from dataclasses import replace

from statemark.model.text import (
    Absolute,
    EndIf,
    Fetch,
    Goto,
    If,
    Piece,
    Script,
    Value,
    Var,
    Workflows,
)

from ..diagnostics import Place
from ..model import Mention
from .body import Body, lines_of
from .script import python_source, shell
from .script.script_source import script_source
from .sections import Fence

_INTERPRETERS = {
    "shell": "bash",
    "py": "python",
    "python3": "python",
    "js": "node",
    "javascript": "node",
    "rb": "ruby",
}
_SHELLS = ("bash", "sh", "dash", "zsh", "ksh", "ash")
_ENV_HINT = 'Pass the value with env = { NAME = "value_name" }, and read $NAME.'
_CANT_STAND = {
    "delimiter": ("A value can't be a here-document's delimiter.", None),
    "f-string-field": (
        "A value can't stand inside the braces of an f-string.",
        "Assign it to a variable first.",
    ),
    "fetch": (
        "`fetch` gives a shell command, which Python can't take.",
        "Use `var` for the id.",
    ),
}


def read_script(body: Body, fence: Fence | None, is_strict: bool) -> Script | None:
    """A strict shell script with no `#!` line stops at its first failure."""
    if fence is None:
        return None
    if is_strict:
        fence = _strict(fence)
    interpreter = _INTERPRETERS.get(fence.language, fence.language)
    content = fence.content.removesuffix("\n")
    if content.lstrip().startswith("#!"):
        first, end, rest = content.lstrip().partition("\n")
        content = body.fixed(first, "a `#!` line") + end + rest
    language = _language(content, interpreter)
    body.origin.script = script_source(fence, body.directives, language)
    pieces, places = [], []
    for piece, place in body.parts(content):
        if isinstance(piece, Goto):
            body.report(
                "misplaced-goto",
                place,
                "A script can't take a `goto`.",
                "Its exit code chooses: see `goto_on_code`.",
            )
        elif isinstance(piece, Value | If):
            message = "`value` and `when` give prose, which a script can't take."
            body.report(
                "bad-template",
                place,
                message,
                "Use `var`, after a `set` step if need be.",
            )
        elif isinstance(piece, EndIf):
            continue
        elif isinstance(piece, Workflows):
            body.report(
                "bad-template",
                place,
                "`workflows` gives prose, which a script can't take.",
            )
        elif language is None and not isinstance(piece, str):
            body.report(
                "bad-template",
                place,
                "Values can be inserted only into shell and Python scripts.",
                _ENV_HINT,
            )
        else:
            pieces.append(piece)
            places.append(place)
    placer = {"shell": shell.place, "python": python_source.place}.get(language or "")
    placed, problems = placer(pieces) if placer else (pieces, {})
    holes = (each for each in placed if not isinstance(each, str))
    for index, (piece, place) in enumerate(zip(pieces, places, strict=True)):
        if not isinstance(piece, str):
            _note_hole(body, next(holes), place, problems.get(index))
    return Script(*lines_of(placed), interpreter=interpreter)


def _note_hole(body: Body, piece: Piece, place: Place, problem: str | None) -> None:
    if problem in _CANT_STAND:
        body.report("bad-template", place, *_CANT_STAND[problem])
    elif isinstance(piece, Absolute) and problem:
        body.report(
            "type-mismatch",
            place,
            "Only numbers may stand in shell arithmetic, and this is a path.",
        )
    elif isinstance(piece, Var):
        body.origin.mention(
            Mention(piece.name, "arithmetic" if problem else "script", place), piece
        )
    elif isinstance(piece, Fetch):
        body.origin.mentions.append(Mention(piece.name, "script-fetch", place))


def _strict(fence: Fence) -> Fence:
    interpreter = _INTERPRETERS.get(fence.language, fence.language)
    if interpreter not in _SHELLS or fence.content.lstrip().startswith("#!"):
        return fence
    # On the script's first line, so that line numbers stay the author's.
    options = "set -eo pipefail; " if interpreter == "bash" else "set -e; "
    return replace(fence, content=options + fence.content)


def _language(content: str, interpreter: str) -> str | None:
    """`shell`, `python` or neither. A `#!` line counts for more than the fence."""
    first = content.partition("\n")[0]
    programs = (
        [posixpath.basename(word) for word in first[2:].split()]
        if first.startswith("#!")
        else [interpreter]
    )
    if any(program in _SHELLS for program in programs):
        return "shell"
    return (
        "python"
        if any(re.fullmatch(r"(python|pypy)[0-9.]*|uv|pipx", each) for each in programs)
        else None
    )
