"""`statemark worker`: serve the local store's runs, or Temporal's, until a signal comes."""

import asyncio
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

from statemark import Worker
from statemark.project.root import Project, project_at
from statemark.runner.host import Host, Listener
from statemark.runner.stand_ins import require_known_scripts

from ..output.terminal import tell
from .backend import host_for
from .local import LocalBackend
from .settings import Settings
from .temporal import address_of


class _LocalWorker(Worker):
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


def serve(
    settings: Settings,
    handlers: dict[str, Any],
    listener: Listener | None,
    lost_after: float,
    jobs: int,
) -> None:
    """Work until SIGINT or SIGTERM. `handlers` go by workflow, and those under "" serve any."""
    scripts, fetches = (
        {
            name: function
            for each in handlers.values()
            for name, function in getattr(each, key, {}).items()
        }
        for key in ("scripts", "fetches")
    )

    def host_at(project: Project) -> Host:
        usual = host_for(project, settings.folder)
        return Host(project, usual.loader, scripts, fetches, tell, listener)

    async def work() -> None:
        stop, signals = asyncio.Event(), (signal.SIGINT, signal.SIGTERM)

        def begin_to_stop() -> None:
            for how in signals:
                signal.signal(how, signal.SIG_DFL)
            tell("Stopping once the steps under way end. Signal again to stop at once.")
            stop.set()

        for how in signals:
            asyncio.get_running_loop().add_signal_handler(how, begin_to_stop)
        host, backend = host_at(settings.project), settings.backend
        if isinstance(backend, LocalBackend):
            require_known_scripts(host)
            async with _LocalWorker(backend, host_at, handlers, jobs):
                tell(f"Serving the runs in {backend.store.path}.")
                await stop.wait()
            return
        address = address_of(settings.project, settings.cluster_options)
        import statemark_temporal  # `address_of` has found the extra

        ready = f"Serving the task queue `{address.task_queue}` at {address.server}."
        await statemark_temporal.serve(
            host,
            address,
            handlers,
            stop=stop,
            heartbeat_seconds=lost_after,
            on_ready=lambda: tell(ready),
        )

    asyncio.run(work())
