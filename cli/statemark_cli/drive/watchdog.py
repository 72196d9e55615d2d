"""Keep to one `drive` for a run and one agent for a step, even if `drive` is killed.

File locks, which die with their holders, refuse a second one. A watchdog process ends an
orphaned agent at its timeout, or once its step is no longer waiting.
"""

import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from statemark import Refused, Store
from statemark.engine import scheduler
from statemark.engine.context import Context, Options
from statemark.engine.forks import branch_at
from statemark.engine.scheduler import leaves
from statemark.scripts import jobs
from statemark.scripts.jobs import living_script
from statemark.scripts.supervisor import end_tree, living_parents
from statemark.store.worker_locks import lock_if_free


class RunReader:
    """Reads a stored run as it stands now, from any thread or process."""

    def __init__(self, store: Path, run: str) -> None:
        self.database, self.run = Store(store).database, run

    def close(self) -> None:
        self.database.close()

    def _root(self) -> Context:
        return self.database.context(self.run)[1]

    def waiting_in(self, branch: str, options: Options) -> Context | None:
        root = self._root()
        root.options = options
        if branch and branch not in leaves(root):
            return None
        place = branch_at(root, branch) if branch else root
        is_open = place.cursor.status == "waiting" and not root.state.parked
        return place if is_open else None

    def is_unanswered(self, ticket: int) -> bool:
        return _waits_at(self._root(), ticket)

    def is_waiting(self, ticket: int) -> bool:
        root = self._root()
        return _waits_at(root, ticket) and not root.state.parked

    def is_withdrawn(self, ticket: int, agent: int) -> bool:
        """Whether the agent with that process id has no more to do at its step."""
        root = self._root()
        if _waits_at(root, ticket):
            return root.state.parked
        awaited = scheduler.jobs(root).values()
        return not any(self._may_be_run_by(agent, job) for job in awaited)

    def _may_be_run_by(self, agent: int, job: str) -> bool:
        """Whether the agent may have started this job.

        An agent may answer with `next` itself. Ending it would cut that command's script off.
        """
        folder = self.database.jobs_folder
        if not jobs.is_active(folder, job):
            return False
        script, parents = living_script(folder / job), living_parents()
        if script is None or script.pid not in parents:
            return True
        pid = script.pid
        while pid in parents and pid != agent:
            pid = parents.pop(pid)
        return pid == agent


def _waits_at(root: Context, ticket: int) -> bool:
    places = [(each.status, each.ticket) for each in leaves(root).values()]
    return ("waiting", ticket) in places


_LOWEST_DESCRIPTOR = 50  # scripts close and reuse 0 to 9 as they like


@contextmanager
def hold_drive_lock(reader: RunReader) -> Iterator[None]:
    run = reader.run
    with lock_if_free(reader.database.worker_lock(f"{run}-drive")) as descriptor:
        if descriptor is None:
            raise Refused("busy", f"Another `drive` is at work on {run}.")
        pattern = _agent_lock(reader, "*")
        for file in reader.database.files():
            if file.name.startswith(pattern.name.rpartition("*")[0]):
                _require_gone(file, run)
        yield


def _require_gone(lock: Path, run: str) -> None:
    with lock_if_free(lock) as descriptor:
        if descriptor is None:
            raise _orphan_refusal(lock, run)


def _orphan_refusal(lock: Path, run: str) -> Refused:
    try:
        which = f" (process {int(lock.read_bytes())})"
    except (OSError, ValueError):
        which = ""
    return Refused(
        "busy",
        f"The agent of a `drive` that was killed is still at work on {run}{which}."
        f" Wait for it, or end it with `statemark park {run}` or `statemark abort {run}`.",
    )


def _agent_lock(reader: RunReader, ticket: int | str) -> Path:
    return reader.database.worker_lock(f"{reader.run}-agent-{ticket}")


@contextmanager
def hold_agent_lock(reader: RunReader, ticket: int) -> Iterator[int]:
    """Lock a step, and yield a descriptor of the lock for the agent to inherit."""
    lock = _agent_lock(reader, ticket)
    with lock_if_free(lock) as descriptor:
        if descriptor is None:
            raise _orphan_refusal(lock, reader.run)
        high = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _LOWEST_DESCRIPTOR)
        try:
            yield high
        finally:
            os.close(high)


POLL_SECONDS = 0.1
# A shell waits for the pipe to break, so that Python starts only if it is needed.
_WAIT = 'read pid || exit; read line; exec "$@" "$pid"'


@contextmanager
def watched(
    reader: RunReader, ticket: int, lock: int, seconds: float
) -> Iterator[Callable[[int], None]]:
    """Start a watchdog, and yield the function that gives it the agent's process id."""
    given = reader.database.path, reader.run, ticket, time.time() + seconds
    python = [sys.executable, "-P", "-m", __name__, *map(str, given)]
    with subprocess.Popen(
        ["/bin/sh", "-c", _WAIT, "statemark-watchdog", *python],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[lock],  # an agent may close its own
        start_new_session=True,
    ) as process:

        def register(pid: int) -> None:
            assert process.stdin
            with suppress(OSError):
                process.stdin.write(b"%d\n" % pid)
                os.write(lock, b"%d\n" % pid)

        try:
            yield register
        finally:
            process.kill()


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    parents = living_parents()  # one that nobody has reaped still takes a signal
    return pid in parents or not parents


def _watch(reader: RunReader, ticket: int, deadline: float, pid: int) -> None:
    """End an orphaned agent when `drive` would have, and remove its lock."""
    while _is_alive(pid):
        try:
            is_over = time.time() > deadline or reader.is_withdrawn(ticket, pid)
        except Refused:  # the run is gone
            is_over = True
        if is_over:
            end_tree(pid)
            break
        time.sleep(POLL_SECONDS)
    else:
        with suppress(Refused):
            if reader.is_unanswered(ticket):  # its answer is lost, so it has failed
                end_tree(pid)
    _agent_lock(reader, ticket).unlink(missing_ok=True)


if __name__ == "__main__":
    store, run, number, moment, agent = sys.argv[1:]
    _watch(RunReader(Path(store), run), int(number), float(moment), int(agent))
