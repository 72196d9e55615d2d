"""`statemark park`."""

import click

from ..service import moving
from ..service.settings import Settings
from .common import command, show_run


@command("park")
@click.argument("run")
@click.option("--reason", default="", help="Why, for whoever finds it in `status`.")
def park(settings: Settings, run: str, reason: str) -> None:
    """Set a run aside until it is resumed."""
    show_run(settings, moving.park(settings, run, reason).to_json())
