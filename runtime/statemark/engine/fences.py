"""Filling a Markdown text so that no value ends the code fence that it stands in."""

import re
from collections.abc import Callable

from ..model.text import Hole, Text

_HOLE = "\0"
_OPENING = re.compile(r"((?:[ \t>]|[-+*] |\d+[.)] )*)(`{3,}(?!.*`)|~{3,})")


def filled(text: Text, filling: Callable[[Hole], str]) -> str:
    """A fence grows as long as its content needs."""
    rest = iter([filling(each) for each in text if not isinstance(each, str)])
    template = "".join(
        each.replace(_HOLE, "") if isinstance(each, str) else _HOLE for each in text
    )
    lines: list[str] = []
    opened_at, margin, fence = 0, "", ""

    def fill(line: str) -> str:
        # Without the margin, a second line would end the list item or the quote.
        return re.sub(_HOLE, lambda _: next(rest).replace("\n", "\n" + margin), line)

    for line in template.split("\n"):
        bare = line.lstrip(" \t>").rstrip()
        if fence and bare.startswith(fence) and not bare.strip(fence[0]):
            inside = "\n".join(lines[opened_at + 1 :])
            runs = re.findall(rf"(?m)^[ \t>]*({fence}+)[ \t]*$", inside)
            longer = max(runs, key=len) + fence[0] if runs else fence
            lines[opened_at] = lines[opened_at].replace(fence, longer, 1)
            line, margin, fence = line.replace(bare, max(bare, longer)), "", ""
        elif not fence and (opening := _OPENING.match(line)):
            opened_at, fence = len(lines), opening[2]
            margin = re.sub(r"[^\t>]", " ", opening[1])
        lines.append(fill(line))
    return "\n".join(lines)
