"""Fences that are meant as a config block or a script, and that Markdown makes mere text."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import pairwise
from typing import NamedTuple

from ..discovery import MARKERS
from ..model import Document, Origin
from .config import BadConfig, Config
from .kinds import COMMON_KEYS, KINDS
from .sections import CONFIG_LANGUAGES, Fence, Page, Section

_SCRIPT_LANGUAGE = re.compile(r"(ba|z|da|k)?sh|shell|py(thon3?)?")
_ROLES = {"script": "script", "verify": "check", "undo": "undo"}
_STEP_KEYS = {*COMMON_KEYS, *(key for _, keys, _ in KINDS.values() for key in keys)}
_COMMENT = re.compile(r"(?<!`)(<!--.*?(-->|\Z)|<pre\b.*?</pre>)", re.DOTALL)
_FENCE_LINE = re.compile(r"([\s>*+\d.)-]*|.*>|.*: ?)(`{2,}|~{3,}|'{3})([^`]*)(`*)")


class Dropped(NamedTuple):
    line: int
    role: str  # script, check, undo or config block
    cause: str
    hint: str
    may_be_example: bool = False


def report_dropped_fences(
    document: Document, page: Page, section: Section, origin: Origin, kind: str | None
) -> None:
    """`kind` is None for a section that is no step."""
    for found in (*_unmarked(page, section, kind), *_unparsed(page, section)):
        if not found.may_be_example or _has_use_for(found.role, section, kind):
            effect = "is never read" if found.role == "config block" else "never runs"
            message = f"This {found.role} {effect}: {found.cause}."
            place = page.place(found.line)
            document.report("dropped-fence", origin, place, message, found.hint)


def _has_use_for(role: str, section: Section, kind: str | None) -> bool:
    if role == "config block":
        return kind == "gate" or not section.config
    if kind == "request_action" and role == "script":
        return section.is_step or bool(section.fork)  # the script would decide its kind
    return kind in ("request_action", "run_script", "gate", "wait")


def meant_role(info: str) -> str | None:
    """What a fence is marked as, if one of its words is `statemark` or nearly so."""
    # Not `title="statemark"`, nor a file's name.
    words = re.findall(r"[^\W_]+", re.sub(r"\S*(=|\w[./]\w)\S*", "", info.lower()))
    pairs = map("".join, pairwise(words))
    if not any(get_close_matches(word, MARKERS, cutoff=0.8) for word in words) and not (
        set(MARKERS).intersection(pairs)
    ):
        return None
    close = (each for word in words for each in get_close_matches(word, _ROLES, 1, 0.8))
    is_script = words[0] not in CONFIG_LANGUAGES and _SCRIPT_LANGUAGE.match(words[0])
    return _ROLES.get(next(close, ""), "script" if is_script else "config block")


def _unmarked(page: Page, section: Section, kind: str | None) -> Iterator[Dropped]:
    for fence, info in section.plain_fences:
        marked = meant_role(info)
        if role := marked or _role_without_marker(page, fence, info, section, kind):
            is_known = fence.language in CONFIG_LANGUAGES or _SCRIPT_LANGUAGE.fullmatch(
                fence.language
            )
            word = {name: word for word, name in _ROLES.items()}.get(role, "")
            language = fence.language if is_known else "bash" if word else "toml"
            opening = f"{language} statemark {word}".strip()
            hint = f"Mark it `{opening}`. If it is only an example, mark it `text`."
            cause = f"a fence marked `{info}` is only text"
            yield Dropped(fence.first_line - 1, role, cause, hint, not marked)
            continue
        # The end of a marked fence closes one that was left open before it.
        lines = enumerate(fence.content.split("\n"), fence.first_line)
        inner = [each for each in lines if each[1].startswith(("```", "~~~"))]
        if len(inner) == 1 and (role := meant_role(inner[0][1])):
            cause = "the fence before it is not closed"
            yield Dropped(inner[0][0], role, cause, "Close that fence.")


def _role_without_marker(
    page: Page, fence: Fence, info: str, section: Section, kind: str | None
) -> str | None:
    if _SCRIPT_LANGUAGE.fullmatch(fence.language):
        last = info.lower().split()[-1]
        # Some editors mark every shell example `shell script`.
        if last in _ROLES and info.lower() != "shell script":
            return _ROLES[last]
        return "script" if kind == "gate" and not section.script else None
    if fence.language not in CONFIG_LANGUAGES or section.is_head:
        return None
    try:
        data = Config(fence, fence.content).data
    except BadConfig:
        return None
    if (
        not data
        or data.keys() - _STEP_KEYS
        or str(data.get("kind", "set")) not in KINDS
    ):
        return None
    above = page.lines.lines[section.taken[0][1] : fence.first_line - 1]
    guards = data.get("kind") in ("gate", "ask_human") or "irreversible" in data
    is_meant = kind == "gate" or guards or not "".join(above).strip()
    return "config block" if is_meant else None


def _unparsed(page: Page, section: Section) -> Iterator[Dropped]:
    """Marked fences that Markdown doesn't take for fences."""
    closer = ""
    for number, line in _prose(page, section):
        match = _FENCE_LINE.fullmatch(line)
        if closer:
            if match and match[2].startswith(closer) and not match[3].strip():
                closer = ""
        elif re.match(r"( {4}|\t)\s*##? ", line):
            return  # it shows a whole workflow, indented
        elif match:
            before, markup, info, end = match.groups()
            is_alone = not re.search(r"[^\s>*+\d.)-]", before)
            is_fence = markup.startswith(("```", "~~~")) and is_alone and not end
            closer = markup if is_fence else ""
            # On one line, with no code after the marks, it is only mentioned.
            if end and len(info.split()) < 4 or not (role := meant_role(info)):
                continue
            if not is_fence:
                hint = f"Start a line of its own with ```{' '.join(info.split()[:3])}"
                yield Dropped(number, role, "Markdown sees no fence here", hint)
            elif "    " in before.expandtabs(4):
                hint = "Remove the indentation. To show an example, put it in a longer fence."
                yield Dropped(number, role, "its fence is indented", hint, True)
            else:
                hint = "Put a blank line between the HTML and the fence."
                yield Dropped(number, role, "its fence is inside an HTML block", hint)


def _prose(page: Page, section: Section) -> Iterator[tuple[int, str]]:
    """The section's numbered lines, without its fences, HTML comments and `<pre>`."""
    first = section.taken[0][0]
    lines = page.lines.lines[first : section.end]
    for start, stop in section.fenced:
        lines[start - first : stop - first] = [""] * (stop - start)
    text = _COMMENT.sub(lambda match: "\n" * match[0].count("\n"), "\n".join(lines))
    return enumerate(text.split("\n"), first)
