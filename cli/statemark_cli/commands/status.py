"""`statemark status`."""

import click

from ..output.listing import describe_all
from ..output.terminal import print_json
from ..service import inspecting
from ..service.settings import Settings
from .common import command, show_run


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
    """Show a run's present step again, or list the open runs.

    For a run that has forked it lists the branches. Give a branch's ticket as RUN for its step.
    """
    if form != "text":
        if run is None:
            raise click.UsageError(f"`--format {form}` draws one run. Give its id.")
        _draw(settings, run, form)
    elif run is not None:
        show_run(settings, inspecting.status(settings, run))
    elif settings.as_json:
        print_json(inspecting.open_runs(settings))
    else:
        print(describe_all(inspecting.open_runs(settings)["runs"]))


def _draw(settings: Settings, run_id: str, form: str) -> None:
    settings.backend.require(f"status --format {form}")
    from ..output.diagrams import print_diagram
    from ..service.route import path_taken, standings_of

    run = settings.open(run_id)
    taken = path_taken(run)
    document = run.to_json() | {"path": taken}
    workflow, branches = run.whole.workflow, standings_of(run)
    print_diagram(document, workflow, form, taken, branches, as_json=settings.as_json)
