"""Answer a coding agent's hook events.

Stop keeps the agent at an unfinished run, SessionStart reminds it of its runs, and
PreToolUse guards the commands that are a person's. Cursor and Copilot CLI load Claude
Code's settings too, so the event itself must show which agent sent it.
"""

import json
import os
import re
import shlex
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, chdir, suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from statemark import Refused
from statemark.engine.abort import would_undo_approved
from statemark.errors import count
from statemark.project.atomic_write import write_atomically
from statemark.project.files import make_state_folder

from ..arguments import command_name
from ..output.runs import brief_of, describe, framed_brief, one_line, without_brief
from ..service.ownership import SESSION_VARIABLE, mcp_owner, server_and_session
from ..service.settings import Settings
from .shell import calls_in

# Claude Code shows a preview in place of 10,000 UTF-16 units, and Codex in place of
# 2,500 tokens, which it reckons at four bytes each.
_MAX_REPLY = 9_500
_UNATTENDED_MODES = ("bypassPermissions", "dontAsk")
_SHELL_TOOLS = ("bash", "monitor", "powershell", "shell")


def reply_to(settings: Settings, fields: dict[str, Any]) -> str:
    """Return the reply to a hook's event, which is empty if there is nothing to say."""
    event = HookEvent(fields)
    answer = {
        "Stop": _on_stop,
        "SessionStart": _on_session_start,
        "PreToolUse": _before_tool,
    }[event.name]
    return answer(settings, event)


class HookEvent:
    """A hook's event, which writes replies in the dialect of the agent that sent it."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields
        given = fields["hook_event_name"]
        self.name = given[:1].upper() + given[1:]
        self.session: str | None = fields.get("conversation_id") or fields.get(
            "session_id"
        )
        self.root_here: Path | None = None  # of the agent's folder; `projects` finds it
        # Codex's SessionStart has no mark of its own, and takes Claude Code's reply.
        self.agent = "claude"
        if "turn_id" in fields:
            self.agent = "codex"
        elif "cursor_version" in fields or given != self.name:
            self.agent = "cursor"
        elif "timestamp" in fields:
            self.agent = "copilot"

    def projects(self, settings: Settings) -> Iterator[Settings]:
        """Yield the project of the agent's folder, then those that it began in."""
        here, began_in = self.fields.get("cwd") or ".", os.getenv("CLAUDE_PROJECT_DIR")
        folders = [here, began_in, *(self.fields.get("workspace_roots") or ())]
        seen = set()
        for folder in filter(None, folders):
            config = settings.config and settings.config.absolute()
            each = Settings(config, settings.cluster_options)
            with ExitStack() as stack:
                # A folder that is gone, or its bad settings, must not hide the next.
                with suppress(OSError, Refused), chdir(folder):
                    stack.callback(each.backend.close)
                if "backend" in vars(each) and each.project.root not in seen:
                    seen.add(each.project.root)
                    if folder == here:
                        self.root_here = each.project.root
                    yield each

    def statemark_calls(self) -> list[list[str]]:
        """Find the calls of statemark in the shell command that is about to run."""
        tool = str(self.fields.get("tool_name")).lower()
        if tool not in _SHELL_TOOLS:
            return []
        script = _script_of(self.fields.get("tool_input"))
        if tool == "powershell":
            return calls_in(script, is_powershell=True)
        # The others have one name for every shell. PowerShell has no `<<`.
        is_posix = (self.agent == "claude" and tool != "shell") or "<<" in script
        return calls_in(script) + (
            [] if is_posix else calls_in(script, is_powershell=True)
        )

    def fits(self, text: str) -> bool:
        encoded = _json(text)
        if self.session and self.session == os.getenv("CLAUDE_CODE_SESSION_ID"):
            return len(encoded.encode("utf-16-le", "replace")) // 2 <= _MAX_REPLY
        return len(encoded.encode(errors="replace")) <= _MAX_REPLY

    # Replies. Codex refuses one with a key that it does not know.

    def keep_working(self, reason: str) -> str:
        # Claude Code's gentler `additionalContext` holds no other agent.
        return _json({"decision": "block", "reason": reason})

    def tell_user(self, text: str) -> str:
        return _json({"systemMessage": text})

    def tell_agent(self, text: str) -> str:
        keys = {"cursor": "additional_context", "copilot": "additionalContext"}
        return _json({keys[self.agent]: text}) if self.agent in keys else text

    def guard(self, reason: str) -> str:
        """Ask the user about the command if the agent can, and otherwise deny it.

        Codex and Cursor run a command after `ask`. Copilot never says if anyone is there.
        """
        can_ask = (
            self.agent == "claude"
            and self.fields["tool_name"] in ("Bash", "Monitor", "PowerShell")
            and self.fields.get("permission_mode") not in _UNATTENDED_MODES
        )
        decision = {
            "permissionDecision": "ask" if can_ask else "deny",
            "permissionDecisionReason": reason,
        }
        reply = {"hookSpecificOutput": {"hookEventName": self.name, **decision}}
        return _json({**reply, **decision} if self.agent == "copilot" else reply)


