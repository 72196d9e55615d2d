"""Text that remembers where the author wrote each part of it."""

from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, Self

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
        line = self._lines.line_of(offset)
        return Place(self.file, line + 1, offset - self._lines.starts[line] + 1)


class Mark(NamedTuple):
    """From `start` on, the text is a copy of the source at `offset`, or was computed there."""

    start: int
    source: Source
    offset: int
    is_copy: bool


class Traced(str):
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
