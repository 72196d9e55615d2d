"""`statemark rewind`."""

import click

from ..service import moving
from ..service.settings import Settings
from .common import command, person, show_run


@command("rewind")
@click.argument("run")
@click.argument("step")
def rewind(settings: Settings, run: str, step: str) -> int:
    """Go back to the latest visit of a step, with the values of that time.

    Gates passed since must pass again. Going back past an irreversible step or a person's
    answer, or out of a stop, takes a person at a terminal. STEP may be WORKFLOW:STEP.
    """
    return show_run(settings, moving.rewind(settings, run, step, person()).to_json())
