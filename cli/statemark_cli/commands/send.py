"""`statemark send`."""

import click

from ..arguments import VALUES_HELP, parse_values
from ..service import operations
from ..service.settings import Settings
from .common import command, show_run


@command("send", epilog=VALUES_HELP)
@click.argument("words", nargs=-1, metavar="[RUN] EVENT [NAME=VALUE]...")
@click.option(
    "--id",
    "event_id",
    help="The event's own id. If the run has seen it, nothing changes.",
)
@click.option("--key", help="With --workflow, in place of RUN: the run's key.")
@click.option("--workflow", metavar="NAME", help="The workflow of the run with --key.")
def send(
    settings: Settings,
    words: tuple[str, ...],
    event_id: str | None,
    key: str | None,
    workflow: str | None,
) -> int:
    """Give a run an event that one of its steps waits for.

    An event that comes early is kept until that step takes it.
    """
    if (key is None) != (workflow is None):
        raise click.UsageError("Give --key and --workflow together.")
    if len(words) < (2 if key is None else 1):
        raise click.UsageError("Give a RUN and an EVENT, as in `send r7 paid`.")
    if key is not None and workflow is not None:
        words = (operations.run_with_key(settings, workflow, key), *words)
    run = settings.open(words[0])
    values = parse_values(words[2:], settings.folder)
    shown = run.send(words[1], values, event_id=event_id).to_json()
    code = show_run(settings, shown)
    return 0 if shown["status"] == "interrupted" else code  # the event is kept
