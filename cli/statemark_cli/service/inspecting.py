"""The operations that look into runs. Each gives its command's JSON document."""

from typing import Any

from statemark import Refused

from .backend import HeldRun
from .hosts import host_for
from .settings import Settings


def status(settings: Settings, run_id: str) -> dict[str, Any]:
    run = settings.open(run_id)
    if run.is_astray:
        run.whole.require_ticket(int(run_id.partition(".")[2]))
    has_changed = settings.backend.has_source_changed(run)
    return run.to_json() | {"source_changed": has_changed}


def open_runs(settings: Settings) -> dict[str, Any]:
    documents = []
    for run_id in settings.backend.open_runs():
        try:
            found, run = settings.backend.summary(run_id), settings.open(run_id)
        except Refused as refusal:
            if refusal.code != "unknown-run":  # as when it has ended and been cleaned
                raise
            continue
        more = ("key", "started", "updated", "inputs")
        documents.append(run.to_json() | {name: getattr(found, name) for name in more})
    return {"runs": documents}


def runs(settings: Settings, limit: int, **wanted: Any) -> dict[str, Any]:
    if (wanted["workflow"] or "").lower().endswith(".md"):
        loader = host_for(settings.project, settings.folder).loader
        wanted["workflow"] = loader.link(wanted["workflow"])["name"]
    found = settings.backend.find(limit=limit + 1, **wanted)
    rows = (each._asdict() for each in found[:limit])
    return {
        "runs": [{"run": row.pop("id")} | row for row in rows],
        "has_more": len(found) > limit,
    }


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
    if "." in run_id and run.branch is None and run.whole.is_forked:
        # This refuses it, as another branch's value would be a wrong one.
        run.at(run_id)
    return run
