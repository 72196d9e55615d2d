"""What a caller's words name: a ticket's run, and a step."""

from collections.abc import Collection
from typing import NamedTuple

from statemark import Refused

from .backend import HeldRun
from .settings import Settings


class Ticket(NamedTuple):
    run: HeldRun
    number: int

    @property
    def enum_words(self) -> list[str]:
        """All that the step's enums allow."""
        outputs = self.run.context.step.outputs.values()
        return [word for declared in outputs for word in declared.values]


def open_ticket(settings: Settings, ticket: str) -> Ticket:
    run, number = settings.open(ticket), ticket.partition(".")[2]
    if not (number.isascii() and number.isdigit() and len(number) < 18):
        raise Refused(
            "stale-ticket",
            f"`{ticket}` is not a ticket. A ticket looks like {run.id}.1.",
        )
    return Ticket(run, int(number))


def the_open_run(settings: Settings) -> HeldRun | None:
    runs = settings.backend.open_runs()
    if len(runs) > 1:
        names = ", ".join(runs[:20])
        message = f"Several runs are open ({names}). Name one, as in `statemark resume {runs[-1]}`."
        raise Refused("several-runs", message)
    return settings.open(runs[0]) if runs else None


def step_id(word: str, ids: Collection[str]) -> str:
    """The id that a typed word spells. One that is right as it is needs no compiler."""
    if word in ids:
        return word
    from statemark_compiler.spelling import meant

    return meant(word, ids)
