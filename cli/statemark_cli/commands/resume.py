"""`statemark resume`."""

import click

from ..service import moving
from ..service.settings import Settings
from ..service.sweeps import resume_due
from .common import command, show_each, show_run


@command("resume")
@click.argument("run", required=False)
@click.option(
    "--wait",
    is_flag=True,
    help="If the run sleeps or needs a person, wait for that too.",
)
@click.option(
    "--due",
    is_flag=True,
    help="In place of RUN: every run that can move by itself. For cron.",
)
def resume(settings: Settings, run: str | None, wait: bool, due: bool) -> int:
    """Go on after an interruption, a park or a sleep.

    If the run's script is still going, this waits for it and takes its result. With a
    branch's ticket as RUN, --wait waits for that branch alone.

    --due serves sleeps and deadlines that are over, interrupted runs and scripts that have
    ended, and tries a failed `notify` again. It prints a line for each run, and exits 1 if
    one could not be served.
    """
    if due == (run is not None):
        raise click.UsageError("Give either a RUN or --due.")
    if run is not None:
        return show_run(settings, moving.resume(settings, run, wait).to_json())
    if wait:
        raise click.UsageError("--wait takes one RUN, and does not go with --due.")
    return show_each(settings, resume_due(settings))
