"""Answers to an agent's hook events."""

import os
import shlex
from contextlib import suppress
from typing import Any

from statemark import Refused
from statemark.errors import count

from ..output.runs import bare, brief_of, describe, framed_brief, one_line
from ..service.ownership import SESSION_VARIABLE
from ..service.settings import Settings
from .guard import before_tool
from .hook_event import HookEvent
from .session import Session
from .transcript import moves_a_run

_MOST_BLOCKS = 3


def reply_to(settings: Settings, fields: dict[str, Any]) -> str:
    """Empty if there is nothing to say."""
    event = HookEvent(fields)
    answer = {
        "Stop": _on_stop,
        "SessionStart": _on_session_start,
        "PreToolUse": before_tool,
    }[event.name]
    return answer(settings, event)


# Stop


def _on_stop(settings: Settings, event: HookEvent) -> str:
    tasks = event.fields.get("background_tasks")
    if isinstance(tasks, list) and any(map(_will_wake_the_agent, tasks)):
        return ""
    # Cursor calls it also when the user has interrupted the agent.
    if event.fields.get("status") in ("aborted", "error"):
        return ""
    replies = (_hold(Session(each, event)) for each in event.projects(settings))
    return next(filter(None, replies), "")


def _will_wake_the_agent(task: object) -> bool:
    """Sub-agents end, and so does a move of a run. A server or a teammate may never."""
    if not isinstance(task, dict):
        return False
    kind = task.get("type")
    return task.get("status", "running") in ("running", "pending") and (
        kind in ("subagent", "workflow")
        or (kind == "MCP task" and "statemark" in str(task.get("server")))
        or moves_a_run(str(task.get("command")))
    )


def _hold(session: Session) -> str:
    event = session.event
    runs = session.runs(("waiting", "interrupted", "running"))
    runs = [run for run in runs if _holds(run, run["run"] in session.over_mcp)]
    if not runs:
        session.remember(places=None, blocks=None)
        return ""
    # `stop_hook_active` can't be the count: it stays set while the agent makes progress.
    places, blocks = list(map(_place, runs)), session.notes.get("blocks")
    if places != session.notes.get("places") or not isinstance(blocks, int):
        blocks = 0
    if blocks > _MOST_BLOCKS:
        return ""
    if not session.remember(places=places, blocks=blocks + 1):
        is_repeat = event.fields.get("stop_hook_active") or event.fields.get(
            "loop_count"
        )
        blocks = _MOST_BLOCKS if is_repeat else _MOST_BLOCKS - 1
    run = runs[0]["run"]
    if blocks == _MOST_BLOCKS:
        return event.tell_user(
            f"statemark: the agent has stopped, but the run {run} is not finished, and"
            f" reminders did not move it. `statemark status {run}` shows where it stands."
        )
    advice = _stop_advice(runs[0])
    if blocks == _MOST_BLOCKS - 1:  # not every agent shows its user a hook's message
        advice += f" This is the last reminder: if you stop, tell the user that {run} is not finished."
    return event.keep_working(_briefing(session, advice, runs))


def _holds(run: dict[str, Any], is_over_mcp: bool) -> bool:
    if "fork" not in run:
        # A command waits for its script, but an MCP call may have returned without it.
        return is_over_mcp if run["status"] == "running" else not run.get("function")
    # A branch's script outlives the command that began it, and only another takes it up.
    return (
        run["status"] == "running"
        or any(each["status"] == "interrupted" for each in run["fork"]["at_work"])
        or any(
            each["status"] == "waiting" and not each["function"] for each in run["open"]
        )
    )


def _place(run: dict[str, Any]) -> list[Any]:
    """What changes when the run moves, and not when an answer is refused."""
    fork = run.get("fork", {})
    places = (run, *run["open"], *fork.get("at_work", ()))
    steps = [each.get("ticket") or each["step"] for each in places]
    return [run["run"], fork.get("ended"), *steps]


def _stop_advice(run: dict[str, Any]) -> str:
    opening = "Your statemark run is not finished."
    if run["status"] == "running" and "fork" not in run:
        return f"{opening} Call the tool `resume` until its script has ended, and go on from there."
    work = "the step below"
    if "fork" in run:
        work = "the branches below; a ticket that is listed has had no answer"
    return (
        f"{opening} Go on with {work}. If you can't, or the user"
        f" wants something else, the honest way to stop is `statemark park {run['run']}`:"
        " run it with `--reason TEXT`, and tell the user. Never answer a step that you have not done."
    )


# SessionStart


def _on_session_start(settings: Settings, event: HookEvent) -> str:
    file = os.environ.get("CLAUDE_ENV_FILE")
    if file and event.session:
        with suppress(OSError), open(file, "a", encoding="utf-8") as stream:
            stream.write(f"\nexport {SESSION_VARIABLE}={shlex.quote(event.session)}\n")
    own, others = "", 0
    for project in event.projects(settings):
        session = Session(project, event)
        if event.fields.get("source") == "clear":
            session.note_clear()
        own = own or _restore(session)
        with suppress(Refused):
            others = others or len(project.backend.owners(only_open=True))
    if not (own or others):
        return ""
    return event.tell_agent(
        own
        or f"This project has {count(others, 'open statemark run')}, which `statemark status` lists. Take one up only if the user asks."
    )


def _restore(session: Session) -> str:
    statuses = ("waiting", "interrupted", "running", "needs_person", "sleeping")
    runs = session.runs(statuses)
    if not runs:
        return ""
    runs.sort(key=lambda run: run["status"] == "sleeping")  # work to do comes first
    advice = "You are partway through a statemark run. `statemark guide` explains how to go on."
    if runs[0]["status"] == "sleeping":
        advice = "A statemark run of yours is sleeping. You are free to do other work."
    return _briefing(session, advice, runs, brief_of(runs[0]))


def _briefing(
    session: Session, advice: str, runs: list[dict[str, Any]], brief: str = ""
) -> str:
    """The first run's step and the names of the others, cut to fit even as JSON.

    The brief is cut before the step is.
    """
    first, others = runs[0], "\n".join(one_line(run)[-200:] for run in runs[1:6])
    if first["run"] in session.over_mcp:
        advice += " For a `statemark` command, you can call the tool of that name."
    elif session.settings.project.root != session.event.root_here:
        root = shlex.quote(str(session.settings.project.root))
        advice += f" You have left its project: `cd {root}` before any of its commands."
    step = describe(bare(first))
    end = f"Your other open runs:\n{others}" if others else ""
    status = f"`statemark status {first['run']}`"
    brief_cut = step_cut = ""
    while True:
        parts = (advice, framed_brief(brief + brief_cut), step + step_cut, end)
        text = "\n\n".join(filter(None, parts))
        if session.event.fits(text) or not step:
            return text
        if brief:
            brief = brief[: len(brief) * 9 // 10]
            brief_cut = f"…\n\nRead the whole brief with {status} before you go on."
        else:
            step = step[: len(step) * 9 // 10]
            step_cut = f"…\n\n{status} shows the whole step."
