"""The skill, hooks and slash commands that teach a coding agent to run workflows."""

import json
import math
import os
import re
from typing import Any, NamedTuple

from statemark import Refused
from statemark.errors import listing

from ..agents import guide_text
from .plan import Plan

SKILL_FOLDERS = {"claude": ".claude/skills"} | dict.fromkeys(
    ("codex", "gemini", "cursor", "copilot", "opencode"), ".agents/skills"
)
_FRONT_MATTER = """\
---
name: statemark
description: Run or write this project's statemark workflows. Use when asked to start, continue \
or edit a workflow, or when you see a statemark step or a ticket such as r1.1.
---

"""
# Only the user can give it, which approves the start of that one workflow.
_SLASH_COMMAND = """\
---
description: Run the statemark workflow {name}
argument-hint: "[name=value ...]"
disable-model-invocation: true
allowed-tools: Bash(statemark start {name}:*), Bash(.venv/bin/statemark start {name}:*)
---

Run the workflow `{name}` to its end, as the statemark skill says. `statemark show {name}` lists its inputs,
and `statemark start {name} name=value` starts it. Take the inputs from what follows, and ask for any that it needs and lacks.

$ARGUMENTS
"""
# Claude Code asks before the others. `start` would run the scripts of any file that it has written.
_ALLOWED_COMMANDS = (
    *("guide", "list", "show", "check", "compile", "diff", "status", "runs", "get"),
    *("try", "log", "why", "report", "next", "resume", "park"),
)


class _Hooks(NamedTuple):
    file: str
    venvs: str  # where statemark is looked for, before PATH
    shell_tools: tuple[str, ...]

    @property
    def command(self) -> str:
        # The file is shared with people who have no statemark, and a failure would block their agent.
        # On Windows, Copilot CLI hands this to PowerShell, which has no `true` and may have no `||`.
        return f'PATH="{self.venvs}:$PATH" statemark hook 2>/dev/null; exit 0'


_HOOKS = {
    # `Shell` is Cursor's, which loads this file too.
    "claude": _Hooks(
        ".claude/settings.json",
        "${CLAUDE_PROJECT_DIR:-.}/.venv/bin",
        ("Bash", "Monitor", "PowerShell", "Shell"),
    ),
    # Codex runs a hook in the folder that it was started in, and names no project.
    "codex": _Hooks(
        ".codex/hooks.json",
        "$PWD/.venv/bin:$(git rev-parse --show-toplevel 2>/dev/null || pwd)/.venv/bin",
        ("Bash",),
    ),
}
# What an earlier `init` wrote for Claude Code.
_BLOCKS_POWERSHELL = _HOOKS["claude"].command.replace("; exit 0", " || true")


def add_agents(plan: Plan, agents: tuple[str, ...]) -> None:
    for folder in dict.fromkeys(SKILL_FOLDERS[agent] for agent in agents):
        plan.create(f"{folder}/statemark/SKILL.md", _FRONT_MATTER + guide_text())
    for agent, hooks in _HOOKS.items():
        if agent in agents:
            _add_hooks(plan, hooks)
    if "claude" in agents:
        _add_slash_commands(plan)
    if _HOOKS["codex"].file in (*plan.created, *plan.updated):
        plan.notes.append(
            "Codex runs these hooks only once you trust the project and approve each in `/hooks`."
        )
    if "cursor" in agents:
        plan.notes.append(
            "Cursor gets hooks only from `init --agent claude`, and only while its setting"
            " “Include third-party Plugins, Skills, and other configs” is on."
        )


def _add_slash_commands(plan: Plan) -> None:
    for name in plan.workflows:
        # Claude Code would expand a `$` or a backtick in any other name.
        if re.fullmatch(r"\w[\w./-]*", name):
            # In a folder, so that `review` leaves the built-in `/review` alone.
            file = f".claude/commands/statemark/{name}.md"
            plan.create(file, _SLASH_COMMAND.format(name=name))
        else:
            plan.notes.append(
                f"The workflow {name!r} gets no slash command. For one, name it with letters,"
                " digits, `_` and `-`, beginning with a letter."
            )


