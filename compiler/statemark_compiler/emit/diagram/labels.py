"""Keys and lines of text that every diagram format can take."""

import re
import textwrap

Lines = tuple[str, ...]

# No step's key holds a space, so keys with one are free for what is not a step.
START = "the start"

_UNSAFE_IN_TEXT = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_UNSAFE_IN_KEY = re.compile(rf'[\s"\\&<>:%~]|{_UNSAFE_IN_TEXT.pattern}')


def key_of(step_id: str) -> str:
    """The id, with the characters that diagram formats trip over spelled in hex."""
    return _UNSAFE_IN_KEY.sub(lambda found: f"~{ord(found[0]):x}~", step_id)


def join_of(step_id: str) -> str:
    """The key of the place where a `parallel` step's branches meet."""
    return f"{key_of(step_id)} join"


def wrap(text: str, width: int, most: int) -> Lines:
    """At most `most` lines; an ellipsis stands for whatever does not fit."""
    text = _UNSAFE_IN_TEXT.sub("\ufffd", " ".join(text.split()))
    if len(text) <= width:
        return (text,) if text else ()
    lines = textwrap.wrap(text[: (width + 1) * (most + 1)], width)
    if len(lines) > most:
        lines[most - 1 :] = [lines[most - 1] + "…"]
    return tuple(lines)
