"""Starting scripts under a supervisor, and finding them again from another process.

A session is one command's folder of jobs. Its lock is held by that command and by its
supervisor, so a free lock means that both are gone.
"""

import codecs
import inspect
import io
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple

from ..engine.effects import Result
from ..engine.heap import LongText
from ..errors import Refused
from ..model.values import MAX_SIZE
from ..project.files import make_run_dir, text_from
from . import supervisor
from .interpreters import lay_out, write_private
from .locks import is_locked, lock
from .source import RUN_DIR, Launch, with_values_path

_CHUNK = 1 << 20
_DISK_BLOCK = 4096  # on a full disk, a write stops at the end of one
# A folder is made a moment before it is locked, so a young one with no job is never swept.
_SWEEP_AFTER_SECONDS = 600
_POLL_SECONDS = 0.02
_CANCEL_SECONDS = supervisor.GRACE_SECONDS + 10
_OUT_OF_REACH = (
    "it has no supervisor that would end it, and this process can't see it, as happens in"
    " a sandbox. Give the command again where the script was started, or end the script there."
)


class SupervisorGone(Exception):
    """The supervisor was killed before it gave a result."""


class Session:
    def __init__(self, jobs_folder: Path) -> None:
        self.folder = jobs_folder / os.urandom(8).hex()
        jobs_folder.mkdir(mode=0o700, exist_ok=True)
        self.folder.mkdir(mode=0o700)
        self._lock = os.open(self.folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        lock(self._lock)
        self._process: subprocess.Popen[bytes] | None = None
        self._supervisor = _supervisor_file(self.folder)
        self._count = 0
        self._argv: list[str] = []  # of the job that was prepared last

    def prepare(self, launch: Launch | None, root: Path) -> str:
        """Write a job's files. Gives its name, which is saved with the run before it starts.

        A function that stands in for a script has no `launch`.
        """
        self._count += 1
        stem = self.folder / str(self._count)
        write_private(stem.with_suffix(".outputs"), "")
        write_private(stem.with_suffix(".result"), " " * supervisor.RESULT_SIZE)
        if launch:
            values_file = stem.with_suffix(".values")
            source = with_values_path(launch.source, str(values_file))
            self._argv = lay_out(stem, launch.argv, source, root)
            if launch.values:
                write_private(values_file, launch.values)
        return f"{self.folder.name}/{self._count}"

    def _request(
        self, job: str, launch: Launch, cwd: Path, delay: float, ends_with_us: bool
    ) -> bytes:
        stem = str(self.folder.parent / job)
        files = {
            "STATEMARK_OUTPUT": f"{stem}.outputs",
            "STATEMARK_VALUES": f"{stem}.values",
            "STATEMARK_PYTHON": sys.executable,
        }
        env = {**os.environ, "PWD": str(cwd), **launch.env, **files}
        request = {
            "stem": stem,
            "argv": self._argv,
            "cwd": str(cwd),
            "env": {name: value for name, value in env.items() if value is not None},
            "timeout": launch.timeout,
            "delay": delay,
            "ends_with_us": ends_with_us,
        }
        return json.dumps(request).encode() + b"\n"

    def _running_supervisor(self) -> "subprocess.Popen[bytes]":
        self._process = self._process or subprocess.Popen(
            [sys.executable, "-I", "-S", self._supervisor],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=[self._lock],
            start_new_session=True,
        )
        return self._process

    def is_cancelled(self) -> bool:
        return os.path.exists(self.folder / "cancel")

    def start(self, job: str, launch: Launch, cwd: Path, delay: float) -> None:
        """Hand the job to the supervisor. `wait` tells when it has ended."""
        # The run's folder stays, as a sibling may be about to use it.
        with suppress(KeyError, OSError):
            make_run_dir(Path(launch.env[RUN_DIR]))
        process = self._running_supervisor()
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.write(self._request(job, launch, cwd, delay, False))
            process.stdin.flush()

    def wait(self) -> bool:
        """Wait for the job to end. False if the supervisor has ended instead."""
        assert self._process and self._process.stdout
        return bool(self._process.stdout.readline())

    def detach(self) -> None:
        """Leave the job that is running to the supervisor, whose lock then tells when it ends."""
        process = self._process
        os.close(self._lock)

        def reap() -> None:
            assert process
            with suppress(OSError), process:
                process.wait()

        if process and process.stdin:
            with suppress(OSError):
                process.stdin.close()
            Thread(target=reap, daemon=True).start()

    def run(
        self,
        job: str,
        launch: Launch,
        cwd: Path,
        delay: float = 0,
        *,
        ends_with_us: bool = False,
    ) -> Result:
        """Run the job that was prepared last, and wait for its result."""
        request = self._request(job, launch, cwd, delay, ends_with_us)
        process = self._running_supervisor()
        assert process.stdin and process.stdout
        try:
            with _run_dir(launch):
                process.stdin.write(request)
                process.stdin.flush()
                reply = process.stdout.readline()
        except BrokenPipeError:
            reply = b""
        except KeyboardInterrupt:
            with suppress(OSError):  # this reaches it even if the job's folder is gone
                os.write(process.stdin.fileno(), b"\n")
            cancel(self.folder.parent, job, started_here=True)
            raise
        if not (recorded := reply.strip() and json.loads(reply)):
            raise SupervisorGone
        return _result(str(self.folder.parent / job), recorded)

    def close(self, keep_files: bool) -> None:
        if process := self._process:
            for pipe in filter(None, (process.stdin, process.stdout)):
                with suppress(OSError):
                    pipe.close()
            # It may still have a script to see out.
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout=0.5 if keep_files else None)
        os.close(self._lock)
        if not keep_files:
            shutil.rmtree(self.folder, ignore_errors=True)


