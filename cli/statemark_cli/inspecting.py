"""The commands that look into a run and leave it as it is."""

import json
import sys
from datetime import datetime

import click
from statemark.engine.events import sentence
from statemark.engine.render import printable

from .common import Settings, command, print_json
from .tables import print_table


@command("get")
@click.argument("run")
@click.argument("name")
@click.option("--field", metavar="FIELD", help="Print one field of a JSON record.")
def get(settings: Settings, run: str, name: str, field: str | None) -> None:
    """Print one value, whole. For a ref, print its record fresh from the source."""
    opened, settings.run = settings.open(run), None
    value = opened.get(name, field)
    if settings.as_json:
        print_json({"run": opened.id, "name": name, "value": value})
        return
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    print(
        printable(text) if sys.stdout.isatty() else text,
        end="" if text.endswith("\n") else "\n",
    )


@command("log")
@click.argument("run")
def log(settings: Settings, run: str) -> None:
    """Show what has happened in a run."""
    opened = settings.open(run)
    events = opened.log()
    if settings.as_json:
        print_json({"run": opened.id, "events": events})
        return
    rows = [
        (
            (
                datetime.fromtimestamp(event["at"]).astimezone().strftime("%H:%M:%S")
                if "at" in event
                else ""
            ),
            event["clock"],
            f"{event['workflow']} › {event['step']}",
            sentence(event),
        )
        for event in events
    ]
    print_table(("time", "#", "step", "what happened"), rows)
