"""Follow an agent's events as it prints them, and write them out as a transcript."""

import json
import textwrap
import time
from collections.abc import Callable
from contextlib import suppress

from .adapters import Agent, Entry, Task, as_dict

LINGER_SECONDS = 3  # that an agent may take to exit after its final event
_LONGEST_LINE = 120


class Stream:
    def __init__(self, agent: Agent, task: Task, say: Callable[[str], None]) -> None:
        self.agent, self.task, self.say = agent, task, say
        self.conversation: str | None = None
        self._has_called_a_tool = False
        self._ended_at: float | None = None
        self._position = 0
        # Opened before the agent starts, which could put a link in its place.
        self._transcript = (task.folder / "transcript").open("xb", buffering=0)

    def close(self) -> None:
        """Take the last lines of an agent that has ended."""
        with self._transcript:
            self.read()

    @property
    def has_ended(self) -> bool:
        return self._ended_at is not None

    @property
    def shows_no_tool_call(self) -> bool:
        """Whether it is certain that the agent has done nothing."""
        return bool(self.conversation) and not self._has_called_a_tool

    def lingers(self) -> bool:
        """Read on, and say whether the agent has long been done."""
        self.read()
        ended = self._ended_at
        return ended is not None and time.monotonic() - ended > LINGER_SECONDS

    def read(self) -> None:
        """Take the whole lines that are new."""
        if not self.agent.has_events:
            return
        with (
            suppress(FileNotFoundError),
            open(self.task.folder / "stdout", "rb") as out,
        ):
            out.seek(self._position)
            while (line := out.readline()).endswith(b"\n"):
                self._position += len(line)
                with suppress(ValueError, RecursionError):
                    for entry in self.agent.entries(as_dict(json.loads(line))):
                        self._take(entry)

    def _take(self, entry: Entry) -> None:
        # Work in the background may wake an agent after what seemed its end.
        self._ended_at = time.monotonic() if entry.kind == "end" else None
        text = entry.text.rstrip()
        match entry.kind:
            case "start":
                self.conversation, text = text, ""
            case "tool":
                self._has_called_a_tool = True
                line = " ".join(text.replace(f"{self.task.root}/", "").split())
                self.say(line[:_LONGEST_LINE] + "…" * (len(line) > _LONGEST_LINE))
                text = f"> {text}"
            case "result":
                self._has_called_a_tool = True
                text = textwrap.indent(text, "    ")
        if text:
            self._transcript.write(f"{text}\n".encode(errors="replace"))
