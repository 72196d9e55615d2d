"""`statemark get`."""

import sys

import click
from statemark.engine.render import printable

from ..output.runs import value_as_text
from ..output.terminal import print_json
from ..service import inspecting
from ..service.settings import Settings
from .common import command


@command("get")
@click.argument("run")
@click.argument("name")
@click.option("--field", metavar="FIELD", help="Print one field of a JSON record.")
def get(settings: Settings, run: str, name: str, field: str | None) -> None:
    """Print one value, whole. For a ref, print its record fresh from the source."""
    document = inspecting.get(settings, run, name, field)
    if settings.as_json:
        print_json(document)
        return
    text = value_as_text(document["value"])
    print(
        printable(text) if sys.stdout.isatty() else text,
        end="" if text.endswith("\n") else "\n",
    )
