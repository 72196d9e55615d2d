"""`statemark next`."""

import click

from ..arguments import VALUES_HELP, parse_values
from ..service import moving
from ..service.naming import open_ticket
from ..service.settings import Settings
from .common import command, show_run


@command("next", epilog=VALUES_HELP, context_settings={"ignore_unknown_options": True})
@click.argument("ticket")
@click.argument("target")
@click.argument("values", nargs=-1, metavar="[NAME=VALUE]...")
def next_step(
    settings: Settings, ticket: str, target: str, values: tuple[str, ...]
) -> int:
    """Answer the waiting step with one of its choices.

    Paste the command from the step's text. A ticket is good for one answer; an answer
    that is refused changes nothing.
    """
    opened = open_ticket(settings, ticket)
    given = parse_values(values, settings.folder, opened.enum_words)
    return show_run(settings, moving.answer(settings, opened, target, given).to_json())
