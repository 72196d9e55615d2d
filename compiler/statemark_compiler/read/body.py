"""A section's text and script, with the holes that its directives left."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from statemark.model.text import (
    Absolute,
    Fetch,
    Goto,
    Line,
    Piece,
    Script,
    Text,
    Var,
    Workflows,
)

from ..diagnostics import Place
from ..model import Document, Mention, Origin
from .script import python_source, shell
from .script.script_source import script_source
from .sections import Section
from .template.directives import Directives, Planted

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


def a_step(kind: str) -> str:
    return f"{'An' if kind[0] in 'aeiou' else 'A'} `{kind}` step"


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

    def _report(
        self, code: str, place: Place, message: str, hint: str | None = None
    ) -> None:
        self.document.report(code, self.origin, place, message, hint)

    def _parts(self, text: str) -> Iterator[tuple[Piece, Place]]:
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
        for piece, place in self._parts(text):
            if isinstance(piece, str):
                kept.append(piece)
                continue
            self.is_broken = True
            if isinstance(piece, Goto):
                self._report(
                    "misplaced-goto",
                    place,
                    f"A `goto` can't stand in {what}.",
                    "Name the step in plain quotes.",
                )
            else:
                hint = "Use the value's name in an expression, or decide with a `branch` step."
                self._report(
                    "runtime-template",
                    place,
                    f"A run-time value can't stand in {what}.",
                    hint,
                )
        return "".join(kept)

    def prose(self, warns: bool) -> Text:
        """The text of the title's section or of a note, which no run shows."""
        if self.section.script:
            self.refuse_script("A section that is no step")
        pieces = []
        for piece, place in self._parts(self.section.text):
            if isinstance(piece, Goto) and warns:
                hint = 'If it is a step, give it a `toml statemark` block with kind = "request_action".'
                self._report(
                    "goto-in-note",
                    place,
                    "This `goto` does nothing, because its section is not a step.",
                    hint,
                )
            pieces.append(
                piece
                if isinstance(piece, str)
                else f"<{next(iter(vars(piece).values()))}>"
            )
        return Text(*_lines(pieces))

    def text(self, kind: str, waits: bool, is_shown: bool) -> Text:
        pieces = []
        for piece, place in self._parts(self.section.text):
            if isinstance(piece, Goto) and not waits:
                hint = (
                    "Remove it."
                    if kind == "finish"
                    else "Its transitions go in its config block. To offer choices, make it a `request_action`."
                )
                self._report(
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
                self.origin.mentions.append(
                    Mention(
                        piece.name, "text" if isinstance(piece, Var) else "fetch", place
                    )
                )
            pieces.append(piece)
        return Text(*_lines(pieces))

    def refuse_script(self, owner: str) -> None:
        assert self.section.script
        hint = 'Give it kind = "run_script", or drop `statemark script` from the fence.'
        self._report(
            "bad-structure", self.section.script.place, f"{owner} runs no script.", hint
        )

    def script(self) -> Script | None:
        fence = self.section.script
        if fence is None:
            return None
        interpreter = _INTERPRETERS.get(fence.language, fence.language)
        content = fence.content.removesuffix("\n")
        if content.lstrip().startswith("#!"):
            first, end, rest = content.lstrip().partition("\n")
            content = self.fixed(first, "a `#!` line") + end + rest
        language = _language(content, interpreter)
        self.origin.script = script_source(fence, self.directives, language)
        pieces, places = [], []
        for piece, place in self._parts(content):
            if isinstance(piece, Goto):
                self._report(
                    "misplaced-goto",
                    place,
                    "A script can't take a `goto`.",
                    "Its exit code chooses: see `goto_on_code`.",
                )
            elif isinstance(piece, Workflows):
                self._report(
                    "bad-template",
                    place,
                    "`workflows` gives prose, which a script can't take.",
                )
            elif language is None and not isinstance(piece, str):
                self._report(
                    "bad-template",
                    place,
                    "Values can be inserted only into shell and Python scripts.",
                    _ENV_HINT,
                )
            else:
                pieces.append(piece)
                places.append(place)
        placer = {"shell": shell.place, "python": python_source.place}.get(
            language or ""
        )
        placed, problems = placer(pieces) if placer else (pieces, {})
        for index, (piece, place) in enumerate(zip(pieces, places, strict=True)):
            self._note_hole(piece, place, problems.get(index))
        return Script(*_lines(placed), interpreter=interpreter)

    def _note_hole(self, piece: Piece, place: Place, problem: str | None) -> None:
        if problem in _CANT_STAND:
            self._report("bad-template", place, *_CANT_STAND[problem])
        elif isinstance(piece, Absolute) and problem:
            self._report(
                "type-mismatch",
                place,
                "Only numbers may stand in shell arithmetic, and this is a path.",
            )
        elif isinstance(piece, Var):
            self.origin.mentions.append(
                Mention(piece.name, "arithmetic" if problem else "script", place)
            )
        elif isinstance(piece, Fetch):
            self.origin.mentions.append(Mention(piece.name, "script-fetch", place))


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


def _lines(pieces: Iterable[Piece]) -> list[Line]:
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
