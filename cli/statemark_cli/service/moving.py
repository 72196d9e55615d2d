"""The operations that start and move runs."""

from collections.abc import Mapping
from typing import Any

from statemark import Refused
from statemark.engine.commands import Answer, StartUnder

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
    key: str | None = None,
) -> HeldRun:
    name = reference_for(settings, name, steps)
    if under is not None:
        if key is not None:
            raise Refused("usage", "A key is for a run, and `under` starts none.")
        run, number = open_ticket(settings, under)
        with claiming(settings, run):
            run.submit(StartUnder(number, name, inputs))
        return run
    run = settings.run = settings.backend.create(name, inputs, key)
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
        run.submit(Answer(ticket.number, target, values))
    return run


def resume(settings: Settings, run_id: str, wait: bool = False) -> HeldRun:
    """With `wait`, a sleep and a person's answer are waited for too."""
    run = settings.open(run_id)
    with claiming(settings, run):
        run.resume()
    if wait:
        from .waiting import wait_out

        wait_out(run)
    return run


def park(settings: Settings, run_id: str, reason: str = "") -> HeldRun:
    return settings.open(run_id).park(reason=reason)


def abort(
    settings: Settings, run_id: str, by: str | None = None, undo: bool = True
) -> HeldRun:
    return settings.open(run_id).abort(by=by, undo=undo)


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
