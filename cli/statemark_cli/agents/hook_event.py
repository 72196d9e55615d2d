"""A hook's event and its reply, in the dialect of the agent that sent it.

Cursor and Copilot CLI load Claude Code's settings too, so the installed command can't say
whose hook it is.
"""

import json
import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, chdir, suppress
from pathlib import Path
from typing import Any

from statemark import Refused

from ..service.settings import Settings
from .shell import calls_in

# Claude Code shows a preview in place of 10,000 UTF-16 units, and Codex in place of
# 2,500 tokens, which it reckons at four bytes each.
_MAX_REPLY = 9_500
_UNATTENDED_MODES = ("bypassPermissions", "dontAsk")
_SHELL_TOOLS = ("bash", "monitor", "powershell", "shell")


class HookEvent:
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
        """That of the agent's folder, then those that it began in and may have left."""
        here, began_in = self.fields.get("cwd") or ".", os.getenv("CLAUDE_PROJECT_DIR")
        folders = [here, began_in, *(self.fields.get("workspace_roots") or ())]
        seen = set()
        for folder in filter(None, folders):
            each = Settings()
            each.config = settings.config and settings.config.absolute()
            each.cluster_options = settings.cluster_options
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
        """In the shell command that is about to run."""
        tool = str(self.fields.get("tool_name")).lower()
        if tool not in _SHELL_TOOLS:
            return []
        script = script_of(self.fields.get("tool_input"))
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
        """Codex and Cursor run a command after `ask`. Copilot never says if anyone is there."""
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


def script_of(tool_input: object) -> str:
    if isinstance(tool_input, str):
        with suppress(ValueError):
            tool_input = json.loads(tool_input)
    command = tool_input.get("command") if isinstance(tool_input, dict) else tool_input
    if isinstance(command, list):
        return shlex.join(map(str, command))
    return command if isinstance(command, str) else ""


def _json(reply: object) -> str:
    return json.dumps(reply, ensure_ascii=False)
