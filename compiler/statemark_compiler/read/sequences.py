"""Find the sequences in ordinary Markdown that a reader would take for its steps."""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import pairwise
from textwrap import shorten
from typing import NamedTuple

from .markdown import blocks
from .sections import Heading, headings_in

_NO_STEP = re.compile(
    r"[\W_]*(example|option|alternative|approach|method|scenario|case|pattern|strategy|rule"
    r"|principle|tip|mistake|problem|issue|error|question|template|version|level|tier)\s*#?\d",
    re.IGNORECASE,
)
_A_STEP = re.compile(r"[\W_]*(step|phase|stage)\b", re.IGNORECASE)
# Words in the heading above a sequence.
_PROCEDURE = re.compile(
    r"\b(steps|workflow|process|procedure|instructions|how(?! it)|your task|runbook|loop)\b",
    re.IGNORECASE,
)
_ASIDE = re.compile(
    r"\b(examples?|troubleshooting|faq|mistakes|pitfalls|(anti-?)?patterns|principles|rules"
    r"|practices|tips|notes|features|criteria|references|contents|prerequisites|outputs?"
    r"|when to use|red flags|guardrails)\b",
    re.IGNORECASE,
)
_MARKER = re.compile(
    r"\s*(?:[-*+]|(?P<number>\d+)[.)])\s*(?P<box>\[[ xX]\]\s+(?:\d+\\?\.)?)?"
)
_LEAD = re.compile(r"\*\*(.+?)\*\*|(.+?)(?:[.:](?:\s|$)|$)")
_MOST = 20  # sequences of headings that are looked at
_LISTS = ("bullet_list_open", "ordered_list_open")


class Part(NamedTuple):
    """The lines of one step. Its text begins after a heading, and with a list item."""

    first: int
    text: int
    end: int
    title: str


class Sequence(NamedTuple):
    parts: list[Part]
    is_named: bool  # its own words, or the heading above, call it a procedure
    share: float = 1  # of the file, that the sections of a list take up

    @property
    def size(self) -> int:
        return sum(each.end - each.first for each in self.parts)


class _Item(NamedTuple):
    first: int
    end: int
    section: tuple[int, int]  # the lines from the heading above it to the next
    above: list[Heading]


def under_headings(text: str, steps: list[Heading]) -> list[Part]:
    """Each heading with all up to the next one that is no deeper."""
    level, wanted = steps[0].level if steps else 0, set(steps)
    cuts = [each for each in headings_of(text) if each.level <= level]
    ends = [*(each.first for each in cuts[1:]), text.count("\n") + 1]
    return [
        Part(each.first, each.end, end, each.title)
        for each, end in zip(cuts, ends, strict=False)
        if each in wanted
    ]


def best_sequences(text: str) -> list[list[Part]]:
    """The steps, or each way to take them if several are equally good."""
    headed = [each for each in _of_headings(text) if len(each.parts) > 1]
    found = headed or [each for each in _of_lists(text) if len(each.parts) > 1]
    longest = max((each.size for each in found), default=0)
    # A few short steps beside long ones are a side matter, whatever their headings say.
    major = [each for each in found if each.size * 4 > longest]
    if named := [each for each in (major if headed else found) if each.is_named]:
        return [each.parts for each in named]
    # A list in one of many sections is a detail, and not what the file is about.
    is_main = headed or any(each.share >= 1 / 5 for each in major)
    return [each.parts for each in major if is_main]


def headings_of(text: str) -> list[Heading]:
    return headings_in(blocks(text, "heading_open"))


def _outline(headings: list[Heading]) -> Iterator[tuple[Heading, list[Heading]]]:
    """Each heading with those that it stands under. The file's title is none of these."""
    above: list[Heading] = []
    for each in headings:
        above = [outer for outer in above if outer.level < each.level]
        yield each, above
        is_title = each.level == 1 and each == headings[0]
        if not is_title or _A_STEP.match(each.title):
            above = [*above, each]


def _is_aside(above: list[Heading]) -> bool:
    return any(
        _ASIDE.search(each.title)
        and ("example" in each.title.lower() or not _PROCEDURE.search(each.title))
        for each in above
    )


