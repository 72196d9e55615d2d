"""Read ordinary Markdown, such as a skill or a runbook, as a sequence of agent steps.

It is only text: no Jinja, no arrows, and no fence is run. Every line but the front matter
reaches the agent, in a step or in the brief.
"""

import posixpath
import re

from statemark.model.text import Goto, Text
from statemark.steps.finish import Finish
from statemark.steps.request_action import RequestAction

from ..diagnostics import Place
from ..discovery import MARKED_FENCE
from ..model import WHEN_DONE, Document, Origin
from .markdown import blocks
from .section_reader import intended_role
from .sections import (
    Heading,
    headings_in,
    steps_among,
    unnumbered_id,
    without_front_matter,
)

TITLE_BLOCK_HINT = (
    'A title block is a fence marked `toml statemark` that holds `steps = "##"`.'
)
_STEPS_KEY = re.compile(
    r"""^["']?steps["']?\s*[=:]\s*["']?(?:#{2,3}|numbered)["']?\s*$""", re.MULTILINE
)
_NO_FENCE = re.compile(r"(?:['\"´‘’]{3}|[`~]{1,2}) ?toml statemark\s*", re.IGNORECASE)


def mistyped_block(text: str) -> tuple[int, str] | None:
    """The line, from 1, of what is plainly meant as a config block, and why it is none."""
    source = without_front_matter(text)
    tokens = blocks(source, "heading_open", "fence")
    # Further down, an unmarked fence is more likely to be an example.
    tops = (each.first for each in headings_in(tokens) if each.level > 1)
    top = next(tops, len(text))
    for fence in (each for each in tokens if each.type == "fence" and not each.level):
        assert fence.map
        is_unmarked = fence.info.strip() in ("", "toml", "yaml") and fence.map[0] < top
        if intended_role(fence.info) == "config block" or (
            is_unmarked and _STEPS_KEY.match(fence.content)
        ):
            return fence.map[0] + 1, "its fence is not marked `toml statemark`"
    for number, line in _unfenced(source):
        if _NO_FENCE.fullmatch(line):
            return number, "a fence begins with three backticks"
    if (key := _STEPS_KEY.search(text)) and source[key.start()] == " ":
        return text.count("\n", 0, key.start()) + 1, "front matter is skipped"
    return None


def _unfenced(text: str) -> list[tuple[int, str]]:
    """The numbered lines that are not a fence's content."""
    spans = (token.map for token in blocks(text, "fence") if token.map)
    inside = {index for first, end in spans for index in range(first + 1, end)}
    lines = enumerate(text.split("\n"))
    return [(index + 1, line) for index, line in lines if index not in inside]


def numbered_steps(text: str) -> list[Heading]:
    found = steps_among(_headings(without_front_matter(text)), "numbered")
    return found if len(found) > 1 else []


def remarks(text: str, style: str) -> list[str]:
    """Warnings for someone who runs the file. Each is worded to follow the file's name."""
    source, found = without_front_matter(text), []
    unread = (
        number
        for number, line in _unfenced(source)
        if MARKED_FENCE.match(line) or re.search(r"\{\{\s*goto\(", line)
    )
    if line := next(unread, None):
        found.append(
            f"has no title block, so it is only text, line {line} too. {TITLE_BLOCK_HINT}"
        )
    if not source.strip():
        found.append("has nothing but front matter, so its one step is empty.")
    elif not style and not numbered_steps(text):
        headings = _headings(source)
        ways = (each for each in ("##", "###") if len(steps_among(headings, each)) > 1)
        if better := next(ways, "##" if steps_among(headings, "##") else ""):
            found.append(
                f"is taken as one step. `--steps '{better}'` splits it at those headings."
            )
    return found


def _headings(text: str) -> list[Heading]:
    return headings_in(blocks(text, "heading_open"))


def read_foreign(document: Document, text: str, style: str) -> None:
    """Fill in the document. With no `style`, the steps are the numbered headings, or else the whole text."""
    workflow, source = document.workflow, without_front_matter(text)
    lines, headings = source.split("\n"), _headings(source)
    steps = steps_among(headings, style) if style else numbered_steps(text)
    titles = (each.title for each in headings if each.level == 1 and each not in steps)
    workflow.title = next(titles, "") or _title_by_name(document.file)
    if style and not steps:
        hint = "Leave `--steps` out to take the whole text as one step."
        message = f"The file has no heading of the kind `{style}`."
        document.report("bad-structure", document.head, (), message, hint)
    elif not text.strip():
        document.report("bad-structure", document.head, (), "The file has no text.")
    elif not style and (found := _intended_as_workflow(text)):
        line, message = found
        hint = f"{TITLE_BLOCK_HINT} To run the file as mere text, give `--steps`."
        place = Place(document.file, line)
        document.report("bad-structure", document.head, place, message, hint)
    sections, brief = _sections(lines, headings, steps)
    if not steps:
        sections, brief = [(Heading(0, 0, 0, workflow.title), lines)], []
    workflow.brief = Text(*_trimmed(brief))
    ids = _ids([heading.title for heading, _ in sections])
    for (heading, own), name, following in zip(
        sections, ids, [*ids[1:], "finish"], strict=True
    ):
        choice = (f"{WHEN_DONE}: `", Goto(following), "`")
        shown = [*_trimmed(own), ""] if _trimmed(own) else []
        workflow.steps[name] = RequestAction(
            id=name, title=heading.title, text=Text(*shown, choice)
        )
        document.origins[name] = Origin(Place(document.file, heading.first + 1))
    workflow.steps["finish"] = Finish(id="finish", title="Finish")
    workflow.start, document.origins["finish"] = ids[0], Origin(Place(document.file))


def _intended_as_workflow(text: str) -> tuple[int, str] | None:
    """The line, from 1, that shows the file to be meant as a workflow, and a message."""
    if mistyped := mistyped_block(text):
        return mistyped[0], f"This looks like a config block, but {mistyped[1]}."
    for fence in blocks(without_front_matter(text), "fence"):
        if fence.map and MARKED_FENCE.match(f"```{fence.info}"):
            message = "This fence would never run, because the file has no title block."
            return fence.map[0] + 1, message
    return None


def _title_by_name(file: str) -> str:
    folder, name = posixpath.split(posixpath.splitext(file)[0])
    return (posixpath.basename(folder) or name) if name.upper() == "SKILL" else name


def _sections(
    lines: list[str], headings: list[Heading], steps: list[Heading]
) -> tuple[list[tuple[Heading, list[str]]], list[str]]:
    """Each step with its lines, and all the other lines."""
    level, wanted = steps[0].level if steps else 0, set(steps)
    cuts = [each for each in headings if each.level <= level]
    ends = [*(each.first for each in cuts), len(lines)]
    sections, rest = [], lines[: ends[0]]
    for heading, end in zip(cuts, ends[1:], strict=True):
        if heading in wanted:
            sections.append((heading, lines[heading.end : end]))
        else:
            rest += lines[heading.first : end]
    return sections, rest


def _trimmed(lines: list[str]) -> list[str]:
    filled = [index for index, line in enumerate(lines) if line.strip()]
    return lines[filled[0] : filled[-1] + 1] if filled else []


def _ids(titles: list[str]) -> list[str]:
    """An id for each title. A repeated one gets a number."""
    taken = {"finish": 1}
    for title in titles:
        name = stem = unnumbered_id(title) or "step"
        while name in taken:
            taken[stem] += 1
            name = f"{stem}_{taken[stem]}"
        taken[name] = 1
    return list(taken)[1:]
