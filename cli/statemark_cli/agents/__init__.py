"""What an interactive coding agent talks to. For headless agents, see `drive`.

`hooks` keeps an agent at its run and away from a person's commands, with `shell` to
find those commands. `mcp_server` offers the operations as tools. `guides/` is its manual.
"""

from pathlib import Path

TOPICS = ("running", "writing")


def guide_text(topic: str = "running") -> str:
    file = Path(__file__).with_name("guides") / f"{topic}.md"
    return file.read_text(encoding="utf-8")
