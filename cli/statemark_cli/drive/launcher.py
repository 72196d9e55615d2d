"""Start agents' processes, and end them with their children."""

import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Literal

from statemark import Refused, Transient
from statemark.scripts.git_worktrees import LOCAL_VARIABLES
from statemark.scripts.supervisor import end_tree

from .adapters import Agent, Task
from .stream import Stream
from .watchdog import POLL_SECONDS, RunReader, hold_agent_lock, watched

# An exit code, or why it was ended.
Ending = int | Literal["late", "withdrawn", "lingered"]


class Launcher:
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
