"""`statemark start`."""

import click

from ..arguments import VALUES_HELP, parse_inputs
from ..service import moving
from ..service.settings import Settings
from .common import command, show_run


@command("start", epilog=VALUES_HELP)
@click.argument("name")
@click.argument("values", nargs=-1, metavar="[NAME=VALUE]...")
@click.option(
    "--under",
    metavar="TICKET",
    help="Run it on top of a waiting step, which is shown again when it ends.",
)
def start(
    settings: Settings, name: str, values: tuple[str, ...], under: str | None
) -> int:
    """Start a run of a workflow, by its name or path.

    The run goes as far as it can by itself, and then prints the step that waits for you.
    """
    run = moving.start(settings, name, parse_inputs(values, settings.folder), under)
    return show_run(settings, run.to_json())
