"""Saying what is wrong with TOML, in a settings file or in a workflow's config block."""

import re
from typing import NamedTuple

_LOOKALIKES = {
    "“": "a curly quote (U+201C)",
    "”": "a curly quote (U+201D)",
    "„": "a curly quote (U+201E)",
    "‘": "a curly quote (U+2018)",
    "’": "a curly quote (U+2019)",
    "\u00a0": "a no-break space (U+00A0)",
    "\u202f": "a narrow no-break space (U+202F)",
    "\u200b": "a zero-width space (U+200B)",
}
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'[^']*'|#.*""")
_PLACE = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)$")
# By how tomllib's message begins.
_HINTS = {
    "Invalid value": 'Text goes in quotes: key = "text".',
    "Cannot overwrite": "This key is given twice.",
    "Expected '='": 'TOML is written key = "value". Quote a key that is not plain ASCII.',
}


class Mistake(NamedTuple):
    """A mistake and its place. Lines and columns count from 0."""

    line: int
    column: int
    message: str
    hint: str | None = None


def toml_mistake(text: str, error: Exception) -> Mistake:
    """Explain the error that `tomllib.loads(text)` raised."""
    lines = text.removesuffix("\n").split("\n")
    place, problem = _PLACE.search(str(error)), _PLACE.sub("", str(error))
    line, column = len(lines) - 1, 0
    if place and place[1]:
        line, column = int(place[1]) - 1, int(place[2]) - 1
    hint = _hint(problem, lines[line], column)
    return or_lookalike(
        text, Mistake(line, column, f"Not valid TOML: {problem}.", hint)
    )


def _hint(problem: str, line: str, column: int) -> str | None:
    if line.lstrip().startswith("```"):
        return "Remove the Markdown fence around the settings."
    if flag := re.match(r"(?i)(true|false)\s*(?:[,\]}#]|$)", line[column:]):
        return f"TOML writes it in lower case: {flag[1].lower()}."
    hints = (hint for start, hint in _HINTS.items() if problem.startswith(start))
    return next(hints, None)


def or_lookalike(text: str, mistake: Mistake) -> Mistake:
    """The mistake, or its likelier cause: a look-alike character outside quotes on its line."""
    lines = text.split("\n")
    line = lines[min(mistake.line, len(lines) - 1)]
    found = first_lookalike(_QUOTED.sub(lambda match: " " * len(match[0]), line))
    if found is None:
        return mistake
    column, name = found
    message = f"This line holds {name}."
    return Mistake(mistake.line, column, message, "Type a plain one.")


def first_lookalike(text: str) -> tuple[int, str] | None:
    """The offset and name of the first character that only looks like a plain one."""
    found = [
        (text.index(char), name) for char, name in _LOOKALIKES.items() if char in text
    ]
    return min(found, default=None)
