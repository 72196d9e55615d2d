"""A template's directives, such as `goto` and `var`, and text that knows its source positions."""

import json
import posixpath
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, Self

from statemark.errors import Refused
from statemark.model.expressions import Expr
from statemark.model.text import (
    Absolute,
    EndIf,
    Fetch,
    Goto,
    If,
    Piece,
    Value,
    Var,
    Workflows,
)
from statemark.model.types import JSON
from statemark.model.values import conform
from statemark.project.files import MAX_FILE_SIZE

from ...diagnostics import Place
from ..markdown import Lines


class TemplateProblem(Exception):
    def __init__(
        self, message: str, hint: str | None = None, code: str = "bad-template"
    ) -> None:
        super().__init__(message)
        self.message, self.hint, self.code = message, hint, code


class Source:
    def __init__(self, file: str, text: str) -> None:
        self.file, self.text = file, text

    @cached_property
    def _lines(self) -> Lines:
        return Lines(self.text)

    def place(self, offset: int) -> Place:
        line, column = self._lines.position(offset)
        return Place(self.file, line + 1, column + 1)


class Mark(NamedTuple):
    """From `start` on, the text is a copy of the source at `offset`, or was computed there."""

    start: int
    source: Source
    offset: int
    is_copy: bool


class Traced(str):
    """Text that remembers where the author wrote each part of it."""

    marks: list[Mark]

    @classmethod
    def of(cls, text: str, source: Source, offset: int, is_copy: bool = False) -> Self:
        traced = cls(text)
        traced.marks = [Mark(0, source, offset, is_copy)]
        return traced

    def __str__(self) -> str:
        return self  # Jinja calls `str` on all that it prints

    def place(self, offset: int) -> Place:
        mark = self.marks[
            max(bisect_right(self.marks, offset, key=lambda each: each.start) - 1, 0)
        ]
        return mark.source.place(mark.offset + (offset - mark.start) * mark.is_copy)


def join(parts: Iterable[str]) -> Traced:
    texts: list[str] = []
    marks: list[Mark] = []
    size = 0
    for part in parts:
        if isinstance(part, Traced):
            marks += [
                Mark(size + at, source, offset, copy)
                for at, source, offset, copy in part.marks
            ]
        elif marks:  # a filter has rewritten it, somewhere after the last known place
            start, source, offset, is_copy = marks[-1]
            marks.append(Mark(size, source, offset + (size - start) * is_copy, False))
        texts.append(part)
        size += len(part)
        if size > MAX_FILE_SIZE:
            raise too_much_text()
    joined = Traced("".join(texts))
    joined.marks = marks
    return joined


def too_much_text() -> TemplateProblem:
    message = f"The text after templates is larger than the limit of {MAX_FILE_SIZE >> 20} MB."
    return TemplateProblem(message, code="too-large")


NAMES = (
    "goto",
    "var",
    "task_variable",
    "fetch",
    "workflows",
    "path",
    "include",
    "view",
    "list",
)
# These are directives only where they are called, so a template may use the names as it likes.
CALLED_NAMES = ("value", "when", "run_dir")
RUN_TIME = "\ud802"  # opens the placeholder of what only a run can know
_FIXED, _CLOSE = "\ud800", "\ud801"
_PLACEHOLDER = re.compile("[\ud800\ud802]([0-9]{1,9})\ud801")
_SURROGATE = re.compile("[\ud800-\udfff]")
_USAGE = {
    "var": 'var("name") or var("name", default="text")',
    "goto": 'goto("step") or goto("step", outputs=["name"])',
    "fetch": 'fetch("name") or fetch("name", field="log")',
    "path": 'path("a.md") or path("a.md", mode="absolute")',
    "include": 'include("@/a.md")',
    "workflows": 'workflows("tag")',
    "value": """value("plan['steps']")""",
    "when": '{% call when("n > 3") %}…{% endcall %}',
    "run_dir": "run_dir()",
}


class Placeholder(NamedTuple):
    """What a placeholder stands for. `piece` is None if it was already reported as broken."""

    piece: Piece | None
    place: Place


class Verbatim(str):
    """Text that is printed as it is, and not read as Markdown."""

    __slots__ = ()


