"""Signs that a file with no config block was meant to be a workflow."""

import re
from difflib import get_close_matches

from markdown_it.token import Token

from ..discovery import MARKED_FENCE
from .markdown import blocks
from .outline import headings_in, without_front_matter

TITLE_BLOCK_HINT = (
    'A title block is a fence marked `toml statemark` that holds `steps = "##"`.'
)

_STEPS_KEY = re.compile(
    r"""^["']?steps["']?\s*[=:]\s*["']?(?:#{2,3}|numbered)["']?\s*$""", re.MULTILINE
)
_NO_FENCE = re.compile(r"(?:['\"´‘’]{3}|[`~]{1,2}) ?toml statemark\s*", re.IGNORECASE)
_GOTO = re.compile(r"\{\{\s*goto\(")


def mistyped_block(text: str) -> tuple[int, str] | None:
    """The line, from 1, of what is plainly meant as a config block, and why it is none."""
    source = without_front_matter(text)
    tokens = blocks(source, "heading_open", "fence")
    # Further down, such a fence is more likely to be an example.
    top = next((each.first for each in headings_in(tokens) if each.level > 1), None)
    for fence in (each for each in tokens if each.type == "fence" and not each.level):
        assert fence.map
        is_at_top = top is None or fence.map[0] < top
        is_unmarked = fence.info.strip() in ("", "toml", "yaml")
        if _nearly_marks_config(fence.info) or (
            is_at_top and is_unmarked and _STEPS_KEY.match(fence.content)
        ):
            return fence.map[0] + 1, "its fence is not marked `toml statemark`"
    for number, line in _unfenced(source, tokens):
        if _NO_FENCE.fullmatch(line):
            return number, "a fence begins with three backticks"
    if (key := _STEPS_KEY.search(text)) and source[key.start()] == " ":
        return text.count("\n", 0, key.start()) + 1, "front matter is skipped"
    return None


def unread_syntax(text: str) -> int | None:
    """The first line, from 1, with a marked fence or a `goto` that is not quoted in a fence."""
    lines = _unfenced(text, blocks(text, "fence"))
    return next(
        (
            number
            for number, line in lines
            if MARKED_FENCE.match(line) or _GOTO.search(line)
        ),
        None,
    )


def _nearly_marks_config(info: str) -> bool:
    words = re.findall(r"[^\W_]+", info.lower())
    rest = "".join(word for word in words if word not in ("toml", "yaml", "json"))
    return not {"script", "verify", "undo"} & {*words} and bool(
        get_close_matches(rest, ["statemark"], cutoff=0.8)
    )


def _unfenced(text: str, tokens: list[Token]) -> list[tuple[int, str]]:
    """The numbered lines that are not a fence's content."""
    inside = {
        index
        for token in tokens
        if token.type == "fence" and token.map
        for index in range(token.map[0] + 1, token.map[1])
    }
    lines = enumerate(text.split("\n"))
    return [(index + 1, line) for index, line in lines if index not in inside]
