"""The operations about mistakes: where a value came from, whose fault it was, and how often."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from statemark import Refused
from statemark.engine.state import Event
from statemark.model.workflow import Workflow
from statemark.project.modules import load_text

from .hosts import host_for
from .inspecting import open_for_value
from .provenance import accusation, lineage
from .reliability import summarise
from .settings import Settings
from .spending import spending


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
    chosen = logs if name is None else _of_workflow(settings, logs, name)
    figures = summarise(chosen, _workflow_finder(settings))
    return figures | {"spending": spending(chosen.values())}


def _workflow_finder(settings: Settings) -> Callable[[str, Event], Workflow | None]:
    """The version that the run had. A log from Temporal names none, and gets the present one."""
    open_run = lru_cache(maxsize=1)(settings.backend.open)

    @cache
    def present(name: str) -> Workflow | None:
        try:
            linked = host_for(settings.project, settings.folder).loader.link(name)
        except Refused:
            return None
        return load_text(linked["modules"][linked["name"]])

    def workflow_of(run: str, visit: Event) -> Workflow | None:
        if "frame" not in visit:
            return present(visit["workflow"])
        try:
            context = open_run(run).whole
            pin = context.heap.get(visit["frame"][0])["workflow"]
            return context.load(context.module(pin))
        except Refused:  # one run that can't be opened must not cost the report
            return None

    return workflow_of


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