def _script_of(tool_input: object) -> str:
    if isinstance(tool_input, str):
        with suppress(ValueError):
            tool_input = json.loads(tool_input)
    command = tool_input.get("command") if isinstance(tool_input, dict) else tool_input
    if isinstance(command, list):
        return shlex.join(map(str, command))
    return command if isinstance(command, str) else ""


def _json(reply: object) -> str:
    return json.dumps(reply, ensure_ascii=False)


# The transcript

_MOVES = {"start", "next", "resume", "run", "continue", "complete-action-request"}
_MCP_MOVE = re.compile(r"mcp__.*statemark.*_(start|next|resume)(_[a-z]+)?")
_TICKET = re.compile(r"\br\d+\.\d+\b")
_RUN = re.compile(r"\br\d+\b")
_REFUSAL = re.compile(r'Refused \([a-z-]+\):|"error": ?\{')
_RUNNING = re.compile(r'"status": ?"running"|\(r\d+, running\)')


def _moves_a_run(script: str) -> bool:
    calls = calls_in(script) + calls_in(script, is_powershell=True)
    return not _MOVES.isdisjoint(map(command_name, calls))


def _tickets_received(transcript: str | None) -> set[str]:
    """Read from Claude Code's transcript the tickets that the agent got by moving a run.

    The runs that it left running count too. Looking at a run does not.
    """
    moves, names = set(), set[str]()
    for block in _content_blocks(transcript):
        if block.get("type") == "tool_use":
            is_move = _MCP_MOVE.fullmatch(str(block.get("name")))
            if is_move or _moves_a_run(_script_of(block.get("input"))):
                moves.add(block.get("id"))
        elif block.get("tool_use_id") in moves:
            result = str(block.get("content"))
            # A refusal shows the present step, whoever's it is.
            if not _REFUSAL.search(result):
                names.update(_TICKET.findall(result))
                runs = set(_RUN.findall(result)[:1])
                names = names | runs if _RUNNING.search(result) else names - runs
    return names


def _content_blocks(transcript: str | None) -> Iterator[dict[str, Any]]:
    if not transcript:
        return
    with suppress(OSError), open(os.path.expanduser(transcript), "rb") as lines:
        for line in lines:
            if b"statemark" in line or b"tool_result" in line:
                with suppress(ValueError, KeyError, TypeError):
                    blocks = json.loads(line)["message"]["content"]
                    yield from (each for each in blocks if isinstance(each, dict))


# The session

_KEPT_SECONDS = 30 * 86_400
# From a hook up to its agent: a shell, and perhaps a launcher. An agent that was started
# in another's shell is further from that one.
_MAX_ANCESTORS = 3


