"""What the commands share: their options, and how they print a run or a refusal."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import click
from statemark import Refused

from ..output.runs import describe, describe_refusal, list_entry
from ..output.terminal import print_json, tell
from ..service.ownership import agent_variable
from ..service.settings import Settings, refusal_json

EXIT_CODES = {"needs_person": 3, "failed": 4, "aborted": 4, "interrupted": 1}

STEPS_OPTION = click.option(
    "--steps",
    metavar="[##|###|numbered|N]",
    help="How to cut ordinary Markdown, such as a skill, into steps: at these headings (quote '##'), or at its Nth numbered sequence.",
)
DIAGRAM_OPTION = click.option(
    "--format",
    "form",
    type=click.Choice(["text", "mermaid", "dot", "svg"]),
    default="text",
    help="Print text (the default) or a diagram.",
)
WORKTREE_OPTION = click.option(
    "--worktree",
    is_flag=True,
    help="Work in a new git worktree, on the branch statemark/RUN from HEAD, and leave your files alone.",
)


def cluster_options(hidden: bool) -> list[click.Option]:
    """Make the Temporal options, which may stand before a command or after it."""

    def remember(
        context: click.Context, option: click.Parameter, value: object
    ) -> None:
        if value and context.obj:
            context.obj.cluster_options[option.name] = value

    option = partial(click.Option, expose_value=False, callback=remember, hidden=hidden)
    return [
        option(
            ["--temporal"], metavar="ADDRESS", help="Keep runs on this Temporal server."
        ),
        option(["--namespace"], metavar="NAME", help="The Temporal namespace."),
        option(["--task-queue"], metavar="NAME", help="The Temporal task queue."),
        option(["--tls"], is_flag=True, help="Connect to Temporal over TLS."),
    ]


def command(
    name: str, **options: Any
) -> Callable[[Callable[..., int | None]], click.Command]:
    """Declare a command that takes `--json`, is given the `Settings` and returns its exit code."""

    def remember(context: click.Context, _: click.Parameter, wanted: bool) -> None:
        if wanted:
            context.obj.as_json = True

    def decorate(function: Callable[..., int | None]) -> click.Command:
        made: click.Command = click.command(name, **options)(click.pass_obj(function))
        made.params.append(
            click.Option(
                ["--json"],
                is_flag=True,
                expose_value=False,
                callback=remember,
                help="Print one JSON document.",
            )
        )
        made.params += cluster_options(hidden=name != "worker")
        return made

    return decorate


def print_result(settings: Settings, document: object, text: str) -> None:
    """Print the document with `--json`, and otherwise the text."""
    if settings.as_json:
        print_json(document)
    else:
        print(text)


def show_run(settings: Settings, run: dict[str, Any]) -> int:
    """Print where the run stands, and give the exit code that goes with that."""
    if settings.as_json:
        print_json(run)
    else:
        print(describe(run, settings.program))
    return EXIT_CODES.get(run["status"], 0)


def show_each(
    settings: Settings, runs: Iterable[dict[str, Any]], if_none: str = ""
) -> int:
    """Print a line for each run as it comes. Return 1 if any was refused."""
    shown = []
    for run in runs:
        shown.append(run)
        if "error" in run:
            tell(
                "{run}  Refused ({code}): {message}".format(
                    run=run["run"], **run["error"]
                )
            )
        elif not settings.as_json:
            print(list_entry(run), flush=True)
    if settings.as_json:
        print_json({"runs": shown})
    elif if_none and not shown:
        print(if_none)
    return int(any("error" in run for run in shown))


def report_refusal(settings: Settings, refusal: Refused) -> int:
    if refusal.code == "needs-person" and _has_terminal() and agent_variable():
        why = f"{agent_variable()} is set, as in an agent's shell, so this terminal is not a person's."
        refusal = Refused(refusal.code, f"{refusal.message} {why}")
    document = refusal_json(refusal, settings.run)
    code = 2 if refusal.code == "usage" else 1
    if settings.as_json:
        print_json(document)
        return code
    reason, standing = describe_refusal(document, settings.program)
    tell(reason)
    if standing:
        print(f"\n{standing}")
    return code


def _has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def person() -> str | None:
    """Return the name of the user at the terminal, or None if no person is there."""
    if not _has_terminal() or agent_variable():  # an agent can give a command one
        return None
    # Not loaded for an agent's step.
    from getpass import getuser

    try:
        return getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
