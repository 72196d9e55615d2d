"""`statemark blame`."""

import click

from ..output.terminal import print_json
from ..service import mistakes
from ..service.settings import Settings
from .common import command


@command("blame")
@click.argument("run")
@click.argument("name")
@click.option("--reason", required=True, metavar="TEXT", help="What is wrong with it.")
def blame(settings: Settings, run: str, name: str, reason: str) -> None:
    """Record that a value was wrong, for `report`.

    If it explains a gate's rejection, it becomes that rejection's cause. Otherwise it
    counts as a mistake that escaped. The run itself does not move.
    """
    document = mistakes.blame(settings, run, name, reason)
    if settings.as_json:
        print_json(document)
        return
    setter, lag = document["set_by"], document["lag"]
    origin = f"set by `{setter}`, lag {lag}" if setter else "an input"
    verdict = (
        "a mistake that escaped"
        if document["escaped"]
        else "the cause of the rejection"
    )
    print(f"Recorded `{name}` ({origin}) as {verdict}.")
