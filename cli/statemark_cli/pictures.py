"""Diagrams for `show` and `status`. Imported only when one is asked for."""

from collections.abc import Sequence
from typing import Any

from statemark import Workflow
from statemark.control.travel import timeline
from statemark.run import AnyRun
from statemark_compiler.emit.diagram.dot import to_dot
from statemark_compiler.emit.diagram.mermaid import to_mermaid
from statemark_compiler.emit.diagram.svg import to_svg

from .common import Settings, print_json


def print_diagram(
    settings: Settings,
    document: dict[str, Any],
    workflow: Workflow,
    form: str,
    taken: Sequence[str] = (),
) -> None:
    """Print the diagram alone, or with `--json` as part of the command's document."""
    if form == "mermaid":
        diagram = to_mermaid(workflow, taken)
    else:
        dot = to_dot(workflow, taken=taken)
        diagram = to_svg(dot) if form == "svg" else dot
    if settings.as_json:
        print_json(document | {"format": form, "diagram": diagram})
    else:
        print(diagram.rstrip("\n"))


def print_run_diagram(settings: Settings, run: AnyRun, form: str) -> None:
    taken = path_taken(run)
    document = run.to_json() | {"path": taken}
    print_diagram(settings, document, run.driver.context.workflow, form, taken)


def path_taken(run: AnyRun) -> list[str]:
    """The top call's steps up to the present one, without those that were undone."""
    context = run.driver.context
    path: list[str] = []
    is_top_call = True
    for event in timeline(run.driver.history()):  # newest first
        if event["event"] == "visit":
            # By id, because a migration gives the same call a new key.
            call = context.heap.get(event["frame"][0])
            is_top_call = call["id"] == context.call["id"]
        # A step with no visits left is passed through, in the call of the next visit.
        if is_top_call and event["event"] in ("visit", "exhausted"):
            path.append(event["step"])
    if path[:1] != [context.cursor.step]:  # it stopped before entering the step
        path.insert(0, context.cursor.step)
    return path[::-1]
