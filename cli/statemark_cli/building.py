"""The commands that check and compile."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click
from statemark import Refused
from statemark.errors import count
from statemark_compiler.build.folder import Outcome, build
from statemark_compiler.workspace import Workspace

from . import findings
from .common import Settings, command, print_json, report_refusal

_SECONDS_BETWEEN_LOOKS = 0.3
_FORMAT = click.option(
    "--format",
    "style",
    type=click.Choice(["text", "json", "github"]),
    default="text",
    help="`github` prints annotations.",
)


def diagnose(
    settings: Settings, names: tuple[str, ...], with_session: bool = False
) -> tuple[list[dict[str, Any]], int]:
    """The diagnostics of the named workflows, or of all; and how many were looked at."""
    try:
        workspace = Workspace(settings.project)
        entries = (
            list(dict.fromkeys(workspace.find(name, settings.folder) for name in names))
            or workspace.entries()
        )
        if with_session and (folder := settings.project.session_dir):
            entries += [
                each
                for each in workspace.entries(scratch=True)
                if each.file.startswith(f"{folder}/")
            ]
    except Refused as refusal:
        if not refusal.diagnostics:
            raise
        return refusal.diagnostics, 0
    return [each.to_json() for each in workspace.diagnostics(entries)], len(entries)


def _print(
    settings: Settings, style: str, diagnostics: list[dict[str, Any]], **more: Any
) -> bool:
    """Says whether there is room for words after it."""
    if settings.as_json:
        print_json({"diagnostics": diagnostics, **more})
    elif diagnostics and style == "github":
        print(findings.as_annotations(diagnostics, _root(settings)))
    elif diagnostics:
        click.echo(findings.as_text(diagnostics, _root(settings)) + "\n")
    return not settings.as_json


def _root(settings: Settings) -> Path:
    try:
        return settings.project.root
    except Refused as refusal:  # the settings themselves are at fault
        folders = (
            [settings.config.absolute().parent]
            if settings.config
            else [Path.cwd(), *Path.cwd().parents]
        )
        return next(
            (
                each
                for each in folders
                if (each / refusal.diagnostics[0]["file"]).exists()
            ),
            folders[0],
        )


def _fails(diagnostics: list[dict[str, Any]], strict: bool = False) -> bool:
    return any(strict or each["severity"] == "error" for each in diagnostics)


@command("check")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--strict", is_flag=True, help="Exit 1 for warnings too.")
@_FORMAT
def check(settings: Settings, names: tuple[str, ...], strict: bool, style: str) -> int:
    """Report the mistakes in some workflows, or in all.

    Nothing is written, and none of their code is run.
    """
    settings.as_json |= style == "json"
    return report_check(settings, *diagnose(settings, names), strict, style)


def report_check(
    settings: Settings,
    diagnostics: list[dict[str, Any]],
    checked: int,
    strict: bool = False,
    style: str = "text",
) -> int:
    if _print(settings, style, diagnostics):
        print(f"Checked {count(checked, 'workflow')}: {findings.tally(diagnostics)}.")
    return _fails(diagnostics, strict)


@command("compile")
@click.option(
    "--check",
    "check_only",
    is_flag=True,
    help="Write nothing, and exit 1 if anything would change.",
)
@click.option(
    "--vendor-runtime",
    is_flag=True,
    help="Copy the runtime beside the modules, so that they need nothing installed.",
)
@click.option(
    "--watch", is_flag=True, help="Compile again after each change, until Ctrl-C."
)
@_FORMAT
def compile_all(
    settings: Settings, check_only: bool, vendor_runtime: bool, watch: bool, style: str
) -> int:
    """Write a module and a diagram for each workflow.

    They go into the output folder, `generated` by default. If any workflow has an error,
    nothing there changes.
    """
    settings.as_json |= style == "json"
    if not watch:
        outcome = _build(settings, check_only, vendor_runtime)
        return _report(settings, outcome, check_only, style)
    if check_only:
        raise click.UsageError("Give --check or --watch, not both.")
    with suppress(KeyboardInterrupt):
        _watch(settings, vendor_runtime, style)
    return 0


def _watch(given: Settings, vendor: bool, style: str) -> None:
    """`build` knows what it reads, and is quick when none of that has changed."""
    last: object = None
    while True:
        settings = Settings()  # the settings file may have changed too
        settings.config, settings.as_json = given.config, given.as_json
        started, rest = time.monotonic(), 0.0
        try:
            outcome = _build(settings, False, vendor)
        except (Refused, OSError) as error:
            if str(error) != last:
                report_refusal(
                    settings,
                    (
                        error
                        if isinstance(error, Refused)
                        else Refused("system", f"{error}.")
                    ),
                )
            last = str(error)
        else:
            if outcome.drift or outcome.diagnostics != last:
                _report(settings, outcome, False, style)
            last = outcome.diagnostics
            # A failed build is not remembered, so repeating it could keep a core busy.
            rest = 0 if outcome.drift else min(4 * (time.monotonic() - started), 3)
        sys.stdout.flush()
        time.sleep(max(rest, _SECONDS_BETWEEN_LOOKS))


def _build(settings: Settings, check_only: bool, vendor: bool) -> Outcome:
    try:
        with _progress() as progress:
            return build(
                settings.project,
                vendor=vendor,
                check_only=check_only,
                progress=progress,
            )
    except Refused as refusal:
        if not refusal.diagnostics:
            raise
        return Outcome(refusal.diagnostics, {})


def _report(settings: Settings, outcome: Outcome, check_only: bool, style: str) -> int:
    files = [{"file": file, "was": state} for file, state in outcome.drift.items()]
    if _print(settings, style, outcome.diagnostics, changed=files):
        _print_outcome(settings, outcome, check_only, style)
    return _fails(outcome.diagnostics) or (check_only and bool(files))


def _print_outcome(
    settings: Settings, outcome: Outcome, check_only: bool, style: str
) -> None:
    workflows = count(outcome.workflows, "workflow")
    if _fails(outcome.diagnostics):
        print(f"Nothing was written: {findings.tally(outcome.diagnostics)}.")
    elif not outcome.drift:
        print(f"Up to date: {workflows}.")
    elif not check_only:
        print(
            f"Compiled {workflows} into {settings.project.output_dir}/: {count(len(outcome.drift), 'file')} changed."
        )
    else:
        for file, state in outcome.drift.items():
            path = findings.repository_path(settings.project.root, file)
            message = f"This file is {state}. Run `statemark compile`."
            print(
                findings.annotation("error", message, file=path, title="drift")
                if style == "github"
                else f"{state}: {file}"
            )
        print("Run `statemark compile`, and commit what it writes.")


@contextmanager
def _progress() -> Iterator[Callable[[int, int, str], None] | None]:
    def show(done: int, total: int, file: str) -> None:
        print(
            f"\r\x1b[K[{done + 1}/{total}] {file[-60:]}",
            end="",
            file=sys.stderr,
            flush=True,
        )

    if not sys.stderr.isatty():
        yield None
        return
    try:
        yield show
    finally:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
