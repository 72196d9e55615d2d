"""A script as plain source for a parser, with a way back to the author's lines."""

from statemark.model.text import Fetch, Var

from ...diagnostics import Place
from ...model import ScriptSource
from ..sections import Fence
from ..template.directives import Directives, Planted


def script_source(
    fence: Fence, directives: Directives, language: str | None
) -> ScriptSource:
    """Each hole becomes a word, which is valid wherever a hole may stand."""
    texts: list[str] = []
    values: dict[str, tuple[str, Place]] = {}
    fence_lines = [0]  # for each line of the source
    for part in directives.split(fence.content):
        if not isinstance(part, Planted):
            last = fence_lines[-1]
            fence_lines += range(last + 1, last + 1 + part.count("\n"))
            texts.append(part)
        elif isinstance(part.piece, str):
            fence_lines += fence_lines[-1:] * part.piece.count("\n")
            texts.append(part.piece)
        else:
            texts.append(f"statemark_value_{len(texts)}_")
            if isinstance(part.piece, Var | Fetch):
                values[texts[-1]] = (part.piece.name, part.place)

    def place_of_line(line: int) -> Place:
        return fence.page.place(fence.first_line + fence_lines[line])

    return ScriptSource("".join(texts), language, values, place_of_line)
