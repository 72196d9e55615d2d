"""`statemark resume`."""

import click

from ..service import moving
from ..service.settings import Settings
from .common import command, show_run


@command("resume")
@click.argument("run")
@click.option(
    "--wait", is_flag=True, help="If the run needs a person, wait for their answer too."
)
def resume(settings: Settings, run: str, wait: bool) -> int:
    """Go on after an interruption or a park.

    If the run's script is still going, this waits for it and takes its result. With a
    branch's ticket as RUN, --wait waits for the answer to that branch's stop.
    """
    return show_run(settings, moving.resume(settings, run, wait).to_json())
