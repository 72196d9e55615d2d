"""Read a section's text and its script, with the holes that directives left in them."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from statemark.model.script import Script
from statemark.model.text import (
    Absolute,
    EndIf,
    Fetch,
    Goto,
    If,
    Line,
    Piece,
    Text,
    Value,
    Var,
    Workflows,
)

from ..diagnostics import Place
from ..model import Document, Expression, KeyPath, Mention, Origin
from ..scripts import python_checks, python_values, shell_parser, strict_shell
from ..scripts.mistakes import own_folder, unknown_interpreter
from ..scripts.shell_tree import ShellText
from ..scripts.source import SHELLS, Finding, ScriptSource, language_of, spell
from .sections import Fence, Section
from .template.directives import Directives, Placeholder

SCRIPT_SECONDS = 30 * 60  # the default `timeout` in a plain workflow
_LINE_OF_ITS_OWN = re.compile(r"^[ \t]*(?:\ud802[0-9]+\ud801)+[ \t]*\n", re.MULTILINE)


def a_step(kind: str) -> str:
    return f"{'An' if kind[0] in 'aeiou' else 'A'} `{kind}` step"


def kind_of(spelling: object) -> str:
    return str(spelling).removeprefix("donna.lib.")


class Body:
    """Reads a section's text, and reports each directive that can't stand where it is."""

    def __init__(
        self,
        section: Section,
        directives: Directives,
        document: Document,
        origin: Origin,
    ) -> None:
        self.section, self.directives = section, directives
        self.document, self.origin = document, origin
        self.has_misplaced_goto = False
        self.gotos: list[tuple[Goto, Place]] = []
        self.is_broken = False
        self.title = " ".join(self.fixed(section.title, "a heading").split())

    def report(
        self, code: str, place: Place, message: str, hint: str | None = None
    ) -> None:
        self.document.report(code, self.origin, place, message, hint)

    def parts(self, text: str) -> Iterator[tuple[Piece, Place]]:
        for part in self.directives.split(text):
            if not isinstance(part, Placeholder):
                yield part, self.section.place
            elif part.piece is None:
                self.is_broken = True
            else:
                yield part.piece, part.place

    def fixed(self, text: str, what: str) -> str:
        """The text as a constant. Any run-time hole in it is reported."""
        kept = []
        for piece, place in self.parts(text):
            if isinstance(piece, str):
                kept.append(piece)
                continue
            self.is_broken = True
            if isinstance(piece, Goto):
                self.report(
                    "misplaced-goto",
                    place,
                    f"A `goto` can't stand in {what}.",
                    "Name the step in plain quotes.",
                )
            else:
                hint = "Use the value's name in an expression, or decide with a `branch` step."
                self.report(
                    "runtime-template",
                    place,
                    f"A run-time value can't stand in {what}.",
                    hint,
                )
        return "".join(kept)

    def prose(self, warns: bool) -> Text:
        """The text of the title's section or of a note, with words for its holes."""
        if self.section.script:
            self.refuse_script("A section that is no step")
        if self.section.verify:
            self.refuse_verify("A section that is no step")
        pieces = []
        for piece, place in self.parts(self.section.text):
            if isinstance(piece, Goto) and warns:
                hint = 'If it is a step, give it a `toml statemark` block with kind = "request_action".'
                self.report_idle_transition("`goto`", place, hint)
            pieces.append(_in_words(piece))
        return Text(*lines_of(pieces))

    def report_idle_transition(self, noun: str, place: Place, hint: str) -> None:
        """Report a transition in a note. It is an error if a run would have come to that section."""
        document, workflow = self.document, self.document.workflow
        is_skipped = document.is_plain or not (workflow.start or workflow.steps)
        message = f"This {noun} does nothing, because its section is not a step."
        is_tolerated = self.section.is_head or document.is_donna or not is_skipped
        if not self.section.is_head:
            hint += ' If it is only text, give it kind = "text".'
        document.report(
            "goto-in-note", self.origin, place, message, hint, (), is_tolerated
        )

    def brief(self) -> list[Piece]:
        """The text of the title's section or of a note, as the brief shows it."""
        pieces: list[Piece] = []
        for piece, place in self.parts(self.section.text):
            if isinstance(piece, Value | If):
                message = "An expression can't stand in the brief, which is shown at many steps."
                self.report(
                    "runtime-template",
                    place,
                    message,
                    "Move it into a step, or use `var`.",
                )
            elif isinstance(piece, Var | Fetch):
                self.document.head.mention(_mention(piece, place), piece)
            is_kept = not isinstance(piece, Goto | Value | If | EndIf)
            pieces.append(piece if is_kept else _in_words(piece))
        return pieces

    def text(
        self,
        kind: str,
        waits: bool,
        is_shown: bool,
        parse: Callable[[str, KeyPath], Expression],
    ) -> Text:
        """A step's text, with its choices and reads recorded in the origin."""
        pieces: list[Piece] = []
        # Each open `when`, and the values that it shows to be set.
        conditions: list[tuple[Place, frozenset[str]]] = []
        for piece, place in self.parts(
            _LINE_OF_ITS_OWN.sub(self._joined, self.section.text)
        ):
            known = {name for _, names in conditions for name in names}
            mentioned = len(self.origin.mentions)
            if isinstance(piece, Value | If | EndIf) and not is_shown:
                piece = _in_words(piece)
            elif isinstance(piece, Value | If):
                path = ("text", len(self.origin.expressions))
                self.origin.places[path] = place
                expression = parse(piece.expr.source, path)
                piece = type(piece)(expression)
                conditions += [(place, expression.set_if_true)] * isinstance(piece, If)
            elif isinstance(piece, EndIf) and not conditions:
                continue  # it began in another section, where it is reported
            elif isinstance(piece, EndIf):
                conditions.pop()
            elif isinstance(piece, Goto) and conditions:
                message = "A choice can't stand in a `when`: a step's choices are always the same."
                self.report(
                    "misplaced-goto",
                    place,
                    message,
                    "Move it out, or decide with a `branch` step.",
                )
            if isinstance(piece, Goto) and not waits:
                hint = (
                    "Remove it."
                    if kind == "finish"
                    else "Its transitions go in its config block. To offer choices, make it a `request_action`."
                )
                self.report(
                    "misplaced-goto",
                    place,
                    f"{a_step(kind)} does not wait, so nothing can take this `goto`.",
                    hint,
                )
                self.document.has_graph = False
                self.has_misplaced_goto = True
                continue
            if isinstance(piece, Goto):
                self.gotos.append((piece, place))
                self.origin.jumps.append((piece.target, place))
            elif isinstance(piece, Var | Fetch) and is_shown:
                self.origin.mention(_mention(piece, place), piece)
            new = self.origin.mentions[mentioned:]
            self.origin.guarded += [each for each in new if each.name in known]
            pieces.append(piece)
        for place, _ in conditions:
            message = "A `when` must end in the step where it begins."
            self.report(
                "runtime-template",
                place,
                message,
                "To leave out a step, use a `branch`.",
            )
        self._refuse_conditional_fences()
        return Text(*lines_of(pieces))

    def _joined(self, line: re.Match[str]) -> str:
        """Drop the line end after a `when` tag that stands on a line of its own."""
        parts = list(self.directives.split(line[0].strip()))
        is_tag = all(
            isinstance(each, Placeholder) and isinstance(each.piece, If | EndIf)
            for each in parts
        )
        return line[0].strip() if is_tag else line[0]

    def _refuse_conditional_fences(self) -> None:
        for fence in self.section.marked_fences:
            above = fence.page.lines.lines[self.section.taken[0][0] : fence.first_line]
            pieces = [piece for piece, _ in self.parts("\n".join(above))]
            if (
                sum(isinstance(each, If) - isinstance(each, EndIf) for each in pieces)
                > 0
            ):
                message = "This fence counts whatever the `when` around it says."
                self.report(
                    "runtime-template",
                    fence.place,
                    message,
                    "Move it out, and test the value in the script.",
                )

    def refuse_verify(self, owner: str) -> None:
        assert self.section.verify
        message = (
            f"{owner} has no `verify`: that is for a step that waits for the agent."
        )
        hint = "Put the check in the script, or in a `gate` after this step."
        self.report("bad-structure", self.section.verify.place, message, hint)

    def refuse_script(self, owner: str) -> None:
        assert self.section.script
        hint = 'Give it kind = "run_script", or drop `statemark script` from the fence.'
        self.report(
            "bad-structure", self.section.script.place, f"{owner} runs no script.", hint
        )


