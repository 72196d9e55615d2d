"""The adapter for Claude Code, run as `claude -p`."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from statemark import Refused, Transient

from .adapters import (
    Denied,
    Entry,
    Limit,
    NamedAgent,
    Task,
    Usage,
    amount,
    as_dict,
    as_dicts,
    events_of,
    objects_in,
    read_end,
    take_option,
    total,
)

# `Agent` and `Skill` are in none: a sub-agent or a skill may bring tools of its own.
_TOOLS = {
    "read": ("Read", "Glob", "Grep"),
    "edit": ("Edit", "Write", "NotebookEdit"),
    "shell": ("Bash",),
    "web": ("WebFetch", "WebSearch"),
}
_EDITING = (*_TOOLS["edit"], "MultiEdit")
_SUBJECTS = ("command", "file_path", "notebook_path", "pattern", "url", "query")
_SANDBOX = {
    "enabled": True,
    "failIfUnavailable": True,
    "allowUnsandboxedCommands": False,
}
_TRY_BWRAP = ("bwrap", "--ro-bind", "/", "/", "--unshare-net", "/bin/sh", "-c", ":")
_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_MODEL_INPUTS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


class Claude(NamedAgent):
    sizes: ClassVar[Mapping[str, str]] = {
        "small": "haiku",
        "medium": "sonnet",
        "large": "opus",
    }

    def _own_modes(self) -> set[str]:
        """Return the permission modes that the user's arguments ask for."""
        modes, _ = take_option(self.extra, "--permission-mode")
        skips = "--dangerously-skip-permissions" in self.extra
        return {*modes, "bypassPermissions"} if skips else set(modes)

    def _has_own_permissions(self) -> bool:
        """Whether the user's arguments say what the shell may do, in place of our defaults."""
        settings, _ = take_option(self.extra, "--settings")
        return bool(settings or self._own_modes() - {"acceptEdits"})

    def require_sandbox(self) -> None:
        if (
            sys.platform != "linux"
            or not self.has_sandbox
            or self._has_own_permissions()
        ):
            return
        if not (shutil.which("bwrap") and shutil.which("socat")):
            why = "needs the packages bubblewrap and socat. Install them"
        else:
            tried = subprocess.run(
                _TRY_BWRAP, capture_output=True, text=True, check=False
            )
            if not tried.returncode:
                return
            why = f"can't start here ({tried.stderr.strip()}). Allow user namespaces"
        raise Refused(
            "unfit-agent",
            f"Claude Code's sandbox {why}, or give the agent an unconfined shell with --no-sandbox.",
        )

    def _permissions(self, task: Task) -> list[str]:
        """Let it edit the project and run commands. The user's deny rules still come first."""
        options = [] if self._own_modes() else ["--permission-mode=acceptEdits"]
        sandbox: dict[str, Any] = _SANDBOX if self.has_sandbox else {"enabled": False}
        if self.has_sandbox and self._has_own_permissions():
            return options
        if task.tools is not None and "edit" not in task.tools:
            sandbox = sandbox | {
                "filesystem": {"denyWrite": [str(task.root), str(task.reading.parent)]}
            }
        # The sandbox's own approval leaves out commands as plain as a `for` loop.
        settings = {"sandbox": sandbox, "permissions": {"allow": ["Bash"]}}
        return [*options, "--settings", json.dumps(settings)]

    def require_tool_limit(self, tools: Sequence[str], step: str, root: Path) -> None:
        """Accept any limit, since Claude Code's other flags only approve the tools that it has."""

    def can_read(self, tools: Sequence[str] | None) -> bool:
        kinds = _TOOLS if tools is None else tools
        names = {name for kind in kinds for name in _TOOLS[kind]}
        own, _ = _take_tools(self.extra)
        if own and "default" not in own:
            names &= set(own)
        return bool(names & {"Read", "Bash"})

    def command(self, task: Task) -> tuple[list[str], str]:
        options = ["-p", "--output-format", "stream-json", "--verbose"]
        options += ["--json-schema", task.schema, *self._permissions(task)]
        options += self.model_option(task)
        _, extra = take_option(self.extra, "--output-format")
        if task.effort and not take_option(extra, "--effort")[0]:
            options += ["--effort", task.effort]
        if task.resumes:
            options += ["--resume", task.resumes]
        options[:0] = task.shared_folder_option()
        if task.dollars < math.inf:
            own, extra = take_option(extra, "--max-budget-usd")
            dollars = task.dollars
            with suppress(ValueError):
                dollars = min([dollars, *map(float, own)])
            options += ["--max-budget-usd", f"{max(dollars, 1e-6):.6f}"]
        if task.tools is not None:
            names = [name for kind in task.tools for name in _TOOLS[kind]]
            own, extra = _take_tools(extra)
            if own and "default" not in own:
                names = [name for name in names if name in own]
            # `--tools` is about the built-in ones only.
            options += ["--tools", ",".join(names), "--disallowedTools", "mcp__*"]
            options.append("--strict-mcp-config")
        return [self.program, *options, *extra], task.prompt

    def entries(self, event: dict[str, Any]) -> Iterator[Entry]:
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(name)}:
                yield Entry("start", name)
            case {"type": "assistant" | "user", "message": {"content": content}}:
                yield from filter(None, map(_entry, as_dicts(content)))
            case {"type": "result"} if event.get("is_error"):
                yield Entry("end")
            case {"type": "result", "structured_output": dict(answer)}:
                yield Entry("end", json.dumps(answer, ensure_ascii=False))

    def limit(self, task: Task, code: int) -> Limit | None:
        status = amount(_result(task).get("api_error_status")) or 0
        said = self.error_text(task)
        if status == 429:  # it has retried by itself, unless the wait is a long one
            rows = (
                as_dict(e.get("rate_limit_info"))
                for e in events_of(task, "rate_limit_event")
            )
            ends = [e.get("resetsAt") for e in rows if e.get("status") == "rejected"]
            return Limit(said, until=amount([None, *ends][-1]))
        if status and "credit balance" in said.lower():
            return Limit(said, until=math.inf)
        return Limit(said, is_overload=True) if status >= 500 else None

    def answer(self, task: Task) -> object:
        result = _result(task)
        for denial in as_dicts(result.get("permission_denials")):
            self._check_denial(task, denial)
        if result.get("is_error") or result.get("structured_output") is None:
            said = self.error_text(task)[-500:]
            raise Transient(f"`{self.name}` gave no answer. {said}".strip())
        return result["structured_output"]

    def _check_denial(self, task: Task, denial: dict[str, Any]) -> None:
        """Raise `Denied` if the step needs the tool, since Claude Code reports success all the same.

        A step can do without a web page or a file from elsewhere, unless it lists `web`.
        """
        tool, given = str(denial.get("tool_name")), as_dict(denial.get("tool_input"))
        kind = "edit" if tool in _EDITING else None
        kind = next((key for key, names in _TOOLS.items() if tool in names), kind)
        if task.tools is not None and kind not in task.tools:
            return  # the step itself forbids it
        cause, reason = _cause_of(task, denial.get("tool_use_id"))
        is_needed = kind != "read" and (kind != "web" or task.tools is not None)
        if cause == "hook" and "statemark" in reason:
            is_needed, advice = False, f"That was statemark's own guard: {reason}"
        elif cause in ("hook", "rule"):
            advice = f"A {cause} in Claude Code's settings forbids that. {reason}"
        elif cause == "safetyCheck":
            advice = (
                f"Claude Code leaves that to a person, so do it in a script. {reason}"
            )
        elif cause == "workingDir" and kind in ("read", "edit"):
            advice = self.how_to_pass(f"--add-dir={os.path.dirname(_subject(given))}")
        elif kind == "edit":
            advice = self.how_to_pass("--permission-mode=acceptEdits")
        else:
            advice = self.how_to_pass(f"--allowedTools={tool}")
        what = " ".join(f"{tool} {_subject(given)[:200]}".split())
        message = f"`{self.name}` was denied `{what}`. {advice}".strip()
        if is_needed and not tool.startswith("mcp__statemark"):
            raise Denied(message)
        self.note(f"{message} Its answer still counts.")

    def usage(self, task: Task) -> Usage:
        result = _result(task)
        # Only `modelUsage` takes in its sub-agents.
        rows = as_dicts(list(as_dict(result.get("modelUsage")).values()))
        inputs, output = _MODEL_INPUTS, "outputTokens"
        if not rows:
            rows = [as_dict(result.get("usage"))]
            inputs, output = _INPUTS, "output_tokens"
        return Usage.of(
            total([row.get(key) for row in rows for key in inputs]),
            total([row.get(output) for row in rows]),
            result.get("total_cost_usd"),
        )

    def error_text(self, task: Task) -> str:
        result = _result(task)
        said = result.get("result") or result.get("errors")
        if isinstance(said, list):
            said = " ".join(map(str, said))
        return str(said) if said else super().error_text(task)


