"""The `Settings` that every operation is given, and refusals as JSON."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from statemark import Refused, Store
from statemark.project.root import Project, find_project, project_at, read_settings
from statemark.run import AnyRun

from ..output.terminal import tell
from .backend import Backend, BackendRun

_Read = TypeVar("_Read")


def _guess_root() -> Path | None:
    """Find the nearest folder with runs or a repository, for a project with no other mark."""
    folders = (Path.cwd(), *Path.cwd().parents)
    marks = (folder / name for folder in folders for name in (".statemark", ".git"))
    return next((mark.parent for mark in marks if os.path.exists(mark)), None)


def ticket_number(ticket: str) -> int | None:
    """Return the 2 of `r7.2`, or None if that is no ticket."""
    digits = ticket.partition(".")[2]
    is_number = digits.isascii() and digits.isdigit() and len(digits) < 18
    return int(digits) if is_number else None


def _store_file(project: Project) -> Path:
    return Store(project.root / project.state_dir).path.resolve()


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
        self.is_elsewhere = False  # it is the project of another git worktree
        self.is_headless = False  # other agents answer the steps, not the caller
        # Remarks that go beside a command's result, and are no part of its JSON.
        self.note: Callable[[str], None] = tell
        self.run: BackendRun | None = None  # the run that a refusal is about
        self._warned: set[str] = set()

    def warn(self, remark: str) -> None:
        """Pass a remark to `note`, but only once in a command."""
        if remark not in self._warned:
            self._warned.add(remark)
            self.note(remark)

    @cached_property
    def project(self) -> Project:
        if self.config is None:
            return find_project(fallback=_guess_root())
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
        return "." if self.is_elsewhere else os.path.relpath(".", self.project.root)

    @property
    def is_on_temporal(self) -> bool:
        return bool(
            self.cluster_options.get("temporal") or self.project.temporal_address
        )

    @cached_property
    def backend(self) -> Backend:
        """The local store or Temporal, imported late: a command with no run needs neither POSIX nor SQLite."""
        options = self.cluster_options
        if self.is_on_temporal:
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

    def open(self, run: str) -> BackendRun:
        """Open a run by its id, or by one of its tickets."""
        run_id = run.partition(".")[0]
        try:
            self.run = self.backend.open(run_id)
        except Refused as refusal:
            if refusal.code == "unknown-run":
                self._refuse_if_elsewhere(run_id)
            raise
        if (number := ticket_number(run)) is not None:
            self.run.focus_on_ticket(number)
        return self.run

    def _refuse_if_elsewhere(self, run: str) -> None:
        for other in self.other_checkouts():
            try:
                other.backend.summary(run)
            except Refused:
                continue
            root = shlex.quote(str(other.project.root))
            message = f"{run} is a run of another git worktree. To work on it, go there: cd {root}"
            raise Refused("unknown-run", message)

    def other_checkouts(self) -> Iterator["Settings"]:
        """Yield the project in each other git worktree that has a store of its own.

        Each is closed when the next one is asked for. Temporal's runs belong to no worktree.
        """
        from .git import roots_in_other_worktrees  # it loads `subprocess`

        if self.is_on_temporal:
            return
        seen = {_store_file(self.project)}
        for root in roots_in_other_worktrees(self.project.root):
            other = Settings()
            other.is_elsewhere = True
            try:
                other.project = project_at(root)
            except Refused:  # its branch may have settings that this version can't read
                other.project = Project(root, state_dir=self.project.state_dir)
            file = _store_file(other.project)
            if file.exists() and file not in seen and not other.is_on_temporal:
                seen.add(file)
                with closing(other):
                    yield other

    def read_all_checkouts(
        self, read: Callable[["Settings"], list[_Read]]
    ) -> list[_Read]:
        """Call `read` for this project and for each of `other_checkouts`, and join the lists.

        Another worktree's store that can't be read gives a warning, and hides no other.
        """
        found = [*read(self)]
        for other in self.other_checkouts():
            try:
                found += read(other)
            except Refused as refusal:
                self.warn(f"The runs in {other.project.root} are left out. {refusal}")
        return found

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
    """Return a refusal as JSON, with where its run stands if that can be read."""
    document: dict[str, Any] = {}
    with suppress(Refused):
        document = run.to_json() | {"brief": ""} if run else {}
    document["error"] = {"code": refusal.code, "message": refusal.message}
    return document | (
        {"diagnostics": refusal.diagnostics} if refusal.diagnostics else {}
    )
