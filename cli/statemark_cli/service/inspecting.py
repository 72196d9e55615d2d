"""The operations that look into runs. Each gives its command's JSON document."""

from typing import Any

from .backend import HeldRun
from .settings import Settings


def status(settings: Settings, run_id: str) -> dict[str, Any]:
    run = settings.open(run_id)
    if run.is_astray:
        run.whole.require_ticket(int(run_id.partition(".")[2]))
    has_changed = settings.backend.has_source_changed(run)
    return run.to_json() | {"source_changed": has_changed}


def open_runs(settings: Settings) -> dict[str, Any]:
    runs = map(settings.open, settings.backend.open_runs())
    return {"runs": [run.to_json() for run in runs]}


def get(
    settings: Settings, run_id: str, name: str, field: str | None
) -> dict[str, Any]:
    run = open_for_value(settings, run_id)
    return {"run": run.id, "name": name, "value": run.get(name, field)}


def log(settings: Settings, run_id: str) -> dict[str, Any]:
    run = settings.open(run_id)
    return {"run": run.id, "events": run.log()}


def open_for_value(settings: Settings, run_id: str) -> HeldRun:
    """A refusal is then about the value, and does not show the run's step."""
    run, settings.run = settings.open(run_id), None
    if "." in run_id and run.branch is None and run.whole.state.branches:
        # This refuses it, as another branch's value would be a wrong one.
        run.at(run_id)
    return run