class Session:
    """An agent's session in one project: its runs, and what the hooks remember of it."""

    def __init__(self, settings: Settings, event: HookEvent) -> None:
        self.settings, self.event = settings, event
        self.state_folder = settings.project.root / settings.project.state_dir
        name = sha256(ascii(event.session).encode()).hexdigest()[:32]
        self.file = self.state_folder / "sessions" / f"{name}.json"
        self.over_mcp: set[str] = set()  # among the runs that `runs` gave

    @cached_property
    def notes(self) -> dict[str, Any]:
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads(self.file.read_bytes()))
        return {}

    def remember(self, **notes: object) -> bool:
        """Save notes for the session's next event. Return False if they can't be saved."""
        if all(self.notes.get(key) == value for key, value in notes.items()):
            return True
        self.notes.update(notes)
        try:
            make_state_folder(self.state_folder)
            write_atomically({self.file: json.dumps(self.notes).encode()})
        except OSError:
            return False
        with suppress(OSError):
            for other in self.file.parent.iterdir():
                if other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    other.unlink()
        return True

    def note_clear(self) -> None:
        """Remember a `/clear`, but only in a project: a user's own hook runs everywhere."""
        project = self.settings.project
        marks = (project.settings_file, project.state_dir, *project.workflow_dirs)
        if any((project.root / mark).exists() for mark in marks if mark):
            self.remember(is_cleared=True)

    def runs(self, statuses: Collection[str]) -> list[dict[str, Any]]:
        """Return the session's runs that have one of these statuses, newest first."""
        runs, owners = [], {}
        with suppress(Refused):
            owners = self.settings.backend.owners(only_open=True)
        for run_id, owner in reversed(owners.items()):
            server, session = server_and_session(owner)
            if not self._may_own(run_id, server, session):
                continue
            with suppress(Refused):  # one unreadable run must not hide the others
                run = self.settings.open(run_id)
                if run.status in statuses:
                    document = run.to_json()
                    if self._owns(document, server, session):
                        runs.append(document)
                        self.over_mcp.update(() if server is None else [run_id])
        return runs

    def _may_own(self, run: str, server: str | None, session: str | None) -> bool:
        """Rule a run out by its owner alone, which spares opening thousands."""
        if session and session == self.event.session:
            return True
        if session and not server:
            return False
        return run in self._received_runs or bool(
            server and self._has_inherited(server)
        )

    def _owns(
        self, run: dict[str, Any], server: str | None, session: str | None
    ) -> bool:
        if session and session == self.event.session:
            return True
        # Two windows can be given one ticket. It is then the last one's.
        if server and session and self._serves_another_process(server):
            return False
        was_given = any(each["ticket"] in self._received for each in run["open"])
        if server and (was_given or self._has_inherited(server)):
            # From here on, the session that the server began in is not held for it.
            with suppress(Refused):
                owner = mcp_owner(server, self.event.session)
                self.settings.backend.set_owner(run["run"], owner)
            return True
        return was_given or (server is not None and run["run"] in self._received)

    @cached_property
    def _received(self) -> set[str]:
        return _tickets_received(self.event.fields.get("transcript_path"))

    @cached_property
    def _received_runs(self) -> set[str]:
        return {name.partition(".")[0] for name in self._received}

    def _has_inherited(self, server: str) -> bool:
        """Whether `/clear` began this session in the process that started that MCP server."""
        if not self.notes.get("is_cleared"):
            return False
        return self._parents.get(_pid_of(server)) in self._ancestors(os.getpid())

    def _serves_another_process(self, server: str) -> bool:
        """Whether another agent's process started that MCP server.

        A launcher such as `uv run` may stand between a server and its client.
        """
        clients = self._ancestors(_pid_of(server))[:2]
        return bool(clients) and set(clients).isdisjoint(self._ancestors(os.getpid()))

    def _ancestors(self, pid: int) -> list[int]:
        found: list[int] = []
        while len(found) < _MAX_ANCESTORS and pid in self._parents:
            found.append(pid := self._parents[pid])
        return found

    @cached_property
    def _parents(self) -> dict[int, int]:
        # It needs POSIX, and few events come this far.
        from statemark.scripts.supervisor import living_parents

        return living_parents()


def _pid_of(server: str) -> int:
    return int(server.partition(".")[0])


# PreToolUse

_RUN_OR_TICKET = re.compile(r"(r\d+)(\.\d+)?")


