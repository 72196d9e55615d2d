"""The commands that start, show and move a run. Every step of an agent loads this file."""

import sys

import click
from statemark.engine.render import printable
from statemark.engine.view import brief_of

from ..arguments import VALUES_HELP
from ..output.runs import describe_all, value_as_text
from ..output.terminal import print_json
from ..service import operations
from ..service.lookup import choose_root, inputs_for, parse_values
from ..service.operations import migrate_all, open_ticket, resume_due
from ..service.settings import Settings
from .common import (
    DIAGRAM_OPTION,
    STEPS_OPTION,
    WORKTREE_OPTION,
    command,
    person,
    print_result,
    show_each,
    show_run,
)


@command("start", epilog=VALUES_HELP)
@click.argument("name")
@click.argument("values", nargs=-1, metavar="[NAME=VALUE]...")
@click.option(
    "--under",
    metavar="TICKET",
    help="Run it within this ticket's run. The waiting step comes back afterwards.",
)
@click.option(
    "--key",
    help="Your own name for the run. If the workflow already has a run with this key, show that one instead.",
)
@WORKTREE_OPTION
@STEPS_OPTION
def start(
    settings: Settings,
    name: str,
    values: tuple[str, ...],
    under: str | None,
    key: str | None,
    worktree: bool,
    steps: str | None,
) -> int:
    """Start a run of a workflow, by its name or path.

    The run goes as far as it can by itself, and then prints the step that waits for you.
    The path may be that of any Markdown file in the project, such as a SKILL.md. The
    words after `--` then stand for its $ARGUMENTS.
    """
    if under is None:
        choose_root(settings, name)
    inputs = inputs_for(settings, name, values)
    run = operations.start(settings, name, inputs, under, steps, key, worktree)
    return show_run(settings, run.to_json())


@command("next", epilog=VALUES_HELP, context_settings={"ignore_unknown_options": True})
@click.argument("ticket")
@click.argument("choice")
@click.argument("values", nargs=-1, metavar="[NAME=VALUE]...")
@click.option(
    "--note",
    default="",
    help="A message for the agent or person who gets the next step.",
)
def next_step(
    settings: Settings, ticket: str, choice: str, values: tuple[str, ...], note: str
) -> int:
    """Answer the waiting step with one of its choices.

    Paste the command from the step's text. A ticket is good for one answer; an answer
    that is refused changes nothing.
    """
    opened = open_ticket(settings, ticket)
    given = parse_values(settings, values, opened.enum_words)
    return show_run(
        settings, operations.answer(settings, opened, choice, given, note).to_json()
    )


@command("status")
@click.argument("run", required=False)
@DIAGRAM_OPTION
def status(settings: Settings, run: str | None, form: str) -> None:
    """Show a run's current step again, or list the open runs.

    At a parallel step it lists the branches. To see a branch's step, give its ticket as RUN.
    A diagram shows the path that RUN has taken.
    """
    if form != "text":
        if run is None:
            raise click.UsageError(f"`--format {form}` draws one run. Give its id.")
        _draw(settings, run, form)
    elif run is not None:
        show_run(settings, operations.status(settings, run))
    else:
        document = operations.open_runs(settings)
        print_result(settings, document, describe_all(document["runs"]))


def _draw(settings: Settings, run_id: str, form: str) -> None:
    settings.backend.require(f"status --format {form}")
    from ..service.diagrams import run_diagram  # it loads the compiler

    document = run_diagram(settings.open(run_id), form)
    print_result(settings, document, document["diagram"].rstrip("\n"))


@command("resume")
@click.argument("run", required=False)
@click.option(
    "--wait",
    is_flag=True,
    help="If the run sleeps or needs a person, wait for that too.",
)
@click.option(
    "--due",
    is_flag=True,
    help="In place of RUN: every run that can move by itself. For cron.",
)
def resume(settings: Settings, run: str | None, wait: bool, due: bool) -> int:
    """Go on with a run that is interrupted, parked or asleep.

    If the run's script is still going, this waits for it and takes its result. With a
    branch's ticket as RUN, --wait waits for that branch alone.

    --due moves each run that was interrupted, or whose sleep, deadline or script has ended,
    and tries a failed `notify` again. It prints a line for each run, and exits 1 if one
    could not be moved.
    """
    if due == (run is not None):
        raise click.UsageError("Give either a RUN or --due.")
    if run is not None:
        return show_run(settings, operations.resume(settings, run, wait).to_json())
    if wait:
        raise click.UsageError("--wait takes one RUN, and does not go with --due.")
    return show_each(settings, resume_due(settings))


