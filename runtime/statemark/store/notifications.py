"""Calling the project's `notify` and journal commands with what a run has saved.

Both often feed a chat or a shared log, and a script may print a secret. So neither gets
a script's output, nor any message or value that may have been made from it.
"""

import json
import logging
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..engine.context import Context
from ..engine.failures import unseen
from ..engine.forks import find_branch
from ..engine.render import render
from ..engine.sentences import sentence
from ..engine.state import Event
from ..engine.view import view
from ..errors import Refused, count
from ..model.text import Piece, Text, Value, Var
from ..project.root import Project, project_at
from ..scripts.commands import call
from ..steps.gate import RULE, Gate
from .database import Database
from .page_address import with_url
from .worker_locks import lock_if_free

TIMEOUT = 10
LEFT_OUT = "[left out]"
Warn = Callable[[str], None]
_log_warning = logging.getLogger("statemark").warning


def new_stops(root: Context, events: Sequence[Event]) -> list[Context]:
    """The cursors that these events have stopped for a person."""
    paths = dict.fromkeys(
        each.get("branch", "") for each in events if each["event"] == "stopped"
    )
    # An abort may have ended a branch in the same commit.
    return [
        cursor
        for path in paths
        if (cursor := find_branch(root, path) if path else root)
    ]


def notice(context: Context) -> dict[str, Any]:
    """What `notify` gets for a stop: the run's JSON, less what scripts may have printed."""
    run = view(context, "needs_person", first_showing=True)
    stop, step = context.cursor.stop, context.step
    assert stop is not None
    text = f"`{step.id}` needs a person. `statemark status {context.ticket}` says why."
    if stop["reason"] == "question":
        message = step.title
        text = render(
            context, Text(tuple(_redacted(context, each) for each in step.text))
        )
        if past := len(unseen(context)):
            news = f"The run has gone on past {count(past, 'failure')}"
            text = f"{news}: see `statemark status {context.ticket}`.\n\n{text}"
    else:
        for rule in step.rules if isinstance(step, Gate) else ():
            if stop.get("check") == RULE + rule.require.source:
                text = rule.message
        message = text
    return run | {
        "brief": "",
        "text": text,
        "messages": [],
        "failures": [each | {"output": ""} for each in run["failures"]],
        "stop": run["stop"] | {"message": message},
        "open": [each | {"text": text} for each in run["open"]],
    }


def _redacted(context: Context, piece: Piece) -> Piece:
    def was_given(name: str) -> bool:
        """Whether it is an input of the run, or part of an agent's or a person's answer."""
        binding = context.bindings.get(name, {})
        if "step" not in binding:
            return context.call["caller"] is None
        step = context.workflow.steps.get(binding["step"])
        return bool(step and step.waits_for and not step.is_function)

    names = Text((piece,)).reads() if isinstance(piece, Var | Value) else ()
    return piece if all(map(was_given, names)) else LEFT_OUT


def notices(context: Context) -> dict[int, str]:
    """For the outbox: the payload of each stop that is about to be saved, by its ticket."""
    return {
        each.cursor.ticket: json.dumps(notice(each))
        for each in new_stops(context, context.events)
        if each.cursor.stop
    }


def notify(database: Database, project: Project, warn: Warn | None) -> None:
    """Deliver the project's part of the outbox. A notice stays there until `notify` succeeds.

    Each new one is tried. Those that have failed before are left after one more failure,
    so that a command that hangs costs its timeout once.
    """
    sql = """SELECT run, ticket, failures FROM outbox
        ORDER BY failures = 0, failures, rowid"""
    failure = None
    try:
        for number, ticket, failures in database.query(sql):
            root = Path(database.row(f"r{number}").root)
            if not (failure and failures) and root.resolve() == project.root.resolve():
                failure = _deliver(database, project, number, ticket) or failure
    except Refused as refusal:  # the run's own change is saved, and must not look lost
        failure = failure or (None if refusal.code == "unknown-run" else refusal)
    if failure:
        (warn or _log_warning)(
            f"The notify command failed, and will be tried again: {failure}"
        )


def notify_all(database: Database, warn: Warn) -> None:
    """Deliver the outbox of every project that has runs in the store."""
    runs = database.query(
        "SELECT min(run) FROM outbox JOIN runs ON id = run GROUP BY root"
    )
    for (number,) in runs:
        try:
            project = project_at(Path(database.row(f"r{number}").root))
        except Refused as refusal:
            warn(f"A stop of r{number} can't be told: {refusal}")
            continue
        if project.notify:
            notify(database, project, warn)


def send(project: Project, shown: dict[str, Any]) -> str:
    return call(project.notify, project.root, TIMEOUT, with_url(project, shown))


def _deliver(
    database: Database, project: Project, run: int, ticket: int
) -> Exception | None:
    """Call `notify` with one notice. Gives the error, if it failed."""
    row = "WHERE run = ? AND ticket = ?"
    with lock_if_free(database.worker_lock(f"r{run}.{ticket}")) as lock:
        if lock is None:  # another process is at it
            return None
        for (payload,) in database.query(
            f"SELECT payload FROM outbox {row}", run, ticket
        ):
            try:
                send(project, json.loads(payload))
            except (Refused, OSError) as error:
                sql = f"UPDATE outbox SET failures = failures + 1 {row}"
                database.query(sql, run, ticket)
                return error
            database.query(f"DELETE FROM outbox {row}", run, ticket)
    return None


def journal(
    project: Project, run: str, events: Sequence[Event], warn: Warn | None
) -> bool:
    """Call the journal command for each event. False if it failed."""
    try:
        for event in events:
            call(_journal_words(project.journal_cmd, run, event), project.root, TIMEOUT)
    except (Refused, OSError) as error:
        (warn or _log_warning)(f"The journal command failed: {error}")
        return False
    return True


def _journal_words(command: Sequence[str], run: str, event: Event) -> list[str]:
    place = f"{event['workflow']}:{event['step']}"
    told = event | {"output": "", "values": dict.fromkeys(event.get("values", ()), "…")}
    if "message" in event:
        told["message"] = LEFT_OUT
    fields = {
        "message": " ".join(f"{place} {sentence(told)}".replace("\0", "").split()),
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
