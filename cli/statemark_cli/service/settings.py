"""The `Settings` that every operation is given, and refusals as JSON."""

import os
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from statemark import Refused
from statemark.project.root import Project, find_project, read_settings
from statemark.run import AnyRun

from ..output.terminal import tell
from .backend import Backend, HeldRun


def _folder_of_work() -> Path | None:
    """Find the nearest folder with runs or a repository, for a project with no other mark."""
    folders = (Path.cwd(), *Path.cwd().parents)
    marks = (folder / name for folder in folders for name in (".statemark", ".git"))
    return next((mark.parent for mark in marks if os.path.exists(mark)), None)


class Settings:
    """One command's view of the project."""

    def __init__(
        self,
        config: Path | None = None,
        cluster_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.config = config
        # --temporal, and those that go with it.
        self.cluster_options = dict(cluster_options or {})
        self.as_json = False
        self.is_headless = False  # other agents answer the steps, not the caller
        # Remarks that go beside a command's result, and are no part of its JSON.
        self.note: Callable[[str], None] = tell
        self.run: HeldRun | None = None  # the run that a refusal is about
        self._warned: set[str] = set()

    def warn(self, remark: str) -> None:
        """Pass a remark to `note`, but only once in a command."""
        if remark not in self._warned:
            self._warned.add(remark)
            self.note(remark)

    @cached_property
    def project(self) -> Project:
        if self.config is None:
            return find_project(fallback=_folder_of_work())
        return read_settings(self.config.absolute()) or Project(
            self.config.absolute().parent
        )

    @property
    def has_guessed_root(self) -> bool:
        """Whether the root is above the current folder, with no settings or workflows."""
        project = self.project
        return not (
            self.config
            or project.settings_file
            or self.folder == "."
            or (project.root / "workflows").is_dir()
        )

    @property
    def folder(self) -> str:
        """The current folder, from the project's root."""
        return os.path.relpath(Path.cwd(), self.project.root)

    @cached_property
    def backend(self) -> Backend:
        """The local store or Temporal, imported late: a command with no run needs neither POSIX nor SQLite."""
        options = self.cluster_options
        if options.get("temporal") or self.project.temporal_address:
            from .temporal import TemporalBackend

            return TemporalBackend(self.project, self.folder, options, self.warn)
        from .local import LocalBackend

        if options:
            given = ", ".join(f"--{name.replace('_', '-')}" for name in options)
            tell(
                f"Warning: {given} has no effect without `--temporal ADDRESS`. Using the local store."
            )
        return LocalBackend(self.project, self.folder, self.warn)

    @property
    def program(self) -> str:
        """How a printed command about the run begins."""
        return shlex.join(self.run.whole.options.program) if self.run else "statemark"

    def open(self, run: str) -> HeldRun:
        """Open a run by its id, or by one of its tickets."""
        run_id, _, number = run.partition(".")
        self.run = self.backend.open(run_id)
        if number.isascii() and number.isdigit() and len(number) < 18:
            self.run.focus_on_ticket(int(number))
        return self.run

    def close(self) -> None:
        if "backend" in vars(self):
            self.backend.close()


def as_refusal(error: Exception) -> Refused:
    if isinstance(error, Refused):
        return error
    if isinstance(error, OSError):
        return Refused("system", f"{error}.")
    if isinstance(error, MemoryError):
        return Refused("too-large", "There is not enough memory for this.")
    if os.environ.get("STATEMARK_DEBUG"):
        raise error
    message = f"statemark has a fault: {error!r:.300}. Please report it; STATEMARK_DEBUG=1 shows where it is."
    return Refused("internal", message)


def refusal_json(refusal: Refused, run: AnyRun | None) -> dict[str, Any]:
    """The refusal, and where its run stands if that can be read."""
    document: dict[str, Any] = {}
    with suppress(Refused):
        document = run.to_json() | {"brief": ""} if run else {}
    document["error"] = {"code": refusal.code, "message": refusal.message}
    return document | (
        {"diagnostics": refusal.diagnostics} if refusal.diagnostics else {}
    )
