"""The worker that `statemark worker` runs on the local store."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from statemark import Worker
from statemark.project.root import Project, project_at
from statemark.runner.host import Host

from .local import LocalBackend


class LocalWorker(Worker):
    """A worker whose handlers go by a workflow's name."""

    def __init__(
        self,
        backend: LocalBackend,
        make_host: Callable[[Project], Host],
        handlers: dict[str, Any],
        jobs: int,
    ) -> None:
        super().__init__(backend.store, jobs=jobs)
        self.project, self.make_host = backend.project, make_host
        self.handlers = handlers

    def host_at(self, root: Path) -> Host:
        is_ours = root == self.project.root
        return self.make_host(self.project if is_ours else project_at(root))
