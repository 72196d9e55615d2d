"""Start an agent's process, follow what it prints, and end it with its children."""

import json
import os
import subprocess
import textwrap
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Literal

from statemark import Refused, Transient
from statemark.scripts.git_worktrees import LOCAL_VARIABLES
from statemark.scripts.supervisor import end_tree

from .adapters import Agent, Entry, Task, as_dict
from .watchdog import POLL_SECONDS, RunReader, hold_agent_lock, watched

LINGER_SECONDS = 3  # that an agent may take to exit after its final event
_LONGEST_LINE = 120


class Stream:
    """Follows an agent's events as it prints them, and writes them out as a transcript."""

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


# An exit code, or why it was ended.
Ending = int | Literal["late", "withdrawn", "lingered"]


class Launcher:
    """Runs the agents of one `drive` command, and leaves none at work when it is closed."""

    def __init__(self, reader: RunReader) -> None:
        self.reader = reader
        self._is_closed = False
        self._at_work = 0  # the branches of a fork ask in threads
        self._changed = threading.Condition()
        # By ticket, the last agent that exited with 0.
        self._exited: dict[int, int] = {}

    def close(self) -> None:
        """End every process that is at work. An interrupt reaches only the main thread."""
        self._is_closed = True
        while self._at_work:
            # A second Ctrl-C would leave them running. Ending one takes seconds at most.
            with suppress(KeyboardInterrupt), self._changed:
                self._changed.wait_for(lambda: not self._at_work)
        for ticket in list(self._exited):
            self.end_leftovers(ticket)

    def end_leftovers(self, ticket: int) -> None:
        """End what an agent left running, unless its step is answered: that may be a server."""
        if (pid := self._exited.pop(ticket, None)) is not None:
            with suppress(Refused):  # the run is gone
                if self.reader.is_unanswered(ticket):
                    end_tree(pid)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Mark a thread as at work, so that `close` waits for it."""
        if threading.current_thread() is threading.main_thread():
            yield  # an interrupt ends its process, and could upset the count
            return
        with self._changed:
            self._at_work += 1
        try:
            self._require_open()
            yield
        finally:
            with self._changed:
                self._at_work -= 1
                self._changed.notify_all()

    def _require_open(self) -> None:
        if self._is_closed:
            raise Transient("`drive` was interrupted.")

    def pause(self, ticket: int, seconds: float) -> bool:
        """Wait that long. Return False as soon as the step no longer waits for its agent."""
        # By the calendar, which goes on while the machine sleeps.
        deadline = time.time() + seconds
        while self.reader.is_waiting(ticket):
            self._require_open()
            if time.time() >= deadline:
                return True
            time.sleep(POLL_SECONDS)
        return False

    def run(self, stream: Stream, ticket: int, seconds: float) -> Ending:
        self.end_leftovers(ticket)  # of an attempt whose answer did not fit
        deadline = time.monotonic() + seconds
        with (
            hold_agent_lock(self.reader, ticket) as lock,
            watched(self.reader, ticket, lock, seconds) as register,
        ):
            process = _start(stream.agent, stream.task, lock)
            try:
                register(process.pid)
                while (left := deadline - time.monotonic()) > 0:
                    self._require_open()
                    with suppress(subprocess.TimeoutExpired):
                        return process.wait(min(left, POLL_SECONDS))
                    if stream.lingers():
                        return "lingered"
                    if self.reader.is_withdrawn(ticket, process.pid):
                        return "withdrawn"
                return "late"
            finally:
                if process.returncode == 0:
                    self._exited[ticket] = process.pid
                else:
                    end_tree(process.pid, partial(_wait_a_little, process))
                    process.wait()


def _start(agent: Agent, task: Task, lock: int) -> "subprocess.Popen[bytes]":
    argv, prompt = agent.command(task)
    folder = task.folder
    (folder / "schema.json").write_text(task.schema, "utf-8")
    (folder / "prompt").write_text(f"{prompt or task.prompt}\n", "utf-8", "replace")
    # Files and not pipes, so that a child left in the background holds nothing up.
    with (
        open(folder / "prompt" if prompt else os.devnull, "rb") as given,
        open(folder / "stdout", "wb") as out,
        open(folder / "stderr", "wb") as err,
    ):
        try:
            return subprocess.Popen(
                argv,
                cwd=task.root,
                env=_environment(task),
                stdin=given,
                stdout=out,
                stderr=err,
                pass_fds=[lock],
                start_new_session=True,
            )
        except OSError as error:
            raise Transient(f"`{agent.name}` can't be started: {error}.") from None


def _environment(task: Task) -> dict[str, str]:
    """Build the agent's environment.

    What the step does not set is unset, as an outer `drive` may have set it.
    """
    own = {
        "STATEMARK_SCHEMA": str(task.folder / "schema.json"),
        "STATEMARK_STEP": task.step,
        "STATEMARK_MODEL": task.model,
        "STATEMARK_EFFORT": task.effort,
        "STATEMARK_CONVERSATION": task.session,
        "STATEMARK_TOOLS": None if task.tools is None else ",".join(task.tools),
    }
    if task.shared_folder_option():  # it works in a worktree
        own |= dict.fromkeys(LOCAL_VARIABLES)
    merged = {**os.environ, **own}
    return {name: value for name, value in merged.items() if value is not None}


def _wait_a_little(process: "subprocess.Popen[bytes]", seconds: float) -> None:
    time.sleep(seconds)
    process.poll()
