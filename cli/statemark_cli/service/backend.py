"""The `Backend` protocol, the runs that it hands out, and their `Host`."""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

from statemark import Refused, Run
from statemark.engine import forks
from statemark.engine.commands import Command
from statemark.engine.context import Context
from statemark.engine.effects import Linked, Listed
from statemark.engine.scheduler import branch_table, path_of
from statemark.engine.state import Event, Pin
from statemark.engine.view import whole_value
from statemark.model import module_warnings
from statemark.project.root import Project
from statemark.runner.host import Host, Listener

from ..output.terminal import tell

if TYPE_CHECKING:
    from statemark import Store
    from statemark.store.search import Found


class BackendRun(Run[str, Any]):
    """A run as either back end hands it out, with what the operations need beyond `Run`."""

    branch: str | None = None  # the path of the branch whose ticket the caller gave
    _origin: "forks.BranchOrigin | None" = None  # a later fork may have the same path
    # The caller gave a ticket that no step has. It may have been a branch's, whose holder
    # is not to be shown the present step.
    has_stale_ticket = False

    def focus_on_ticket(self, ticket: int) -> None:
        """Narrow this object to a ticket's branch, if the run is forked and has one."""
        if self.whole.is_forked:
            self.branch = self.runner.focus = path_of(self.whole, ticket)
            self._origin = self.context.cursor.branch
            self.has_stale_ticket = self.branch is None
        elif self.whole.ticket != f"{self.id}.{ticket}":
            with suppress(Refused):  # a server may have forgotten the history
                events = self.history()
                self.has_stale_ticket = any(
                    each["event"] == "forked" for each in events
                )

    def to_json(self) -> dict[str, Any]:
        if self.branch is None and not self.has_stale_ticket:
            return super().to_json()
        is_over = not self._is_branch_open()
        if not is_over:
            self.runner.focus = self.branch  # `resume` forgets it
        return super().to_json() | {"own": {"path": self.branch, "is_over": is_over}}

    def _is_branch_open(self) -> bool:
        root, path = self.whole, self.branch or ""
        return (
            path in branch_table(root)
            and forks.branch_at(root, path).origin == self._origin
        )

    @property
    def id(self) -> str:
        return self.runner.run

    @property
    def context(self) -> Context:
        """The cursor in focus, for reading. Only `submit` may change a run."""
        return self.runner.place()

    def get(self, name: str, field: str | None = None) -> Any:
        """Return a value, which is a branch's own if its ticket was given."""
        context = self.context if self.branch else self.whole
        return whole_value(context, name, field, self.runner.host.answer)

    @property
    def whole(self) -> Context:
        """The run's top cursor, which in a forked run is the one that forked."""
        return self.runner.context

    @property
    def pin(self) -> Pin:
        """The version of the workflow that the run began with, and of its callees."""
        *_, bottom = self.whole.frames()
        return cast(Pin, self.whole.heap.get(bottom["call"])["workflow"])

    @property
    def root(self) -> Path:
        return self.runner.host.project.root

    def history(self) -> list[Event]:
        return self.runner.history()

    def submit(self, command: Command) -> None:
        self.runner.submit(command)

    def execute(self, command: Command) -> Any:
        """Apply just this command, from within a handler, which may be in a thread."""
        with self.runner.lock:
            self.runner.refresh()
            return self.runner.run_now(self.runner.execute(command))

    def remark(self, event: Event) -> None:
        self.runner.remark(event)

    def sleep(self, at_most: float = inf) -> bool:
        """Sleep until the run is due or has moved. Return False if nothing in it sleeps."""
        return self.runner.sleep(at_most)

    def now(self) -> float:
        return self.runner.now()


class Backend(Protocol):
    """What the operations need from the place where runs are kept."""

    def require(self, operation: str) -> None:
        """Refuse if this back end lacks an operation that not every back end has."""

    def create(
        self, name: str, inputs: dict[str, Any], key: str | None, worktree: bool
    ) -> BackendRun:
        """Create a run, or return the one that has this key. Refused inputs leave none behind."""

    def launch(self, run: BackendRun) -> None:
        """Move a new run as far as it goes by itself."""

    def open(self, run: str) -> BackendRun: ...

    def open_runs(self) -> list[str]:
        """Return the ids of the open runs, oldest first."""

    def maybe_stopped(self, limit: int | None) -> list[str]:
        """Return the ids of runs that may wait for a person, among them the `limit` that have waited longest."""

    def find(self, **wanted: Any) -> "list[Found]":
        """As `Store.find`."""

    def summary(self, run: str) -> "Found":
        """The run as `find` would list it."""

    def store_to_clean(self) -> "Store":
        """Return the store, or refuse if the back end deletes its own runs."""

    def due(self) -> Iterable[str]:
        """Try failed notices again, and then yield the id of each run that can move by itself."""

    def logs(self) -> dict[str, list[Event]]: ...

    def newest_first(self, run: BackendRun) -> Iterable[Event]:
        """Give the run's events in reverse, reading no more than is needed if it can."""

    def costs(self, runs: list[str]) -> dict[str, float]:
        """Return what these runs' agents have cost, where that is known without reading their logs."""

    def as_waiter(self, awaited: str) -> AbstractContextManager[object]:
        """Let others know that this process will move a run on, once it or a ticket is answered."""

    def has_waiter(self, ticket: str) -> bool: ...

    def has_source_changed(self, run: BackendRun) -> bool:
        """Whether the source of one of the run's workflows has changed since it was loaded."""

    def owners(self, *, only_open: bool) -> dict[str, str | None]:
        """Return each run's owner, oldest first. This never asks a server."""

    def owner(self, run: str) -> str | None:
        """The agent's session that last moved the run."""

    def set_owner(self, run: str, owner: str | None) -> None: ...

    def close(self) -> None: ...


Warn = Callable[[str], None]


def host_for(project: Project, folder: str, warn: Warn | None = None) -> Host:
    """Make the `Host` through which a run reaches files, scripts and workflows.

    `folder` is the current one, from the project's root.

    `warn` is given the warnings of each workflow that is linked, and of its callees.
    """
    loader = _LazyLoader(project, folder, warn)
    return Host(project, loader, tell=tell, on_event=_spans())


def _spans() -> Listener | None:
    if os.environ.get("OTEL_TRACES_EXPORTER", "none") != "none":
        with suppress(ImportError):  # the variable may be meant for other programs
            from statemark_otel import Spans

            return Spans()
    return None


class _LazyLoader:
    """Imports the compiler only when a workflow is linked, which most commands never do."""

    def __init__(self, project: Project, folder: str, warn: Warn | None) -> None:
        self.project, self.folder, self.warn = project, folder, warn

    def _loader(self) -> Any:
        from statemark_compiler.loader import ProjectLoader

        return ProjectLoader(self.project, self.folder)

    def link(self, reference: str) -> Linked:
        linked: Linked = self._loader().link(reference)
        # The settings may allow more than they did when the module was compiled.
        allowed = [f" warning[{code}]: " for code in self.project.allow]
        for text in linked["modules"].values():
            for warning in module_warnings.warnings_in(text):
                if self.warn and not any(each in warning for each in allowed):
                    self.warn(warning)
        return linked

    def tagged(self) -> list[Listed]:
        return list(self._loader().tagged())

    def listing(self) -> list[Listed]:
        return list(self._loader().listing())