@command("park")
@click.argument("run")
@click.option("--reason", default="", help="Why, for whoever finds it in `status`.")
def park(settings: Settings, run: str, reason: str) -> None:
    """Set a run aside until it is resumed."""
    show_run(settings, settings.open(run).park(reason=reason).to_json())


@command("abort")
@click.argument("run")
@click.option("--no-undo", is_flag=True, help="Undo nothing, and list what is left.")
def abort(settings: Settings, run: str, no_undo: bool) -> int:
    """End a run, stop its script, and run its steps' undo scripts.

    Undoing what a person approved needs a terminal. If an undo fails, the run stops for a
    person, and this exits 3.
    """
    aborted = settings.open(run).abort(by=person(), undo=not no_undo).to_json()
    code = show_run(settings, aborted)
    return code if aborted["status"] == "needs_person" else 0


@command("rewind")
@click.argument("run")
@click.argument("step")
def rewind(settings: Settings, run: str, step: str) -> int:
    """Take a run back to an earlier step.

    It gets the values that it had at that step's latest visit, and must pass the later checks
    again. No file is changed back. Only a person at a terminal can rewind a run that needs a
    person, or go back past an irreversible step, a person's answer or an event. STEP may be
    WORKFLOW:STEP.
    """
    return show_run(
        settings, operations.rewind(settings, run, step, person()).to_json()
    )


@command("migrate")
@click.argument("run", required=False)
@click.argument("values", nargs=-1, metavar="[NAME=VALUE]...")
@click.option(
    "--all",
    "is_all",
    is_flag=True,
    help="In place of RUN: every open run whose workflow has changed.",
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="Say whether each run would move, and why not. It changes nothing.",
)
def migrate(
    settings: Settings,
    run: str | None,
    values: tuple[str, ...],
    is_all: bool,
    dry_run: bool,
) -> int:
    """Move a run onto the current version of its workflows.

    A run keeps the version that it started with until you migrate it. If `diff` would
    call the change risky, only a person at a terminal can do so. A person can also give
    new inputs, and replace values whose type has changed.

    --all prints a line for each run, and exits 1 if one could not be moved.
    """
    if is_all == (run is not None):
        raise click.UsageError("Give either a RUN or --all.")
    settings.backend.require("migrate")
    given = parse_values(settings, values)
    if dry_run:
        tried = operations.try_migrating(settings, run, given, person())
        return show_each(settings, tried, "No run is open.")
    if run is None:
        moved_runs = migrate_all(settings, person())
        return show_each(
            settings, moved_runs, "No open run has a workflow that has changed."
        )
    moved = settings.open(run).migrate(given, by=person())
    # The brief may have changed too.
    brief = brief_of(moved.context, first_showing=False)
    return show_run(settings, moved.to_json() | {"brief": brief})


@command("send", epilog=VALUES_HELP)
@click.argument("words", nargs=-1, metavar="[RUN] EVENT [NAME=VALUE]...")
@click.option(
    "--id",
    "event_id",
    help="The event's own id. If the run has seen it, nothing changes.",
)
@click.option("--key", help="With --workflow, in place of RUN: the run's key.")
@click.option("--workflow", metavar="NAME", help="The workflow of the run with --key.")
def send(
    settings: Settings,
    words: tuple[str, ...],
    event_id: str | None,
    key: str | None,
    workflow: str | None,
) -> int:
    """Give a run an event that one of its steps waits for.

    An event that comes early is kept until that step takes it.
    """
    if (key is None) != (workflow is None):
        raise click.UsageError("Give --key and --workflow together.")
    if len(words) < (2 if key is None else 1):
        raise click.UsageError("Give a RUN and an EVENT, as in `send r7 paid`.")
    if key is not None and workflow is not None:
        words = (operations.run_with_key(settings, workflow, key), *words)
    run = settings.open(words[0])
    values = parse_values(settings, words[2:])
    shown = run.send(words[1], values, event_id=event_id).to_json()
    code = show_run(settings, shown)
    return 0 if shown["status"] == "interrupted" else code  # the event is kept


@command("get")
@click.argument("run")
@click.argument("name")
@click.option("--field", metavar="FIELD", help="Print one field of a JSON record.")
def get(settings: Settings, run: str, name: str, field: str | None) -> None:
    """Print one of a run's values in full.

    For a value of the type `ref`, this fetches and prints the record that it names.
    """
    document = operations.get(settings, run, name, field)
    if settings.as_json:
        print_json(document)
        return
    text = value_as_text(document["value"])
    print(
        printable(text) if sys.stdout.isatty() else text,
        end="" if text.endswith("\n") else "\n",
    )
