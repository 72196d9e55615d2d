"""`statemark worker`."""

import asyncio
import signal
import sys
from importlib import import_module
from typing import Any

import click
from statemark import Refused
from statemark.project.root import Project
from statemark.runner.host import Host, Listener
from statemark.runner.stand_ins import require_known_scripts

from ..output.terminal import print_json, tell
from ..service.backend import host_for
from ..service.settings import Settings
from ..service.temporal import address_of
from .common import command


def _handlers(references: tuple[str, ...]) -> dict[str, Any]:
    found = {}
    for reference in references:
        workflow, _, place = reference.rpartition("=")
        module, _, name = place.partition(":")
        if not module or not name:
            raise click.BadParameter(
                f"`{reference}` is not [WORKFLOW=]MODULE:CLASS.",
                param_hint="--handlers",
            )
        if workflow in found:
            which = f"`{workflow}`" if workflow else "all workflows"
            message = f"two classes are given for {which}. Put a WORKFLOW= of its own before each."
            raise click.BadParameter(message, param_hint="--handlers")
        try:
            found[workflow] = getattr(import_module(module), name)()
        except Exception as error:  # noqa: BLE001 - it is the user's code
            raise Refused(
                "no-handler",
                f"Can't load the handlers `{place}`: {type(error).__name__}: {error}",
            ) from None
    return found


def _listener(reference: str) -> Listener:
    module, _, name = reference.partition(":")
    if not module or not name:
        message = f"`{reference}` is not MODULE:NAME."
        raise click.BadParameter(message, param_hint="--on-event")
    try:
        found = getattr(import_module(module), name)
        listener: Listener = found() if isinstance(found, type) else found
    except Exception as error:  # noqa: BLE001 - it is the user's code
        problem = f"{type(error).__name__}: {error}"
    else:
        if callable(listener):
            return listener
        problem = "it can't be called."
    raise Refused("no-handler", f"Can't load the listener `{reference}`: {problem}")


@command("worker")
@click.option(
    "--handlers",
    "references",
    multiple=True,
    metavar="[WORKFLOW=]MODULE:CLASS",
    help="Do agent and function steps with this class's methods. Repeatable.",
)
@click.option(
    "--on-event",
    metavar="MODULE:NAME",
    help="Call this function, or an instance of this class, with each entry of a run's log.",
)
@click.option(
    "--lost-after",
    type=click.FloatRange(1),
    default=15,
    show_default=True,
    metavar="SECONDS",
    help="On Temporal: how long a silent worker takes to count as lost.",
)
@click.option(
    "--jobs",
    type=click.IntRange(1),
    default=8,
    show_default=True,
    metavar="N",
    help="Without Temporal: how many runs it serves at once.",
)
def worker(
    settings: Settings,
    references: tuple[str, ...],
    on_event: str | None,
    lost_after: float,
    jobs: int,
) -> None:
    """Keep runs moving, locally or on Temporal, until stopped.

    It wakes sleeping runs, keeps deadlines, resumes interrupted runs and calls your handlers.
    Start it in the project's folder. A handlers class may also have `scripts` and `fetches`,
    with functions to use in place of commands. A step with no handler waits for `next`.
    """
    # These need POSIX, and `--help` imports this file.
    from ..service.local import LocalBackend
    from ..service.local_worker import LocalWorker

    sys.path.insert(0, str(settings.project.root))
    answering = _handlers(references)
    listener = None if on_event is None else _listener(on_event)
    scripts, fetches = (
        {
            name: function
            for each in answering.values()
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
            async with LocalWorker(backend, host_at, answering, jobs):
                tell(f"Serving the runs in {backend.store.path}.")
                await stop.wait()
            return
        address = address_of(settings.project, settings.cluster_options)
        from statemark_temporal import serve

        ready = f"Serving the task queue `{address.task_queue}` at {address.server}."
        await serve(
            host,
            address,
            answering,
            stop=stop,
            heartbeat_seconds=lost_after,
            on_ready=lambda: tell(ready),
        )

    asyncio.run(work())
    if settings.as_json:
        print_json({"stopped": True})
