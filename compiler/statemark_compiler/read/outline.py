"""The headings of a Markdown file, and which of them are steps."""

import re
import unicodedata
from collections import Counter
from itertools import groupby, pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from .keys import is_word_character, normal

WAYS = ("##", "###", "numbered")

_BETWEEN_RULES = re.compile(
    r"\n*(---|\+\+\+)[ \t]*\n(?P<inside>(?:.*\n)*?)(?:\1|\.\.\.)[ \t]*(?:\n|\Z)"
)
# Front matter is often not valid YAML, so its look decides. Text between two rules must
# not pass: it opens with a key in lower case, or else is nothing but keys and their values.
_OPENS_WITH_KEY = re.compile(
    r"""\n*(?:#.*\n)*[ \t]*(?:["']?[a-z_$][\w.-]*["']?[ \t]*(?::\s|=)|\{\s*"|\[[\w.]+\]\n)"""
)
_ONLY_KEYS = re.compile(r"(?:[\w-]+[ \t]*[:=].*\n(?:[ \t-].*\n)*)*")
_NUMBER = r"\d{1,3}(?:\.\d+)*[a-z]?"
_MARK = r"[*_]*(?:[.:)\]]+(?!\d)|\s*[-–—]\s|\s*[–—：]|$)"
# "Top 10 tips" and "Python 3 support" have no mark after the number, and are not numbered.
_NUMBERED = re.compile(
    rf"[\W_]*(?:(?:step|phase|stage|part|task)\s*#?{_NUMBER}(?:{_MARK}|\s)"
    rf"|[^\W\d_]+\s+#?{_NUMBER}{_MARK}|{_NUMBER}(?:{_MARK}|\s))",
    re.IGNORECASE,
)
_ALSO_IN_ANCHORS = re.compile("[- Ⓐ-ⓩ🄰-🅉🅐-🅩🅰-🆉]")


class Heading(NamedTuple):
    first: int  # its first line, and the one after its last
    end: int
    level: int
    title: str

    @property
    def is_numbered(self) -> bool:
        return bool(_NUMBERED.match(self.title))


def headings_in(tokens: list[Token]) -> list[Heading]:
    """Those of the file itself, and not those in a list or a quote."""
    return [
        Heading(
            token.map[0],
            token.map[1],
            int(token.tag[1]),
            " ".join(line.strip() for line in title.content.split("\n")),
        )
        for token, title in pairwise(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]


def steps_among(headings: list[Heading], way: str) -> list[Heading]:
    if way != "numbered":
        return [each for each in headings if each.level == len(way)]
    numbered = [each for each in headings if each.is_numbered]
    if len(numbered) > 1 and numbered[0].level == 1:
        is_alone = all(each.level > 1 for each in numbered[1:])
        if is_alone and numbered[0] == headings[0]:
            del numbered[0]  # a title, such as "5 whys" or "Release 2.0"
    level = min((each.level for each in numbered), default=0)
    return [each for each in numbered if each.level == level]


def without_front_matter(text: str) -> str:
    """Its lines become blank, so that all others keep their places."""
    found = _BETWEEN_RULES.match(text)
    if found is None or not (
        _OPENS_WITH_KEY.match(found["inside"]) or _ONLY_KEYS.fullmatch(found["inside"])
    ):
        return text
    return re.sub(r"[^\n]", " ", found[0]) + text[found.end() :]


def default_id(title: str) -> str:
    words = (
        "".join(chars)
        for is_word, chars in groupby(title.lower(), is_word_character)
        if is_word
    )
    return normal("_".join(words))


def unnumbered_id(title: str) -> str:
    """It leaves the number out, so that renumbering renames nothing."""
    number = _NUMBERED.match(title)
    if number is None:
        return default_id(title)
    whole = default_id(title)
    return default_id(title[number.end() :]) or (
        f"step_{whole}" if whole[:1].isdigit() else whole
    )


def anchors(headings: list[Heading]) -> dict[str, Heading]:
    """Each heading by the anchor that GitHub gives it."""
    parser, seen, found = MarkdownIt("commonmark"), Counter[str](), {}
    for heading in headings:
        inline = parser.parseInline(heading.title)[0].children or []
        text = "".join(
            each.content for each in inline if each.type in ("text", "code_inline")
        )
        kept = "".join(filter(_is_kept_in_anchor, text.lower()))
        anchor = slug = normal(kept.replace(" ", "-"))
        while anchor in found:
            seen[slug] += 1
            anchor = f"{slug}-{seen[slug]}"
        found[anchor] = heading
    return found


def _is_kept_in_anchor(char: str) -> bool:
    """As in github-slugger: letters, even circled ones, marks, digits and connectors."""
    category = unicodedata.category(char)
    return (
        category[0] in "LM"
        or category in ("Nd", "Nl", "Pc")
        or bool(_ALSO_IN_ANCHORS.match(char))
    )
