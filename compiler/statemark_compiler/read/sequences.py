"""Find the sequences in ordinary Markdown that a reader would take for its steps."""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import pairwise
from textwrap import shorten
from typing import NamedTuple

from markdown_it.token import Token

from .markdown import blocks
from .sections import Heading, headings_in, unnumbered_id

_NO_STEP = re.compile(
    r"[\W_]*(example|option|alternative|approach|method|scenario|case|pattern|strategy|rule"
    r"|principle|tip|mistake|problem|issue|error|question|template|version|level|tier)\s*#?\d",
    re.IGNORECASE,
)
_A_STEP = re.compile(r"[\W_]*(step|phase|stage)\b", re.IGNORECASE)
# Words that introduce a sequence, in a heading or in the line above a list.
_PROCEDURE = re.compile(
    r"\b(steps|workflow|process|procedure|instructions|how(?! it)|your task|runbook|loop)\b",
    re.IGNORECASE,
)
# With an article before it, as in "Update the firewall rules", a topic is only an object.
_TOPIC = re.compile(
    r"^((?!\b(the|an?)\b).)*?\b(troubleshooting|faq|mistakes|pitfalls|(anti-?)?patterns|principles"
    r"|rules|practices|tips|notes|features|criteria|references|contents|prerequisites|outputs?"
    r"|requirements|causes|symptoms|options|when to use|red flags|guardrails|remember"
    r"|guidelines|conventions|priorities|ways|before you|never|avoid|do not|don['’]t)\b",
    re.IGNORECASE,
)
# These hold steps, but not those that the file asks for.
_EXAMPLE = re.compile(
    r"\b(examples?|(one|any) of|(should|must) (contain|include))\b", re.IGNORECASE
)
_CONTINGENCY = re.compile(
    r"\b(roll(ing)? ?back|back-? ?out|revert|undo|escalat|if .*(fails|wrong))",
    re.IGNORECASE,
)
# The id of a numbered heading that comes after the procedure, and is only for when it goes wrong.
_APPENDIX = re.compile(
    r"(roll_?back|back_?out|troubleshooting|escalation)(_(plan|procedure|steps|only|if).*)?"
    r"|if_.*(fails|wrong)"
)
_LETTERED = re.compile(r"\D*\d+[a-z]\b", re.IGNORECASE)
_STEP_NUMBER = r"(?:[-*+]\s+)?(?:[*_]*step |\*\*)(?P<step>\d+)[*_]*\s*[:.)–—-](?!\d)"
_MARKER = re.compile(
    rf"\s*(?:{_STEP_NUMBER}|[-*+]|(?P<number>\d+)[.)])\s*(?P<box>\[[ xX]\]\s+(?:\d+\\?\.)?)?",
    re.IGNORECASE,
)
_NO_ACTION = re.compile(r"\[[^\[\]]*\]\(#[^()]*\)|.*\?[*_]*")  # a link, or a question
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
    above: list[str]  # the titles that it stands under, and last its list's lead-in
    number: int | None  # None for a checkbox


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


def _is_aside(above: list[str], subject: str) -> bool:
    """Whether these words introduce a side matter. `subject` is the file's first line."""
    return any(
        _EXAMPLE.search(each)
        or (_TOPIC.search(each) and not _PROCEDURE.search(each))
        or (_CONTINGENCY.search(each) and not _CONTINGENCY.search(subject))
        for each in above
    )


def _subject(text: str) -> str:
    return text.lstrip().partition("\n")[0]


def _number(heading: Heading | Part) -> list[int]:
    found = re.search(r"\d{1,3}(?:\.\d{1,3})*", heading.title)
    return [int(each) for each in found[0].split(".")] if found else []


def _of_headings(text: str) -> Iterator[Sequence]:
    """Numbered headings of one level, until the count begins again."""
    runs: list[list[tuple[Heading, list[Heading]]]] = []
    last_run: dict[int, list[tuple[Heading, list[Heading]]]] = {}  # by level
    taken: set[Heading] = set()
    headings, subject = headings_of(text), _subject(text)
    # Where "3. Procedure" is a chapter, so are "1. Purpose" and "2. Scope".
    chapters = {
        each.level
        for each in headings
        if each.is_numbered
        and unnumbered_id(each.title) in ("procedure", "steps", "instructions")
    }
    for heading, above in _outline(headings):
        if (
            not heading.is_numbered
            or _NO_STEP.match(heading.title)
            or heading.level in chapters
            or taken.intersection(above)
            or _is_aside([each.title for each in above], subject)
        ):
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
        is_named = _A_STEP.match(first.title) or any(
            _PROCEDURE.search(each.title) for each in above[-1:]
        )
        if is_named or _number(first)[0] < 10:  # not "404 Not Found"
            while steps and _is_appendix(steps[-1], subject):
                steps.pop()
            parts = _with_letters_joined(under_headings(text, steps))
            yield Sequence(parts, bool(is_named))


