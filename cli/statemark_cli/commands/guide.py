"""`statemark guide`."""

import click

from ..agents.guide import TOPICS, guide_text
from ..output.terminal import print_json
from ..service.settings import Settings
from .common import command


@command("guide")
@click.argument("topic", type=click.Choice(TOPICS), default="running")
def guide(settings: Settings, topic: str) -> None:
    """Print what an agent needs to run or write workflows."""
    if settings.as_json:
        print_json({"topic": topic, "text": guide_text(topic)})
    else:
        print(guide_text(topic), end="")
