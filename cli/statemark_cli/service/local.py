"""Runs in the project's SQLite store. Importing this needs POSIX."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from statemark import Store
from statemark.engine.effects import Now
from statemark.engine.state import Event
from statemark.model import headers
from statemark.project import loaders
from statemark.project.root import Project, project_at
from statemark.store.database import run_number
from statemark.store.runner import StoredRunner
from statemark.store.worker_locks import has_other_worker, lock_if_free

from ..output.terminal import tell
from .backend import BackendRun, Warn, host_for

if TYPE_CHECKING:
    from statemark.store.search import Found


class LocalBackend:
    def __init__(self, project: Project, folder: str, warn: Warn) -> None:
        self.project, self.folder, self.warn = project, folder, warn
        self.store = Store(project.root / project.state_dir)

    def require(self, operation: str) -> None:
        """Every operation is offered."""

    def create(
        self, name: str, inputs: dict[str, Any], key: str | None, worktree: bool
    ) -> BackendRun:
        from statemark.store.runs import create

        host = host_for(self.project, self.folder, self.warn)
        return BackendRun(
            create(host, self.store.database, name, inputs, key, worktree)
        )

    def launch(self, run: BackendRun) -> None:
        from statemark.store.runs import launch

        assert isinstance(run.runner, StoredRunner)
        launch(run.runner)

    def open(self, run: str) -> BackendRun:
        row = self.store.row(run)
        is_ours = row.root == str(self.project.root)
        project = self.project if is_ours else project_at(Path(row.root))
        host = host_for(project, self.folder, self.warn)
        return BackendRun(StoredRunner(host, self.store.database, row.id))

    def open_runs(self) -> list[str]:
        return list(self.owners(only_open=True))

    def maybe_stopped(self, limit: int | None) -> list[str]:
        return [row.id for row in self.store.database.maybe_stopped(limit)]

    def find(self, **wanted: Any) -> "list[Found]":
        return self.store.find(**wanted)

    def summary(self, run: str) -> "Found":
        from statemark.store.search import find_one

        return find_one(self.store.database, run)

    def store_to_clean(self) -> Store:
        return self.store

    def due(self) -> Iterable[str]:
        # These load logging and subprocess, which a step does not need.
        from statemark.store.notifications import notify_all
        from statemark.store.search import due

        notify_all(self.store.database, tell)
        now = host_for(self.project, self.folder, self.warn).answer(Now())
        return (row.id for row in due(self.store.database, now))

    def logs(self) -> dict[str, list[Event]]:
        return {row.id: self.store.history(row.id) for row in self.store.runs()}

    def newest_first(self, run: BackendRun) -> Iterable[Event]:
        assert isinstance(run.runner, StoredRunner)
        return self.store.database.newest_first(run.id, run.runner.revision)

    def costs(self, runs: list[str]) -> dict[str, float]:
        sql = """SELECT 'r' || run, sum(json_extract(event, '$.cost_usd')) AS cost FROM remarks
            WHERE run IN (SELECT value FROM json_each(?)) GROUP BY run HAVING cost NOT NULL"""
        return dict(self.store.database.query(sql, str(list(map(run_number, runs)))))

    def as_waiter(self, awaited: str) -> AbstractContextManager[object]:
        return lock_if_free(self.store.database.worker_lock(f"{awaited}-waiter"))

    def has_waiter(self, ticket: str) -> bool:
        run = ticket.partition(".")[0]
        names = f"{ticket}-waiter", f"{run}-waiter", f"{run}-drive"
        return any(map(has_other_worker, map(self.store.database.worker_lock, names)))

    def has_source_changed(self, run: BackendRun) -> bool:
        context, root = run.context, run.root
        calls = (context.heap.get(frame["call"]) for frame in context.frames())
        programs = {call["workflow"]["program"] for call in calls}
        keys = {key for each in programs for key in context.heap.get(each).values()}
        found = filter(
            None, (headers.header_of(context.heap.text(key)) for key in keys)
        )
        return context.is_open and any(
            (root / header.sources[0]).exists()
            and not loaders.is_from_present_sources(header, root)
            for header in found
        )

    def owners(self, *, only_open: bool) -> dict[str, str | None]:
        return self.store.database.owners(only_open=only_open)

    def owner(self, run: str) -> str | None:
        return self.store.row(run).owner

    def set_owner(self, run: str, owner: str | None) -> None:
        self.store.set_owner(run, owner)

    def close(self) -> None:
        self.store.close()
