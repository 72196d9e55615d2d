"""A stored run as it stands now, for an agent's thread or its minder. It changes nothing."""

import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from statemark import Refused, Store
from statemark.engine import scheduler
from statemark.engine.context import Context, Options
from statemark.engine.forks import branch_at
from statemark.engine.heap import Heap
from statemark.engine.scheduler import leaves
from statemark.scripts import jobs
from statemark.scripts.jobs import living_script
from statemark.scripts.supervisor import end_tree, living_parents
from statemark.store.worker_locks import lock_if_free


class RunReader:
    def __init__(self, store: Path, run: str) -> None:
        self.database, self.run = Store(store).database, run

    def close(self) -> None:
        self.database.close()

    def _root(self, options: Options) -> Context:
        heap, (_, state) = Heap(self.database), self.database.head(self.run)
        return Context(state, heap, partial(self.database.workflow, heap=heap), options)

    def waiting_in(self, branch: str, options: Options) -> Context | None:
        root = self._root(options)
        if branch and branch not in leaves(root):
            return None
        place = branch_at(root, branch) if branch else root
        is_open = place.cursor.status == "waiting" and not root.state.parked
        return place if is_open else None

    def is_unanswered(self, ticket: int) -> bool:
        return _waits_at(self._root(Options(self.run)), ticket)

    def is_withdrawn(self, ticket: int, agent: int) -> bool:
        """Whether the agent with that process id has no more to do at its step."""
        root = self._root(Options(self.run))
        if _waits_at(root, ticket):
            return root.state.parked
        awaited = scheduler.jobs(root).values()
        return not any(self._may_be_run_by(agent, job) for job in awaited)

    def _may_be_run_by(self, agent: int, job: str) -> bool:
        """An agent may answer with `next` itself. Ending it would cut that command's script off."""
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


_ABOVE_A_SHELLS = 50  # scripts close and reuse 0 to 9 as they like


@contextmanager
def sole_drive(lookout: RunReader) -> Iterator[None]:
    run = lookout.run
    with lock_if_free(lookout.database.worker_lock(f"{run}-drive")) as descriptor:
        if descriptor is None:
            raise Refused("busy", f"Another `drive` is at work on {run}.")
        pattern = agent_lock(lookout, "*")
        for file in lookout.database.files():
            if file.name.startswith(pattern.name.rpartition("*")[0]):
                _require_gone(file, run)
        yield


def _require_gone(lock: Path, run: str) -> None:
    with lock_if_free(lock) as descriptor:
        if descriptor is None:
            raise _orphan(lock, run)


def _orphan(lock: Path, run: str) -> Refused:
    try:
        which = f" (process {int(lock.read_bytes())})"
    except (OSError, ValueError):
        which = ""
    return Refused(
        "busy",
        f"The agent of a `drive` that was killed is still at work on {run}{which}."
        f" Wait for it, or end it with `statemark park {run}` or `statemark abort {run}`.",
    )


def agent_lock(lookout: RunReader, ticket: int | str) -> Path:
    return lookout.database.worker_lock(f"{lookout.run}-agent-{ticket}")


@contextmanager
def sole_agent(lookout: RunReader, ticket: int) -> Iterator[int]:
    """A descriptor for the agent to inherit. What it leaves in the background holds nothing up."""
    lock = agent_lock(lookout, ticket)
    with lock_if_free(lock) as descriptor:
        if descriptor is None:
            raise _orphan(lock, lookout.run)
        high = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _ABOVE_A_SHELLS)
        try:
            yield high
        finally:
            os.close(high)


POLL_SECONDS = 0.1
# A shell waits for the pipe to break, so that Python starts only if it is needed.
_WAIT = 'read pid || exit; read line; exec "$@" "$pid"'


@contextmanager
def watched(
    lookout: RunReader, ticket: int, lock: int, seconds: float
) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes the agent's process id."""
    given = lookout.database.path, lookout.run, ticket, time.time() + seconds
    python = [sys.executable, "-P", "-m", __name__, *map(str, given)]
    with subprocess.Popen(
        ["/bin/sh", "-c", _WAIT, "statemark-minder", *python],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[lock],  # an agent may close its own
        start_new_session=True,
    ) as process:

        def introduce(pid: int) -> None:
            assert process.stdin
            with suppress(OSError):
                process.stdin.write(b"%d\n" % pid)
                os.write(lock, b"%d\n" % pid)

        try:
            yield introduce
        finally:
            process.kill()


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    parents = living_parents()  # one that nobody has reaped still takes a signal
    return pid in parents or not parents


def mind(lookout: RunReader, ticket: int, deadline: float, pid: int) -> None:
    while _is_alive(pid):
        try:
            is_over = time.time() > deadline or lookout.is_withdrawn(ticket, pid)
        except Refused:  # the run is gone
            is_over = True
        if is_over:
            end_tree(pid)
            break
        time.sleep(POLL_SECONDS)
    else:
        with suppress(Refused):
            if lookout.is_unanswered(ticket):  # its answer is lost, so it has failed
                end_tree(pid)
    agent_lock(lookout, ticket).unlink(missing_ok=True)


if __name__ == "__main__":
    store, run, number, moment, agent = sys.argv[1:]
    mind(RunReader(Path(store), run), int(number), float(moment), int(agent))
