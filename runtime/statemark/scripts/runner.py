"""One driver's scripts: writing them down, running them, and telling how they ended."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import gettempdir

from ..engine.context import Context
from ..engine.effects import Execute, Result
from ..errors import Refused
from . import jobs, stopping
from .launch import launch_for


class Runner:
    def __init__(
        self, folder: Path | None, root: Path, tell: Callable[[str], None] | None
    ) -> None:
        self.folder, self.root, self.tell = folder or Path(gettempdir()), root, tell
        self._session: jobs.Session | None = None

    def prepare(self, due: Execute, context: Context | None) -> str:
        """With no context the job is a function, and its name only tells who is alive."""
        try:
            self._session = self._session or jobs.Session(self.folder)
            self._launch = launch_for(due, context) if context else None
            return self._session.prepare(self._launch, self.root)
        except OSError as error:
            message = f"Can't write the script of `{due.step}`, so it was not started: {error}."
            raise Refused("store-failed", message) from None

    def run(self, job: str, due: Execute) -> Result | None:
        """Run the job that was prepared last. None if its supervisor was killed."""
        assert self._session and self._launch
        began = time.monotonic() + due.delay
        try:
            result = self._session.run(job, self._launch, self.root, due.delay)
        except jobs.SupervisorGone:
            return None
        self._tell(due.workflow, due.step, result, f"{time.monotonic() - began:.1f} s")
        return result

    def start(self, job: str, due: Execute, on_end: Callable[[], None]) -> None:
        """Leave the job that was prepared last to its supervisor, for `collect` to take up."""
        assert self._session and self._launch
        session, self._session = self._session, None
        session.start(job, self._launch, self.root, due.delay, on_end)

    def interrupt(self, job: str) -> None:
        stopping.cancel(self.folder, job, started_here=True)

    def collect(self, job: str, workflow: str, step: str) -> Result:
        seconds = jobs.duration(self.folder, job)
        result = jobs.collect(self.folder, job)
        took = "ended earlier" if seconds is None else f"{seconds:.1f} s"
        self._tell(workflow, step, result, took)
        return result

    def close(self, keep_files: bool) -> bool:
        session, self._session = self._session, None
        if session is not None:
            session.close(keep_files)
        return session is not None

    # Jobs that may be another process's

    def is_active(self, job: str) -> bool:
        return jobs.is_active(self.folder, job)

    def enforce_timeout(self, job: str) -> None:
        stopping.enforce_timeout(self.folder, job)

    def require_reachable(self, job: str) -> None:
        stopping.require_reachable(self.folder, job)

    def cancel(self, job: str) -> None:
        if not stopping.cancel(self.folder, job):
            message = "The run is aborted, but its script could not be ended and may still be running."
            raise Refused("busy", message)

    def discard(self, job: str) -> None:
        jobs.discard(self.folder, job)

    def sweep(self, awaited: Callable[[], Iterable[str | None]]) -> None:
        jobs.sweep(self.folder, awaited)

    def _tell(self, workflow: str, step: str, result: Result, remark: str) -> None:
        how = "timed out" if result.timed_out else f"exit {result.code}"
        how = "its result was lost" if result.code is None else f"{how} ({remark})"
        if self.tell:
            self.tell(f"script {workflow} › {step}: {how}")
