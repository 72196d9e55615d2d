"""`check` and `compile`, which both report diagnostics."""

import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click
from statemark import Refused
from statemark.errors import count
from statemark.project.root import Vendoring
from statemark_compiler.build.folder import Outcome, build

from ..output.diagnostics import (
    annotation,
    as_annotations,
    check_summary,
    describe_diagnostics,
    repository_path,
    tally,
)
from ..output.terminal import print_json, visible
from ..service.settings import Settings, as_refusal
from ..service.workflows import (
    diagnose,
    root_of_diagnostics,
    untracked_files,
)
from .common import STEPS_OPTION, command, report_refusal

_FORMAT_OPTION = click.option(
    "--format",
    "style",
    type=click.Choice(["text", "json", "github"]),
    default="text",
    help="`github` prints annotations.",
)


@command("check")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--strict", is_flag=True, help="Exit 1 for warnings too.")
@_FORMAT_OPTION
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
    return _report_check(settings, found, checked, strict, style)


@command("validate", hidden=True)
@click.argument("names", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Check every workflow.")
def validate(settings: Settings, names: tuple[str, ...], everything: bool) -> int:
    """Donna's name for `check`. Its "all" takes in the workflows in the session's folder."""
    names = () if everything else names
    return _report_check(settings, *diagnose(settings, names, with_session=not names))


def _report_check(
    settings: Settings,
    diagnostics: list[dict[str, Any]],
    checked: int,
    strict: bool = False,
    style: str = "text",
) -> int:
    if _print_diagnostics(settings, style, diagnostics):
        print(check_summary(diagnostics, checked))
    return _fails(diagnostics, strict)


def _print_diagnostics(
    settings: Settings, style: str, diagnostics: list[dict[str, Any]], **more: Any
) -> bool:
    """Print diagnostics in the chosen format. Return whether text may follow them."""
    if settings.as_json:
        print_json({"diagnostics": diagnostics, **more})
    elif diagnostics and style == "github":
        print(as_annotations(diagnostics, root_of_diagnostics(settings)))
    elif diagnostics:
        click.echo(
            describe_diagnostics(diagnostics, root_of_diagnostics(settings)) + "\n"
        )
    return not settings.as_json


def _fails(diagnostics: list[dict[str, Any]], strict: bool = False) -> bool:
    return any(strict or each["severity"] == "error" for each in diagnostics)


_POLL_SECONDS = 0.3


@command("compile")
@click.option(
    "--check",
    "check_only",
    is_flag=True,
    help="Write nothing, and exit 1 if anything would change.",
)
@click.option(
    "--tracked",
    is_flag=True,
    help="Exit 1 if git neither tracks nor ignores a generated file.",
)
@click.option(
    "--vendor-runtime",
    is_flag=True,
    help="Copy the runtime beside the modules, so that they need nothing installed.",
)
@click.option(
    "--vendor-runtime-minimal",
    is_flag=True,
    help="Copy only what these workflows need to run in memory.",
)
@click.option(
    "--watch", is_flag=True, help="Compile again after each change, until Ctrl-C."
)
@_FORMAT_OPTION
def compile_all(
    settings: Settings,
    check_only: bool,
    tracked: bool,
    vendor_runtime: bool,
    vendor_runtime_minimal: bool,
    watch: bool,
    style: str,
) -> int:
    """Write a module and a diagram for each workflow.

    They go into the output folder, `generated` by default. If any workflow has an error,
    nothing there changes.
    """
    settings.as_json |= style == "json"
    if vendor_runtime and vendor_runtime_minimal:
        raise click.UsageError("Give --vendor-runtime or its minimal form, not both.")
    vendor: Vendoring = "minimal" if vendor_runtime_minimal else vendor_runtime
    if not watch:
        outcome = _build(settings, check_only, vendor)
        return _report(settings, outcome, check_only, style, tracked)
    if check_only or tracked:
        given = "--check" if check_only else "--tracked"
        raise click.UsageError(f"Give {given} or --watch, not both.")
    with suppress(KeyboardInterrupt):
        _watch(settings, vendor, style)
    return 0


def _watch(given: Settings, vendor: Vendoring, style: str) -> None:
    """Build again and again, which is quick while no source has changed."""
    last: object = None
    while True:
        settings = Settings(given.config)  # the settings file may have changed too
        settings.as_json = given.as_json
        started, rest = time.monotonic(), 0.0
        try:
            outcome = _build(settings, False, vendor)
        except (Refused, OSError) as error:
            if str(error) != last:
                report_refusal(settings, as_refusal(error))
            last = str(error)
        else:
            if outcome.drift or outcome.diagnostics != last:
                _report(settings, outcome, False, style)
            last = outcome.diagnostics
            # A failed build is not remembered, so repeating it could keep a core busy.
            rest = 0 if outcome.drift else min(4 * (time.monotonic() - started), 3)
        sys.stdout.flush()
        time.sleep(max(rest, _POLL_SECONDS))


def _build(settings: Settings, check_only: bool, vendor: Vendoring) -> Outcome:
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


def _report(
    settings: Settings,
    outcome: Outcome,
    check_only: bool,
    style: str,
    tracked: bool = False,
) -> int:
    files = [{"file": file, "was": state} for file, state in outcome.drift.items()]
    is_wrong = _fails(outcome.diagnostics) or (check_only and bool(files))
    # Until the folder is right, some of its files may be ones that should go.
    untracked = untracked_files(settings.project) if tracked and not is_wrong else []
    more = {"untracked": untracked} if tracked else {}
    if _print_diagnostics(settings, style, outcome.diagnostics, changed=files, **more):
        _print_outcome(settings, outcome, check_only, style)
        if untracked:
            _print_untracked(settings, untracked, style)
    return is_wrong or bool(untracked)


def _print_untracked(settings: Settings, files: list[str], style: str) -> None:
    root = settings.project.root
    for file in files if style == "github" else ():
        path = repository_path(root, file)
        message = f"{path} is not tracked by git."
        print(annotation("error", message, file=path, title="untracked"))
    paths = [os.path.relpath(root / file) for file in files]
    dashes = ["--"] * any(path.startswith("-") for path in paths)
    print(f"A commit would leave out {count(len(files), 'untracked file')}. Run:")
    print(visible(f"  {shlex.join(['git', 'add', *dashes, *paths])}"))
    print("To keep a file out of the repository, list it in .gitignore.")


def _print_outcome(
    settings: Settings, outcome: Outcome, check_only: bool, style: str
) -> None:
    workflows = count(outcome.workflows, "workflow")
    if _fails(outcome.diagnostics):
        print(f"Nothing was written: {tally(outcome.diagnostics)}.")
    elif not outcome.drift:
        print(f"Up to date: {workflows}.")
    elif not check_only:
        print(
            f"Compiled {workflows} into {settings.project.output_dir}/: {count(len(outcome.drift), 'file')} changed."
        )
    else:
        for file, state in outcome.drift.items():
            path = repository_path(settings.project.root, file)
            message = f"{path} is {state}. Run `statemark compile`."
            print(
                annotation("error", message, file=path, title="drift")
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
