"""Donna's commands, as hidden aliases, so that its users' prompts and habits carry over."""

from typing import Any

import click
from statemark import Refused, __version__
from statemark.errors import count
from statemark.run import AnyRun

from . import running
from .common import Settings, command, print_json


def _the_open_run(settings: Settings) -> AnyRun | None:
    runs = settings.open_runs()
    if len(runs) > 1:
        names = ", ".join(runs[:20])
        message = f"Several runs are open ({names}). Name one, as in `statemark resume {runs[-1]}`."
        raise Refused("several-runs", message)
    return settings.open(runs[0]) if runs else None


def _invoke(other: click.Command, **arguments: Any) -> int:
    return int(click.get_current_context().invoke(other, **arguments) or 0)


@command("run", hidden=True)
@click.argument("name")
@click.argument("values", nargs=-1)
def run(settings: Settings, name: str, values: tuple[str, ...]) -> int:
    """`start`, under the one open run if there is one."""
    parent = _the_open_run(settings)
    under = None if parent is None else parent.ticket or f"{parent.id}.0"
    return _invoke(running.start, name=name, values=values, under=under)


@command("continue", hidden=True)
def continue_run(settings: Settings) -> int:
    """`resume` the one open run."""
    opened = _the_open_run(settings)
    return _invoke(running.resume, run=opened.id) if opened else _invoke(running.status)


@command("details", hidden=True)
def details(settings: Settings) -> int:
    """`status` of the one open run."""
    opened = _the_open_run(settings)
    return _invoke(running.status, run=opened and opened.id)


@command("complete-action-request", hidden=True)
@click.argument("ticket")
@click.argument("target")
@click.argument("values", nargs=-1)
def complete_action_request(_: Settings, **arguments: Any) -> int:
    """`next`."""
    return _invoke(running.next_step, **arguments)


@command("validate", hidden=True)
@click.argument("names", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Check every workflow.")
def validate(settings: Settings, names: tuple[str, ...], everything: bool) -> int:
    """`check`. To Donna, the workflows in the session's folder are among all."""
    from .building import diagnose, report_check

    names = () if everything else names
    return report_check(settings, *diagnose(settings, names, with_session=not names))


@command("render", hidden=True)
@click.argument("name")
@click.option(
    "--mode", expose_value=False, help="Ignored: there is one way to show a workflow."
)
def render(_: Settings, name: str) -> int:
    """`show`."""
    from .browsing import show

    return _invoke(show, name=name)


@command("new-session", hidden=True)
def new_session(settings: Settings) -> None:
    """`abort` every open run."""
    aborted = [settings.open(each).abort().id for each in settings.open_runs()]
    if settings.as_json:
        print_json({"aborted": aborted})
    else:
        print(f"Aborted {count(len(aborted), 'open run')}.")


@command("skill", hidden=True)
@click.argument("topic", required=False)
def skill(_: Settings, topic: str | None) -> int:
    """`guide`. Donna's topic `workflows` is `writing`."""
    from .guide import guide

    is_writing = topic in ("workflows", "writing")
    return _invoke(guide, topic="writing" if is_writing else "running")


@command("version", hidden=True)
def version(settings: Settings) -> None:
    """Print the version."""
    if settings.as_json:
        print_json({"version": __version__})
    else:
        print(__version__)
