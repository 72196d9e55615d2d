"""What a step's `model`, `tools` and `timeout` come to, and what the named agents report."""

import json
import tomllib

import pytest
from drive_kit import (  # noqa: F401
    AGENT,
    END_IT,
    after,
    calls,
    install,
    only_stand_ins,
    play,
)
from kit import END, action, gate, workflow


@pytest.fixture(autouse=True)
def named(programs):
    install(programs, "claude")
    install(programs, "codex")


def drive(project, agent, *extra, move=END_IT, code=0, **keys):
    project.add("w", workflow(action("Work", "end", **keys), END))
    play(project, move)
    given = [f"--agent-arg={each}" for each in extra]
    printed = project.cli("drive", "w", "--agent", agent, "--attempts=1", *given)
    assert printed.code == code, printed
    return printed.err, (calls(project) or [None])[-1]


@pytest.mark.parametrize(
    ("keys", "seen"),
    [
        ({}, ["work", None, None]),
        ({"tools": []}, ["work", None, ""]),
        ({"model": "small", "tools": ["read", "web"]}, ["work", "small", "read,web"]),
    ],
)
def test_a_command_gets_variables(project, monkeypatch, keys, seen):
    monkeypatch.setenv("STATEMARK_TOOLS", "shell")
    monkeypatch.setenv("STATEMARK_MODEL", "outer")
    assert drive(project, AGENT[1], **keys)[1]["env"] == seen


@pytest.mark.parametrize("word", ["{prompt}", "--message={prompt}"])
def test_a_command_may_take_the_prompt_as_a_word(project, word):
    said, call = drive(project, AGENT[1], word, "echo {prompt}")
    assert "a word of its own" in said
    given, script = call["arguments"]
    assert given.startswith(word.removesuffix("{prompt}")) and "Work." in given
    assert (script, call["prompt"]) == ("echo {prompt}", "")


def test_a_prompt_too_long_for_a_word_goes_in_a_file(project):
    _, call = drive(project, AGENT[1], "{prompt}", text="Work. " * 30_000)
    assert call["files"][0].count("Work.") == 30_000


@pytest.mark.parametrize(
    ("agent", "model", "extra", "used"),
    [
        ("claude", "small", [], "haiku"),
        ("claude", "large", [], "mine"),
        ("claude", "exact-1", [], "exact-1"),
        ("claude", "small", ["--model", "opus"], "opus"),
        ("codex", "medium", [], "theirs"),
        ("codex", "medium", ["--model", "other"], "other"),
    ],
)
def test_models(project, agent, model, extra, used):
    models = '[models.claude]\nlarge = "mine"\n[models.codex]\nmedium = "theirs"\n'
    project.write("statemark.toml", models)
    _, call = drive(project, agent, *extra, model=model)
    assert after(call, "--model") == used and call["arguments"].count("--model") == 1


def test_a_size_with_no_model_is_told_once(project):
    steps = action("A", "b", model="small"), action("B", "end", model="small")
    project.add("w", workflow(*steps, END))
    play(project, {"choice": "b"}, END_IT)
    assert project.cli("drive", "w", "--agent", "codex").err.count("models.codex") == 1
    assert not any("--model" in each["arguments"] for each in calls(project))


@pytest.mark.parametrize(
    ("tools", "extra", "given"),
    [
        ([], [], ""),
        (["read", "shell"], [], "Read,Glob,Grep,Bash"),
        (["read"], ["--tools", "Bash", "Read", "--verbose"], "Read"),
        (["read"], ["--tools=Bash,Agent"], ""),
        (["web"], ["--tools=default"], "WebFetch,WebSearch"),
    ],
)
def test_claude_gets_no_more_than_the_steps_tools(project, tools, extra, given):
    _, call = drive(project, "claude", *extra, tools=tools)
    assert after(call, "--tools") == given
    assert sum(each.startswith("--tools") for each in call["arguments"]) == 1
    assert after(call, "--disallowedTools") == "mcp__*"
    assert "--strict-mcp-config" in call["arguments"]


@pytest.mark.parametrize(
    ("tools", "extra", "sandbox"),
    [
        (["read"], ["--yolo", "-sdanger-full-access", "--add-dir=/x"], "read-only"),
        (["shell", "web"], ["--full-auto"], "read-only"),
        (["edit", "shell"], ["--sandbox=danger-full-access"], "workspace-write"),
        (["edit", "shell"], ["-s", "read-only"], "read-only"),
    ],
)
def test_codex_gets_no_more_than_the_steps_tools(project, tools, extra, sandbox):
    project.write(".codex/config.toml", '[mcp_servers."a.b"]\ncommand = "serve"\n')
    _, call = drive(project, "codex", *extra, tools=tools)
    words = call["arguments"]
    assert after(call, "--sandbox") == sandbox
    assert not set(words) & set(extra) - {"read-only"}
    assert {"--ignore-user-config", "--ignore-rules"} < set(words)
    settings = [words[at + 1] for at, each in enumerate(words) if each == "-c"]
    config = tomllib.loads("\n".join(settings))
    assert config["mcp_servers"]["a.b"]["enabled"] is False
    assert config["features"]["multi_agent"] is False
    assert (config.get("web_search") == "disabled") == ("web" not in tools)


@pytest.mark.parametrize(
    ("tools", "extra"),
    [
        (["read", "edit"], []),
        ([], []),
        (["read"], ["-c", "features.apps=true"]),
        (["read"], ["--profile=wide"]),
    ],
)
def test_an_agent_that_cant_be_held_is_not_started(project, tools, extra):
    said, call = drive(project, "codex", *extra, tools=tools, code=1)
    assert call is None and "can't be held" in said
    assert project.json("status", "r1")["status"] == "waiting"


