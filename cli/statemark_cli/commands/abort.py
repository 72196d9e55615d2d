"""`statemark abort`."""

import click

from ..service import moving
from ..service.settings import Settings
from .common import command, show_run


@command("abort")
@click.argument("run")
def abort(settings: Settings, run: str) -> None:
    """End a run, and its script if one is running."""
    show_run(settings, moving.abort(settings, run).to_json())
