"""The block structure of Markdown."""

import re
from bisect import bisect_right
from collections.abc import Collection
from functools import cache
from itertools import accumulate

from markdown_it import MarkdownIt
from markdown_it.token import Token


@cache
def _parser() -> MarkdownIt:
    # Past `maxNesting` the parser skips the rest of the file, so keep it out of reach.
    return MarkdownIt("commonmark", {"maxNesting": 100})


class _Kept(list[Token]):
    """Drops the tokens that nobody reads, which in a long list are most of the memory."""

    def __init__(self, types: Collection[str]) -> None:
        super().__init__()
        self.types = types

    def append(self, token: Token) -> None:
        if token.type in self.types or (self and self[-1].type == "heading_open"):
            super().append(token)


def blocks(text: str, *types: str) -> list[Token]:
    """The block tokens of these types. A heading's title follows its `heading_open`."""
    tokens = _Kept(types)
    _parser().block.parse(text, _parser(), {}, tokens)
    return tokens


def inline_tokens(text: str) -> list[Token]:
    """The content of each paragraph and heading, with its parts as `children`."""
    return [token for token in _parser().parse(text) if token.type == "inline"]


class Lines:
    """Converts between offsets and lines, which count from 0."""

    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        self.starts = [0, *accumulate(len(line) + 1 for line in self.lines)]

    def position(self, offset: int) -> tuple[int, int]:
        """The line and the column of an offset."""
        line = min(bisect_right(self.starts, offset), len(self.lines)) - 1
        return line, offset - self.starts[line]


class CodeRegions:
    """Which offsets of a text lie in a fence, an indented block or a code span."""

    def __init__(self, text: str) -> None:
        starts = Lines(text).starts
        self._regions: list[tuple[int, int, bool]] = []
        for token in blocks(text, "fence", "code_block", "inline", "html_block"):
            if token.map and token.type in ("fence", "code_block"):
                self._regions.append((starts[token.map[0]], starts[token.map[1]], True))
            elif token.map and token.type in ("inline", "html_block"):
                self._add_spans(text, starts[token.map[0]], starts[token.map[1]])
        self._starts = [start for start, _, _ in self._regions]

    def _add_spans(self, text: str, start: int, end: int) -> None:
        runs = [match.span() for match in re.compile("`+").finditer(text, start, end)]
        later: dict[int, list[int]] = {}
        for index in reversed(range(len(runs))):
            later.setdefault(runs[index][1] - runs[index][0], []).append(index)
        closed = -1
        for index, (begin, stop) in enumerate(runs):
            same_length = later[stop - begin]
            same_length.pop()
            if index > closed and same_length and text[begin - 1 : begin] != "\\":
                closed = same_length[-1]
                self._regions.append((begin, runs[closed][1], False))

    def end_of_code(self, offset: int, *, blocks_only: bool = False) -> int | None:
        """Where the code around this offset ends; None if it is prose."""
        index = bisect_right(self._starts, offset) - 1
        if index < 0:
            return None
        _, end, is_block = self._regions[index]
        return end if offset < end and (is_block or not blocks_only) else None
