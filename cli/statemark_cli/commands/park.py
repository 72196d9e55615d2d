"""`statemark park`."""

import click

from ..service import moving
from ..service.settings import Settings
from .common import command, show_run


@command("park")
@click.argument("run")
def park(settings: Settings, run: str) -> None:
    """Set a run aside until it is resumed."""
    show_run(settings, moving.park(settings, run).to_json())
