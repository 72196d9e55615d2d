"""Runs on Temporal. Its SDK is an extra, so it is imported only to connect."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from statemark import Refused, Store
from statemark.engine.state import Event
from statemark.project.root import Project

from .backend import HeldRun
from .hosts import host_for

if TYPE_CHECKING:
    from statemark.store.finding import Found
    from statemark_temporal import Address, Cluster


def address_of(project: Project, given: Mapping[str, Any]) -> "Address":
    """The options that were given count for more than the settings."""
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
        self, project: Project, folder: str, options: Mapping[str, Any]
    ) -> None:
        self.project, self.folder, self.options = project, folder, options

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
        return Cluster(address, host_for(self.project, self.folder), program)

    def require(self, operation: str) -> None:
        raise Refused(
            "not-on-temporal",
            f"`{operation}` is for runs in the local store, and is not offered on Temporal.",
        )

    def create(self, name: str, inputs: dict[str, Any], key: str | None) -> HeldRun:
        if key is not None:
            self.require("start --key")
        return HeldRun(self.cluster.start(name, inputs).driver)

    def launch(self, run: HeldRun) -> None:
        """The workers have done so already."""

    def open(self, run: str) -> HeldRun:
        return HeldRun(self.cluster.open(run).driver)

    def open_runs(self) -> list[str]:
        return list(self.cluster.runs(only_open=True))

    def find(self, **wanted: Any) -> "list[Found]":
        self.require("runs")
        raise AssertionError

    def summary(self, run: str) -> "Found":
        raise AssertionError

    def store_to_clean(self) -> Store:
        self.require("clean")
        raise AssertionError

    def due(self) -> list[str]:
        raise Refused(
            "not-on-temporal",
            "`resume --due` is not needed on Temporal: the server's timers wake its runs.",
        )

    def logs(self) -> dict[str, list[Event]]:
        return self.cluster.logs()

    def has_source_changed(self, run: HeldRun) -> bool:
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
