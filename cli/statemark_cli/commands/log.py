"""`statemark log`."""

import click

from ..output.reports import print_log
from ..output.terminal import print_json
from ..service import inspecting
from ..service.settings import Settings
from .common import command


@command("log")
@click.argument("run")
def log(settings: Settings, run: str) -> None:
    """Show what has happened in a run."""
    document = inspecting.log(settings, run)
    if settings.as_json:
        print_json(document)
    else:
        print_log(document["events"])
