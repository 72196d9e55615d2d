"""The process that runs scripts, so that they outlive the command that asked for them.

It is started as a file, and imports nothing of statemark. It reads one job a line from
standard input, runs it, writes down its result and echoes it, until that input closes.
A job's files share a stem: STEM.pid, STEM.watch, STEM.out, STEM.err and STEM.result.
A file `cancel` beside them, or anything on standard input during a job, ends the job.
"""

import errno
import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

KEPT_AT_EACH_END = 32 * 1024 * 1024
RESULT_SIZE = 256
GRACE_SECONDS = 5
_POLL_SECONDS = 0.05
_DRAIN_SECONDS = 2  # for output that keeps coming after the script has ended
_NUMBERS_TRIED = 100_000  # all that macOS has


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


def end_tree(leader: int, pause: Callable[[float], object] = time.sleep) -> bool:
    """End a script, and its children even if they made process groups of their own.

    Says whether all are gone. The script's parent should reap it in `pause`, since without
    a list of processes one that is not reaped looks alive.
    """
    family: set[int] = set()
    for how, seconds in ((signal.SIGTERM, GRACE_SECONDS), (signal.SIGKILL, 1)):
        family = _family(leader, family)
        with suppress(OSError):
            os.killpg(leader, how)
        for pid in family:
            with suppress(OSError):
                if os.getpgid(pid) != leader:  # a second signal would upset a clean-up
                    os.kill(pid, how)
        deadline = time.monotonic() + seconds
        while family and time.monotonic() < deadline:
            pause(_POLL_SECONDS)
            family = _family(leader, family)
        if not family:
            return True
    return False


def _family(leader: int, known: set[int]) -> set[int]:
    parents = living_parents()
    if not parents:
        # A sandbox hides the list, but still answers for each number.
        likely = {*range(1, _NUMBERS_TRIED), *range(leader, leader + _NUMBERS_TRIED)}
        return _in_session(leader, known) or _in_session(leader, likely)
    family = (known & parents.keys()) | _in_session(leader, parents)
    while children := {pid for pid in parents if parents[pid] in family} - family:
        family |= children
    return family


def _in_session(leader: int, pids: Iterable[int]) -> set[int]:
    members = set()
    for pid in pids:
        with suppress(OSError):
            if os.getsid(pid) == leader:
                members.add(pid)
    return members


def has_own_proc() -> bool:
    """Whether /proc lists our processes. A sandbox may have none, or another pid namespace's."""
    try:
        return os.readlink("/proc/self") == str(os.getpid())
    except OSError:
        return False


def pid_namespace() -> str:
    """This process's pid namespace, or empty if it is not known."""
    try:
        return os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""


def living_parents() -> dict[int, int]:
    """The parent of each living process. Empty where processes can't be listed."""
    rows = []
    with suppress(OSError):
        if sys.platform != "linux":
            command = ["ps", "-A", "-o", "pid=,state=,ppid="]
            listing = subprocess.run(command, capture_output=True, check=False)
            rows = [line.split() for line in listing.stdout.splitlines()]
        elif has_own_proc():
            for name in filter(str.isdigit, os.listdir("/proc")):
                with suppress(OSError), open(f"/proc/{name}/stat", "rb") as stat:
                    fields = stat.read().rpartition(b")")[2].split()
                    rows.append([name.encode(), *fields[:2]])
    return {
        int(row[0]): int(row[2])
        for row in rows
        if len(row) == 3 and row[0].isdigit() and not row[1].startswith(b"Z")
    }


def _open_high(path: str, flags: int) -> int:
    """Open above 0 to 9, which shell scripts close and reuse as they like."""
    low = os.open(path, flags, 0o600)
    try:
        return fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, 50)
    finally:
        os.close(low)