def _is_appendix(heading: Heading, subject: str) -> bool:
    is_contingency = _APPENDIX.fullmatch(unnumbered_id(heading.title))
    return bool(is_contingency) and not _CONTINGENCY.search(subject)


def _with_letters_joined(parts: list[Part]) -> list[Part]:
    """Make one step of "1a" and "1b". Only their words tell whether to do both, or just one."""
    joined: list[Part] = []
    for part in parts:
        last = joined[-1] if joined and _LETTERED.match(part.title) else None
        if last and last.end == part.first and _number(last) == _number(part):
            title = f"{last.title} / {part.title}"
            joined[-1] = Part(last.first, last.first, part.end, title)
        else:
            joined.append(part)
    return joined


def _of_lists(text: str) -> Iterator[Sequence]:
    """Each numbered list, which a fence or a paragraph may interrupt, and all the checkboxes."""
    lines, subject = text.split("\n"), _subject(text)
    tokens = blocks(text, "list_item_open", "paragraph_open", "fence", *_LISTS)
    fences = {each.map[0] for each in tokens if each.map and each.type == "fence"}
    numbered: list[list[_Item]] = []
    boxes: list[_Item] = []
    for item, opens_list in _items(tokens, lines, headings_of(text)):
        if _is_aside(item.above, subject):
            continue
        if item.number is None:
            boxes.append(item)
        elif numbered and (not opens_list or _goes_on(numbered[-1], item, fences)):
            numbered[-1].append(item)
        else:
            numbered.append([item])
    for items in filter(None, (*numbered, boxes)):
        if all(_NO_ACTION.fullmatch(_words(lines[each.first])) for each in items):
            continue
        size = sum(end - first for first, end in {each.section for each in items})
        *titles, lead_in = items[0].above
        is_named = (
            any(map(_PROCEDURE.search, titles[-1:]))
            or "steps" in lead_in.lower()
            or _A_STEP.match(lines[items[0].first])
        )
        yield Sequence(_parts(items, lines, fences), bool(is_named), size / len(lines))


def _items(
    tokens: list[Token], lines: list[str], headings: list[Heading]
) -> Iterator[tuple[_Item, bool]]:
    """The numbered items, checkboxes and "Step 1:" paragraphs, and whether each opens a list."""
    outline = list(_outline(headings))
    starts = [0, *(each.first for each in headings), len(lines)]
    titles = [[], *([*above, each] for each, above in outline)]
    lead_in, opens_list = "", False
    for token in (each for each in tokens if each.map and each.level <= 1):
        first, end = token.map or (0, 0)
        is_paragraph = token.type == "paragraph_open" and token.level == 0
        if token.type in _LISTS:
            above = "\n".join(lines[max(first - 2, 0) : first]).rstrip("*_ \n")
            is_introduced = above.endswith(":") and not token.attrGet("start")
            lead_in = above.rpartition("\n")[2] if is_introduced else ""
        elif token.type == "list_item_open" or is_paragraph:
            marker = _MARKER.match(lines[first])
            number = marker and (marker["step"] or marker["number"])
            if marker and (marker["step"] if is_paragraph else number or marker["box"]):
                at = bisect(starts, first) - 1
                words = [each.title for each in titles[at] if each.level > 1]
                words.append("" if is_paragraph else lead_in)
                section = starts[at], starts[at + 1]
                item = _Item(
                    first, end, section, words, int(number) if number else None
                )
                yield item, opens_list or is_paragraph
        opens_list = token.type in _LISTS


def _goes_on(items: list[_Item], item: _Item, fences: set[int]) -> bool:
    """Whether a new list counts on from this one, or a fence has cut one whose items all say `1.`."""
    last = items[-1]
    is_cut = last.end in fences and last.section == item.section
    return item.number == len(items) + 1 or (is_cut and item.number == last.number)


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


def _words(line: str) -> str:
    return _MARKER.sub("", line, count=1).strip()


def _title(line: str) -> str:
    """An item's bold beginning or first sentence, cut short."""
    lead = _LEAD.match(_words(line))
    words = (
        re.sub(r"\[([^\[\]]*)\]\([^()]*\)|[`*]", r"\1", lead[1] or lead[2])
        if lead
        else ""
    )
    short = shorten(words.strip(" _").rstrip(":."), 50, placeholder="…")
    return words[:50] if short == "…" else short
