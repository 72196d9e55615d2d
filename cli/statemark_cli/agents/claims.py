"""One `drive` for a run, and one agent for a step: file locks, which die with their holders."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from statemark import Refused
from statemark.store.workers import lock_if_free

from .lookout import Lookout

_ABOVE_A_SHELLS = 50  # scripts close and reuse 0 to 9 as they like


@contextmanager
def sole_drive(lookout: Lookout) -> Iterator[None]:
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


def agent_lock(lookout: Lookout, ticket: int | str) -> Path:
    return lookout.database.worker_lock(f"{lookout.run}-agent-{ticket}")


@contextmanager
def sole_agent(lookout: Lookout, ticket: int) -> Iterator[int]:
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
