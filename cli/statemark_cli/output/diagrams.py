"""Diagrams for `show` and `status`. Imported only when one is asked for."""

from collections.abc import Sequence
from typing import Any

from statemark import Workflow
from statemark_compiler.emit.dot import to_dot
from statemark_compiler.emit.mermaid import to_mermaid
from statemark_compiler.emit.picture import NO_STANDINGS, Standings
from statemark_compiler.emit.svg import to_svg

from .terminal import print_json


def print_diagram(
    document: dict[str, Any],
    workflow: Workflow,
    form: str,
    taken: Sequence[str] = (),
    branches: Standings = NO_STANDINGS,
    *,
    as_json: bool,
) -> None:
    """Print the diagram alone, or with `--json` as part of the command's document."""
    if form == "mermaid":
        diagram = to_mermaid(workflow, taken, branches)
    else:
        dot = to_dot(workflow, taken=taken, branches=branches)
        diagram = to_svg(dot) if form == "svg" else dot
    if as_json:
        print_json(document | {"format": form, "diagram": diagram})
    else:
        print(diagram.rstrip("\n"))
