"""The process that runs scripts, so that they outlive the command that asked for them.

It is started as a file, and imports nothing of statemark. It reads one job a line from
standard input, runs it, writes down its result and echoes it, until that input closes.
A job's files share a stem: STEM.pid, STEM.out, STEM.err and STEM.result.
"""

import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

KEPT_AT_EACH_END = 32 * 1024 * 1024
RESULT_SIZE = 256
_GRACE = 0.5


class Spool:
    """A stream on disk. Past the limit, its second half is a ring that holds the tail."""

    def __init__(self, path: str, half: int = KEPT_AT_EACH_END) -> None:
        self.path, self.half = path, half
        self.file: int | None = None
        self.kept = self.unwritten = 0

    def write(self, data: bytes) -> None:
        try:
            if self.file is None:
                self.file = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
            while data and not self.unwritten:
                at = (
                    self.kept
                    if self.kept < self.half
                    else self.half + self.kept % self.half
                )
                written = os.pwrite(self.file, data[: 2 * self.half - at], at)
                self.kept += written
                data = data[written:]
        except OSError:
            pass  # the disk is full: the script goes on, and the value says what it lacks
        self.unwritten += len(data)

    def close(self) -> list[int]:
        if self.file is not None:
            os.close(self.file)
        return [self.kept, self.unwritten]


def end_tree(leader: int) -> None:
    """End a script, and its children even if they made process groups of their own."""
    family = _family(leader)
    for how in (signal.SIGTERM, signal.SIGKILL):
        for pid in (-leader, *family):
            with suppress(OSError):
                os.kill(pid, how)
        deadline = time.monotonic() + _GRACE
        while (family := _family(leader, family)) and time.monotonic() < deadline:
            time.sleep(0.02)
        if not family:
            return


def _family(leader: int, known: frozenset[int] = frozenset()) -> frozenset[int]:
    parents = living_parents()
    family = set(known & parents.keys())
    for pid in parents:
        with suppress(OSError):
            if os.getsid(pid) == leader:
                family.add(pid)
    while children := {pid for pid in parents if parents[pid] in family} - family:
        family |= children
    return frozenset(family)


def living_parents() -> dict[int, int]:
    """The parent of each living process."""
    rows = []
    if os.path.exists("/proc/self/stat"):
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError), open(f"/proc/{name}/stat", "rb") as stat:
                rows.append(
                    [name.encode(), *stat.read().rpartition(b")")[2].split()[:2]]
                )
    else:
        listing = subprocess.run(
            ["ps", "-A", "-o", "pid=,state=,ppid="], capture_output=True, check=False
        )
        rows = [line.split() for line in listing.stdout.splitlines()]
    return {
        int(row[0]): int(row[2])
        for row in rows
        if len(row) == 3 and not row[1].startswith(b"Z")
    }


def _open_high(path: str, flags: int) -> int:
    """Open above 0 to 9, which shell scripts close and reuse as they like."""
    low = os.open(path, flags, 0o600)
    try:
        return fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, 50)
    finally:
        os.close(low)


def run_job(job: dict[str, Any], child_ended: int) -> dict[str, Any] | None:
    """The job's result, or None if it was cancelled."""
    stem, cancel = job["stem"], os.path.join(os.path.dirname(job["stem"]), "cancel")
    begin = time.monotonic() + job["delay"]
    while not os.path.exists(cancel) and (left := begin - time.monotonic()) > 0:
        time.sleep(min(left, 0.1))
    if os.path.exists(cancel):
        return None

    out, err = Spool(stem + ".out"), Spool(stem + ".err")
    timed_out = False
    # The script inherits this lock, so others can tell that it lives even if we don't.
    with open(stem + ".pid", "wb", buffering=0, opener=_open_high) as pid_file:
        fcntl.flock(pid_file, fcntl.LOCK_EX)
        try:
            process = subprocess.Popen(
                job["argv"],
                cwd=job["cwd"],
                env=job["env"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[pid_file.fileno()],
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            err.write(
                f"statemark: can't start {job['argv'][0]}: {error}\n".encode(
                    errors="replace"
                )
            )
            code = 127 if isinstance(error, FileNotFoundError) else 126
        else:
            with suppress(OSError):
                pid_file.write(f"{process.pid} {time.time() + job['timeout']}".encode())
            if os.path.exists(cancel):  # whoever cancelled may have found no pid yet
                end_tree(process.pid)
            timed_out = _pump(process, out, err, job, child_ended)
            code = 124 if timed_out else process.returncode
    result = {
        "code": code,
        "timed_out": timed_out,
        "out": out.close(),
        "err": err.close(),
    }
    with suppress(OSError):  # so that outputs cut short by a power cut are noticed
        result["outputs"] = os.path.getsize(stem + ".outputs")
    return None if os.path.exists(cancel) else result


def _pump(
    process: "subprocess.Popen[bytes]",
    out: Spool,
    err: Spool,
    job: dict[str, Any],
    child_ended: int,
) -> bool:
    """Copy the script's output until its main process ends. Says whether it timed out."""
    assert process.stdout and process.stderr
    spools = {process.stdout.fileno(): out, process.stderr.fileno(): err}

    # Our own input has nothing to read during a job, until its writer is gone.
    watched = [child_ended, 0] if job["ends_with_us"] else [child_ended]

    def copy(wait: float) -> bool:
        ready = select.select([*spools, *watched], [], [], wait)[0]
        for pipe in ready:
            data = os.read(pipe, 1 << 20)
            if data and pipe in spools:
                spools[pipe].write(data)
            elif pipe in spools:
                del spools[pipe]
            elif not data:
                watched.remove(pipe)
                end_tree(process.pid)
        return bool(ready)

    deadline = time.monotonic() + job["timeout"]
    while process.poll() is None and (left := deadline - time.monotonic()) > 0:
        copy(min(left, 3600))
    timed_out = process.returncode is None
    if timed_out:
        end_tree(process.pid)
        process.wait()
    # A moment more for `exec > >(tee log)`, but none for what was left in the background.
    deadline = time.monotonic() + 0.1
    while spools and (left := deadline - time.monotonic()) > 0:
        copy(left)
    # A server that the script left behind must not die of a closed pipe.
    for pipe in spools:
        with suppress(OSError):
            subprocess.Popen(["cat"], stdin=pipe, stdout=subprocess.DEVNULL, cwd="/")
    process.stdout.close()
    process.stderr.close()
    return timed_out


def main() -> None:
    child_ended, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    for line in sys.stdin.buffer:
        job = json.loads(line)
        reply = (
            json.dumps(run_job(job, child_ended)).ljust(RESULT_SIZE - 1).encode()
            + b"\n"
        )
        # The file was filled beforehand, so this write needs no free space.
        with suppress(OSError), open(job["stem"] + ".result", "r+b") as result:
            result.write(reply)
        with suppress(OSError):
            os.write(1, reply)


if __name__ == "__main__":
    main()
