"""A section's text, with the holes that its directives left."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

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
)

from ..diagnostics import Place
from ..model import Document, Expression, KeyPath, Mention, Origin
from .sections import Section
from .template.directives import Directives, Planted

SCRIPT_SECONDS = 30 * 60  # the default `timeout` in a plain workflow
_LINE_OF_ITS_OWN = re.compile(r"^[ \t]*(?:\ud802[0-9]+\ud801)+[ \t]*\n", re.MULTILINE)


def a_step(kind: str) -> str:
    return f"{'An' if kind[0] in 'aeiou' else 'A'} `{kind}` step"


def kind_of(spelling: object) -> str:
    return str(spelling).removeprefix("donna.lib.")


class Body:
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
            if not isinstance(part, Planted):
                yield part, self.section.place
            elif part.piece is None:
                self.is_broken = True
            else:
                yield part.piece, part.place

    def fixed(self, text: str, what: str) -> str:
        """Text that must be known before any run."""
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
        """An error where a run would have come to the section, had it been a step."""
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
        """The same text, for a run to show."""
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
                self.document.is_sound = False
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
        """A `when` tag on a line of its own leaves no blank line behind."""
        parts = list(self.directives.split(line[0].strip()))
        is_tag = all(
            isinstance(each, Planted) and isinstance(each.piece, If | EndIf)
            for each in parts
        )
        return line[0].strip() if is_tag else line[0]

    def _refuse_conditional_fences(self) -> None:
        for fence in filter(
            None, (self.section.config, self.section.script, self.section.verify)
        ):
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