class Directives:
    """Runs the directives, and keeps what their placeholders stand for.

    A placeholder is a number between two surrogates, which no file can hold.
    """

    def __init__(self, read: Callable[[str], str]) -> None:
        self._read = read
        self.placeholders: list[Placeholder] = []
        self.sources: dict[str, str] = {}

    def placeholder(self, piece: Piece | None, place: Place) -> str:
        """Return a new placeholder for the piece."""
        self.placeholders.append(Placeholder(piece, place))
        opener = _FIXED if isinstance(piece, str | Goto | Fetch | None) else RUN_TIME
        return f"{opener}{len(self.placeholders) - 1}{_CLOSE}"

    def split(self, text: str) -> Iterator[str | Placeholder]:
        for index, part in enumerate(_PLACEHOLDER.split(text)):
            if index % 2:
                yield self.placeholders[int(part)]
            elif part:
                yield part

    def first_damage(self, text: str) -> int | None:
        """The offset of a surrogate that is no part of a whole placeholder."""

        def blank(match: re.Match[str]) -> str:
            return (
                " " * len(match[0])
                if int(match[1]) < len(self.placeholders)
                else match[0]
            )

        stray = _SURROGATE.search(_PLACEHOLDER.sub(blank, text))
        return stray.start() if stray else None

    def read(self, path: str, place: Place) -> tuple[str, str]:
        """The name and text of a project file that a template asks for."""
        name = project_path(path, place.file)
        try:
            if name not in self.sources:
                self.sources[name] = self._read(name)
        except Refused as refusal:
            code = "too-large" if refusal.code == "too-large" else "bad-template"
            raise TemplateProblem(
                f"Can't include `{path}`. {refusal}", code=code
            ) from None
        except OSError as error:
            hint = "A path is relative to this file, or to the project's root if it starts with `@/`."
            raise TemplateProblem(
                f"Can't include `{path}`: {error.strerror}.", hint
            ) from None
        return name, self.sources[name]

    def call(
        self, name: str, place: Place, /, *arguments: object, **options: object
    ) -> str:
        if name == "run_dir" and not (arguments or options):
            return self.placeholder(Absolute(".", in_run_dir=True), place)
        first = arguments[0] if len(arguments) == 1 else None
        if (
            not isinstance(first, str)
            or not first
            or _SURROGATE.search(first + _text_in(options))
        ):
            raise _misuse(name)
        word = unicodedata.normalize("NFC", str.__str__(first))
        match name, [*options.items()]:
            case "goto", []:
                return self.placeholder(Goto(word), place)
            case "goto", [("outputs", [*names])] if all(
                isinstance(each, str) for each in names
            ):
                return self.placeholder(
                    Goto(word, tuple(map(str.__str__, names))), place
                )
            case "var" | "task_variable", []:
                return self.placeholder(Var(word), place)
            case "var" | "task_variable", [("default", default)]:
                return self.placeholder(Var(word, default=_data(default)), place)
            case "fetch", []:
                return self.placeholder(Fetch(word), place)
            case "fetch", [("field", str(field))]:
                return self.placeholder(Fetch(word, str.__str__(field)), place)
            case "value", []:
                return self.placeholder(Value(Expr(word)), place)
            case "when", [("caller", caller)] if callable(caller):
                opening = self.placeholder(If(Expr(word)), place)
                return join([opening, caller(), self.placeholder(EndIf(), place)])
            case "workflows", []:
                return self.placeholder(Workflows(word), place)
            case "path", [] | [("mode", "project")]:
                return "@/" + project_path(first, place.file)
            case "path", [("mode", "absolute")]:
                return self.placeholder(
                    Absolute(project_path(first, place.file)), place
                )
            case "include", []:
                return Verbatim(self.read(first, place)[1].removesuffix("\n"))
            case "view", _:
                return f"read {first}"
            case "list", _:
                return f"list what matches {first}"
        raise _misuse(name)


def _data(default: object) -> object:
    """A `var`'s default, as plain data."""
    try:
        if default is not None:
            return json.loads(json.dumps(conform(JSON, default, "default")))
    except Refused:
        pass
    raise _misuse("var")


def _text_in(options: dict[str, object]) -> str:
    """All the text in a directive's options."""
    values = (
        value if isinstance(value, list | tuple) else [value]
        for value in options.values()
    )
    return "".join(each for value in values for each in value if isinstance(each, str))


def _misuse(name: str) -> TemplateProblem:
    usage = _USAGE.get(name, f'{name}("name")')
    return TemplateProblem(
        f"`{name}` was given the wrong arguments.", f"Write {usage}."
    )


def project_path(path: str, relative_to: str) -> str:
    base = "" if path.startswith("@/") else posixpath.dirname(relative_to)
    name = posixpath.normpath(posixpath.join(base, path.removeprefix("@/")))
    if (
        posixpath.isabs(name)
        or name.split("/")[0] == ".."
        or "\0" in name
        or _SURROGATE.search(name)
    ):
        hint = "Use a path relative to this file, or `@/` and a path from the project's root."
        raise TemplateProblem(f"`{path}` is outside the project.", hint)
    return name
