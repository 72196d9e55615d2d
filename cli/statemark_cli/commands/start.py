"""`statemark start`."""

import click

from ..arguments import VALUES_HELP, parse_inputs
from ..service import moving
from ..service.ordinary import settle_root
from ..service.settings import Settings
from .common import STEPS_OPTION, command, show_run


@command("start", epilog=VALUES_HELP)
@click.argument("name")
@click.argument("values", nargs=-1, metavar="[NAME=VALUE]...")
@click.option(
    "--under",
    metavar="TICKET",
    help="Run it on top of a waiting step, which is shown again when it ends.",
)
@click.option(
    "--key",
    help="Your own name for the run. If the workflow has a run with it, that one is shown instead.",
)
@STEPS_OPTION
def start(
    settings: Settings,
    name: str,
    values: tuple[str, ...],
    under: str | None,
    key: str | None,
    steps: str | None,
) -> int:
    """Start a run of a workflow, by its name or path.

    The run goes as far as it can by itself, and then prints the step that waits for you.
    The path may be that of any Markdown file in the project, such as a SKILL.md.
    """
    if under is None:
        settle_root(settings, name)
    inputs = parse_inputs(values, settings.folder)
    run = moving.start(settings, name, inputs, under, steps, key)
    return show_run(settings, run.to_json())
