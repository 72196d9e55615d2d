"""The manual for agents."""

from pathlib import Path

import click

from .common import Settings, command, print_json

TOPICS = ("running", "writing")


def guide_text(topic: str = "running") -> str:
    file = Path(__file__).with_name("guides") / f"{topic}.md"
    return file.read_text(encoding="utf-8")


@command("guide")
@click.argument("topic", type=click.Choice(TOPICS), default="running")
def guide(settings: Settings, topic: str) -> None:
    """Print what an agent needs to run or write workflows."""
    if settings.as_json:
        print_json({"topic": topic, "text": guide_text(topic)})
    else:
        print(guide_text(topic), end="")
