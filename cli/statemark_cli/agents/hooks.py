"""Answers to Claude Code's hook events."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import chdir, suppress
from functools import cache
from typing import Any

from statemark.engine.aborting import would_undo_approved
from statemark.errors import count

from ..output.runs import bare, brief_of, describe, framed_brief, one_line
from ..service.ownership import SESSION_VARIABLE, runs_of_session
from ..service.settings import Settings
from .shell import commands_in

Event = dict[str, Any]

# Claude Code replaces a reply of 10,000 characters with a preview.
_MAX_REPLY = 9_500
_RUN = re.compile(r"\br\d+\b")
_UNATTENDED_MODES = ("bypassPermissions", "dontAsk")


def reply_to(settings: Settings, event: Event) -> str:
    """Empty if there is nothing to say."""
    answer = {
        "Stop": _on_stop,
        "SessionStart": _on_session_start,
        "PreToolUse": _before_tool,
    }[event["hook_event_name"]]
    return answer(settings, event)


def _on_stop(settings: Settings, event: Event) -> str:
    # `stop_hook_active` is no reason to let go: it stays set while the agent makes progress.
    runs = _own_runs(settings, event, ("waiting", "interrupted", "running"))
    runs = [run for run in runs if _holds(run, event)]
    if not runs:
        return ""
    work = "the step below"
    if "fork" in runs[0]:
        work = "the branches below; a ticket that is listed has had no answer"
    advice = (
        f"Your statemark run is not finished. Go on with {work}. If you can't, or the user"
        f" wants something else, the honest way to stop is `statemark park {runs[0]['run']}`:"
        " run it with `--reason TEXT`, and tell the user. Never answer a step that you have not done."
    )
    reply = {"decision": "block", "reason": _briefing(advice, runs)}
    return json.dumps(reply, ensure_ascii=False)


def _holds(run: dict[str, Any], event: Event) -> bool:
    if "fork" not in run:
        return run["status"] != "running" and not run.get("function")
    if any(map(_will_wake_the_lead, event.get("background_tasks") or ())):
        return False
    # A branch's script outlives the command that began it, and only another takes it up.
    return (
        run["status"] == "running"
        or any(each["status"] == "interrupted" for each in run["fork"]["at_work"])
        or any(
            each["status"] == "waiting" and not each["function"] for each in run["open"]
        )
    )


def _will_wake_the_lead(task: dict[str, Any]) -> bool:
    """A sub-agent ends, and so does a command that moves a run. A server may never."""
    is_a_move = _MOVES & commands_in(str(task.get("command", "")))
    is_live = task.get("status", "running") in ("running", "pending")
    return is_live and bool(task.get("type") == "subagent" or is_a_move)


def _on_session_start(settings: Settings, event: Event) -> str:
    file, session = os.environ.get("CLAUDE_ENV_FILE"), event.get("session_id")
    if file and session:
        with suppress(OSError), open(file, "a", encoding="utf-8") as stream:
            stream.write(f"\nexport {SESSION_VARIABLE}={shlex.quote(session)}\n")
    statuses = ("waiting", "interrupted", "running", "needs_person", "sleeping")
    runs = _own_runs(settings, event, statuses)
    runs.sort(key=lambda run: run["status"] == "sleeping")  # work to do comes first
    advice = "You are partway through a statemark run. `statemark guide` explains how to go on."
    if runs and runs[0]["status"] == "sleeping":
        advice = "A statemark run of yours is sleeping. You are free to do other work."
    if runs:
        return _briefing(advice, runs, brief_of(runs[0]))
    with chdir(event.get("cwd") or "."):
        others = len(settings.backend.owners(only_open=True))
    if not others:
        return ""
    return f"This project has {count(others, 'open statemark run')}, which `statemark status` lists. Take one up only if the user asks."


def _before_tool(settings: Settings, event: Event) -> str:
    commands = commands_in(_script_of(event)) if event["tool_name"] == "Bash" else ()
    if "resolve" in commands:
        reason = "`statemark resolve` records a person's decision."
    elif "abort" in commands and _undoes_approved(settings, event):
        reason = "This `statemark abort` would undo what a person approved."
    else:
        return ""
    is_unattended = event.get("permission_mode") in _UNATTENDED_MODES
    decision = {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny" if is_unattended else "ask",
        "permissionDecisionReason": f"{reason} The agent should ask a person to run it in their own terminal.",
    }
    return json.dumps({"hookSpecificOutput": decision})


def _undoes_approved(settings: Settings, event: Event) -> bool:
    """For a run that the script names, or for any if it names none."""
    script = _script_of(event)
    if "--no-undo" in script:
        return False
    named = set(_RUN.findall(script))
    with chdir(event.get("cwd") or "."):
        return any(
            would_undo_approved(settings.open(run).whole)
            for run in settings.backend.owners(only_open=True)
            if run in named or not named
        )


def _script_of(tool_call: Event) -> str:
    given = tool_call.get("tool_input") or tool_call.get("input") or {}
    return str(given.get("command", ""))


def _briefing(advice: str, runs: list[dict[str, Any]], brief: str = "") -> str:
    """The first run's step and the names of the others, cut to fit even as JSON.

    The brief is cut before the step is.
    """
    first, others = runs[0], "\n".join(one_line(run)[-200:] for run in runs[1:6])
    step = describe(bare(first))
    end = f"Your other open runs:\n{others}" if others else ""
    status = f"`statemark status {first['run']}`"
    brief_cut = step_cut = ""
    while True:
        parts = (advice, framed_brief(brief + brief_cut), step + step_cut, end)
        text = "\n\n".join(filter(None, parts))
        # Claude Code counts UTF-16 units.
        size = len(json.dumps(text, ensure_ascii=False).encode("utf-16", "replace"))
        if size // 2 <= _MAX_REPLY or not step:
            return text
        if brief:
            brief = brief[: len(brief) * 9 // 10]
            brief_cut = f"…\n\nRead the whole brief with {status} before you go on."
        else:
            step = step[: len(step) * 9 // 10]
            step_cut = f"…\n\n{status} shows the whole step."


# Whose run it is


def _own_runs(
    settings: Settings, event: Event, statuses: tuple[str, ...]
) -> list[dict[str, Any]]:
    """This agent's runs with one of these statuses, newest first."""
    tickets = cache(lambda: _tickets_received(event.get("transcript_path")))
    with chdir(event.get("cwd") or "."):
        return runs_of_session(
            settings,
            event.get("session_id"),
            statuses,
            lambda ticket: ticket in tickets(),
        )