def test_a_providers_secret_never_becomes_an_argument(project, programs):
    provider = (
        'model_provider = "own"\n[model_providers.own]\nhttp_headers = { key = "k" }'
    )
    (programs / "config.toml").write_text(provider)
    said, call = drive(project, "codex", tools=["read"], code=1)
    assert call is None and "env_http_headers" in said


def test_that_leaves_an_irreversible_step_unbegun(project):
    send = action("Send", "end", irreversible=True, tools=["edit"])
    steps = gate("Check", "send", "n > 0"), send, END
    project.add("w", workflow(*steps, inputs={"n": "int"}))
    play(project, END_IT)
    refused = project.json("drive", "w", "n=1", "--agent", "codex", code=1)
    assert refused["error"]["code"] == "unfit-agent"
    assert project.json("drive", "r1", "--agent", "claude")["status"] == "finished"


@pytest.mark.parametrize(
    ("own", "given"), [(0.25, []), (0.25, ["--timeout=50"]), (50, ["--timeout=0.25"])]
)
def test_the_shorter_timeout_holds(project, own, given):
    project.add("w", workflow(action("Work", "end", timeout=own), END))
    play(project, "hang")
    printed = project.cli("drive", "w", *AGENT, "--attempts=1", *given)
    assert "over 0.25 seconds" in printed.err


def test_a_path_names_the_agent_and_a_banner_loses_nothing(project, tmp_path):
    (folder := tmp_path / "my programs").mkdir()
    install(folder, "claude")
    result = json.dumps({"type": "result", "structured_output": END_IT}, indent=1)
    printed = f'Update available {{"v": 2}} {{"broken\n{result}\n{{"bye": 1}}'
    _, call = drive(project, str(folder / "claude"), move=printed)
    assert call["arguments"][0] == "-p"


def denied(tool):
    denial = {"tool_name": tool, "tool_use_id": "t", "tool_input": {"file_path": "a"}}
    return END_IT | {"beside": {"permission_denials": [denial]}}


@pytest.mark.parametrize(
    ("tool", "keys", "flag", "code"),
    [
        ("Edit", {}, "--permission-mode=acceptEdits", 1),
        ("Bash", {}, "--allowedTools=Bash", 1),
        ("mcp__chat__post", {}, "--allowedTools=mcp__chat__post", 1),
        ("WebFetch", {"tools": ["web"]}, "--allowedTools=WebFetch", 1),
        ("WebFetch", {}, "--allowedTools=WebFetch", 0),
    ],
)
def test_only_a_denial_of_what_the_step_needs_loses_the_answer(
    project, tool, keys, flag, code
):
    said, _ = drive(project, "claude", move=denied(tool), code=code, **keys)
    assert f"Pass --agent-arg={flag}" in said


@pytest.mark.parametrize(
    ("extra", "is_sandboxed"),
    [
        ([], True),
        (["--permission-mode=acceptEdits"], True),
        (["--permission-mode", "plan"], False),
        (["--settings={}"], False),
    ],
)
def test_claudes_shell_is_allowed_only_in_the_sandbox(project, extra, is_sandboxed):
    words = drive(project, "claude", *extra)[1]["arguments"]
    assert sum(each.startswith("--permission-mode") for each in words) == 1
    assert ("Bash" in str(words)) == ("failIfUnavailable" in str(words)) == is_sandboxed


@pytest.mark.parametrize("is_missing", [True, False])
def test_a_sandbox_that_cant_work_starts_no_run(project, programs, is_missing):
    (programs / "bwrap").write_text("#!/bin/sh\necho No namespaces >&2; exit 1")
    if is_missing:
        (programs / "socat").unlink()
    said, call = drive(project, "claude", code=1)
    assert (
        "socat" if is_missing else "No namespaces"
    ) in said and "--no-sandbox" in said
    assert call is None and project.json("status") == {"runs": []}
    project.json("drive", "w", "--agent", "claude", "--no-sandbox")


def test_an_edit_that_the_step_forbids_is_no_fault(project):
    said, _ = drive(project, "claude", move=denied("Write"), tools=["read"])
    assert "denied" not in said


def test_codex_in_a_sandbox_that_denies_its_edits(project):
    item = {"id": "1", "type": "file_change", "changes": [], "status": "failed"}
    move = END_IT | {"beside": [{"type": "item.completed", "item": item}]}
    said, _ = drive(project, "codex", "-s", "read-only", move=move, code=1)
    assert "--agent-arg=--sandbox=workspace-write" in said


def test_codex_says_why_it_failed(project):
    move = {"beside": [{"type": "turn.failed", "error": {"message": "No quota."}}]}
    assert "exited with 1. No quota." in drive(project, "codex", move=move, code=1)[0]


@pytest.mark.parametrize(
    ("then", "code", "words"),
    [
        ({}, 1, "to `a` failed"),
        ({"type": "file_change", "changes": [{"path": "b"}]}, 1, "to `a` failed"),
        ({"type": "file_change", "changes": [{"path": "a"}]}, 0, ""),
        ({"type": "command_execution"}, 0, "unless a later command"),
    ],
)
def test_a_failed_patch_that_codex_may_have_made_good(project, then, code, words):
    failed = {"type": "file_change", "changes": [{"path": "a"}], "status": "failed"}
    items = failed, then | {"status": "completed"}
    events = [{"type": "item.completed", "item": each} for each in items]
    said, _ = drive(project, "codex", move=END_IT | {"beside": events}, code=code)
    assert words in said and ("failed" in said) == bool(words)
