"""The operations that find workflows and show them."""

from typing import Any

from statemark import Refused, Store, Workflow
from statemark.engine.effects import Listed
from statemark.project import modules
from statemark.project.root import Project
from statemark_compiler.checks import worst_lag
from statemark_compiler.loader import ProjectLoader

from ..output.workflows import outline
from .ordinary import reference_for, settle_root
from .settings import Settings


def list_workflows(settings: Settings, tag: str | None) -> dict[str, Any]:
    listing = ProjectLoader(settings.project).listing()
    listing = [each for each in listing if tag is None or tag in each["tags"]]
    spent = _of_ended_runs(settings.project, listing)
    return {"workflows": [each for each in listing if each["file"] not in spent]}


def _of_ended_runs(project: Project, listing: list[Listed]) -> set[str]:
    """The files under `state_dir` that lie in such a run's folder, or that only such runs called."""
    own = [each for each in listing if each["file"].startswith(f"{project.state_dir}/")]
    if not own:
        return set()
    try:
        with Store(project.root / project.state_dir) as store:
            from statemark.store.spent import only_called_by_ended_runs

            ended = {row.id for row in store.runs()}
            ended -= {row.id for row in store.runs(only_open=True)}
            called = only_called_by_ended_runs(
                store.database, [each["name"] for each in own]
            )
    except Refused:  # listing workflows needs no store
        return set()
    folders = tuple(f"{project.state_dir}/runs/{run}-" for run in ended)
    return {
        each["file"]
        for each in own
        if each["name"] in called or each["file"].startswith(folders)
    }


def show_workflow(
    settings: Settings, name: str, steps: str | None = None
) -> tuple[Workflow, dict[str, Any]]:
    settle_root(settings, name)
    reference = reference_for(settings, name, steps)
    linked = ProjectLoader(settings.project, settings.folder).link(reference)
    program = {
        name: modules.load_text(text) for name, text in linked["modules"].items()
    }
    workflow = program[linked["name"]]
    document = outline(workflow) | {
        "file": linked["file"],
        "worst_lags": worst_lag.worst_lags(workflow, program),
    }
    return workflow, document
