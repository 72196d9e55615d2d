"""A script: a text whose holes are written as code."""

from .text import Hole, Line, Text


class Script(Text):
    """Code for the interpreter of its `#!` line, or else for `interpreter`.

    `runs_as` is run in its place: the same code, with what makes it stop at its first failure.
    """

    def __init__(
        self, *lines: Line, interpreter: str = "bash", runs_as: "Script | None" = None
    ) -> None:
        self.lines = lines
        self.interpreter, self.runs_as = interpreter, runs_as

    def __repr__(self) -> str:
        return f"Script({self.lines!r}, {self.interpreter!r})"


def script(
    spelt: str,
    /,
    interpreter: str = "bash",
    runs_as: Script | Hole | None = None,
    **holes: Hole,
) -> Script:
    """Spelt as `prose` is."""
    code = Script.__new__(Script)
    if not isinstance(runs_as, Script | None):  # a released module's value of that name
        holes["runs_as"], runs_as = runs_as, None
    code._spelt, code.interpreter, code.runs_as = (spelt, holes), interpreter, runs_as
    return code
