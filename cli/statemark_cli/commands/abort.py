"""`statemark abort`."""

import click

from ..service import moving
from ..service.settings import Settings
from .common import command, person, show_run


@command("abort")
@click.argument("run")
@click.option("--no-undo", is_flag=True, help="Undo nothing, and list what is left.")
def abort(settings: Settings, run: str, no_undo: bool) -> int:
    """End a run and its script, and undo the steps that have an undo.

    Undoing what a person approved needs a terminal. If an undo fails, the run stops for a
    person, and this exits 3.
    """
    aborted = moving.abort(settings, run, person(), undo=not no_undo).to_json()
    code = show_run(settings, aborted)
    return code if aborted["status"] == "needs_person" else 0
