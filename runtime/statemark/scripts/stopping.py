"""Finding a job's script from another process, and ending it.

In another pid namespace, such as an agent's sandbox, the script's number is nobody's or
somebody else's. So the supervisor does the ending, and a number is used only when it is gone.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import Refused
from . import supervisor
from .locks import is_locked

_POLL_SECONDS = 0.02
_PATIENCE_SECONDS = supervisor.GRACE_SECONDS + 10
OUT_OF_REACH = (
    "it has no supervisor that would end it, and this process can't see it, as happens in"
    " a sandbox. Give the command again where the script was started, or end the script there."
)


class Living(NamedTuple):
    pid: int | None  # None unless it is certain that this number is the script's
    deadline: float


def living_script(stem: Path, started_here: bool = False) -> Living | None:
    pid_file = Path(f"{stem}.pid")
    if not is_locked(pid_file) or _read(f"{stem}.result").strip():
        return None
    try:
        number, seconds = _read(pid_file).split()
        pid, deadline = int(number), float(seconds)
    except ValueError:  # it is only just starting
        return Living(None, float("inf"))
    # Only Linux has pid namespaces.
    is_our_number = started_here or sys.platform != "linux"
    namespace = supervisor.pid_namespace()
    if is_our_number or (namespace and namespace == _read(f"{stem}.watch")):
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return None  # the lock is held by what it left in the background
        except PermissionError:
            return Living(None, deadline)
    return Living(pid if is_our_number or _has_open(pid, pid_file) else None, deadline)


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def _has_open(pid: int, file: Path) -> bool:
    with suppress(OSError):
        if supervisor.has_own_proc():
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    if descriptor.samefile(file):
                        return True
    return False


def _is_watched(stem: Path) -> bool:
    """Whether a supervisor is looking out for the job's `cancel` file."""
    return is_locked(Path(f"{stem}.watch"))


def require_reachable(jobs_folder: Path, job: str) -> None:
    stem = jobs_folder / job
    script = living_script(stem)
    # Looked at again, in case the supervisor has just seen the script out.
    if script and not script.pid and not _is_watched(stem) and living_script(stem):
        raise Refused(
            "busy", f"The script can't be ended, so nothing was aborted: {OUT_OF_REACH}"
        )


def overdue_orphan(stem: Path) -> Living | None:
    """The job's script, if it has outlived both its supervisor and its timeout."""
    script = living_script(stem)
    is_late = script and time.time() > script.deadline
    return script if is_late and not is_locked(stem.parent / "lock") else None


def enforce_timeout(jobs_folder: Path, job: str) -> None:
    """Stand in for a supervisor that was killed."""
    stem = jobs_folder / job
    if script := overdue_orphan(stem):
        if script.pid:
            supervisor.end_tree(script.pid)
        elif living_script(stem):
            raise Refused(
                "busy",
                f"The script is past its timeout and can't be ended: {OUT_OF_REACH}",
            )


def cancel(jobs_folder: Path, job: str, started_here: bool = False) -> bool:
    """End the job's script, whose result then counts as lost. Says whether it has ended."""
    stem = jobs_folder / job
    with suppress(OSError):
        (stem.parent / "cancel").touch(0o600)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while _is_watched(stem) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    script = living_script(stem, started_here)
    return script is None or bool(script.pid and supervisor.end_tree(script.pid))
