"""The commands about mistakes: `why`, `blame` and `report`."""

import click

from ..output.reports import print_lineage, print_report
from ..output.terminal import print_json
from ..service import provenance, reliability
from ..service.settings import Settings
from .common import command


@command("why")
@click.argument("run")
@click.argument("name")
def why(settings: Settings, run: str, name: str) -> None:
    """Show where a value came from, back to the inputs."""
    document = provenance.why(settings, run, name)
    if settings.as_json:
        print_json(document)
    else:
        print_lineage(document["values"])


@command("blame")
@click.argument("run")
@click.argument("name")
@click.option("--reason", required=True, metavar="TEXT", help="What is wrong with it.")
def blame(settings: Settings, run: str, name: str, reason: str) -> None:
    """Record that a value was wrong, for `report`.

    NAME is the value. If it explains why a gate said no, it is recorded as the cause. Otherwise
    it counts as a mistake that no check caught. The run itself does not move.
    """
    document = provenance.record_blame(settings, run, name, reason)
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


@command("report")
@click.argument("name", required=False)
def report(settings: Settings, name: str | None) -> None:
    """Show each step's mistakes, time and cost over all runs.

    NAME limits it to one workflow. A mistake's lag is the number of steps until it was caught.
    A step was not right first time if a failure, a choice, a retry or a rewind sent its work back.
    """
    document = reliability.report(settings, name)
    if settings.as_json:
        print_json(document)
    else:
        print_report(document)
