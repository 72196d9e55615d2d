"""A person's answer to a stopped run."""

from typing import Any

from statemark import Refused
from statemark.engine.resolve import Resolve

from .backend import HeldRun
from .naming import Ticket, step_id


def require_person(ticket: Ticket, by: str | None) -> str:
    """Refuse before anything is asked, if no answer could be taken."""
    ticket.run.context.require_ticket(ticket.number)
    if by is None:
        raise Refused(
            "needs-person",
            "`resolve` is for a person at a terminal. If you are an agent, fetch one.",
        )
    return by


def resolve_stop(
    ticket: Ticket,
    choice: str,
    values: dict[str, Any],
    *,
    by: str,
    note: str,
    goto: str | None,
    record_only: bool,
) -> HeldRun:
    run, context = ticket.run, ticket.run.context
    if run.stop is not None:
        choice = step_id(choice, run.choices)
    if goto:  # the step that set a value may be in a caller
        workflows = map(context.workflow_of, context.frames())
        goto = step_id(goto, {name for each in workflows for name in each.steps})
    run.submit(Resolve(ticket.number, choice, values, by, note, goto, record_only))
    return run
