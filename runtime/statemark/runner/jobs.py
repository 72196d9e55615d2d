"""A runner's jobs: each is a step's script, or the function that stands in for it."""

import json
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import (
    TYPE_CHECKING,
)

from ..engine.context import Context
from ..engine.effects import GIT_JOB, Execute, Result
from ..errors import Transient
from ..model.values import plain
from .handlers import (
    ScriptFunction,
    ScriptResult,
    may_go_on,
    require_callable_here,
    settle,
)
from .host import Host

if TYPE_CHECKING:
    from ..scripts.pool import Pool

# The job of a function in a run in memory, where no other process can ask how it goes.
IN_THIS_PROCESS = "a function"


class Jobs:
    """`folder` is where jobs keep their files, if other processes are to find them."""

    def __init__(self, host: Host, folder: Path | None) -> None:
        self.host, self.folder = host, folder
        self.is_open = False  # the pool has begun something since it was last closed

    @cached_property
    def pool(self) -> "Pool":
        """Functions in memory do without it, and so without POSIX."""
        from ..scripts.pool import Pool

        return Pool(self.folder, self.host.project.root, self.host.tell)

    def prepare(self, due: Execute, place: Context) -> str | None:
        """Name the job. None if the caller's task has been cancelled."""
        function = self.host.stand_in(due)
        if function is not None:
            require_callable_here(function)
        # A script's supervisor waits out a retry's delay, and so does a branch's thread.
        if not may_go_on(due.delay if function and not place.path else 0):
            return None
        if function and not self.folder:
            return IN_THIS_PROCESS
        self.is_open = True
        if due.step == GIT_JOB:
            project = self.host.project
            settings = {"copy": project.worktree_copy, "setup": project.worktree_setup}
            due = due._replace(values=due.values | settings)
        return self.pool.prepare(due, None if function else place)

    def perform(
        self, job: str, due: Execute, place: Context
    ) -> tuple[Result | None, Exception | None]:
        """Do the job in this thread. Gives its result if it has one, and what a function raised."""
        function = self.host.stand_in(due)
        if function is None:
            return self.pool.run(job, due), None
        irreversible, result = place.step.script_is_irreversible, None
        try:
            if may_go_on(due.delay if place.path else 0):
                result = call_stand_in(function, due, irreversible)
            return result, None
        except Exception as error:  # noqa: BLE001 - the runner raises it again
            # An irreversible step stops for a person before the caller gets the error.
            return Result(None) if irreversible else None, error
        finally:
            if job != IN_THIS_PROCESS:
                self.pool.finish(job)

    def start(self, job: str, due: Execute, on_end: Callable[[], None]) -> None:
        """Leave a script to its supervisor. Any command may `collect` its result."""
        self.pool.start(job, due, on_end)

    def collect(self, job: str, place: Context) -> Result:
        """The result of a job that is no longer active."""
        if job == IN_THIS_PROCESS:
            return Result(None)
        step = GIT_JOB if place.cursor.git_job else place.cursor.step
        return self.pool.collect(job, place.workflow.name, step)

    def is_active(self, job: str) -> bool:
        return job != IN_THIS_PROCESS and self.pool.is_active(job)

    def enforce_timeout(self, job: str) -> None:
        if job != IN_THIS_PROCESS:
            self.pool.enforce_timeout(job)

    def require_reachable(self, jobs: Iterable[str]) -> None:
        for job in {*jobs} - {IN_THIS_PROCESS}:
            self.pool.require_reachable(job)

    def release(self, jobs: Iterable[str]) -> None:
        """After a commit: end those that still run, and remove their files."""
        if (on_disk := {*jobs} - {IN_THIS_PROCESS}) or self.is_open:
            self.pool.release(on_disk)

    def roll_back(self) -> None:
        if self.is_open:
            self.pool.roll_back()

    def interrupt(self) -> None:
        if self.is_open:
            self.pool.interrupt()

    def close(self, keep: Collection[str]) -> None:
        if self.is_open:
            self.is_open = False
            self.pool.close(keep)


def call_stand_in(
    function: ScriptFunction, effect: Execute, irreversible: bool
) -> Result:
    try:
        given = settle(function(effect.values))
    except Transient as error:
        # Nobody knows how far an irreversible one came before it gave up.
        return Result(None) if irreversible else Result(75, stderr=str(error))
    if not isinstance(given, ScriptResult | int | None):
        raise TypeError(
            f"The function in place of `{effect.step}` must return a ScriptResult,"
            f" an exit code, a bool or None. It returned {given!r:.200}."
        )
    result = given if isinstance(given, ScriptResult) else ScriptResult(given or 0)
    if isinstance(given, bool):
        # A gate that returned False would otherwise pass, as exit 0.
        result = ScriptResult(0 if given else 1)
    return Result(
        result.code,
        result.stdout,
        result.stderr,
        json.dumps(plain(dict(result.outputs or {}))),
    )
