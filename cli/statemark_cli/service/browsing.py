"""The operations that find workflows and show them."""

from typing import Any

from statemark import Workflow
from statemark.project import modules
from statemark_compiler.checks import worst_lag
from statemark_compiler.loader import ProjectLoader

from ..output.workflows import outline
from .ordinary import reference_for, settle_root
from .settings import Settings


def list_workflows(settings: Settings, tag: str | None) -> dict[str, Any]:
    listing = ProjectLoader(settings.project).listing()
    return {
        "workflows": [each for each in listing if tag is None or tag in each["tags"]]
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
