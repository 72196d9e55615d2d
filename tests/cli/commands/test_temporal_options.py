"""Temporal's options, where no server is needed."""

import json

import pytest
from kit import END, workflow


def test_an_option_that_lacks_its_address_is_named(project):
    project.add("w", workflow(END))
    assert project.cli("start", "w").err == ""
    printed = project.cli("start", "w", "--task-queue", "q")
    assert printed.code == 0 and "--task-queue has no effect" in printed.err


@pytest.mark.parametrize("option", ["--temporal", "--namespace", "--task-queue"])
def test_the_hook_sees_a_resolve_behind_them(project, option):
    event = {
        "hook_event_name": "PreToolUse",
        "tool_name": "Bash",
        "tool_input": {"command": f"statemark {option} x resolve r1.1 retry"},
    }
    reply = json.loads(project.cli("hook", stdin=json.dumps(event)).out)
    assert reply["hookSpecificOutput"]["permissionDecision"] == "ask"
