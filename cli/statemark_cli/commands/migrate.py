"""`statemark migrate`."""

import click
from statemark.engine.view import brief_of

from ..service import moving
from ..service.settings import Settings
from ..service.sweeps import migrate_all
from .common import command, person, show_each, show_run


@command("migrate")
@click.argument("run", required=False)
@click.option(
    "--all",
    "is_all",
    is_flag=True,
    help="In place of RUN: every open run whose workflow has changed.",
)
def migrate(settings: Settings, run: str | None, is_all: bool) -> int:
    """Move a run onto the present version of its workflows.

    A run keeps the version that it started with until this is asked. A change to a gate,
    an approval or an irreversible step takes a person at a terminal.

    --all prints a line for each run, and exits 1 if one could not be moved.
    """
    if is_all == (run is not None):
        raise click.UsageError("Give either a RUN or --all.")
    if run is None:
        moved_runs = migrate_all(settings, person())
        return show_each(
            settings, moved_runs, "No open run has a workflow that has changed."
        )
    moved = moving.migrate(settings, run, person())
    # The brief may have changed too.
    brief = brief_of(moved.context, first_showing=False)
    return show_run(settings, moved.to_json() | {"brief": brief})
