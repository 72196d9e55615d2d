"""What every operation is given: the project, and the back end that keeps its runs."""

import os
import shlex
from functools import cached_property
from pathlib import Path
from typing import Any

from statemark.project.root import Project, find_project, read_settings

from ..output.terminal import tell
from .backend import Backend, HeldRun


class Settings:
    """One command's view of the project."""

    def __init__(self) -> None:
        self.config: Path | None = None
        self.as_json = False
        # --temporal, and those that go with it.
        self.cluster_options: dict[str, Any] = {}
        self.is_headless = False  # other agents answer the steps, not the caller
        self.run: HeldRun | None = None  # the run that a refusal is about

    @cached_property
    def project(self) -> Project:
        if self.config is None:
            return find_project()
        return read_settings(self.config.absolute()) or Project(
            self.config.absolute().parent
        )

    @property
    def folder(self) -> str:
        """The current folder, from the project's root."""
        return os.path.relpath(Path.cwd(), self.project.root)

    @cached_property
    def backend(self) -> Backend:
        """Its module is imported here, so that commands with no run need neither POSIX nor SQLite."""
        options = self.cluster_options
        if options.get("temporal") or self.project.temporal_address:
            from .temporal import TemporalBackend

            return TemporalBackend(self.project, self.folder, options)
        from .local import LocalBackend

        if options:
            given = ", ".join(f"--{name.replace('_', '-')}" for name in options)
            tell(
                f"Warning: {given} has no effect without `--temporal ADDRESS`. Using the local store."
            )
        return LocalBackend(self.project, self.folder)

    @property
    def program(self) -> str:
        """How a printed command about the run begins."""
        return shlex.join(self.run.context.options.program) if self.run else "statemark"

    def open(self, run: str) -> HeldRun:
        """A run by its id, or by one of its tickets."""
        self.run = self.backend.open(run.partition(".")[0])
        return self.run

    def close(self) -> None:
        if "backend" in vars(self):
            self.backend.close()
