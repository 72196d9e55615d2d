"""Sessions: which steps share a conversation, and which one an agent is to resume."""

import json
import os
import re
import uuid
from collections.abc import Sequence

from statemark.engine.context import Context
from statemark.engine.state import Event

from ..service.transcripts import Attempt
from .adapters import Usage, amount


def session_id(
    place: Context, history: Sequence[Event], attempts: list[Attempt]
) -> str:
    """Return an id for the step's session, which differs between runs, roles, branches and items.

    A rewind past one of its steps gives it a new id, as no agent can forget that work.
    """
    step = place.step
    loops = (frame["loop"] for frame in place.frames())
    items = [(loop["visit"], loop["index"]) for loop in loops if loop]
    # Other workflows of the run may use the same names for other roles and branches.
    forks = [each.workflow.name for each in place.lineage()[:-1]]
    run = os.path.basename(place.run_dir)
    scope = run, step.session, step.role, forks, place.path, items
    session = uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(scope))
    for back in (each for each in history if each.get("rewind")):
        clocks = (each.clock for each in attempts if each.session == str(session))
        if any(back["to"] <= clock <= back["clock"] for clock in clocks):
            session = uuid.uuid5(session, "rewound")
    return str(session)


def last_of_session(attempts: list[Attempt], session: str) -> Attempt | None:
    """Return the session's last attempt that left a conversation."""
    for each in reversed(attempts):
        # It becomes an argument, and must not pass for an option.
        if each.session == session and re.fullmatch(
            r"\w[\w-]*", each.conversation or ""
        ):
            return each
    return None


def own_usage(
    totals: Usage, attempts: list[Attempt], conversation: str | None
) -> Usage:
    """Take a resumed conversation's last running totals off its present ones."""
    earlier = [e for e in attempts if conversation and e.conversation == conversation]
    own = []
    for name, now in totals._asdict().items():
        # An attempt that was cut off or turned away reports none, or zero.
        reported = filter(None, (amount(each.totals.get(name)) for each in earlier))
        before = [0, *reported][-1]
        # A lower total has begun anew.
        own.append(
            now if now is None or now < before - 1e-9 else round(abs(now - before), 9)
        )
    return Usage.of(*own)
