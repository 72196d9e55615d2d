"""`statemark report`."""

import click

from ..output.reports import print_report
from ..output.terminal import print_json
from ..service import mistakes
from ..service.settings import Settings
from .common import command


@command("report")
@click.argument("name", required=False)
def report(settings: Settings, name: str | None) -> None:
    """Show how reliable the runs of a workflow, or all runs, have been.

    The lag of a mistake is how many steps after it a gate noticed. A step was not
    right first time if a failure, a choice, a retry or a rewind sent its work back.
    """
    document = mistakes.report(settings, name)
    if settings.as_json:
        print_json(document)
    else:
        print_report(document)
