"""A section's script, with each value placed for the language that it is in."""

from bisect import bisect_right
from collections.abc import Mapping
from typing import Literal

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
from ..scripts import python_checks, python_values, shell_parser, strict_shell
from ..scripts.mistakes import own_folder, unknown_interpreter
from ..scripts.shell_text import ShellText
from ..scripts.source import SHELLS, Finding, ScriptSource, language_of, spell
from .body import Body, lines_of
from .sections import Fence
from .template.directives import Planted

Role = Literal["step", "gate", "verify", "poll", "undo"]

_INTERPRETERS = {
    "shell": "bash",
    "py": "python",
    "python3": "python",
    "js": "node",
    "javascript": "node",
    "rb": "ruby",
}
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


def read_script(body: Body, fence: Fence | None, role: Role) -> Script | None:
    if fence is None:
        return None
    interpreter = _INTERPRETERS.get(fence.language, fence.language)
    pieces, source = _read_source(body, fence, interpreter, role)
    body.origin.script = source
    if unknown := unknown_interpreter(source, fence.language):
        body.report("unknown-interpreter", fence.place, *unknown)
    is_plain = body.document.is_plain
    is_strict = is_plain or role != "step" or not _is_marked_donna(fence)

    runs_as = None
    problems: Mapping[int, str] = {}
    findings: list[Finding] = []
    try:
        if source.language == "python":
            pieces, problems = _place_in_python(pieces, source)
            findings = _check_python(source, is_strict)
        elif source.language in SHELLS:
            tree = source.tree = shell_parser.parse(source.text, source.value_holes)
            text, problems = ShellText(tree, source.holes), tree.problems
            pieces = text.pieces()
            if tree.mistake:
                findings = [] if problems else [_syntax_error(*tree.mistake)]
            elif is_strict:
                findings = strict_shell.make_strict(source, tree, text)
            if is_strict:
                runs_as = strict_shell.with_options(source, text.pieces())
    except (shell_parser.TooDeep, RecursionError):
        body.report("too-large", fence.place, "This script nests too deeply.")
        source.tree = None

    for code, at, message, hint in [*findings, *own_folder(source)]:
        body.report(code, source.place_at(at), message, hint)
    holes = (each for each in pieces if not isinstance(each, str))
    for at, hole in zip(source.holes, holes, strict=False):
        _note_hole(body, hole, source.place_at(at), problems.get(at))
    # Snapshots hold a hash of a script's text, so the options stay in it where they were released.
    has_options = is_plain or role in ("verify", "undo")
    if has_options and interpreter in SHELLS and not source.text.startswith("#!"):
        pieces = [
            "set -eo pipefail; " if interpreter == "bash" else "set -e; ",
            *pieces,
        ]
    script = Script(*lines_of(pieces), interpreter=interpreter)
    strict = Script(*lines_of(runs_as or pieces), interpreter=interpreter)
    script.runs_as = None if strict == script else strict
    return script


def _is_marked_donna(fence: Fence) -> bool:
    return "statemark" not in fence.page.lines.lines[fence.first_line - 1].lower()


def _read_source(
    body: Body, fence: Fence, interpreter: str, role: Role
) -> tuple[list[Piece], ScriptSource]:
    content, line = fence.content.removesuffix("\n"), 0
    if content.lstrip().startswith("#!"):
        line = content.count("\n", 0, content.index("#!"))
        first, end, rest = content.lstrip().partition("\n")
        content = body.fixed(first, "a `#!` line") + end + rest
    language = language_of(content, interpreter)
    pieces: list[Piece] = []
    places: dict[int, Place] = {}  # of the holes
    line_starts, length = [0] * line, 0  # of the fence's lines after its first
    for part in body.directives.split(content):
        if not isinstance(part, Planted):
            ends = (at for at, char in enumerate(part, 1) if char == "\n")
            line_starts += [length + at for at in ends]
            piece: Piece = part
        elif part.piece is None or not _can_stand(body, part, language):
            body.is_broken |= part.piece is None
            continue
        else:
            piece, places[length] = part.piece, part.place
        pieces.append(piece)
        length += len(piece) if isinstance(piece, str) else 1

    def place_at(at: int) -> Place:
        number = fence.first_line + bisect_right(line_starts, at)
        return places.get(at) or fence.page.place(number)

    is_check = role in ("gate", "verify", "poll")
    return pieces, ScriptSource(*spell(pieces), language, is_check, place_at)


def _can_stand(body: Body, part: Planted, language: str) -> bool:
    piece, place = part.piece, part.place
    if isinstance(piece, Goto):
        hint = "Its exit code chooses: see `goto_on_code`."
        body.report("misplaced-goto", place, "A script can't take a `goto`.", hint)
    elif isinstance(piece, Value | If):
        message = "`value` and `when` give prose, which a script can't take."
        hint = "Use `var`, after a `set` step if need be."
        body.report("bad-template", place, message, hint)
    elif isinstance(piece, Workflows):
        message = "`workflows` gives prose, which a script can't take."
        body.report("bad-template", place, message)
    elif isinstance(piece, str) or language in (*SHELLS, "python"):
        return not isinstance(piece, EndIf)
    elif not isinstance(piece, EndIf):
        message = "Values can be inserted only into shell and Python scripts."
        body.report("bad-template", place, message, _ENV_HINT)
    return False


def _place_in_python(
    pieces: list[Piece], source: ScriptSource
) -> tuple[list[Piece], dict[int, str]]:
    placed, problems = python_values.place(pieces)
    indexes = (index for index, each in enumerate(pieces) if not isinstance(each, str))
    positions = dict(zip(indexes, source.holes, strict=True))
    return placed, {positions[index]: each for index, each in problems.items()}


def _check_python(source: ScriptSource, is_strict: bool) -> list[Finding]:
    try:
        source.tree = source.parse_python()
    except (SyntaxError, ValueError, MemoryError) as error:
        at = source.start_of_line(getattr(error, "lineno", None) or 1)
        return [_syntax_error(at, getattr(error, "msg", str(error)))]
    return [*python_checks.hidden_failures(source, source.tree)] if is_strict else []


def _syntax_error(at: int, what: str) -> Finding:
    hint = 'If it is right in a shell or a Python that statemark does not know, add allow = ["script-syntax"].'
    return Finding(
        "script-syntax", at, f"This script has a syntax error: {what}.", hint
    )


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