def _before_tool(settings: Settings, event: HookEvent) -> str:
    calls = event.statemark_calls()
    aborts = [
        each
        for each in calls
        if command_name(each) in ("abort", "new-session") and "--no-undo" not in each
    ]
    if "resolve" in map(command_name, calls):
        reason = "`statemark resolve` records a person's decision."
    elif "ui" in map(command_name, calls):
        reason = "`statemark ui` serves a page that records a person's decisions."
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
    """Whether aborting the named run, or any if none is named, undoes an approved step."""
    named = {match[1] for match in map(_RUN_OR_TICKET.fullmatch, call) if match}
    with suppress(Refused):
        for run in settings.backend.owners(only_open=True):
            with suppress(Refused):  # one unreadable run must not hide the others
                is_meant = run in named or not named
                if is_meant and would_undo_approved(settings.open(run).whole):
                    return True
    return False


# Stop

_MAX_BLOCKS = 3


def _on_stop(settings: Settings, event: HookEvent) -> str:
    tasks = event.fields.get("background_tasks")
    if isinstance(tasks, list) and any(map(_will_wake_agent, tasks)):
        return ""
    # Cursor calls it also when the user has interrupted the agent.
    if event.fields.get("status") in ("aborted", "error"):
        return ""
    replies = (_block_stop(Session(each, event)) for each in event.projects(settings))
    return next(filter(None, replies), "")


def _will_wake_agent(task: object) -> bool:
    """Whether a background task will end, and so give the agent another turn.

    Sub-agents end, and so does a move of a run. A server or a teammate may never.
    """
    if not isinstance(task, dict):
        return False
    kind = task.get("type")
    return task.get("status", "running") in ("running", "pending") and (
        kind in ("subagent", "workflow")
        or (kind == "MCP task" and "statemark" in str(task.get("server")))
        or _moves_a_run(str(task.get("command")))
    )


def _block_stop(session: Session) -> str:
    """Send the agent back to its run, until several reminders have not moved that."""
    event = session.event
    runs = session.runs(("waiting", "interrupted", "running"))
    runs = [run for run in runs if _has_agent_work(run, run["run"] in session.over_mcp)]
    if not runs:
        session.remember(places=None, blocks=None)
        return ""
    # `stop_hook_active` can't be the count: it stays set while the agent makes progress.
    places, blocks = list(map(_place, runs)), session.notes.get("blocks")
    if places != session.notes.get("places") or not isinstance(blocks, int):
        blocks = 0
    if blocks > _MAX_BLOCKS:
        return ""
    if not session.remember(places=places, blocks=blocks + 1):
        is_repeat = event.fields.get("stop_hook_active") or event.fields.get(
            "loop_count"
        )
        blocks = _MAX_BLOCKS if is_repeat else _MAX_BLOCKS - 1
    run = runs[0]["run"]
    if blocks == _MAX_BLOCKS:
        return event.tell_user(
            f"statemark: the agent has stopped, but the run {run} is not finished, and"
            f" reminders did not move it. `statemark status {run}` shows where it stands."
        )
    advice = _stop_advice(runs[0])
    if blocks == _MAX_BLOCKS - 1:  # not every agent shows its user a hook's message
        advice += f" This is the last reminder: if you stop, tell the user that {run} is not finished."
    return event.keep_working(_briefing(session, advice, runs))


def _has_agent_work(run: dict[str, Any], is_over_mcp: bool) -> bool:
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
    """Return what changes when the run moves, and not when an answer is refused."""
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
        own = own or _remind_of_runs(session)
        with suppress(Refused):
            others = others or len(project.backend.owners(only_open=True))
    if not (own or others):
        return ""
    return event.tell_agent(
        own
        or f"This project has {count(others, 'open statemark run')}, which `statemark status` lists. Take one up only if the user asks."
    )


def _remind_of_runs(session: Session) -> str:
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
    """Format the first run's step and the names of the others, cut to fit even as JSON.

    The brief is cut before the step is.
    """
    first, others = runs[0], "\n".join(one_line(run)[-200:] for run in runs[1:6])
    if first["run"] in session.over_mcp:
        advice += " For a `statemark` command, you can call the tool of that name."
    elif session.settings.project.root != session.event.root_here:
        root = shlex.quote(str(session.settings.project.root))
        advice += f" You have left its project: `cd {root}` before any of its commands."
    step = describe(without_brief(first))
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
