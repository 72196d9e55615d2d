"""The operations about mistakes: where a value came from, whose fault it was, and how often."""

from typing import Any

from statemark.engine.state import Event

from .hosts import host_for
from .inspecting import open_for_value
from .provenance import accusation, lineage
from .reliability import summarise
from .settings import Settings


def why(settings: Settings, run_id: str, name: str) -> dict[str, Any]:
    settings.backend.require("why")
    run = open_for_value(settings, run_id)
    return {
        "run": run.id,
        "name": name,
        "values": lineage(
            run.context if run.branch else run.whole, run.history(), name
        ),
    }


def blame(settings: Settings, run_id: str, name: str, reason: str) -> dict[str, Any]:
    settings.backend.require("blame")
    run = open_for_value(settings, run_id)
    # With no ticket, a branch is meant only if the run stands at its stop.
    place = run.context if run.branch or run.context.cursor.stop else run.whole
    event = accusation(place, run.history(), name, reason)
    run.remark(event)
    cause = {key: event[key] for key in ("value", "set_by", "lag")}
    return {"run": run.id, **cause, "escaped": event["amends"] is None}


def report(settings: Settings, name: str | None) -> dict[str, Any]:
    logs = settings.backend.logs()
    return summarise(logs if name is None else _of_workflow(settings, logs, name))


def _of_workflow(
    settings: Settings, logs: dict[str, list[Event]], name: str
) -> dict[str, list[Event]]:
    """The runs that started or called the workflow."""

    def runs_of(wanted: str) -> dict[str, list[Event]]:
        return {
            run: log
            for run, log in logs.items()
            if any(
                each["event"] == "called" and each["workflow"] == wanted for each in log
            )
        }

    loader = host_for(settings.project, settings.folder).loader
    # With none, it may be a path or a slip of the pen.
    return runs_of(name) or runs_of(loader.link(name)["name"])
