"""Read ordinary Markdown, such as a skill or a runbook, as a sequence of agent steps.

It is only text: no Jinja, no arrows, and no fence is run. Every line but the front matter
reaches the agent, in a step or in the brief.
"""

import posixpath
import re
from typing import Any

from statemark.model.text import Goto, Line, Text, Var
from statemark.model.types import Type
from statemark.project.settings import is_model_name
from statemark.steps.finish import Finish
from statemark.steps.request_action import RequestAction

from ..diagnostics import Place
from ..discovery import ARGUMENTS, MARKED_FENCE
from ..model import WHEN_DONE, Document, Origin
from .body import lines_of
from .markdown import blocks
from .section_reader import intended_role
from .sections import (
    STEP_STYLES,
    Heading,
    headings_in,
    steps_among,
    unnumbered_id,
    without_front_matter,
)
from .sequences import Part, best_sequences, headings_of, under_headings
from .steps import TOOLS

TITLE_BLOCK_HINT = (
    'A title block is a fence marked `toml statemark` that holds `steps = "##"`.'
)
_ARGUMENTS = re.compile(r"\$ARGUMENTS(?![\w\[])")
# Claude Code's tools, as the front matter of a skill or a slash command names them.
_TOOL_OF = {
    **dict.fromkeys(
        ("Read", "Grep", "Glob", "LS", "NotebookRead", "TodoWrite"), "read"
    ),
    **dict.fromkeys(("Edit", "Write", "MultiEdit", "NotebookEdit"), "edit"),
    **dict.fromkeys(("Bash", "BashOutput", "KillShell"), "shell"),
    **dict.fromkeys(("WebFetch", "WebSearch"), "web"),
}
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
    found = steps_among(headings_of(without_front_matter(text)), "numbered")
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
    elif not style and len(sequences := best_sequences(source)) > 1:
        each_way = (
            f"`--steps {number}` gives the {len(parts)} from line {parts[0].first + 1}"
            for number, parts in enumerate(sequences, 1)
        )
        found.append(
            f"has several sequences of steps, so it is taken as one step. {'; '.join(each_way)}."
        )
    elif not style and not sequences:
        headings = headings_of(source)
        ways = (each for each in ("##", "###") if len(steps_among(headings, each)) > 1)
        if better := next(ways, "##" if steps_among(headings, "##") else ""):
            found.append(
                f"is taken as one step. `--steps '{better}'` splits it at those headings."
            )
    return found


def _parts(source: str, style: str) -> list[Part]:
    if style in STEP_STYLES:
        return under_headings(source, steps_among(headings_of(source), style))
    found = best_sequences(source)
    if style:  # the number of one of them
        return found[int(style) - 1] if 0 < int(style) <= len(found) else []
    return found[0] if len(found) == 1 else []


def read_ordinary(document: Document, text: str, style: str) -> None:
    """Fill in the document. With no `style`, the steps are its one sequence, or else the whole text."""
    workflow, source = document.workflow, without_front_matter(text)
    lines, parts = source.split("\n"), _parts(source, style)
    firsts = {each.first for each in parts}
    tops = (each for each in headings_of(source) if each.level == 1)
    titles = (each.title for each in tops if each.first not in firsts)
    workflow.title = next(titles, "") or _title_by_name(document.file)
    if style and not parts:
        hint = "Leave `--steps` out to take the whole text as one step."
        what = "heading of the kind" if style in STEP_STYLES else "sequence of steps"
        message = f"The file has no {what} `{style}`."
        document.report("bad-structure", document.head, (), message, hint)
    elif not text.strip():
        document.report("bad-structure", document.head, (), "The file has no text.")
    elif not style and (found := _intended_as_workflow(text)):
        line, message = found
        hint = f"{TITLE_BLOCK_HINT} To run the file as mere text, give `--steps`."
        place = Place(document.file, line)
        document.report("bad-structure", document.head, place, message, hint)
    parts = parts or [Part(0, 0, len(lines), workflow.title)]
    if _ARGUMENTS.search(source):
        about = "The words that stand for $ARGUMENTS."
        workflow.inputs = {ARGUMENTS: Type("str", default="$ARGUMENTS", help=about)}
    gaps = zip(
        [0, *(p.end for p in parts)], [*(p.first for p in parts), None], strict=True
    )
    workflow.brief = Text(*_shown([line for a, b in gaps for line in lines[a:b]]))
    ids, agent = _ids([each.title for each in parts]), _agent_settings(text, source)
    for part, name, following in zip(parts, ids, [*ids[1:], "finish"], strict=True):
        # A title holds no value, so such a heading is in the text too.
        first = part.first if _ARGUMENTS.search(part.title) else part.text
        own = _shown(lines[first : part.end])
        choice = (f"{WHEN_DONE}: `", Goto(following), "`")
        workflow.steps[name] = RequestAction(
            id=name,
            title=_ARGUMENTS.sub("…", part.title),
            text=Text(*own, *[""] * bool(own), choice),
            **agent,
        )
        document.origins[name] = Origin(Place(document.file, part.first + 1))
    workflow.steps["finish"] = Finish(id="finish", title="Finish")
    workflow.start, document.origins["finish"] = ids[0], Origin(Place(document.file))


def _agent_settings(text: str, source: str) -> dict[str, Any]:
    """The front matter's `model` and `allowed-tools`. It is often no valid YAML."""
    pairs = zip(text.split("\n"), source.split("\n"), strict=True)
    matter = "\n".join(line for line, left in pairs if line != left)
    keys = dict(
        re.findall(r"^([\w-]+):(.*(?:\n(?:[ \t]|- ).*)*)", matter, re.MULTILINE)
    )
    settings: dict[str, Any] = {}
    model = keys.get("model", "").partition(" #")[0].strip().strip("\"'")
    if model != "inherit" and is_model_name(model):
        settings["model"] = model
    if named := re.findall(
        r"([\w*-]*[\w*])(?:\([^()]*\))?", keys.get("allowed-tools", "")
    ):
        tools = {"read", *map(_TOOL_OF.get, named)}  # reading takes no permission
        settings["tools"] = tuple(each for each in TOOLS if each in tools)
    return settings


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


def _shown(lines: list[str]) -> list[Line]:
    """The lines less the blank ones around them, with a hole for each $ARGUMENTS."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    kept = lines[filled[0] : filled[-1] + 1] if filled else []
    pieces = _ARGUMENTS.split("\n".join(kept))
    return lines_of([x for each in pieces for x in (Var(ARGUMENTS), each)][1:])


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