class Draft(NamedTuple):
    """A section whose config has been parsed. `data` is None if it could not be."""

    section: Section
    origin: Origin
    body: Body
    data: dict[str, Any] | None


def _mention(piece: Var | Fetch, place: Place) -> Mention:
    return Mention(piece.name, "text" if isinstance(piece, Var) else "fetch", place)


def _in_words(piece: Piece) -> str:
    match piece:
        case str():
            return piece
        case If() | EndIf():
            return ""
        case Value(expr):
            return f"<{expr.source}>"
        case Absolute(in_run_dir=True):
            return "<run_dir>"
    return f"<{next(iter(vars(piece).values()))}>"


def lines_of(pieces: Iterable[Piece]) -> list[Line]:
    """Group pieces into the lines of a `Text`."""
    lines: list[list[Piece]] = [[]]
    for piece in pieces:
        if not isinstance(piece, str):
            lines[-1].append(piece)
            continue
        first, *rest = piece.split("\n")
        if lines[-1] and isinstance(lines[-1][-1], str):
            lines[-1][-1] += first
        elif first:
            lines[-1].append(first)
        lines += [[line] if line else [] for line in rest]
    return (
        []
        if lines == [[]]
        else [tuple(line) if len(line) > 1 else (line or [""])[0] for line in lines]
    )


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
    """Read a script: quote its values for its language, make it strict and report its mistakes."""
    if fence is None:
        return None
    interpreter = _INTERPRETERS.get(fence.language, fence.language)
    pieces, source = _read_source(body, fence, interpreter, role)
    body.origin.script = source
    if unknown := unknown_interpreter(source, fence.language):
        body.report("unknown-interpreter", fence.place, *unknown)
    is_plain = body.document.is_plain
    is_strict = is_plain or role != "step" or not fence.is_donna
    source.is_strict = is_strict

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
        if not isinstance(part, Placeholder):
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


def _can_stand(body: Body, part: Placeholder, language: str) -> bool:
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