def _supervisor_file(folder: Path) -> Path:
    """The supervisor's file. Python can't start one that is in a zip, so that is copied to the folder."""
    if os.path.isfile(supervisor.__file__):
        return Path(supervisor.__file__)
    copy = folder / "supervisor.py"
    write_private(copy, inspect.getsource(supervisor))
    return copy


@contextmanager
def _run_dir(launch: Launch) -> Iterator[None]:
    """Make the run's folder for a script, and remove it again unless the script used or named it."""
    is_new = False
    with suppress(KeyError, OSError):  # a script that needs it will say so
        is_new = make_run_dir(Path(launch.env[RUN_DIR]))
    yield
    if is_new and not any(
        each in launch.source + launch.values for each in (RUN_DIR, launch.env[RUN_DIR])
    ):
        with suppress(OSError):
            os.rmdir(launch.env[RUN_DIR])


def is_active(jobs_folder: Path, job: str) -> bool:
    """Whether the job's command, its supervisor or its script is alive."""
    stem = jobs_folder / job
    return is_locked(stem.parent / "lock") or bool(living_script(stem))


def collect(jobs_folder: Path, job: str) -> Result:
    """The result of a job that is no longer active."""
    stem = jobs_folder / job
    recorded = _recorded(stem)
    if not recorded or _size(f"{stem}.outputs") < recorded.get("outputs", 0):
        return Result(None)
    return _result(str(stem), recorded)


def duration(jobs_folder: Path, job: str) -> float | None:
    """The seconds that an ended job took, if its supervisor recorded them."""
    seconds: float | None = (_recorded(jobs_folder / job) or {}).get("seconds")
    return seconds


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def discard(jobs_folder: Path, job: str) -> None:
    stem = jobs_folder / job
    shutil.rmtree(f"{stem}.root", ignore_errors=True)
    with suppress(OSError):
        for file in stem.parent.glob(f"{stem.name}.*"):
            file.unlink(missing_ok=True)
    if not is_locked(stem.parent / "lock"):
        shutil.rmtree(stem.parent, ignore_errors=True)


def sweep(
    jobs_folder: Path,
    awaited: Callable[[], Iterable[str | None]],
    young_too: bool = False,
) -> None:
    """Remove the folders that killed commands left, but for the jobs that runs await."""

    def was_locked(folder: Path) -> bool:
        with suppress(FileNotFoundError):  # its command has just removed it
            is_old = time.time() - folder.stat().st_mtime > _SWEEP_AFTER_SECONDS
            return is_old or (young_too and any(folder.glob("*.*")))
        return False

    abandoned = {
        folder.name
        for folder in jobs_folder.iterdir()
        if was_locked(folder)
        and not is_locked(folder / "lock")
        and not any(living_script(pid.with_suffix("")) for pid in folder.glob("*.pid"))
    }
    if abandoned:
        # Asked only now: once its command is gone, no run can come to await a job.
        for name in abandoned - {job.partition("/")[0] for job in awaited() if job}:
            shutil.rmtree(jobs_folder / name, ignore_errors=True)


def _recorded(stem: Path) -> Any:
    try:
        return json.loads(Path(f"{stem}.result").read_bytes())
    except (OSError, ValueError):
        return None


def _result(stem: str, recorded: dict[str, Any]) -> Result:
    try:
        out, err = (
            _stream(f"{stem}.{name}", *recorded[name]) for name in ("out", "err")
        )
    except OSError:  # the output did not survive a power cut
        return Result(None)
    outputs = b""
    with suppress(OSError), open(f"{stem}.outputs", "rb") as file:
        outputs = file.read(min(os.fstat(file.fileno()).st_size, MAX_SIZE + 1))
    text = text_from(outputs, errors="replace").replace("\r\n", "\n")
    sizes = {
        "stdout": recorded["out"],
        "stderr": recorded["err"],
        "outputs": (len(outputs), recorded.get("outputs_full")),
    }
    cut = {
        name: "the disk was full" if is_full else f"it is over {MAX_SIZE >> 20} MB"
        for name, (size, is_full) in sizes.items()
        if is_full or size > MAX_SIZE
    }
    # Space may have been freed since a write failed. JSON that is cut does not parse.
    is_midline = not (text.endswith("\n") or text.lstrip().startswith("{"))
    if outputs and is_midline and len(outputs) % _DISK_BLOCK == 0:
        cut.setdefault("outputs", "its last line has no end, as when the disk was full")
    return Result(recorded["code"], out, err, text, recorded["timed_out"], cut)


