"""`statemark clean`."""

from datetime import timedelta

import click
from statemark.errors import count

from ..output.terminal import print_json, tell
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
@click.option(
    "--force",
    is_flag=True,
    help="Also delete a run whose folder holds git work that is saved nowhere else.",
)
def clean(
    settings: Settings,
    runs: tuple[str, ...],
    older_than: timedelta | None,
    dry_run: bool,
    force: bool,
) -> int:
    """Delete ended runs for good, with their values and folders.

    An open run is never touched, and no id is used again.
    """
    if bool(runs) == (older_than is not None):
        raise click.UsageError("Give either runs or --older-than.")
    store = settings.backend.store_to_clean()
    kept: list[str] = []
    if older_than is None:
        gone = store.delete(*runs, dry_run=dry_run, force=force)
    else:
        old = store.prune(older_than=older_than, dry_run=True, force=True)
        gone = store.prune(older_than=older_than, dry_run=dry_run, force=force)
        # Asked before and after, as another command may clean or reopen one meanwhile.
        left = set(store.prune(older_than=older_than, dry_run=True, force=True))
        left.difference_update(gone)
        kept = [run for run in old if run in left]
    if settings.as_json:
        print_json({"runs": gone, "kept": kept, "dry_run": dry_run})
    elif gone:
        names = ", ".join(gone[:_MOST_NAMED]) + ", …" * (len(gone) > _MOST_NAMED)
        print(
            f"{'Would delete' if dry_run else 'Deleted'} {count(len(gone), 'run')}: {names}"
        )
    elif not kept:
        print("No run ended that long ago.")
    for run in () if settings.as_json else kept:
        tell(
            f"Kept {run}: its folder holds git work that is saved nowhere else."
            f" `{settings.program} clean {run} --dry-run` says where, and --force deletes it."
        )
    return int(bool(kept))
