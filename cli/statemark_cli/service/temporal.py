"""Runs on Temporal. Its SDK is an extra, so it is imported only to connect."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any

from statemark import Refused, Store
from statemark.engine.state import Event
from statemark.errors import count
from statemark.project.root import Project

from .backend import BackendRun, host_for

if TYPE_CHECKING:
    from statemark.store.search import Found
    from statemark_temporal import Address, Cluster


def address_of(project: Project, given: Mapping[str, Any]) -> "Address":
    """Work out the server's address. Options that were given override the settings."""
    try:
        from statemark_temporal import Address
    except ModuleNotFoundError as error:
        if error.name != "temporalio":
            raise
        hint = "Install statemark with its extra, as in `pip install '/path/to/statemark[temporal]'`."
        raise Refused(
            "missing-extra", f"Temporal's SDK is not installed. {hint}"
        ) from None
    files = (
        project.temporal_tls_ca,
        project.temporal_tls_cert,
        project.temporal_tls_key,
        project.temporal_shared_dir,
    )
    return Address(
        given.get("temporal") or project.temporal_address or Address.server,
        given.get("namespace") or project.temporal_namespace,
        given.get("task_queue") or project.temporal_task_queue,
        bool(given.get("tls") or project.temporal_tls),
        *(project.root / file if file else None for file in files),
    )


class TemporalBackend:
    def __init__(
        self,
        project: Project,
        folder: str,
        options: Mapping[str, Any],
        note: Callable[[str], None],
    ) -> None:
        self.project, self.folder, self.options = project, folder, options
        self.note = note

    @cached_property
    def cluster(self) -> "Cluster":
        address = address_of(self.project, self.options)
        from statemark_temporal import Cluster

        # A printed command can be pasted, so it repeats the options that led here.
        program = ["statemark"]
        for name, value in sorted(self.options.items()):
            program += [
                f"--{name.replace('_', '-')}",
                *([] if value is True else [value]),
            ]
        return Cluster(address, host_for(self.project, self.folder, self.note), program)

    def require(self, operation: str) -> None:
        raise Refused(
            "not-on-temporal",
            f"`{operation}` is for runs in the local store, and is not offered on Temporal.",
        )

    def create(
        self, name: str, inputs: dict[str, Any], key: str | None, worktree: bool
    ) -> BackendRun:
        if worktree:
            self.require("--worktree")
        return BackendRun(self.cluster.start(name, inputs, key=key).runner)

    def launch(self, run: BackendRun) -> None:
        """Do nothing, as the workers have launched it."""

    def open(self, run: str) -> BackendRun:
        return BackendRun(self.cluster.open(run).runner)

    def open_runs(self) -> list[str]:
        return list(self.cluster.runs(only_open=True))

    def maybe_stopped(self, limit: int | None) -> list[str]:
        return self.open_runs()  # a forked run's status does not tell

    def find(self, **wanted: Any) -> "list[Found]":
        return self.cluster.find(**wanted)

    def summary(self, run: str) -> "Found":
        from statemark_temporal.search import find_one

        return find_one(self.cluster, run)

    def store_to_clean(self) -> Store:
        raise Refused(
            "not-on-temporal",
            f"`clean` is not offered on Temporal: the server deletes a run that has ended after {self._retention()}."
            " To change that, see `temporal operator namespace update --retention`.",
        )

    def _retention(self) -> str:
        try:
            period = self.cluster.retention()
        except Refused:  # the rest is true with no server too
            period = None
        if period is None:
            return "the namespace's retention"
        seconds = int(period.total_seconds())
        units = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
        unit = next(name for name, size in units.items() if seconds % size == 0)
        return f"the namespace's retention of {count(seconds // units[unit], unit)}"

    def due(self) -> list[str]:
        raise Refused(
            "not-on-temporal",
            "`resume --due` is not needed on Temporal: the server's timers wake its runs.",
        )

    def logs(self) -> dict[str, list[Event]]:
        logs = self.cluster.logs()
        self.note(
            f"This covers only what Temporal has kept: open runs, and those that ended within {self._retention()}."
        )
        return logs

    def newest_first(self, run: BackendRun) -> Iterable[Event]:
        return reversed(run.history())

    def costs(self, runs: list[str]) -> dict[str, float]:
        return {}

    def as_waiter(self, awaited: str) -> AbstractContextManager[object]:
        return nullcontext()  # the workers run the scripts, whoever asks them to

    def has_waiter(self, ticket: str) -> bool:
        return False

    def has_source_changed(self, run: BackendRun) -> bool:
        return False  # the sources that count are the workers'

    def owners(self, *, only_open: bool) -> dict[str, str | None]:
        return {}

    def owner(self, run: str) -> str | None:
        return None

    def set_owner(self, run: str, owner: str | None) -> None:
        """A run on Temporal has no owner."""

    def close(self) -> None:
        if "cluster" in vars(self):
            self.cluster.close()
