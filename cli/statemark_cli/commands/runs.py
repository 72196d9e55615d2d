"""`statemark runs`."""

from typing import Any

import click
from statemark.model.workflow import STATUSES

from ..output.listing import print_runs
from ..output.terminal import print_json, tell
from ..service import inspecting
from ..service.settings import Settings
from .common import command
from .durations import duration


@command("runs")
@click.option(
    "--status", type=click.Choice(STATUSES), help="Only runs with this status."
)
@click.option("--workflow", metavar="NAME", help="Only runs of this workflow.")
@click.option("--step", metavar="ID", help="Only runs that stand at this step.")
@click.option("--key", help="Only runs with this key.")
@click.option(
    "--since",
    type=duration,
    help="Only runs that have changed in this long, such as 2d.",
)
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    default=50,
    help="At most this many; by default 50.",
)
def runs(settings: Settings, **wanted: Any) -> None:
    """List runs, ended ones too, newest first."""
    document = inspecting.runs(settings, **wanted)
    if settings.as_json:
        print_json(document)
    elif not document["runs"]:
        print("No run was found.")
    else:
        print_runs(document["runs"])
        if document["has_more"]:
            tell(f"There are more than these {wanted['limit']}. `--limit` shows them.")
