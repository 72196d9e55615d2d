"""A pool of supervisors for one runner's scripts. Starting one costs more than most scripts do."""

import time
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from tempfile import gettempdir
from threading import Thread

from ..engine.context import Context
from ..engine.effects import GIT_JOB, Execute, Result
from ..errors import Refused
from . import jobs
from .jobs import Session
from .source import Launch, launch_for


class Pool:
    """A session's lock stays held between its jobs, so only this process sees a job end at once."""

    def __init__(
        self, folder: Path | None, root: Path, tell: Callable[[str], None] | None
    ) -> None:
        self.folder, self.root, self.tell = folder or Path(gettempdir()), root, tell
        self._sessions: dict[str, Session] = {}  # by the name of its folder
        self._taken: dict[str, Session] = {}  # by job, until its result has been read
        self._running: set[str] = set()  # counted from when the job is prepared
        self._unsaved: str | None = None  # the job that no commit names yet
        self._launch: Launch | None = None  # of the job that was prepared last
        self._cwd = root  # likewise

    def _is_own(self, job: str) -> bool:
        return job.partition("/")[0] in self._sessions

    def prepare(self, due: Execute, context: Context | None) -> str:
        """With no context the job is a function, and its name only tells who is alive."""
        is_script = context and due.step != GIT_JOB
        self._cwd = Path(context.cwd) if context and is_script else self.root
        if is_script and not self._cwd.is_dir():  # that is no failure of the step
            message = (
                f"The folder {self._cwd} is gone, so `{due.step}` was not started."
            )
            raise Refused("system", message)
        taken = list(self._taken.values())
        free = (each for each in list(self._sessions.values()) if each not in taken)
        try:
            session = next((each for each in free if not each.is_cancelled()), None)
            session = session or Session(self.folder)
            self._sessions[session.folder.name] = session
            self._launch = launch_for(due, context) if context else None
            job = self._unsaved = session.prepare(self._launch, self._cwd)
        except OSError as error:
            message = f"Can't write the script of `{due.step}`, so it was not started: {error}."
            raise Refused("store-failed", message) from None
        self._taken[job] = session
        self._running.add(job)
        return job

    def roll_back(self) -> None:
        if self._unsaved:
            self.finish(self._unsaved)

    def finish(self, job: str) -> None:
        """The job is over, and its session is free for another."""
        self._running.discard(job)
        self._taken.pop(job, None)

    def _drop(self, session: Session) -> None:
        """Its supervisor is gone. Without its lock, the script is watched as anyone's is."""
        if self._sessions.pop(session.folder.name, None):
            session.close(keep_files=True)

    def run(self, job: str, due: Execute) -> Result | None:
        """Run the job that was prepared last. None if its supervisor was killed."""
        assert self._launch is not None
        session, began = self._taken[job], time.monotonic() + due.delay
        try:
            result = session.run(job, self._launch, self._cwd, due.delay)
        except jobs.SupervisorGone:
            self._drop(session)
            return None
        finally:
            self.finish(job)
        self._tell(due.workflow, due.step, result, f"{time.monotonic() - began:.1f} s")
        return result

    def start(self, job: str, due: Execute, on_end: Callable[[], None]) -> None:
        """Start the job that was prepared last. `on_end` is called in another thread."""
        assert self._launch is not None
        session = self._taken[job]
        session.start(job, self._launch, self._cwd, due.delay)

        def wait() -> None:
            if not session.wait():
                self._drop(session)
            self._running.discard(job)
            on_end()

        Thread(target=wait, daemon=True).start()

    def interrupt(self) -> None:
        for job in list(self._running):
            jobs.cancel(self.folder, job, started_here=True)

    def close(self, keep: Collection[str]) -> None:
        """Scripts that still run are left to their supervisors. `keep` are jobs whose files stay."""
        sessions, self._sessions = self._sessions, {}
        running = [self._taken[job] for job in list(self._running)]
        self._taken, self._running = {}, set()
        for name, session in list(sessions.items()):
            is_kept = any(job.startswith(f"{name}/") for job in keep)
            if is_kept and session in running:
                session.detach()
            else:
                session.close(is_kept)

    # Jobs that may be another process's

    def is_active(self, job: str) -> bool:
        if self._is_own(job):
            return job in self._running
        return jobs.is_active(self.folder, job)

    def collect(self, job: str, workflow: str, step: str) -> Result:
        self.finish(job)
        seconds = jobs.duration(self.folder, job)
        result = jobs.collect(self.folder, job)
        took = "ended earlier" if seconds is None else f"{seconds:.1f} s"
        # With no files, another command has most likely taken the result.
        if result.code is not None or (self.folder / f"{job}.result").exists():
            self._tell(workflow, step, result, took)
        return result

    def enforce_timeout(self, job: str) -> None:
        if not self._is_own(job):
            jobs.enforce_timeout(self.folder, job)

    def require_reachable(self, job: str) -> None:
        jobs.require_reachable(self.folder, job)

    def release(self, released: Collection[str]) -> None:
        self._unsaved = None
        self.cancel([job for job in released if self.is_active(job)])
        for job in released:
            jobs.discard(self.folder, job)

    def cancel(self, active: Collection[str]) -> None:
        """All at once, as each script may take its five seconds."""
        if not active:
            return
        from concurrent.futures import ThreadPoolExecutor  # it loads `logging`

        with ThreadPoolExecutor(len(active)) as threads:
            ended = list(threads.map(partial(jobs.cancel, self.folder), active))
        if not all(ended):
            message = "The run is aborted, but its script could not be ended and may still be running."
            raise Refused("busy", message)

    def sweep(self, awaited: Callable[[], Iterable[str | None]]) -> None:
        jobs.sweep(self.folder, awaited)

    def _tell(self, workflow: str, step: str, result: Result, remark: str) -> None:
        how = "timed out" if result.timed_out else f"exit {result.code}"
        how = "its result was lost" if result.code is None else f"{how} ({remark})"
        if self.tell and step != GIT_JOB:
            self.tell(f"script {workflow} › {step}: {how}")
