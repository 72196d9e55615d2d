"""The commands that start and move runs."""

import time
from typing import Any

import click
from statemark import Run
from statemark.engine import core
from statemark.model.headers import header_of
from statemark.project.loading import is_from_present_sources
from statemark.run import AnyRun
from statemark.store.driver import StoredDriver

from .arguments import VALUES_HELP, parse_values
from .common import Settings, claim, claiming, command, person, print_json, step_id
from .display import heading, show_run


def start_run(
    settings: Settings, name: str, inputs: dict[str, Any], under: str | None = None
) -> AnyRun:
    if under is not None:
        run, ticket = settings.open_ticket(under)
        with claiming(settings, run):
            run.driver.act(core.begin_under, ticket, name, inputs)
        return run
    if settings.is_on_cluster:
        settings.run = settings.cluster.start(name, inputs)
        return settings.run
    settings.run = Run(
        StoredDriver.start(settings.host(), settings.store.database, name, inputs)
    )
    claim(settings, settings.run)
    settings.run.driver.act(core.advance)
    return settings.run


def enum_words(run: AnyRun) -> list[str]:
    return [
        word
        for declared in run.driver.context.step.outputs.values()
        for word in declared.values
    ]


@command("start", epilog=VALUES_HELP)
@click.argument("name")
@click.argument("values", nargs=-1, metavar="[NAME=VALUE]...")
@click.option(
    "--under",
    metavar="TICKET",
    help="Run it on top of a waiting step, which is shown again when it ends.",
)
def start(
    settings: Settings, name: str, values: tuple[str, ...], under: str | None
) -> int:
    """Start a run of a workflow, by its name or path.

    The run goes as far as it can by itself, and then prints the step that waits for you.
    """
    # No command with placeholders is printed for inputs, so any word is meant.
    inputs = parse_values(values, [each.partition("=")[2] for each in values])
    return show_run(settings, start_run(settings, name, inputs, under))


@command("next", epilog=VALUES_HELP, context_settings={"ignore_unknown_options": True})
@click.argument("ticket")
@click.argument("target")
@click.argument("values", nargs=-1, metavar="[NAME=VALUE]...")
def next_step(
    settings: Settings, ticket: str, target: str, values: tuple[str, ...]
) -> int:
    """Answer the waiting step with one of its choices.

    Paste the command from the step's text. A ticket is good for one answer; an answer
    that is refused changes nothing.
    """
    run, number = settings.open_ticket(ticket)
    target = target.rpartition(":")[2]  # Donna writes @/file:step
    target = step_id(target, run.driver.context.step.targets())
    given = parse_values(values, enum_words(run))
    with claiming(settings, run):
        run.driver.act(core.answer, number, target, given)
    return show_run(settings, run)


@command("status")
@click.argument("run", required=False)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "mermaid", "dot", "svg"]),
    default="text",
    help="Print text (the default) or a diagram of the path that RUN has taken.",
)
def status(settings: Settings, run: str | None, form: str) -> None:
    """Show a run's present step again, or list the open runs."""
    if form != "text":
        if run is None:
            raise click.UsageError(f"`--format {form}` draws one run. Give its id.")
        settings.require_local(f"status --format {form}")
        from .pictures import print_run_diagram

        print_run_diagram(settings, settings.open(run), form)
        return
    if run is not None:
        opened = settings.open(run)
        show_run(
            settings,
            opened,
            source_changed=not settings.is_on_cluster and has_source_changed(opened),
        )
        return
    runs = [settings.open(each).to_json() for each in settings.open_runs()]
    if settings.as_json:
        print_json({"runs": runs})
    else:
        print(
            "\n".join(f"{each['run']}  {heading(each)}" for each in runs)
            or "No run is open."
        )


def has_source_changed(run: AnyRun) -> bool:
    """Whether a workflow that the run keeps has sources that now say something else."""

    context, root = run.driver.context, run.driver.host.project.root
    *_, bottom = context.frames()
    pins = (context.call["workflow"], context.heap.get(bottom["call"])["workflow"])
    keys = {key for pin in pins for key in context.heap.get(pin["program"]).values()}
    headers = filter(None, (header_of(context.heap.text(key)) for key in keys))
    return context.is_open and any(
        (root / header.sources[0]).exists()
        and not is_from_present_sources(header, root)
        for header in headers
    )


@command("resume")
@click.argument("run")
@click.option(
    "--wait", is_flag=True, help="If the run needs a person, wait for their answer too."
)
def resume(settings: Settings, run: str, wait: bool) -> int:
    """Go on after an interruption or a park.

    If the run's script is still going, this waits for it and takes its result.
    """
    opened = settings.open(run)
    with claiming(settings, opened):
        opened.resume()
    if wait and opened.status == "needs_person":
        while opened.refresh().status == "needs_person":
            time.sleep(0.2)
        if opened.status != "parked":
            opened.resume()
    return show_run(settings, opened)


@command("park")
@click.argument("run")
def park(settings: Settings, run: str) -> None:
    """Set a run aside until it is resumed."""
    show_run(settings, settings.open(run).park())


@command("abort")
@click.argument("run")
def abort(settings: Settings, run: str) -> None:
    """End a run, and its script if one is running."""
    show_run(settings, settings.open(run).abort())


@command("migrate")
@click.argument("run")
def migrate(settings: Settings, run: str) -> int:
    """Move a run onto the present version of its workflows.

    A run keeps the version that it started with until this is asked. A change to a gate,
    an approval or an irreversible step takes a person at a terminal.
    """
    settings.require_local("migrate")
    return show_run(settings, settings.open(run).migrate(by=person()))


@command("rewind")
@click.argument("run")
@click.argument("step")
def rewind(settings: Settings, run: str, step: str) -> int:
    """Go back to the latest visit of a step, with the values of that time.

    Gates passed since must pass again. Going back past an irreversible step or a person's
    answer, or out of a stop, takes a person at a terminal. STEP may be WORKFLOW:STEP.
    """
    settings.require_local("rewind")
    opened = settings.open(run)
    visited = {
        name
        for event in opened.driver.history()
        if event["event"] == "visit"
        for name in (event["step"], f"{event['workflow']}:{event['step']}")
    }
    return show_run(settings, opened.rewind(step_id(step, visited), by=person()))
