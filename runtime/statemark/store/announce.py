"""Telling the project's journal and `notify` commands what a run has saved."""

import json
import logging
import re
from collections.abc import Sequence
from datetime import UTC, datetime

from ..driving.host import Host
from ..engine.branches import branch_at
from ..engine.context import Context
from ..engine.events import public, sentence
from ..engine.state import Event
from ..engine.view import view
from ..errors import Refused
from ..scripts.commands import call

SECONDS = 10


def announce(host: Host, context: Context, failed: set[str]) -> None:
    """`failed` names the commands that have failed. They are reported once, and left alone."""
    project = host.project

    def attempt(name: str, argv: Sequence[str], stdin: str = "") -> None:
        try:
            if name not in failed:
                call(argv, project.root, SECONDS, stdin)
        except (Refused, OSError) as error:
            failed.add(name)
            (host.tell or logging.getLogger("statemark").warning)(
                f"The {name} command failed: {error}"
            )

    for event in context.events if project.journal_cmd else ():
        attempt("journal", _journal_words(project.journal_cmd, context, event))
    for stop in new_stops(context, context.events) if project.notify else ():
        attempt("notify", project.notify, json.dumps(view(stop, False, True)))


def new_stops(root: Context, events: Sequence[Event]) -> list[Context]:
    """The cursors that these events have stopped for a person."""
    paths = dict.fromkeys(
        each.get("branch", "") for each in events if each["event"] == "stopped"
    )
    return [branch_at(root, path) if path else root for path in paths]


def _journal_words(command: Sequence[str], context: Context, event: Event) -> list[str]:
    run, place = context.options.run, f"{event['workflow']}:{event['step']}"
    fields = {
        "message": " ".join(
            f"{place} {sentence(public(event, context.heap))}".replace("\0", "").split()
        ),
        "timestamp": datetime.now(UTC).isoformat(),
        "actor_id": event.get("by") or "statemark",
        "current_task_id": run,
        "current_work_unit_id": f"{run}-{event['clock']}",
        "current_operation_id": place,
    }
    return [
        re.sub(r"^\{(\w+)\}$", lambda match: fields.get(match[1], match[0]), word)
        for word in command
    ]
