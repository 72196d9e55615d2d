"""Find the arrows of a plain workflow, and the lines that were meant as one."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Literal, NamedTuple
from urllib.parse import unquote

from .keys import normal
from .markdown import blocks
from .sections import default_id, unnumbered_id

KEYWORDS = ("next", "finish", "fail")

_NAME = re.compile(r"[^\W\d_][\w-]*")
_END = r"[\s*_]*\.?[\s*_]*\Z"
_LINK = r"\[(?:[^\[\]]|\[[^\[\]]*\])*\]\(\s*<?#(?P<anchor>[^\s()<>]*)>?(?:\s+[\"'][^)]*[\"'])?\s*\)"
_ARROW = re.compile(
    rf"(?:→|(?<![-<])->)[\s*_]*(?P<target>{_LINK}|(?P<word>{'|'.join(KEYWORDS)})){_END}",
    re.IGNORECASE,
)
_TO_TITLE = re.compile(
    rf"(?:→|(?<!\S)->)[\s*_]*+(?P<target>[^→>]{{1,200}}?)(?<![\s*_]){_END}"
)
# With no space around it, `->` is code, as in `node->next`.
_SIGN = re.compile(
    r"[→⇒⟶⟹➔➜➡↦]\ufe0f?|&rarr;|(?<![^\s|])[-=–—]+>|(?<![-=])[-=]+>(?=\s|\[)"
)
_ANY_LINK = re.compile(r"\[(?P<text>[^\[\]]*)\](?:\((?P<to>[^()]*)\)|\[[^\[\]]*\])?")
_OUTCOME = re.compile(
    r"\W*((on|at|after|past) (the |its )?)?"
    r"(?P<kind>success|failure|exit (code )?\d+|deadline|conflict)\b",
    re.IGNORECASE,
)
_CONDITION = re.compile(
    r"\W*(if|when|unless|otherwise|else|then|yes|no|done)\b", re.IGNORECASE
)
_WAY_OUT = re.compile(
    r"(stop|abort|cancel|reject|give up|quit|exit|end|done|skip|retry|repeat|continue"
    r"|proceed|(go )?back|go to|step \d+)\b",
    re.IGNORECASE,
)
# Even in a step that has no arrow, these can only mean the run.
_ONLY_A_ROUTE = re.compile(
    r"(abort|stop|cancel|give up|quit)( here| the (run|workflow))?"
    r"|go back|((go )?(back )?to |return to |repeat |redo )?step \d+",
    re.IGNORECASE,
)
_LABELLED_LINK = re.compile(
    r"(?!\W*(see|cf|more|details|related|ref))([^\[\]]+?)(?::[*_]*| [-–—]) +"
    r"(?=\[[^\[\]]*\]\(#[^()]*\)\.?$)",
    re.IGNORECASE,
)
_GO_TO = re.compile(r"^((go(es)? )?(back )?to )?(the )?", re.IGNORECASE)
_AFTERTHOUGHT = re.compile(r"[,;:.!]\s|\s[(—–-]|\s(?:and|with|step)\b")
_NESTING = ("list_item_open", "list_item_close", "blockquote_open", "blockquote_close")


class Paragraph(NamedTuple):
    first: int
    lines: list[str]  # as they stand in the file
    content: str
    form: Literal["item", "quoted item", "text", "code"]

    @property
    def last(self) -> int:
        return self.first + len(self.lines) - 1


class Arrow(NamedTuple):
    """A transition written as a list item: `- words → target`."""

    paragraph: Paragraph
    words: str  # before the arrow
    anchor: str | None
    keyword: str | None
    span: tuple[int, int]  # of its target, in the paragraph's lines

    @property
    def is_explicit(self) -> bool:
        """Whether it could not be prose, as a bare title after any words could."""
        text = "\n".join(self.paragraph.lines)
        return bool(_ARROW.search(text) or _is_condition(self.words))

    @property
    def name(self) -> str | None:
        """Its words, if they are one lower-case word."""
        is_name = self.words.islower() and _NAME.fullmatch(self.words)
        return normal(self.words) if is_name else None

    def leading_to(self, replacement: str) -> list[str]:
        """The paragraph's lines, with this in place of the link."""
        text = "\n".join(self.paragraph.lines)
        lines = (text[: self.span[0]] + replacement + text[self.span[1] :]).split("\n")
        return lines + [""] * (len(self.paragraph.lines) - len(lines))