def _is_named(above: list[Heading]) -> bool:
    return any(_PROCEDURE.search(each.title) for each in above[-1:])


def _number(heading: Heading) -> list[int]:
    found = re.search(r"\d{1,3}(?:\.\d{1,3})*", heading.title)
    return [int(each) for each in found[0].split(".")] if found else []


def _of_headings(text: str) -> Iterator[Sequence]:
    """Numbered headings of one level, until the count begins again."""
    runs: list[list[tuple[Heading, list[Heading]]]] = []
    last_run: dict[int, list[tuple[Heading, list[Heading]]]] = {}  # by level
    taken: set[Heading] = set()
    for heading, above in _outline(headings_of(text)):
        is_step = heading.is_numbered and not _NO_STEP.match(heading.title)
        if not is_step or _is_aside(above) or taken.intersection(above):
            continue
        taken.add(heading)
        run = last_run.get(heading.level)
        was, now = _number(run[-1][0]) if run else [], _number(heading)
        if not run or (
            now[0] <= 1 and now <= was and (now < was or above != run[-1][1])
        ):
            runs.append(run := [])
        last_run[heading.level] = run
        run.append((heading, above))
    for run in runs[:_MOST]:
        (first, above), steps = run[0], [each for each, _ in run]
        is_named = _is_named(above) or bool(_A_STEP.match(first.title))
        yield Sequence(under_headings(text, steps), is_named)


def _of_lists(text: str) -> Iterator[Sequence]:
    """Each numbered list, which a fence or a paragraph may interrupt, and all the checkboxes."""
    lines = text.split("\n")
    outline = list(_outline(headings_of(text)))
    starts = [each.first for each, _ in outline]
    tokens = blocks(text, "list_item_open", "fence", *_LISTS)
    fences = {each.map[0] for each in tokens if each.map and each.type == "fence"}
    numbered: list[list[_Item]] = []
    boxes: list[_Item] = []
    opens_list = False
    for token in tokens:
        if token.type == "list_item_open" and token.level == 1 and token.map:
            first, end = token.map
            at = bisect(starts, first)
            above = [*outline[at - 1][1], outline[at - 1][0]] if at else []
            above = [each for each in above if each.level > 1]
            section = starts[at - 1] if at else 0, (
                starts[at : at + 1] or [len(lines)]
            )[0]
            marker = _MARKER.match(lines[first])
            item = _Item(first, end, section, above)
            if not marker or _is_aside(above):
                pass
            elif marker["number"]:
                if not numbered or (
                    opens_list and int(marker["number"]) != len(numbered[-1]) + 1
                ):
                    numbered.append([])
                numbered[-1].append(item)
            elif marker["box"]:
                boxes.append(item)
        opens_list = token.type in _LISTS
    for items in filter(None, (*numbered, boxes)):
        size = sum(end - first for first, end in {each.section for each in items})
        parts = _parts(items, lines, fences)
        yield Sequence(parts, _is_named(items[0].above), size / len(lines))


def _parts(items: list[_Item], lines: list[str], fences: set[int]) -> list[Part]:
    """Each item with what stands under it. A closing remark is for all, unless items have their own."""
    ends = [min(one.section[1], other.first) for one, other in pairwise(items)]
    last = items[-1]
    has_more = last.end in fences or any(
        "".join(lines[item.end : end]).strip()
        for item, end in zip(items, ends, strict=False)
    )
    ends.append(last.section[1] if has_more else last.end)
    return [
        Part(item.first, item.first, end, _title(lines[item.first]))
        for item, end in zip(items, ends, strict=True)
    ]


def _title(line: str) -> str:
    """An item's bold beginning or first sentence, cut short."""
    lead = _LEAD.match(_MARKER.sub("", line, count=1).strip())
    words = (
        re.sub(r"\[([^\[\]]*)\]\([^()]*\)|[`*]", r"\1", lead[1] or lead[2])
        if lead
        else ""
    )
    short = shorten(words.rstrip(":."), 50, placeholder="…")
    return words[:50] if short == "…" else short
