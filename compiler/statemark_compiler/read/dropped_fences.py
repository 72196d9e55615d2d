"""Fences that look meant to be a config block or a script, and are only text."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Literal, NamedTuple

from ..discovery import MARKERS
from ..model import Document, Origin
from .sections import CONFIG_LANGUAGES, Fence, Page, Section

_SCRIPT_LANGUAGES = (
    "bash",
    "sh",
    "shell",
    "zsh",
    "dash",
    "ksh",
    "python",
    "python3",
    "py",
)
_COMMENT = re.compile(r"(?<!`)<!--.*?(?:-->|\Z)", re.DOTALL)
_FENCE_LINE = re.compile(r"([^`~]*)(`{2,}|~{3,})([^`]*)")
_MISTYPED = re.compile(r"""'{3}(\w+ statemark.*)|```(\w+ statemark \w+ [^`]+)```""")
_GATE_KEYS = re.compile(
    r"""\brequire\W*[=:]|\bkind\W+(gate|ask_human)\b|\birreversible\W+true\b"""
)
_SPELLING = {
    "script": "bash statemark script",
    "check": "bash statemark verify",
    "undo": "bash statemark undo",
    "config block": "toml statemark",
}

Role = Literal["script", "check", "undo", "config block"]


class Dropped(NamedTuple):
    line: int
    role: Role
    cause: str
    hint: str
    may_be_example: bool = True


def report_dropped_fences(
    document: Document, page: Page, section: Section, origin: Origin, kind: str | None
) -> None:
    """`kind` is None for a section that is no step."""
    for found in (*_unmarked(section, kind), *_unparsed(page, section)):
        if found.role == "check":
            is_missed: object = kind == "request_action"
        elif found.role == "undo":
            is_missed = kind in ("request_action", "run_script")
        elif found.role == "script":  # without it, a plain step goes to the agent
            is_missed = (
                kind in ("gate", "wait")
                or (kind == "run_script" and section.script)
                or ((section.is_step or section.fork) and kind == "request_action")
            )
        else:
            is_missed = kind == "gate" or not section.config or not found.may_be_example
        if is_missed:
            effect = "is never read" if found.role == "config block" else "never runs"
            message = f"This {found.role} {effect}: {found.cause}."
            place = page.place(found.line)
            document.report("dropped-fence", origin, place, message, found.hint)


def _role(info: str) -> Role | None:
    """What a fence's info was meant to mark, however it is spelt."""
    plain = [word for word in info.lower().split() if "=" not in word]
    words = re.findall(r"[^\W_]+", " ".join(plain))
    is_marked = any(
        "statemark" in word or get_close_matches(word, MARKERS, cutoff=0.8)
        for word in words
    )
    if words and words[0] in CONFIG_LANGUAGES:
        return "config block" if is_marked or "config" in plain else None
    meant = {
        match
        for word in plain
        if word.isalpha()
        for match in get_close_matches(word, ["script", "verify", "undo"], cutoff=0.8)
    }
    if meant == {"verify"}:
        return "check"
    if meant == {"undo"}:
        return "undo"
    return "script" if is_marked or meant else None


def _unmarked(section: Section, kind: str | None) -> Iterator[Dropped]:
    for fence, info in section.plain_fences:
        if role := _role(info) or _role_by_content(fence, section, kind):
            marker = _SPELLING[role]
            if fence.language in (*_SCRIPT_LANGUAGES, *CONFIG_LANGUAGES):
                marker = f"{fence.language} {marker.partition(' ')[2]}"
            hint = f"Mark it `{marker}`. If it is only an example, mark it `text`."
            cause = f"a fence marked `{info}` is only text"
            yield Dropped(fence.first_line - 1, role, cause, hint)
        else:
            yield from _swallowed(fence)


def _swallowed(fence: Fence) -> Iterator[Dropped]:
    """A marked fence inside one that was left open: its end then closes the outer one."""
    marks = [
        (number, match)
        for number, line in enumerate(fence.content.split("\n"), fence.first_line)
        if (match := _FENCE_LINE.fullmatch(line)) and not match[1]
    ]
    if len(marks) == 1 and (role := _role(marks[0][1][3])):
        cause = "the fence before it is not closed"
        yield Dropped(marks[0][0], role, cause, "Close that fence.")


def _role_by_content(fence: Fence, section: Section, kind: str | None) -> Role | None:
    if fence.language in _SCRIPT_LANGUAGES and kind == "gate" and not section.script:
        return "script"
    is_config = fence.language in CONFIG_LANGUAGES and not section.is_head
    return "config block" if is_config and _GATE_KEYS.search(fence.content) else None


def _unparsed(page: Page, section: Section) -> Iterator[Dropped]:
    """Marked fences that Markdown doesn't take for fences."""
    closer, shows_workflow = "", False
    for number, line in _prose(page, section):
        match = _FENCE_LINE.fullmatch(line)
        if closer:
            if match and match[2].startswith(closer) and not match[3].strip():
                closer = ""
        elif re.match(r"( {4}|\t)\s*##? ", line):
            shows_workflow = True
        elif mistyped := _MISTYPED.fullmatch(line):
            if role := _role(mistyped[1] or mistyped[2]):
                yield _why_unparsed(number, role, "", "")
        elif match:
            before, markup, info = match.groups()
            role = _role(info)
            if len(markup) > 2 and (role or not before.strip()):
                closer = markup
            if role and not shows_workflow:
                yield _why_unparsed(number, role, before, markup)


def _why_unparsed(line: int, role: Role, before: str, markup: str) -> Dropped:
    if len(markup) < 3 or re.search(r"[^\s>*+\d.)-]", before):
        hint = "Start a line of its own with three backticks."
        return Dropped(line, role, "Markdown sees no fence here", hint)
    if "    " in before.expandtabs(4):
        hint = "Remove the indentation. To show an example, put it in a longer fence."
        return Dropped(line, role, "its fence is indented, which makes it text", hint)
    hint = "Put a blank line between the HTML and the fence, or remove the HTML."
    return Dropped(line, role, "its fence is inside an HTML block", hint, False)


def _prose(page: Page, section: Section) -> Iterator[tuple[int, str]]:
    """The section's numbered lines, without its fences and HTML comments."""
    first = section.taken[0][0]
    lines = page.lines.lines[first : section.end]
    for start, stop in section.fenced:
        lines[start - first : stop - first] = [""] * (stop - start)
    text = _COMMENT.sub(lambda match: "\n" * match[0].count("\n"), "\n".join(lines))
    return enumerate(text.split("\n"), first)
