"""Users' text as HTML that runs nothing, loads nothing and hides nothing."""

import re
import secrets
import time
from collections.abc import Callable
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markupsafe import Markup, escape
from statemark.engine.render import spelt_out

from ..output.times import span

_LONGEST_MARKDOWN = 100_000
_MARK = f"q{secrets.token_hex(8)}q"
_QUOTED = re.compile(f"{_MARK}([0-9a-f]+)q")


def as_text(value: Any) -> Any:
    """Spell out the invisible characters in all that a template prints."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return spelt_out(value.encode(errors="backslashreplace").decode())
    return "" if value is None else value


def quoted(value: str) -> str:
    """Encode a value as one word, which `markdown` shows as the value and never parses."""
    return value and f"{_MARK}{as_text(value).encode().hex()}q"


def unquoted(text: str, wrap: Callable[[str], str] = str) -> str:
    return _QUOTED.sub(lambda word: wrap(bytes.fromhex(word[1]).decode()), text)


def _underscore(state: StateInline, silent: bool) -> bool:
    """Take an underscore as it is: `__init__` is not a bold `init`."""
    if state.src[state.pos] != "_":
        return False
    state.pending += "" if silent else "_"
    state.pos += 1
    return True


class _Markdown(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        """Decode a value in a link's address before the address is checked."""
        return super().normalizeLink(unquoted(url))


# A definition of a reference shows nothing, and an entity can be an invisible character.
_markdown = _Markdown("commonmark", {"html": False, "breaks": True})
_markdown.enable("table").disable(["image", "reference", "entity"])
_markdown.inline.ruler.after("text", "underscore", _underscore)


def markdown(text: str) -> Markup:
    """Render Markdown, with each `quoted` value as plain text."""
    text = as_text(text)
    if len(_QUOTED.sub("", text)) > _LONGEST_MARKDOWN:
        return Markup("<pre>{}</pre>").format(unquoted(text))
    # The tag has no quotes, since a value may stand in an attribute, such as a link's title.
    verbatim = Markup("<span class=verbatim>{}</span>")
    return Markup(unquoted(_markdown.render(text), verbatim.format))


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
