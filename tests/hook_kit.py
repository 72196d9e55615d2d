"""Sending hook events to a scratch project."""

import json

from kit import END, action, workflow


def add_job(project):
    ask = action("Approve", "end", kind="ask_human")
    first = action("First", "second", text="Sweep the floor.")
    project.add("job", workflow(first, action("Second", "approve"), ask, END))


def event(project, name="Stop", **keys):
    usual = {"hook_event_name": name, "session_id": "mine", "cwd": str(project.root)}
    return json.dumps(usual | keys)


def hook(project, name="Stop", **keys):
    printed = project.cli("hook", stdin=event(project, name, **keys))
    assert (printed.code, printed.err) == (0, "")
    return printed.out


def decision(project, command, **keys):
    given = {"tool_name": "Bash", "tool_input": {"command": command}}
    reply = hook(project, "PreToolUse", **given | keys)
    return reply and json.loads(reply)["hookSpecificOutput"]["permissionDecision"]


def is_held(project, **keys):
    return '"decision": "block"' in hook(project, **keys)
