"""Answers that an application gives to a run itself: by name, or as a module's choice class."""

from collections.abc import Mapping

from ..control import resolve as resolving
from ..engine import core
from ..engine.context import Context
from ..errors import Refused
from ..model.naming import output_names
from .answers import Choice
from .driver import Driver


def resolve(
    driver: Driver,
    place: Context,
    choice: str | Choice,
    values: Mapping[str, object],
    by: str,
    note: str,
    goto: str | None,
    record_only: bool,
) -> None:
    if not by:
        raise Refused("needs-person", "Say who answered, with `by`.")
    if isinstance(choice, Choice):
        choice, values = unpacked(place, choice, values, by_person=True)
    answer = resolving.Resolution(choice, values, by, note, goto, record_only)
    driver.act(resolving.resolve, place.cursor.ticket, answer)


def unpacked(
    context: Context, choice: Choice, more: Mapping[str, object], *, by_person: bool
) -> tuple[str, dict[str, object]]:
    """Its target and outputs. Another step's choice is refused, even with the same target."""
    name, cursor, step = type(choice).__name__, context.cursor, context.step
    if more:
        raise TypeError(f"Give the outputs to `{name}`, and not beside it.")
    if by_person:
        context.require_ticket(cursor.ticket)
    else:
        core.require_agents_turn(context, cursor.ticket)
    if cursor.stop and cursor.stop["reason"] != "question":
        message = f"The run has stopped ({cursor.stop['reason']}), and `{name}` does not answer that."
        raise Refused("bad-target", f"{message} Give one of `choices` by its name.")
    here = (context.workflow.name, step.id)
    # The classes of older modules don't say whose they are.
    workflow, owner = getattr(choice, "_step", here)
    if (workflow, owner) != here:
        raise Refused(
            "bad-target",
            f"`{name}` answers `{owner}` of `{workflow}`, and the run is at `{step.id}` of `{here[0]}`.",
        )
    names = {python: own for own, python in output_names(step.outputs).items()}
    outputs = {names.get(key, key): value for key, value in vars(choice).items()}
    return choice.choice, outputs