def _add_hooks(plan: Plan, hooks: _Hooks) -> None:
    path = plan.root / hooks.file
    old = path.read_bytes() if path.exists() else b""
    try:
        settings = json.loads(
            old.strip() or b"{}",
            object_pairs_hook=_without_repeats,
            parse_float=_finite,
        )
        has_changed = _merge_hooks(settings, hooks)
        if hooks is _HOOKS["claude"]:
            has_changed |= _allow_commands(settings)
        unguarded = _unguarded(settings, hooks)
    except (ValueError, TypeError, AttributeError) as error:
        cause = error if isinstance(error, ValueError) else "it has the wrong shape"
        message = f"Can't add hooks to {hooks.file}: {cause}. Correct it and try again."
        raise Refused("bad-settings", message) from None
    if unguarded:
        plan.notes.append(
            f"Your PreToolUse matcher for `statemark hook` in {hooks.file} leaves out"
            f" {listing(unguarded)}, so `resolve` is not guarded there."
        )
    if settings.get("disableAllHooks") is True:
        plan.notes.append(
            f"{hooks.file} sets `disableAllHooks`, so no hook runs and `resolve` is not guarded."
        )
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    text = text.replace("\n", "\r\n" if b"\r\n" in old else "\n")
    content = text.encode(errors="backslashreplace")
    if has_changed and os.path.lexists(path):
        plan.update(hooks.file, content)
    else:
        plan.create(hooks.file, content)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key, as writing the table back would lose one of its values."""
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key `{key}` is repeated")
        table[key] = value
    return table


def _finite(text: str) -> float:
    """Refuse a number that would be written back as `Infinity`, which is no JSON."""
    if math.isinf(number := float(text)):
        raise ValueError(f"the number {text} is too large")
    return number


def _merge_hooks(settings: dict[str, Any], hooks: _Hooks) -> bool:
    """Add each hook that is missing. One that the user has adapted counts as present."""
    before, matcher = json.dumps(settings), "|".join(hooks.shell_tools)
    for event in ("Stop", "SessionStart", "PreToolUse"):
        groups = settings.setdefault("hooks", {}).setdefault(event, [])
        keys = {"matcher": matcher} if event == "PreToolUse" else {}
        found = [group for group in groups if _ours_in(group)]
        for handler in (each for group in found for each in _ours_in(group)):
            if handler["command"] == _BLOCKS_POWERSHELL:
                handler["command"] = hooks.command
        if not found:
            handler = {"type": "command", "command": hooks.command}
            groups.append({**keys, "hooks": [handler]})
        elif keys and [group.get("matcher") for group in found] == ["Bash"]:
            _widen(groups, found[0], matcher)
    return json.dumps(settings) != before


def _allow_commands(settings: dict[str, Any]) -> bool:
    """Spare the user a question at each step, unless they have rules for statemark already."""
    permissions = settings.setdefault("permissions", {})
    if re.search(r"Bash\([^)]*\bstatemark[ :*)]", json.dumps(permissions)):
        return False
    permissions.setdefault("allow", []).extend(
        f"Bash({program} {command}:*)"
        for program in ("statemark", ".venv/bin/statemark")
        for command in _ALLOWED_COMMANDS
    )
    return True


def _ours_in(group: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        each
        for each in group.get("hooks", [])
        if "statemark hook" in re.sub("[\"']", "", each.get("command", ""))
    ]


def _widen(groups: list[dict[str, Any]], group: dict[str, Any], matcher: str) -> None:
    """Extend a guard of Bash alone to every shell. The user's own hooks keep their matcher."""
    ours = _ours_in(group)
    if ours == group["hooks"]:
        group["matcher"] = matcher
    elif matcher != group["matcher"]:
        group["hooks"] = [each for each in group["hooks"] if each not in ours]
        groups.append({"matcher": matcher, "hooks": ours})


def _unguarded(settings: dict[str, Any], hooks: _Hooks) -> list[str]:
    """The shell tools that the user's own matchers leave out. Cursor reads `Bash` as `Shell`."""
    groups = filter(_ours_in, settings["hooks"]["PreToolUse"])
    pattern = "|".join(group.get("matcher") or "*" for group in groups)
    pattern = re.sub(r"(?<![^|])\*+(?![^|])", ".*", re.sub(r" *[,|] *", "|", pattern))
    try:
        tools = (tool for tool in hooks.shell_tools if tool != "Shell")
        return [tool for tool in tools if not re.fullmatch(pattern, tool)]
    except re.error:  # the agent's regular expressions are not Python's
        return []