class NearMiss(NamedTuple):
    """A line that looks like a transition, but is only text."""

    line: int
    words: str
    target: str | None  # as an arrow would name it, if it is known

    @property
    def hint(self) -> str:
        line = f"- {self.words[:80] or 'Then'} → {self.target or '[Title](#title)'}"
        others = "" if self.target else ", or end it in `next`, `finish` or `fail`"
        return f"Write `{line}`{others}. If it is only text, put it in backticks."


class Targets:
    """The steps that a line can name, by their titles, ids and anchors."""

    def __init__(self, steps: Iterable[tuple[str, str, str]]) -> None:
        self._anchors: dict[str, set[str]] = {}
        self._links: dict[str, str] = {}
        for title, name, anchor in steps:
            self._links[anchor] = f"[{title}](#{anchor})"
            for each in (title, name, anchor, unnumbered_id(title)):
                self._anchors.setdefault(_spelling(each), set()).add(anchor)

    def anchor_of(self, title: str) -> str | None:
        """The anchor of the step with this title. None if there is none, or several."""
        anchors = self._anchors.get(_spelling(title), set())
        return min(anchors) if len(anchors) == 1 else None

    def named(self, words: str) -> str | None:
        """The keyword, or the link to the step, that these words are."""
        spelling = _spelling(words)
        if spelling in KEYWORDS:
            return spelling
        anchors = self._anchors.get(spelling) if spelling else None
        return self._links[min(anchors)] if anchors else None

    def nearest(self, words: str) -> str | None:
        known = [*KEYWORDS, *self._anchors]
        spelling = default_id(words[:200]).replace("_", " ")
        close = get_close_matches(spelling, known, n=1, cutoff=0.8)
        close += (each for each in KEYWORDS if sorted(each) == sorted(spelling))
        return self.named(close[0]) if close else None

    def linked(self, link: re.Match[str]) -> str | None:
        """The step that a link, or a title in brackets, is meant to lead to."""
        file, _, anchor = (link["to"] or "").rpartition("#")
        if "/" in file + anchor or (anchor and "." in anchor):
            return None
        return self.named(anchor or link["text"])


def _spelling(words: str) -> str:
    return " ".join(re.sub(r"[*_-]", " ", normal(words.casefold())).split()).rstrip(".")


def _plain(text: str) -> str:
    return " ".join(re.sub(r"[*`]|(?<!\w)_+|_+(?!\w)", "", text).split())


def _is_condition(words: str) -> bool:
    return bool(_OUTCOME.match(words) or _CONDITION.match(words))


def paragraphs(text: str) -> Iterator[Paragraph]:
    """All text but that of headings, fences and comments."""
    lines, items, quotes, previous = text.split("\n"), 0, 0, ""
    for token in blocks(
        text, "inline", "heading_open", "html_block", "code_block", *_NESTING
    ):
        if token.type.startswith("list_item"):
            items += token.nesting
        elif token.type.startswith("blockquote"):
            quotes += token.nesting
        elif token.map and "heading_open" not in (token.type, previous):
            first, end = token.map
            own, content = lines[first:end], token.content
            if token.type == "inline" and items:
                yield Paragraph(
                    first, own, content, "quoted item" if quotes else "item"
                )
            elif token.type == "code_block":
                yield Paragraph(first, own, content, "code")
            elif not content.lstrip().startswith(("<!--", "<pre")):
                yield Paragraph(first, own, content, "text")
        previous = token.type


def arrow_in(paragraph: Paragraph, targets: Targets) -> Arrow | None:
    """The transition that a list item ends in."""
    if paragraph.form != "item":
        return None
    text, content = "\n".join(paragraph.lines), paragraph.content
    anchor = keyword = None
    if (inside := _ARROW.search(content)) and (found := _ARROW.search(text)):
        keyword = found["word"] and found["word"].lower()
        anchor = None if keyword else normal(unquote(found["anchor"]))
    elif (inside := _TO_TITLE.search(content)) and (found := _TO_TITLE.search(text)):
        anchor = targets.anchor_of(inside["target"])
        # A row of arrows, as in "red → green → refactor", describes and does not route.
        if anchor is None or _SIGN.search(content, 0, inside.start()):
            return None
    else:
        return None
    words = _plain(content[: inside.start()])
    return Arrow(paragraph, words, anchor, keyword, found.span("target"))


class Line(NamedTuple):
    """A line of a paragraph, cut at each sign that looks like an arrow."""

    number: int
    words: str
    endings: list[str]
    is_listed: bool  # it is an item of a list


