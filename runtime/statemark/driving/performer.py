"""Performing a step's script on this machine, or the function that stands in for it."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..engine.context import Context
from ..engine.effects import Execute, Result
from .functions import call_stand_in, may_go_on, require_callable_here
from .host import Host

if TYPE_CHECKING:
    from ..scripts.runner import Runner

# The job of a function in a run in memory, where no other process can ask how it goes.
IN_THIS_PROCESS = "a function"


class Performer:
    def __init__(self, host: Host, jobs_folder: Path | None) -> None:
        self.host, self.jobs_folder = host, jobs_folder

    @cached_property
    def runner(self) -> "Runner":
        """Functions in memory do without it, and so without POSIX."""
        from ..scripts.runner import Runner

        return Runner(self.jobs_folder, self.host.project.root, self.host.tell)

    def prepare(self, due: Execute, context: Context) -> str | None:
        function = self.host.stand_in(due)
        if function is None:
            # A real script's supervisor does the waiting for it.
            return self.runner.prepare(due, context) if may_go_on() else None
        require_callable_here(function)
        if not may_go_on(due.delay):
            return None
        return self.runner.prepare(due, None) if self.jobs_folder else IN_THIS_PROCESS

    def perform(
        self, job: str, due: Execute, context: Context
    ) -> tuple[Result | None, Exception | None]:
        """The result, if there is one, and what a function raised."""
        function = self.host.stand_in(due)
        irreversible = context.step.script_is_irreversible
        if function is None:
            return self.runner.run(job, due), None
        try:
            return call_stand_in(function, due, irreversible), None
        except Exception as error:  # noqa: BLE001 - the driver raises it again
            # An irreversible step stops for a person before the caller gets the error.
            return Result(None) if irreversible else None, error

    def collect(self, job: str, context: Context) -> Result:
        """The result of a job that an earlier command began."""
        if job == IN_THIS_PROCESS:
            return Result(None)
        return self.runner.collect(job, context.workflow.name, context.cursor.step)

    def cancel(self, job: str) -> None:
        if job != IN_THIS_PROCESS:
            self.runner.cancel(job)

    def is_active(self, job: str) -> bool:
        return job != IN_THIS_PROCESS and self.runner.is_active(job)

    def discard(self, job: str) -> None:
        if job != IN_THIS_PROCESS:
            self.runner.discard(job)

    def close(self, keep_files: bool) -> bool:
        """Says whether any job had been begun."""
        return "runner" in vars(self) and self.runner.close(keep_files)
