"""Donna's commands, as hidden aliases, so that its users' prompts and habits carry over."""

from typing import Any, cast

import click
from statemark import Refused, __version__
from statemark.errors import count

from ..service.operations import the_open_run
from ..service.settings import Settings
from .common import command, print_result


def _invoke(command_name: str, /, **arguments: Any) -> int:
    context = click.get_current_context()
    group = cast(click.Group, context.find_root().command)
    other = cast(click.Command, group.get_command(context, command_name))
    return int(context.invoke(other, **arguments) or 0)


@command("run", hidden=True)
@click.argument("name")
@click.argument("values", nargs=-1)
def run(settings: Settings, name: str, values: tuple[str, ...]) -> int:
    """`start`, under the one open run if there is one."""
    parent = the_open_run(settings)
    if parent is not None and parent.whole.is_forked:
        message = f"Run {parent.id} has forked. Name the branch, with `statemark start {name} --under TICKET`."
        raise Refused("several-runs", message)
    under = None if parent is None else parent.ticket or f"{parent.id}.0"
    return _invoke("start", name=name, values=values, under=under)


@command("continue", hidden=True)
def continue_run(settings: Settings) -> int:
    """`resume` the one open run."""
    opened = the_open_run(settings)
    return _invoke("resume", run=opened.id) if opened else _invoke("status")


@command("details", hidden=True)
def details(settings: Settings) -> int:
    """`status` of the one open run."""
    opened = the_open_run(settings)
    return _invoke("status", run=opened and opened.id)


@command("complete-action-request", hidden=True)
@click.argument("ticket")
@click.argument("choice")
@click.argument("values", nargs=-1)
def complete_action_request(_: Settings, **arguments: Any) -> int:
    """`next`."""
    return _invoke("next", **arguments)


@command("render", hidden=True)
@click.argument("name")
@click.option(
    "--mode", expose_value=False, help="Ignored: there is one way to show a workflow."
)
def render(_: Settings, name: str) -> int:
    """`show`."""
    return _invoke("show", name=name)


@command("new-session", hidden=True)
def new_session(settings: Settings) -> None:
    """`abort` every open run."""
    aborted = [settings.open(each).abort().id for each in settings.backend.open_runs()]
    text = f"Aborted {count(len(aborted), 'open run')}."
    print_result(settings, {"aborted": aborted}, text)


@command("skill", hidden=True)
@click.argument("topic", required=False)
def skill(_: Settings, topic: str | None) -> int:
    """`guide`. Donna's topic `workflows` is `writing`."""
    is_writing = topic in ("workflows", "writing")
    return _invoke("guide", topic="writing" if is_writing else "running")


@command("version", hidden=True)
def version(settings: Settings) -> None:
    """Print the version."""
    print_result(settings, {"version": __version__}, __version__)
