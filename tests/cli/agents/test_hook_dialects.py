"""The hooks as Codex, Cursor, Copilot CLI and PowerShell meet them."""

import json
import subprocess

import pytest
from hook_kit import add_job, decision, hook, is_held
from kit import END, Scratch, action, workflow


@pytest.fixture(autouse=True)
def sample(project):
    add_job(project)


@pytest.fixture
def run(project, sample, monkeypatch):
    monkeypatch.setenv("STATEMARK_SESSION", "mine")
    return project.json("start", "job")


@pytest.mark.parametrize(
    "variable",
    ["CODEX_THREAD_ID", "COPILOT_AGENT_SESSION_ID", "CURSOR_CONVERSATION_ID"],
)
def test_their_sessions_own_runs(project, monkeypatch, variable):
    monkeypatch.setenv(variable, "mine")
    project.json("start", "job")
    assert is_held(project) and not hook(project, session_id="other")


def test_a_codex_sub_agent_leaves_the_run_with_its_parent(project, monkeypatch):
    monkeypatch.setenv("CODEX_SESSION_ID", "mine")
    monkeypatch.setenv("CODEX_THREAD_ID", "child")
    project.json("start", "job")
    assert list(json.loads(hook(project, turn_id="t"))) == ["decision", "reason"]


def test_a_reply_fits_codex_in_bytes_and_claude_in_characters(
    project, run, monkeypatch
):
    project.add("long", workflow(action("Read", "end", text="漢字 " * 2000), END))
    project.json("start", "long")
    for reply in (hook(project, turn_id="t"), hook(project, "SessionStart")):
        assert len(reply.encode()) < 10_000 and "statemark status r2" in reply
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "mine")
    assert hook(project).count("漢字") == 2000


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"tool_name": "Monitor"}, "ask"),
        ({"tool_name": "PowerShell"}, "ask"),
        ({"turn_id": "t", "permission_mode": "default"}, "deny"),
        ({"tool_name": "Shell"}, "deny"),
        ({"cursor_version": "3", "hook_event_name": "preToolUse"}, "deny"),
        ({"timestamp": "2026-01-01T00:00:00Z"}, "deny"),
        ({"tool_input": {"command": ["bash", "-lc", "statemark resolve r1.1"]}}, "ask"),
        ({"tool_input": '{"command": "statemark resolve r1.1"}'}, "ask"),
        ({"tool_name": "Write"}, ""),
    ],
)
def test_only_an_agent_that_will_ask_is_told_to(project, keys, expected):
    assert decision(project, "statemark resolve r1.1", **keys) == expected


def test_cursor_is_answered_in_its_own_words(project, run, tmp_path):
    def call(name, **keys):
        fields = {"hook_event_name": name, "conversation_id": "mine", "cwd": ""}
        fields |= {"cursor_version": "3", "workspace_roots": [str(project.root)]}
        given = "\ufeff" + json.dumps(fields | keys)
        return Scratch(tmp_path / "elsewhere").cli("hook", stdin=given).out

    assert "Sweep" in json.loads(call("sessionStart"))["additional_context"]
    assert not call("stop", status="aborted")
    assert "Sweep" in json.loads(call("stop", status="completed"))["reason"]


def test_copilot_is_answered_in_its_own_words(project, run):
    mark = {"timestamp": "2026-01-01T00:00:00Z"}
    greeting = json.loads(hook(project, "SessionStart", **mark))
    assert "Sweep" in greeting["additionalContext"]
    # It reports its PowerShell tool as Bash.
    given = {"command": r".venv\Scripts\statemark.exe resolve r1.1"}
    reply = hook(project, "PreToolUse", tool_name="Bash", tool_input=given, **mark)
    assert json.loads(reply)["permissionDecision"] == "deny"


@pytest.mark.parametrize(
    "command",
    [
        r"& 'C:\my tools\Statemark.EXE' resolve r1.1",
        r"cd C:\a\; .\.venv\Scripts\statemark resolve r1.1",
        r'Set-Location "C:\a\"; statemark resolve r1.1',
        "statemark `\r\n  resolve r1.1",
        "$out = statemark resolve r1.1",
        "$out=statemark resolve r1.1",
        "if ($a) {statemark resolve r1.1}",
        "<# it's time #> py -m statemark_cli resolve r1.1",
        '"Got $(statemark resolve "r1.1")"',
        "iex 'statemark resolve r1.1'",
        "Start-Process -FilePath statemark -ArgumentList 'resolve','r1.1' -Wait",
        "Start-Process statemark -ArgumentList @('resolve', 'r1.1')",
        "pwsh -ExecutionPolicy Bypass -Command 'statemark resolve r1.1'",
        'cmd /c "statemark resolve r1.1"',
        "bash -c 'statemark resolve r1.1'",
        "@(statemark resolve r1.1)",
        "$all = @(statemark resolve r1.1)",
    ],
)
def test_resolve_in_powershell(project, command):
    assert decision(project, command, tool_name="PowerShell") == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "Write-Host 'it''s; statemark resolve r1.1'",
        'Write-Host "run `"x`"; statemark resolve r1.1"',
        "git commit -m @'\nIt's\nstatemark resolve\n'@",
        "<#\nstatemark resolve\n#> ls # ; statemark resolve",
        "$advice = 'statemark resolve r1.1'",
        "Select-String statemark resolve",
    ],
)
def test_a_mention_in_powershell_passes(project, command):
    assert not decision(project, command, tool_name="PowerShell")


def test_codexs_installed_command_finds_the_venv_from_a_subfolder(project, run):
    subprocess.run(["git", "init", "-q"], cwd=project.root, check=True)
    project.json("init", "--agent", "codex")
    hooks = json.loads(project.read(".codex/hooks.json"))["hooks"]
    project.write(".venv/bin/statemark", "#!/bin/sh\necho found")
    (project.root / ".venv/bin/statemark").chmod(0o755)
    command = ["sh", "-c", hooks["Stop"][0]["hooks"][0]["command"]]
    assert (
        subprocess.check_output(command, cwd=project.root / "workflows") == b"found\n"
    )
