"""`statemark clean`."""

from datetime import timedelta

import click
from statemark.errors import count

from ..output.terminal import print_json
from ..service.settings import Settings
from .common import command
from .durations import duration_with_unit

_MOST_NAMED = 50


@command("clean")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option(
    "--older-than",
    type=duration_with_unit,
    metavar="DURATION",
    help="In place of RUN: every run that ended at least this long ago, such as 14d.",
)
@click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing.")
def clean(
    settings: Settings,
    runs: tuple[str, ...],
    older_than: timedelta | None,
    dry_run: bool,
) -> None:
    """Delete ended runs for good, with their values and folders.

    An open run is never touched, and no id is used again.
    """
    if bool(runs) == (older_than is not None):
        raise click.UsageError("Give either runs or --older-than.")
    store = settings.backend.store_to_clean()
    if older_than is None:
        gone = store.delete(*runs, dry_run=dry_run)
    else:
        gone = store.prune(older_than=older_than, dry_run=dry_run)
    if settings.as_json:
        print_json({"runs": gone, "dry_run": dry_run})
    elif gone:
        names = ", ".join(gone[:_MOST_NAMED]) + ", …" * (len(gone) > _MOST_NAMED)
        print(
            f"{'Would delete' if dry_run else 'Deleted'} {count(len(gone), 'run')}: {names}"
        )
    else:
        print("No run ended that long ago.")