def near_miss(
    paragraph: Paragraph,
    targets: Targets,
    arrows: list[Arrow],
    outcomes: list[str],
    is_question: bool,
) -> NearMiss | None:
    """The first line of a paragraph of text that is meant as a transition.

    `arrows` are its step's, and `outcomes` the words that begin its routes, such as `failure`.
    """
    is_choice = paragraph.form == "item" and (is_question or bool(arrows))
    for line in _lines(paragraph):
        target = _target_of(line, targets, is_choice or _is_condition(line.words))
        outcome = _OUTCOME.match(line.words)
        if outcome and outcome["kind"].lower().split()[0] in outcomes:
            after = line.words[outcome.end() :]
            if link := _ANY_LINK.search(after):
                after = after[: link.start()]
            rest = _GO_TO.sub("", re.sub(r"^\W+", "", after)).strip()
            if line.is_listed or not (link and rest):
                target = target or (
                    targets.linked(link) if link else targets.named(rest)
                )
            if target or (line.endings and not rest):
                return NearMiss(line.number, outcome["kind"].lower(), target)
        ending = line.endings[0] if len(line.endings) == 1 else ""
        is_lost = paragraph.form == "item" and _ONLY_A_ROUTE.fullmatch(ending)
        if (
            target
            or is_lost
            or (is_choice and _is_lost_choice(line, paragraph, arrows))
        ):
            return NearMiss(line.number, line.words, target)
    return None


def _is_lost_choice(line: Line, paragraph: Paragraph, arrows: list[Arrow]) -> bool:
    """Whether it ends in a word such as `stop`, or stands beside an arrow and names a step that is gone."""
    if len(line.endings) != 1:
        return False
    neighbours = (
        max(
            each.paragraph.first - paragraph.last, paragraph.first - each.paragraph.last
        )
        for each in arrows
    )
    return bool(_WAY_OUT.match(line.endings[0])) or (
        line.endings[0][:1].isupper() and any(0 < gap <= 2 for gap in neighbours)
    )


def _lines(paragraph: Paragraph) -> Iterator[Line]:
    content = re.sub(  # an arrow in a code span or a comment is only mentioned
        r"(?<!`)(`++)[^`]++\1|<!--[^<>]*-->",
        lambda span: "\n" * span[0].count("\n") if _SIGN.search(span[0]) else span[0],
        paragraph.content,
    )
    content = re.sub(r"(→|->)\n(.*)", r"\1 \2\n", content)  # it goes on below
    for number, text in enumerate(content.split("\n"), paragraph.first):
        text, bullets = re.subn(r"^\s*([-*+]|\d+[.)])\s", "", text)
        if _CONDITION.match(text):
            text = re.sub(
                r",? go (back )?to (?=\[[^\[\]]*\]\(#[^()]*\)\.?$)", " → ", text
            )
        label = _LABELLED_LINK.match(text) if paragraph.form == "item" else None
        if label and not _SIGN.search(text):
            text = f"{label[2]} → {text[label.end() :]}"
        if paragraph.form != "code" or "](#" in text:
            words, *endings = _SIGN.split(text.strip(" |"))
            words = _plain(words.replace("|", " "))
            endings = [each.strip(" \t*_.!|").partition("|")[0] for each in endings]
            yield Line(
                number, words, endings, bool(bullets) or "item" in paragraph.form
            )


def _target_of(line: Line, targets: Targets, is_route: bool) -> str | None:
    """The step or keyword after one of its arrows. The more it looks a route, the less exact."""
    for index, ending in enumerate(line.endings, 1):
        ending = _GO_TO.sub("", ending)
        head, *more = _AFTERTHOUGHT.split(ending, maxsplit=1)
        if link := _ANY_LINK.match(ending):
            is_meant = line.is_listed or is_route or ending.strip() == link[0]
            target = targets.linked(link) if is_meant else None
        elif len(line.endings) > 1 and not (more and index < len(line.endings)):
            target = None  # a row of arrows
        elif is_route:
            target = targets.named(head) or targets.nearest(head)
        elif line.is_listed:
            # Only a word with a capital is taken for a title, as "→ built" is prose.
            is_title = head[:1].isupper() and not head.endswith(("s", "ed"))
            target = targets.named(head) or (
                targets.nearest(head) if is_title else None
            )
        else:
            target = None
        if target:
            return target
    return None