_MOVES = {"start", "next", "resume", "run", "continue", "complete-action-request"}
_MCP_MOVE = re.compile(r"mcp__.*statemark.*_(start|next|resume)(_[a-z]+)?")
_TICKET = re.compile(r"\br\d+\.\d+\b")


def _tickets_received(transcript: str | None) -> set[str]:
    """The tickets that the agent got by moving a run. Looking at a run does not count."""
    moves, tickets = set(), set()
    for block in _content_blocks(transcript):
        if block.get("type") == "tool_use":
            if _MCP_MOVE.fullmatch(block["name"]) or _MOVES & commands_in(
                _script_of(block)
            ):
                moves.add(block["id"])
        elif block.get("tool_use_id") in moves:
            result = str(block.get("content"))
            # A refusal shows the present step, whoever's it is.
            if not re.search(r'Refused \([a-z-]+\):|"error": ?\{', result):
                tickets.update(_TICKET.findall(result))
    return tickets


def _content_blocks(transcript: str | None) -> Iterator[dict[str, Any]]:
    if not transcript:
        return
    with suppress(OSError), open(os.path.expanduser(transcript), "rb") as lines:
        for line in lines:
            if b"statemark" in line or b"tool_result" in line:
                with suppress(ValueError, KeyError, TypeError):
                    blocks = json.loads(line)["message"]["content"]
                    yield from (each for each in blocks if isinstance(each, dict))
