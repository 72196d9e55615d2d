"""`statemark worker`."""

import sys
from importlib import import_module
from typing import Any

import click
from statemark import Refused
from statemark.runner.host import Listener

from ..output.terminal import print_json
from ..service.settings import Settings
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
    from ..service.worker import serve  # it needs POSIX, and `--help` imports this file

    sys.path.insert(0, str(settings.project.root))
    handlers = _handlers(references)
    listener = None if on_event is None else _listener(on_event)
    serve(settings, handlers, listener, lost_after, jobs)
    if settings.as_json:
        print_json({"stopped": True})