def _stream(path: str, kept: int, unwritten: int) -> str | LongText:
    if kept and os.path.getsize(path) < min(kept, 2 * supervisor.KEPT_AT_EACH_END):
        raise OSError(f"{path} is incomplete")
    spooled = Spooled(path, kept, unwritten)
    return spooled if kept > _CHUNK else "".join(spooled.chunks())


class Spooled:
    """A script's output as text: LF line ends, and bad bytes replaced."""

    def __init__(
        self,
        path: str,
        kept: int,
        unwritten: int,
        half: int = supervisor.KEPT_AT_EACH_END,
    ) -> None:
        self.path, self.kept, self.unwritten, self.half = path, kept, unwritten, half

    def _bytes(self) -> Iterator[bytes]:
        half, dropped = self.half, self.kept - 2 * self.half
        if dropped <= 0:
            yield from self._span(0, self.kept)
        else:
            seam = half + self.kept % half
            yield from self._span(0, half)
            yield f"\n[… {dropped:,} bytes dropped: output past {2 * half >> 20} MB is not kept …]\n".encode()
            yield from self._span(seam, 2 * half)
            yield from self._span(half, seam)
        if self.unwritten:
            yield f"\n[… {self.unwritten:,} bytes dropped: the disk was full …]\n".encode()

    def _span(self, start: int, end: int) -> Iterator[bytes]:
        if start < end:
            with open(self.path, "rb") as file:
                file.seek(start)
                for at in range(start, end, _CHUNK):
                    yield file.read(min(_CHUNK, end - at))

    def chunks(self) -> Iterator[str]:
        utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")
        decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
        for data in self._bytes():
            yield decoder.decode(data)
        yield decoder.decode(b"", final=True)

    def ends(self, size: int) -> tuple[str, str]:
        head = tail = ""
        for chunk in self.chunks():
            head += chunk[: size - len(head)]
            tail += chunk[max(len(chunk) - size, 0) :]
            tail = tail[max(len(tail) - size, 0) :]
        return head, tail


# Finding a job's script from another process, and ending it. A process id means nothing in
# another pid namespace, so locks tell what is alive, and a file asks the supervisor to cancel.


class LiveScript(NamedTuple):
    pid: int | None  # None unless it is certain that this number is the script's
    deadline: float


def living_script(stem: Path, started_here: bool = False) -> LiveScript | None:
    pid_file = Path(f"{stem}.pid")
    if not is_locked(pid_file) or _read(f"{stem}.result").strip():
        return None
    try:
        number, seconds = _read(pid_file).split()
        pid, deadline = int(number), float(seconds)
    except ValueError:  # it is only just starting
        return LiveScript(None, float("inf"))
    # Only Linux has pid namespaces.
    is_our_number = started_here or sys.platform != "linux"
    namespace = supervisor.pid_namespace()
    if is_our_number or (namespace and namespace == _read(f"{stem}.watch")):
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return None  # the lock is held by what it left in the background
        except PermissionError:
            return LiveScript(None, deadline)
    return LiveScript(
        pid if is_our_number or _has_open(pid, pid_file) else None, deadline
    )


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
            "busy",
            f"The script can't be ended, so nothing was aborted: {_OUT_OF_REACH}",
        )


def overdue_orphan(stem: Path) -> LiveScript | None:
    """The job's script, if it has outlived both its supervisor and its timeout."""
    script = living_script(stem)
    is_late = script and time.time() > script.deadline
    return script if is_late and not is_locked(stem.parent / "lock") else None


def enforce_timeout(jobs_folder: Path, job: str) -> None:
    """End a script that is past its timeout, in place of a supervisor that was killed."""
    stem = jobs_folder / job
    if script := overdue_orphan(stem):
        if script.pid:
            supervisor.end_tree(script.pid)
        elif living_script(stem):
            raise Refused(
                "busy",
                f"The script is past its timeout and can't be ended: {_OUT_OF_REACH}",
            )


def cancel(jobs_folder: Path, job: str, started_here: bool = False) -> bool:
    """End the job's script, whose result then counts as lost. Says whether it has ended."""
    stem = jobs_folder / job
    with suppress(OSError):
        (stem.parent / "cancel").touch(0o600)
    deadline = time.monotonic() + _CANCEL_SECONDS
    while _is_watched(stem) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    script = living_script(stem, started_here)
    return script is None or bool(script.pid and supervisor.end_tree(script.pid))
