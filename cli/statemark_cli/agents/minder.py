"""Seeing an agent out after its `drive` was killed, as `drive` would have."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from statemark import Refused
from statemark.scripts.supervisor import end_tree, living_parents

from .claims import agent_lock
from .lookout import Lookout

POLL_SECONDS = 0.1
# A shell waits for the pipe to break, so that Python starts only if it is needed.
_WAIT = 'read pid || exit; read line; exec "$@" "$pid"'


@contextmanager
def minded(
    lookout: Lookout, ticket: int, lock: int, seconds: float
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


def mind(lookout: Lookout, ticket: int, deadline: float, pid: int) -> None:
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
    mind(Lookout(Path(store), run), int(number), float(moment), int(agent))
