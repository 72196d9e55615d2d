"""A shell script's text with its values placed, to which code can be added."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, groupby

from statemark.model.text import Absolute, Hole, Piece, Var

from .shell_tree import HOLE, ShellScript


class ShellText:
    """A script's text, to which code can be added.

    Positions stay those of the script as typed. Inner changes are made before outer ones.
    """

    def __init__(self, script: ShellScript, holes: Mapping[int, Hole]) -> None:
        self.cells: list[tuple[Piece, ...]] = [
            (script.edits.get(at, char),) for at, char in enumerate(script.text)
        ]
        for at, hole in holes.items():
            if isinstance(hole, Var | Absolute):
                is_bare = at in script.bare_values
                hole = replace(hole, form="word" if is_bare else "quoted")
            before, _, after = script.edits.get(at, HOLE).partition(HOLE)
            self.cells[at] = (before, hole, after)

    def prepend(self, start: int, *pieces: Piece) -> None:
        self.cells[start] = (*pieces, *self.cells[start])

    def append(self, end: int, text: str) -> None:
        self.cells[end - 1] += (text,)

    def replace(self, start: int, end: int, text: str) -> list[Piece]:
        """Replace a part, and return what was there."""
        taken = [*chain.from_iterable(self.cells[start:end])]
        self.cells[start:end] = [(text,)] + [()] * (end - start - 1)
        return taken

    def pieces(self) -> list[Piece]:
        joined: list[Piece] = []
        for is_text, run in groupby(chain(*self.cells), lambda x: isinstance(x, str)):
            pieces = list(run)
            joined += ["".join(map(str, pieces))] if is_text else pieces
        return [each for each in joined if each != ""]
