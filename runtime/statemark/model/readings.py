"""The texts that one value can turn into on its way to a script.

A shell can't hold NUL, a bare word loses its final line ends, and `$(…)` or an unquoted
variable drops them too. So `prod` from a file is "prod\\n" in the run and "prod" to the
script, and a check of the value has to be a check of what the script gets.
"""

from collections.abc import Callable
from typing import Any

from .workflow import Workflow


def as_word(text: str) -> str:
    return text.replace("\0", "").rstrip("\r\n")


def trimmed(value: Any) -> Any:
    """The value with each text in it as a bare word."""
    return _each_text(value, as_word)


def lines_trimmed(value: Any) -> Any:
    """The same for each text of one line. A document, such as a patch, needs its last line end."""
    return _each_text(value, _as_line)


def readings(workflow: Workflow, values: dict[str, Any]) -> list[dict[str, Any]]:
    """What the workflow's scripts may get for these values, the most trimmed first.

    All are trimmed alike, or two equal texts would compare as different.
    """
    uses = {use for name in values for use in workflow.uses.get(name, ())}
    if not uses or (words := trimmed(values)) == values:
        return [values]
    found = [words] if "word" in uses else []
    if "whole" in uses or any(map(_is_json_to_a_script, values.values())):
        found += [
            lines_trimmed(values),
            _each_text(values, _without_nul),
            values,
        ]
    return [each for index, each in enumerate(found) if each not in found[:index]]


def _is_json_to_a_script(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    return any(isinstance(item, list | dict) for item in items)


def _without_nul(text: str) -> str:
    return text.replace("\0", "")


def _as_line(text: str) -> str:
    """One line is likely to end up as a word, however it is quoted. A document is not."""
    return _without_nul(text) if "\n" in as_word(text) else as_word(text)


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    match value:
        case str():
            return change(value)
        case list():
            return [_each_text(item, change) for item in value]
        case dict():
            return {key: _each_text(item, change) for key, item in value.items()}
    return value
