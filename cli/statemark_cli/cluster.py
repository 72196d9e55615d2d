"""The commands' side of Temporal: where the cluster is, and the `worker` command."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click
from statemark import Refused
from statemark.driving.host import Host

from .common import Settings, command, print_json, tell

if TYPE_CHECKING:
    from statemark_temporal import Address, Cluster


def address_of(settings: Settings) -> "Address":
    """The options count for more than the settings."""
    try:
        from statemark_temporal import Address
    except ModuleNotFoundError as error:
        if error.name != "temporalio":
            raise
        hint = "Install statemark with its extra, as in `pip install '/path/to/statemark[temporal]'`."
        raise Refused(
            "missing-extra", f"Temporal's SDK is not installed. {hint}"
        ) from None
    project, given = settings.project, settings.cluster_options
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


def connect(settings: Settings) -> "Cluster":
    address = address_of(settings)
    from statemark_temporal import Cluster

    # A printed command can be pasted, so it repeats the options that led here.
    program = ["statemark"]
    for name, value in sorted(settings.cluster_options.items()):
        program += [f"--{name.replace('_', '-')}", *([] if value is True else [value])]
    return Cluster(address, settings.host(), program)


def _handlers(settings: Settings, references: tuple[str, ...]) -> dict[str, Any]:
    sys.path.insert(0, str(settings.project.root))
    found = {}
    for reference in references:
        workflow, _, place = reference.rpartition("=")
        module, _, name = place.partition(":")
        if not module or not name:
            raise click.BadParameter(
                f"`{reference}` is not [WORKFLOW=]MODULE:CLASS.",
                param_hint="--handlers",
            )
        try:
            found[workflow] = getattr(import_module(module), name)()
        except Exception as error:  # noqa: BLE001 - it is the user's code
            raise Refused(
                "no-handler",
                f"Can't load the handlers `{place}`: {type(error).__name__}: {error}",
            ) from None
    return found


@command("worker")
@click.option(
    "--handlers",
    "references",
    multiple=True,
    metavar="[WORKFLOW=]MODULE:CLASS",
    help="Answer the agent's steps with this class's methods. Repeatable.",
)
@click.option(
    "--lost-after",
    type=click.FloatRange(1),
    default=15,
    show_default=True,
    metavar="SECONDS",
    help="How long a silent worker takes to count as lost.",
)
def worker(settings: Settings, references: tuple[str, ...], lost_after: float) -> None:
    """Perform the steps of runs on Temporal, until stopped.

    Start it in the deployed project. A handlers class may also have `scripts` and `fetches`,
    with functions to use in place of commands. A step with no handler waits for `next`.
    """
    import asyncio
    import signal

    address, answering = address_of(settings), _handlers(settings, references)
    scripts, fetches = (
        {
            name: function
            for each in answering.values()
            for name, function in getattr(each, key, {}).items()
        }
        for key in ("scripts", "fetches")
    )
    host = Host(settings.project, settings.host().loader, scripts, fetches, tell)

    async def work() -> None:
        from statemark_temporal import serve

        stop = asyncio.Event()
        for how in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(how, stop.set)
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
