"""`statemark show`."""

import click
from statemark.engine.render import printable

from ..output.terminal import print_json
from ..output.workflows import describe_workflow
from ..service.browsing import show_workflow
from ..service.settings import Settings
from .common import STEPS_OPTION, command


@command("show")
@click.argument("name")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "mermaid", "dot", "svg"]),
    default="text",
    help="Print text (the default) or a diagram.",
)
@STEPS_OPTION
def show(settings: Settings, name: str, form: str, steps: str | None) -> None:
    """Show a workflow as its steps will read, or as a diagram."""
    workflow, document = show_workflow(settings, name, steps)
    if form != "text":
        from ..output.diagrams import print_diagram

        print_diagram(document, workflow, form, as_json=settings.as_json)
    elif settings.as_json:
        print_json(document)
    else:
        print(printable(describe_workflow(workflow, document)))
