"""The skill and the hooks that teach a coding agent to run workflows."""

import json
import os
from typing import Any

from statemark import Refused

from ..agents.guide import guide_text
from .plan import Plan

SKILL_FOLDERS = {"claude": ".claude/skills", "codex": ".agents/skills"}
_FRONT_MATTER = """\
---
name: statemark
description: Run or write this project's statemark workflows. Use when asked to start, continue \
or edit a workflow, or when you see a statemark step or a ticket such as r1.1.
---

"""
_SETTINGS = ".claude/settings.json"
_MATCHERS = {"Stop": {}, "SessionStart": {}, "PreToolUse": {"matcher": "Bash"}}
# The file is shared with people who may not have statemark, and exit 2 would block their agent.
_COMMAND = (
    'PATH="${CLAUDE_PROJECT_DIR:-.}/.venv/bin:$PATH" statemark hook 2>/dev/null || true'
)


def add_agents(plan: Plan, agents: tuple[str, ...]) -> None:
    for agent in dict.fromkeys(agents):
        skill = f"{SKILL_FOLDERS[agent]}/statemark/SKILL.md"
        plan.create(skill, _FRONT_MATTER + guide_text())
    if "claude" in agents:
        _add_hooks(plan)


def _add_hooks(plan: Plan) -> None:
    path = plan.root / _SETTINGS
    old = path.read_bytes() if path.exists() else b""
    try:
        settings = json.loads(old.strip() or b"{}", object_pairs_hook=_without_repeats)
        has_changed = _merge_hooks(settings)
    except (ValueError, TypeError, AttributeError) as error:
        cause = error if isinstance(error, ValueError) else "it has the wrong shape"
        message = f"Can't add hooks to {_SETTINGS}: {cause}. Correct it and try again."
        raise Refused("bad-settings", message) from None
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    text = text.replace("\n", "\r\n" if b"\r\n" in old else "\n")
    content = text.encode(errors="backslashreplace")
    if has_changed and os.path.lexists(path):
        plan.update(_SETTINGS, content)
    else:
        plan.create(_SETTINGS, content)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Writing back a table with a repeated key would lose one of its values."""
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key `{key}` is repeated")
        table[key] = value
    return table


def _merge_hooks(settings: dict[str, Any]) -> bool:
    """Add each hook that is missing. One that the user has adapted counts as present."""
    has_changed = False
    for event, matcher in _MATCHERS.items():
        groups = settings.setdefault("hooks", {}).setdefault(event, [])
        commands = (
            each.get("command", "").replace('"', "").replace("'", "")
            for group in groups
            for each in group.get("hooks", [])
        )
        if not any("statemark hook" in command for command in commands):
            groups.append(
                matcher | {"hooks": [{"type": "command", "command": _COMMAND}]}
            )
            has_changed = True
    return has_changed
