"""Expand a file's Jinja once, at compile time, with a map back to the author's lines.

`scanner` decides which braces are meant for Jinja. Simple directives need none, and only a file
with real tags goes to `sandbox`. What only a run can know stays in the text as a placeholder.
"""

import re

from ...diagnostics import Place
from .directives import Source, TemplateProblem, Traced
from .scanner import Expansion, check_length


def expand(expansion: Expansion, source: Source) -> Traced | None:
    """The expanded text, or None if a problem leaves nothing worth reading."""
    try:
        text = _render(expansion, Source(source.file, _without_padding(source.text)))
        if text is None:
            return None
        check_length(text)
    except TemplateProblem as problem:
        expansion.report(problem, Place(source.file))
        return None
    text.marks = text.marks or Traced.of("", source, 0).marks
    if (damage := expansion.directives.first_damage(text)) is not None:
        message = "The template cuts up a directive's result, or makes a character that is not text."
        expansion.report(TemplateProblem(message), text.place(damage))
        return None
    return text


def _render(expansion: Expansion, source: Source) -> Traced | None:
    spans = expansion.scan(source)
    if any(span.kind == "broken" and span.end > span.start for span in spans):
        return None  # a statement is lost, so its block would only add noise
    if not any(span.kind == "tag" for span in spans):
        return expansion.stretch(source, spans)
    from .sandbox import Rendering  # Jinja is slow to import, and most files need none

    return Rendering(expansion).render(source, spans)


def _without_padding(text: str) -> str:
    """Strip trailing spaces if every line has them, as after a copy from a terminal."""
    if re.search(r"\S\n", text):
        return text
    return "\n".join(line.rstrip(" \t") for line in text.split("\n"))