def _subject(given: dict[str, Any]) -> str:
    """Return what a tool's call is about, such as its command or its file."""
    known = next(filter(None, map(given.get, _SUBJECTS)), None)
    return str(known or json.dumps(given, ensure_ascii=False))


def _entry(block: dict[str, Any]) -> Entry | None:
    match block:
        case {"type": "text", "text": str(text)}:
            return Entry("said", text)
        case {"type": "tool_use", "name": name} if name != "StructuredOutput":
            return Entry("tool", f"{name} {_subject(as_dict(block.get('input')))}")
        case {"type": "tool_result", "content": str(text)}:
            is_receipt = text == "Structured output provided successfully"
            return None if is_receipt else Entry("result", text)
        case {"type": "tool_result", "content": parts}:
            texts = (str(each.get("text", "")) for each in as_dicts(parts))
            return Entry("result", "\n".join(texts))
    return None


def _cause_of(task: Task, call: object) -> tuple[str, str]:
    """Return Claude Code's kind of reason for denying a call, and its words."""
    cause = reason = ""
    for event in events_of(task, "system", "user"):
        is_denial = event.get("subtype") == "permission_denied"
        if is_denial and event.get("tool_use_id") == call:
            cause = event.get("decision_reason_type", "")
            reason = event.get("message", "")
        for each in as_dicts(event.get("tool_result_meta")):
            if each.get("id") == call and each.get("refused_by") == "rule":
                cause = "rule"
    return str(cause), str(reason)


def _take_tools(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split off the names after `--tools`, which takes every word up to the next option."""
    names, rest, is_listing = [], [], False
    for word in words:
        flag, _, value = word.partition("=")
        if flag == "--tools":
            is_listing = True
        elif is_listing and not word.startswith("-"):
            value = word
        else:
            is_listing = False
            rest.append(word)
            continue
        names += re.split(r"[,\s]+", value)
    return names, rest


def _result(task: Task) -> dict[str, Any]:
    """Find the result message in the output.

    A wrapper may print a banner, and work in the background leads to a further result.
    """
    results = [
        each
        for each in objects_in(read_end(task.folder / "stdout"))
        if each.get("type", "result") == "result"
        and each.keys() & {"type", "is_error", "structured_output"}
    ]
    return results[-1] if results else {}