def _start(job: dict[str, Any], lock: int) -> "subprocess.Popen[bytes]":
    launcher, *words = job["argv"]
    # `env` would report a missing program as a missing file, or not name it at all.
    if os.path.basename(launcher) == "env" and not (
        words[0].startswith("-") or "=" in words[0] or _is_program(words[0], job)
    ):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), words[0])
    return subprocess.Popen(
        job["argv"],
        cwd=job["cwd"],
        env=job["env"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=[lock],
        start_new_session=True,
    )


def _is_program(name: str, job: dict[str, Any]) -> bool:
    folders = [""] if os.sep in name else os.get_exec_path(job["env"])
    return any(os.path.isfile(os.path.join(job["cwd"], each, name)) for each in folders)


def _why_not_started(job: dict[str, Any], error: Exception) -> str:
    env = job["env"]
    advice = "Take it out of `env`, and use `var` in the script or pass a file's path."
    for name, value in env.items():
        if "\0" in value:
            return f"${name} has a NUL character, which the environment can't hold. {advice}"
    if isinstance(error, OSError) and error.errno == errno.E2BIG:
        sizes = {name: len(os.fsencode(value)) for name, value in env.items()}
        name = max(sizes, key=sizes.__getitem__)
        return f"${name} is too large for the environment ({sizes[name]:,} bytes). {advice}"
    if isinstance(error, FileNotFoundError) and error.filename != job["cwd"]:
        name = error.filename
        if not _is_program(name, job):
            where = "does not exist" if os.sep in name else "is not on PATH"
            return f"the interpreter `{name}` {where}. Install it, or name another on a `#!` line."
    return f"can't start {job['argv'][0]}: {error}"


def run_job(job: dict[str, Any], child_ended: int) -> dict[str, Any] | None:
    """Run the job and give its result, or None if it was cancelled."""
    stem, cancel = job["stem"], os.path.join(os.path.dirname(job["stem"]), "cancel")
    begin = time.monotonic() + job["delay"]
    while not os.path.exists(cancel) and (left := begin - time.monotonic()) > 0:
        time.sleep(min(left, 0.1))
    if os.path.exists(cancel):
        return None

    out, err = Spool(stem + ".out"), Spool(stem + ".err")
    timed_out, began = False, time.monotonic()
    # The script inherits this lock, so others can tell that it lives even if we don't.
    with open(stem + ".pid", "wb", buffering=0, opener=_open_high) as pid_file:
        fcntl.flock(pid_file, fcntl.LOCK_EX)
        try:
            process = _start(job, pid_file.fileno())
        except (OSError, ValueError) as error:
            reason = _why_not_started(job, error)
            err.write(f"statemark: {reason}\n".encode(errors="replace"))
            code = 127 if isinstance(error, FileNotFoundError) else 126
        else:
            with suppress(OSError):
                pid_file.write(f"{process.pid} {time.time() + job['timeout']}".encode())
            timed_out = _pump(process, out, err, job, child_ended, cancel)
            code = 124 if timed_out else process.returncode
    result = {
        "code": code,
        "timed_out": timed_out,
        "seconds": round(time.monotonic() - began, 3),
        "out": out.close(),
        "err": err.close(),
    }
    with suppress(OSError):  # so that outputs cut short by a power cut are noticed
        result["outputs"] = os.path.getsize(stem + ".outputs")
    if is_full(stem + ".outputs"):
        result["outputs_full"] = True
    return None if os.path.exists(cancel) else result


def is_full(file: str | int) -> bool:
    """Whether the file can't take one more byte, as after a write that was cut short.

    Scripts write to it themselves, and few of them check for errors.
    """
    try:
        with open(file, "r+b", buffering=0, closefd=isinstance(file, str)) as opened:
            size = opened.seek(0, os.SEEK_END)
            opened.write(b"\n")
            opened.truncate(size)
            opened.seek(size)
    except OSError as error:
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return False


def _pump(
    process: "subprocess.Popen[bytes]",
    out: Spool,
    err: Spool,
    job: dict[str, Any],
    child_ended: int,
    cancel: str,
) -> bool:
    """Copy the script's output until its main process ends. Says whether it timed out."""
    assert process.stdout and process.stderr
    spools = {process.stdout.fileno(): out, process.stderr.fileno(): err}

    watched = [child_ended, 0]
    is_unwanted = False

    def copy(wait: float) -> None:
        nonlocal is_unwanted
        for pipe in select.select([*spools, *watched], [], [], wait)[0]:
            data = os.read(pipe, 1 << 20)
            if data and pipe in spools:
                spools[pipe].write(data)
            elif pipe in spools:
                del spools[pipe]
            elif pipe == 0:  # the command was interrupted, or is gone
                watched.remove(pipe)
                is_unwanted = bool(data) or job["ends_with_us"]

    def pause(seconds: float) -> None:
        """A script that prints while it cleans up must not be held up by a full pipe."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            copy(left)
        process.poll()

    deadline = time.monotonic() + job["timeout"]
    timed_out = False
    while process.poll() is None:
        left = deadline - time.monotonic()
        timed_out = left <= 0
        if timed_out or is_unwanted or os.path.exists(cancel):
            end_tree(process.pid, pause)
            process.wait()
        else:
            copy(min(left, _POLL_SECONDS))
    # A moment more for `exec > >(tee log)`, but no waiting on a silent server.
    deadline = time.monotonic() + _DRAIN_SECONDS
    while spools and select.select(list(spools), [], [], 0.1)[0]:
        copy(0)
        if time.monotonic() > deadline:
            break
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
    for line in filter(bytes.strip, sys.stdin.buffer):
        job = json.loads(line)
        # While this lock is held, whoever cancels the job can leave the ending to us.
        with open(
            job["stem"] + ".watch", "wb", buffering=0, opener=_open_high
        ) as watch:
            fcntl.flock(watch, fcntl.LOCK_EX)
            with suppress(OSError):
                watch.write(pid_namespace().encode())
            outcome = json.dumps(run_job(job, child_ended))
            reply = outcome.ljust(RESULT_SIZE - 1).encode() + b"\n"
            # The file was filled beforehand, so this write needs no free space.
            with suppress(OSError), open(job["stem"] + ".result", "r+b") as result:
                result.write(reply)
        with suppress(OSError):
            os.write(1, reply)


if __name__ == "__main__":
    main()
