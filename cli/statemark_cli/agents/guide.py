"""The manual for agents."""

from pathlib import Path

TOPICS = ("running", "writing")


def guide_text(topic: str = "running") -> str:
    file = Path(__file__).with_name("guides") / f"{topic}.md"
    return file.read_text(encoding="utf-8")
