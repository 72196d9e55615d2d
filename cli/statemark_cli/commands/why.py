"""`statemark why`."""

import click

from ..output.reports import print_lineage
from ..output.terminal import print_json
from ..service import mistakes
from ..service.settings import Settings
from .common import command


@command("why")
@click.argument("run")
@click.argument("name")
def why(settings: Settings, run: str, name: str) -> None:
    """Show where a value came from, back to the inputs."""
    document = mistakes.why(settings, run, name)
    if settings.as_json:
        print_json(document)
    else:
        print_lineage(document["values"])
