"""The operations that start and move runs."""

import time
from collections.abc import Mapping
from typing import Any

from statemark.engine import core
from statemark.engine.under import begin_under

from .backend import HeldRun
from .naming import Ticket, open_ticket, step_id
from .ordinary import reference_for
from .ownership import claim, claiming
from .settings import Settings


def start(
    settings: Settings,
    name: str,
    inputs: dict[str, Any],
    under: str | None = None,
    steps: str | None = None,
) -> HeldRun:
    name = reference_for(settings, name, steps)
    if under is not None:
        run, number = open_ticket(settings, under)
        with claiming(settings, run):
            run.act(begin_under, number, name, inputs)
        return run
    run = settings.run = settings.backend.create(name, inputs)
    claim(settings, run)
    settings.backend.launch(run)
    return run


def answer(
    settings: Settings, ticket: Ticket, target: str, values: Mapping[str, Any]
) -> HeldRun:
    run = ticket.run
    target = target.rpartition(":")[2]  # Donna writes @/file:step
    target = step_id(target, [*run.context.step.choices, *run.context.step.targets()])
    with claiming(settings, run):
        run.act(core.answer, ticket.number, target, values)
    return run


def resume(settings: Settings, run_id: str, wait: bool = False) -> HeldRun:
    """With `wait`, a person's answer is waited for too."""
    run = settings.open(run_id)
    with claiming(settings, run):
        run.resume(wait=wait)
    if wait and _is_left_to_a_person(run):
        while _is_left_to_a_person(run.refresh()):
            time.sleep(0.2)
        if run.status != "parked":
            run.resume()
    return run


def _is_left_to_a_person(run: HeldRun) -> bool:
    """The run, or the caller's own branch of it."""
    if not run.whole.state.branches or run.status == "parked":
        return run.branch is None and run.status == "needs_person"
    document = run.to_json()
    if "own" not in document:
        statuses = {each["status"] for each in document["open"] if not each["function"]}
        return statuses == {"needs_person"} and run.status != "interrupted"
    return not document["own"]["is_over"] and any(
        (each["path"], each["status"]) == (run.branch, "needs_person")
        for each in document["open"]
    )


def park(settings: Settings, run_id: str) -> HeldRun:
    return settings.open(run_id).park()


def abort(settings: Settings, run_id: str) -> HeldRun:
    return settings.open(run_id).abort()


def migrate(settings: Settings, run_id: str, by: str | None) -> HeldRun:
    settings.backend.require("migrate")
    return settings.open(run_id).migrate(by=by)


def rewind(settings: Settings, run_id: str, step: str, by: str | None) -> HeldRun:
    settings.backend.require("rewind")
    run = settings.open(run_id)
    visited = {
        name
        for event in run.history()
        if event["event"] == "visit"
        for name in (event["step"], f"{event['workflow']}:{event['step']}")
    }
    return run.rewind(step_id(step, visited), by=by)
