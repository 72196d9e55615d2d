"""`statemark migrate`."""

import click
from statemark.engine.view import brief_of

from ..service import moving
from ..service.settings import Settings
from .common import command, person, show_run


@command("migrate")
@click.argument("run")
def migrate(settings: Settings, run: str) -> int:
    """Move a run onto the present version of its workflows.

    A run keeps the version that it started with until this is asked. A change to a gate,
    an approval or an irreversible step takes a person at a terminal.
    """
    moved = moving.migrate(settings, run, person())
    # The brief may have changed too.
    brief = brief_of(moved.context, first_showing=False)
    return show_run(settings, moved.to_json() | {"brief": brief})
