"""The adapter for Claude Code, run as `claude -p`."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from statemark import Transient
from statemark.errors import listing

from .adapters import (
    NamedAgent,
    Task,
    Usage,
    as_dict,
    as_dicts,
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
_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_MODEL_INPUTS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


class Claude(NamedAgent):
    sizes: ClassVar[Mapping[str, str]] = {
        "small": "haiku",
        "medium": "sonnet",
        "large": "opus",
    }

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
        options = ["-p", "--output-format", "json", "--json-schema", task.schema]
        options += self.model_option(task)
        extra = self.extra
        if task.reading.exists() and not task.reading.is_relative_to(task.root):
            options.insert(0, f"--add-dir={task.reading}")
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

    def answer(self, task: Task) -> object:
        result = _result(task)
        self._check_denials(task, as_dicts(result.get("permission_denials")))
        if result.get("is_error") or result.get("structured_output") is None:
            said = self.error_text(task)[-500:]
            raise Transient(f"`{self.name}` gave no answer. {said}".strip())
        return result["structured_output"]

    def _check_denials(self, task: Task, denials: list[dict[str, Any]]) -> None:
        """Fail if an edit was denied, and note other denials.

        Claude Code reports success all the same. What the step itself forbids is no fault.
        """
        names = {str(each.get("tool_name")) for each in denials}
        if task.tools is not None:
            names &= {name for kind in task.tools for name in _TOOLS[kind]}
        edits = names.intersection(_EDITING)
        if others := sorted(names - edits):
            self.note(
                f"`{self.name}` was denied {listing(others)}. If it needs that, pass"
                f" --agent-arg=--allowedTools={','.join(others)}, or a narrower rule."
            )
        if not edits:
            return
        given = (
            as_dict(each.get("tool_input"))
            for each in denials
            if str(each.get("tool_name")) in edits
        )
        paths = (each.get("file_path") or each.get("notebook_path") for each in given)
        files = sorted({str(each) for each in paths if each})[:3]
        advice = "Pass --agent-arg=--permission-mode=acceptEdits."
        if "acceptEdits" in take_option(self.extra, "--permission-mode")[0]:
            advice = "For a folder outside the project, pass --agent-arg=--add-dir=FOLDER; or see its deny rules."
        what = f" to {listing(files)}" if files else ""
        raise Transient(f"`{self.name}`'s edits{what} were denied. {advice}")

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

    A wrapper may print a banner, and with --verbose it is the last of many messages.
    """
    results = [
        each
        for each in objects_in(read_end(task.folder / "stdout"))
        if each.get("type", "result") == "result"
        and each.keys() & {"type", "is_error", "structured_output"}
    ]
    return results[-1] if results else {}
