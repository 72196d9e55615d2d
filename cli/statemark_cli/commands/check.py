"""`statemark check`."""

from typing import Any

import click

from ..output import findings
from ..output.terminal import print_json, visible
from ..service.checking import diagnose, root_of_diagnostics
from ..service.settings import Settings
from .common import STEPS_OPTION, command

FORMAT_OPTION = click.option(
    "--format",
    "style",
    type=click.Choice(["text", "json", "github"]),
    default="text",
    help="`github` prints annotations.",
)


@command("check")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--strict", is_flag=True, help="Exit 1 for warnings too.")
@FORMAT_OPTION
@STEPS_OPTION
def check(
    settings: Settings,
    names: tuple[str, ...],
    strict: bool,
    style: str,
    steps: str | None,
) -> int:
    """Report the mistakes in some workflows, or in all.

    Nothing is written, and none of their code is run.
    """
    settings.as_json |= style == "json"
    if not settings.as_json:
        settings.note = lambda note: print(visible(note), end="\n\n")
    found, checked = diagnose(settings, names, steps=steps)
    return report_check(settings, found, checked, strict, style)


def report_check(
    settings: Settings,
    diagnostics: list[dict[str, Any]],
    checked: int,
    strict: bool = False,
    style: str = "text",
) -> int:
    if print_diagnostics(settings, style, diagnostics):
        print(findings.summary(diagnostics, checked))
    return fails(diagnostics, strict)


def print_diagnostics(
    settings: Settings, style: str, diagnostics: list[dict[str, Any]], **more: Any
) -> bool:
    """Says whether there is room for words after it."""
    if settings.as_json:
        print_json({"diagnostics": diagnostics, **more})
    elif diagnostics and style == "github":
        print(findings.as_annotations(diagnostics, root_of_diagnostics(settings)))
    elif diagnostics:
        click.echo(findings.as_text(diagnostics, root_of_diagnostics(settings)) + "\n")
    return not settings.as_json


def fails(diagnostics: list[dict[str, Any]], strict: bool = False) -> bool:
    return any(strict or each["severity"] == "error" for each in diagnostics)
