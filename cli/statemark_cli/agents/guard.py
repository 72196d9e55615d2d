"""Keeping an agent from the commands that are a person's."""

import re
from contextlib import suppress

from statemark import Refused
from statemark.engine.abort import would_undo_approved

from ..arguments import command_name
from ..service.settings import Settings
from .hook_event import HookEvent

_RUN = re.compile(r"(r\d+)(\.\d+)?")


def before_tool(settings: Settings, event: HookEvent) -> str:
    calls = event.statemark_calls()
    aborts = [
        each
        for each in calls
        if command_name(each) in ("abort", "new-session") and "--no-undo" not in each
    ]
    if "resolve" in map(command_name, calls):
        reason = "`statemark resolve` records a person's decision."
    elif aborts and any(
        _undoes_approved(project, call)
        for project in event.projects(settings)
        for call in aborts
    ):
        reason = "This `statemark abort` would undo what a person approved."
    else:
        return ""
    return event.guard(
        f"{reason} The agent should ask a person to run it in their own terminal."
    )


def _undoes_approved(settings: Settings, call: list[str]) -> bool:
    """For the run that the call names, or for any if it names none."""
    named = {match[1] for match in map(_RUN.fullmatch, call) if match}
    with suppress(Refused):
        for run in settings.backend.owners(only_open=True):
            with suppress(Refused):  # one unreadable run must not hide the others
                is_meant = run in named or not named
                if is_meant and would_undo_approved(settings.open(run).whole):
                    return True
    return False
