"""The texts that one value can turn into on its way to a script.

A shell can't hold NUL, a bare word loses its final line ends, and `$(…)` or an unquoted
variable drops them too. So `prod` from a file is "prod\\n" in the run and "prod" to the
script, and a check of the value has to be a check of what the script gets.
"""

from collections.abc import Callable
from typing import Any

from ..parts import Workflow


def as_word(text: str) -> str:
    return text.replace("\0", "").rstrip("\r\n")


def trimmed(value: Any) -> Any:
    """The value with each text in it as a bare word."""
    return _each_text(value, as_word)


def readings(workflow: Workflow, name: str, value: Any) -> list[Any]:
    """What the workflow's scripts may get for this value, the most trimmed first."""
    uses = workflow.uses.get(name)
    if not uses or (word := trimmed(value)) == value:
        return [value]
    found = [word] if "word" in uses else []
    items = value if isinstance(value, list) else [value]
    # What is no text reaches a script as JSON, whole.
    if "whole" in uses or any(isinstance(item, list | dict) for item in items):
        found += [_each_text(value, _as_line), _each_text(value, _without_nul), value]
    return [each for index, each in enumerate(found) if each not in found[:index]]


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
