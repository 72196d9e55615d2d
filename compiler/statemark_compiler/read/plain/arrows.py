"""Finding the arrows of a plain workflow."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from ..keys import normal
from ..markdown import blocks

KEYWORDS = ("next", "finish", "fail")

_END = r"[\s*_]*\.?[\s*_]*\Z"
_LINK = r"\[(?:[^\[\]]|\[[^\[\]]*\])*\]\(\s*<?#(?P<anchor>[^\s()<>]*)>?(?:\s+[\"'][^)]*[\"'])?\s*\)"
_ARROW = re.compile(
    rf"(?:→|(?<![-<])->)[\s*_]*(?P<target>{_LINK}|(?P<word>{'|'.join(KEYWORDS)})){_END}",
    re.IGNORECASE,
)
_NESTING = ("list_item_open", "list_item_close", "blockquote_open", "blockquote_close")


class Paragraph(NamedTuple):
    first: int
    lines: list[str]  # as they stand in the file
    content: str
    is_item: bool

    @property
    def last(self) -> int:
        return self.first + len(self.lines) - 1


class Arrow(NamedTuple):
    paragraph: Paragraph
    words: str  # before the arrow
    anchor: str | None
    keyword: str | None
    span: tuple[int, int]  # of its target, in the paragraph's lines

    def leading_to(self, replacement: str) -> list[str]:
        """The paragraph's lines, with this in place of the link."""
        text = "\n".join(self.paragraph.lines)
        lines = (text[: self.span[0]] + replacement + text[self.span[1] :]).split("\n")
        return lines + [""] * (len(self.paragraph.lines) - len(lines))


def paragraphs(text: str) -> Iterator[Paragraph]:
    """Those that are not quoted, and hold something like an arrow or a link."""
    lines, items, quotes = text.split("\n"), 0, 0
    for token in blocks(text, "inline", *_NESTING):
        if token.type.startswith("list_item"):
            items += token.nesting
        elif token.type.startswith("blockquote"):
            quotes += token.nesting
        elif (
            token.map and not quotes and re.search(r"[>→⇒⟶⟹➔➜➡↦]|\]\(#", token.content)
        ):
            first, end = token.map
            yield Paragraph(first, lines[first:end], token.content, bool(items))


def arrow_in(paragraph: Paragraph) -> Arrow | None:
    found = _ARROW.search("\n".join(paragraph.lines))
    inside = _ARROW.search(paragraph.content)
    if not (found and inside):
        return None
    words = " ".join(re.sub(r"[*_`]", "", paragraph.content[: inside.start()]).split())
    anchor = None if found["anchor"] is None else normal(unquote(found["anchor"]))
    keyword = found["word"] and found["word"].lower()
    return Arrow(paragraph, words, anchor, keyword, found.span("target"))
