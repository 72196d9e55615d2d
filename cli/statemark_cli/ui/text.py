"""Users' text as HTML that runs nothing, loads nothing and hides nothing."""

import time
from collections.abc import Iterable
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markupsafe import Markup, escape
from statemark.engine.render import spelt_out

from ..output.times import span

_LONGEST_MARKDOWN = 100_000


def as_text(value: Any) -> Any:
    """Spell out the invisible characters in all that a template prints."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return spelt_out(value.encode(errors="backslashreplace").decode())
    return "" if value is None else value


def _literal(state: StateInline, silent: bool) -> bool:
    """Take an underscore, or a character of a value, as it is: `__init__` is not a bold `init`."""
    at, values = state.pos, state.env["values"]
    around = ((e, max(at - len(e) + 1, 0), at + len(e)) for e in values)
    if state.src[at] != "_" and all(state.src.find(*each) < 0 for each in around):
        return False
    state.pending += "" if silent else state.src[at]
    state.pos += 1
    return True


# A definition of a reference shows nothing, and an entity can be an invisible character.
_markdown = MarkdownIt("commonmark", {"html": False, "breaks": True})
_markdown.enable("table").disable(["image", "reference", "entity"])
_markdown.inline.ruler.after("text", "literal", _literal)


def markdown(text: str, values: Iterable[str] = ()) -> Markup:
    """Render Markdown. The `values` that stand in it are not read as Markdown."""
    text = as_text(text)
    if len(text) > _LONGEST_MARKDOWN:
        return Markup("<pre>{}</pre>").format(text)
    shown = [each for each in values if len(each) > 1 and each in text]
    return Markup(_markdown.render(text, {"values": shown}))


def with_code(text: str) -> Markup:
    """Set what one of statemark's own sentences has in backticks as code."""
    parts = enumerate(as_text(text).split("`"))
    if text.count("`") % 2:
        return escape(as_text(text))
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(each) if n % 2 else each for n, each in parts)


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 10 else span(seconds)


def ago(at: float) -> str:
    seconds = time.time() - at
    return "just now" if seconds < 10 else f"{span(seconds)} ago"


def dollars(cost: float | None) -> str:
    return "" if cost is None else f"${cost:,.{3 if 0 < cost < 0.1 else 2}f}"
