"""The commands that look back on runs, or delete them: `runs`, `log`, `why`, `blame`, `report` and `clean`."""

from datetime import timedelta
from typing import Any

import click
from statemark.engine.render import printable
from statemark.errors import count
from statemark.model.workflow import STATUSES

from ..arguments import duration, duration_with_unit
from ..output.reports import describe_attempt, print_lineage, print_log, print_report
from ..output.runs import print_runs
from ..output.terminal import print_json, tell
from ..service import operations, provenance, report
from ..service.settings import Settings
from ..service.transcripts import transcripts
from .common import command, print_result


@command("runs")
@click.option(
    "--status", type=click.Choice(STATUSES), help="Only runs with this status."
)
@click.option("--workflow", metavar="NAME", help="Only runs of this workflow.")
@click.option("--step", metavar="ID", help="Only runs that stand at this step.")
@click.option("--key", help="Only runs with this key.")
@click.option(
    "--since",
    type=duration,
    help="Only runs that have changed in this long, such as 2d.",
)
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    default=50,
    help="At most this many; by default 50.",
)
def runs(settings: Settings, **wanted: Any) -> None:
    """List runs, ended ones too, newest first."""
    document = operations.runs(settings, **wanted)
    if settings.as_json:
        print_json(document)
    elif not document["runs"]:
        print("No run was found.")
    else:
        print_runs(document["runs"])
        if document["has_more"]:
            tell(f"There are more than these {wanted['limit']}. `--limit` shows them.")


@command("log")
@click.argument("run")
@click.option(
    "--transcript",
    "step",
    metavar="STEP",
    help="Print what `drive`'s agents were told at this step, and what they said and did.",
)
def log(settings: Settings, run: str, step: str | None) -> None:
    """Show what has happened in a run."""
    if step is None:
        document = operations.log(settings, run)
    else:
        held, settings.run = settings.open(run), None  # a refusal shows no step
        document = transcripts(held, step)
    if settings.as_json:
        print_json(document)
    elif step is None:
        print_log(document["events"])
    else:
        print(printable("\n\n".join(map(describe_attempt, document["attempts"]))))


@command("why")
@click.argument("run")
@click.argument("name")
def why(settings: Settings, run: str, name: str) -> None:
    """Show where a value came from, back to the inputs."""
    document = provenance.why(settings, run, name)
    if settings.as_json:
        print_json(document)
    else:
        print_lineage(document["values"])


@command("blame")
@click.argument("run")
@click.argument("name")
@click.option("--reason", required=True, metavar="TEXT", help="What is wrong with it.")
def blame(settings: Settings, run: str, name: str, reason: str) -> None:
    """Record that a value was wrong, for `report`.

    NAME is the value. If it explains why a gate said no, it is recorded as the cause. Otherwise
    it counts as a mistake that no check caught. The run itself does not move.
    """
    document = provenance.record_blame(settings, run, name, reason)
    setter, lag = document["set_by"], document["lag"]
    origin = f"set by `{setter}`, lag {lag}" if setter else "an input"
    verdict = (
        "a mistake that escaped"
        if document["escaped"]
        else "the cause of the rejection"
    )
    print_result(settings, document, f"Recorded `{name}` ({origin}) as {verdict}.")


@command("report")
@click.argument("name", required=False)
def show_report(settings: Settings, name: str | None) -> None:
    """Show each step's mistakes, time and cost over all runs.

    NAME limits it to one workflow. A mistake's lag is the number of steps until it was caught.
    A step was not right first time if a failure, a choice, a retry or a rewind sent its work back.
    """
    document = report.report(settings, name)
    if settings.as_json:
        print_json(document)
    else:
        print_report(document)


_MAX_NAMED = 50


@command("clean")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option(
    "--older-than",
    type=duration_with_unit,
    metavar="DURATION",
    help="In place of RUN: every run that ended at least this long ago, such as 14d.",
)
@click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing.")
@click.option(
    "--force",
    is_flag=True,
    help="Also delete a run whose folder holds git work that is saved nowhere else.",
)
def clean(
    settings: Settings,
    runs: tuple[str, ...],
    older_than: timedelta | None,
    dry_run: bool,
    force: bool,
) -> int:
    """Delete ended runs for good, with their values and folders.

    An open run is never touched, and no id is used again.
    """
    if bool(runs) == (older_than is not None):
        raise click.UsageError("Give either runs or --older-than.")
    store = settings.backend.store_to_clean()
    kept: list[str] = []
    if older_than is None:
        gone = store.delete(*runs, dry_run=dry_run, force=force)
    else:
        old = store.prune(older_than=older_than, dry_run=True, force=True)
        gone = store.prune(older_than=older_than, dry_run=dry_run, force=force)
        # Asked before and after, as another command may clean or reopen one meanwhile.
        left = set(store.prune(older_than=older_than, dry_run=True, force=True))
        left.difference_update(gone)
        kept = [run for run in old if run in left]
    if settings.as_json:
        print_json({"runs": gone, "kept": kept, "dry_run": dry_run})
    elif gone:
        names = ", ".join(gone[:_MAX_NAMED]) + ", …" * (len(gone) > _MAX_NAMED)
        print(
            f"{'Would delete' if dry_run else 'Deleted'} {count(len(gone), 'run')}: {names}"
        )
    elif not kept:
        print("No run ended that long ago.")
    for run in () if settings.as_json else kept:
        tell(
            f"Kept {run}: its folder holds git work that is saved nowhere else."
            f" `{settings.program} clean {run} --dry-run` says where, and --force deletes it."
        )
    return int(bool(kept))
