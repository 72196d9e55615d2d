"""Which agent's session a run belongs to, so that the hooks hold only that one."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from statemark import Refused

from .backend import HeldRun
from .settings import Settings

SESSION_VARIABLE = "STATEMARK_SESSION"


def claim(settings: Settings, run: HeldRun) -> None:
    """Record the agent's session that moves this run.

    A caller with no session leaves the run with no owner: it is no longer the last one's.
    A branch's ticket may be in a sub-agent's hands, so with one the run stays its lead's.
    """
    if run.branch is not None or run.is_astray:
        return
    session = os.getenv(SESSION_VARIABLE) or os.getenv("CLAUDE_CODE_SESSION_ID") or None
    if settings.is_headless:
        session = None
    _set_owner(settings, run, session)


@contextmanager
def claiming(settings: Settings, run: HeldRun) -> Iterator[None]:
    """Claim a run before a move, which may be killed midway, and give it back if refused."""
    owner = settings.backend.owner(run.id)
    claim(settings, run)
    try:
        yield
    except Refused:
        _set_owner(settings, run, owner)
        raise


def _set_owner(settings: Settings, run: HeldRun, owner: str | None) -> None:
    if settings.backend.owner(run.id) != owner:
        settings.backend.set_owner(run.id, owner)


def runs_of_session(
    settings: Settings,
    session: str | None,
    statuses: Collection[str],
    was_given: Callable[[str | None], bool],
) -> list[dict[str, Any]]:
    """Those with one of these statuses, newest first.

    A run with no owner counts if the session `was_given` one of its tickets.
    """
    runs = []
    for run_id, owner in reversed(settings.backend.owners(only_open=True).items()):
        if owner not in (None, session):
            continue
        with suppress(Refused):  # one unreadable run must not hide the others
            run = settings.open(run_id)
            if run.status in statuses:
                document = run.to_json()
                tickets = (each["ticket"] for each in document["open"])
                if owner or any(map(was_given, tickets)):
                    runs.append(document)
    return runs
