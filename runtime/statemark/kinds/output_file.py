"""What a script wrote to $STATEMARK_OUTPUT."""

import json
import re
from typing import Any

from ..errors import Refused
from ..model.values import Typed

_BLOCK = re.compile(r"([^=<]+)<<(.*\S.*)")


def output_pairs(text: str) -> list[tuple[str, Any]]:
    """From a JSON object, or from `name=value` lines and `name<<END` blocks."""
    if text.lstrip().startswith("{"):
        return _json_pairs(text)
    pairs: list[tuple[str, Any]] = []
    lines = iter(text.split("\n"))
    for line in filter(str.strip, lines):
        name, equals, value = line.partition("=")
        if block := _BLOCK.fullmatch(line):
            name, end, body = block[1], block[2].strip().strip("'\""), []
            while (each := next(lines, None)) != end:
                if each is None:
                    raise _bad(f"no line {end[:80]!r} ends the lines of `{name[:80]}`.")
                body.append(each)
            value = "\n".join(body)
        elif not equals:
            raise _bad(
                f"{line[:80]!r} is not `name=value`."
                " For several lines, write `name<<END`, the lines and `END`."
            )
        pairs.append((name.strip(), Typed(value)))
    return pairs


def _json_pairs(text: str) -> list[tuple[str, Any]]:
    outermost: list[tuple[str, Any]] = []

    def keep(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        outermost[:] = pairs  # it is the last to be closed
        return dict(pairs)

    try:
        json.loads(text, object_pairs_hook=keep)
    except (ValueError, RecursionError) as error:
        raise Refused("bad-value", f"$STATEMARK_OUTPUT is not JSON: {error}") from None
    return outermost


def _bad(problem: str) -> Refused:
    return Refused("bad-value", f"$STATEMARK_OUTPUT: {problem}")
