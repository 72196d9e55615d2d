import json
import shlex
import subprocess

import pytest
from hook_kit import add_job, decision, event, hook, is_held
from kit import END, STATEMARK, Scratch, action, script, section, undo, workflow
from statemark import Store

SILENT = (0, "", "")


@pytest.fixture(autouse=True)
def sample(project):
    add_job(project)


@pytest.fixture
def run(project, sample, monkeypatch):
    monkeypatch.setenv("STATEMARK_SESSION", "mine")
    return project.json("start", "job")


def test_only_the_owner_is_held_and_only_on_its_turn(project, run):
    reply = json.loads(hook(project, stop_hook_active=True))
    assert reply["decision"] == "block"
    assert "Sweep" in reply["reason"] and "statemark park r1" in reply["reason"]
    assert not hook(project, session_id="other")
    project.json("park", "r1")
    assert not hook(project)
    second = project.answer(project.json("resume", "r1"), "second")
    assert hook(project)
    project.answer(second, "approve", code=3)
    assert not hook(project)


def test_an_interrupted_run_holds_its_owner(project, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "mine")
    with monkeypatch.context() as patch:
        patch.setattr("statemark.store.runs.launch", interrupt)
        assert project.cli("start", "job").code == 130
    assert "statemark resume r1" in hook(project)


def test_a_move_takes_a_run_over_but_a_look_or_refusal_does_not(
    project, run, monkeypatch
):
    monkeypatch.setenv("STATEMARK_SESSION", "other")
    project.json("status", "r1")
    project.answer(run, "nowhere", code=1)
    assert hook(project)
    project.answer(run, "second")
    assert not hook(project) and hook(project, session_id="other")
    monkeypatch.setenv("STATEMARK_SESSION", "mine")
    project.json("continue")
    assert hook(project)


def test_whoever_starts_drive_is_not_held(project, monkeypatch):
    monkeypatch.setenv("STATEMARK_SESSION", "mine")
    left = project.json("drive", "job", "--agent", "false", "--attempts", "1", code=1)
    assert left["status"] == "waiting"
    assert not hook(project)


def test_an_unchanged_owner_is_not_written(project, run, monkeypatch):
    monkeypatch.delattr(Store, "set_owner")
    assert project.answer(run, "second")["step"] == "second"


@pytest.mark.parametrize(
    ("tool", "command", "prefix", "expected"),
    [
        ("Bash", "cd . && uv run statemark start job", "", True),
        ("mcp__statemark__start", "", "", True),
        ("mcp__statemark__status", "", "", False),
        ("Bash", "statemark status r1", "", False),
        ("Bash", "statemark next r1.0 end", "Refused (stale-ticket): ", False),
    ],
)
def test_the_transcript_decides_for_a_run_with_no_owner(
    project, tool, command, prefix, expected
):
    shown = prefix + project.cli("start", "job").out
    blocks = [
        {"type": "tool_use", "id": "a", "name": tool, "input": {"command": command}},
        {"type": "tool_result", "tool_use_id": "a", "content": shown},
    ]
    lines = [json.dumps({"message": {"content": [each]}}) for each in blocks]
    project.write("log", "\n".join(["statemark {", *lines]))
    path = str(project.root / "log")
    assert not hook(project)
    assert bool(hook(project, transcript_path=path)) == expected
    project.json("next", "r1.1", "second")
    assert not hook(project, transcript_path=path)


def test_a_long_step_is_cut(project, run):
    project.add("long", workflow(action("Read", "end", text='"é" ' * 9000), END))
    project.json("start", "long")
    reply = hook(project)
    assert len(reply) < 10_000 and "statemark status r2" in reply and "r1.1" in reply


def test_session_start_gives_the_step_back_and_names_the_session(
    project, run, monkeypatch
):
    monkeypatch.setenv("CLAUDE_ENV_FILE", str(project.root / "env"))
    assert "Sweep" in hook(project, "SessionStart", source="compact")
    assert "Sweep" not in hook(project, "SessionStart", session_id="a $b")
    assert project.read("env").endswith("export STATEMARK_SESSION='a $b'\n")


@pytest.mark.parametrize(
    "command",
    [
        "statemark resolve r1.1",
        "statemark ui --no-open",
        "A=/b '/my tools/statemark' --config a.toml resolve r1.1",
        "python3 -m statemark_cli resolve r1.1",
        "uv run --with statemark statemark resolve r1.1",
        "script -qec 'statemark resolve r1.1' /dev/null",
        "script -q /dev/null statemark resolve r1.1",
        "cd a&&echo y|timeout 5 statemark \\\n resolve r1.1",
        "ls # it's here\nstatemark resolve r1.1",
        'echo "$(statemark resolve r1.1)"',
        "bash <<EOF\nstatemark resolve r1.1\nEOF",
    ],
)
def test_resolve_takes_a_person(project, command):
    assert decision(project, command) == "ask"
    assert decision(project, command, permission_mode="bypassPermissions") == "deny"


@pytest.mark.parametrize(
    "command",
    [
        "grep -r 'statemark resolve' .",
        "echo statemark resolve r1.1",
        "uv run grep statemark resolve",
        "statemark next r1.1 resolve",
        "git commit -m 'Fix; `statemark resolve` works'",
        "git commit -m \"$(cat <<'EOF'\nstatemark resolve isn't slow\nEOF\n)\"",
    ],
)
def test_a_mention_of_resolve_passes(project, command):
    assert not decision(project, command)


def test_faults_are_silent(project, run, tmp_path):
    stop = event(project)
    for text in ("", "[]", "{", '{"hook_event_name": "Other"}'):
        assert project.cli("hook", stdin=text) == SILENT
    for words in ("hook more", "hook --what", "--config missing hook"):
        assert project.cli(*words.split(), stdin=stop) == SILENT
    elsewhere = Scratch(tmp_path / "elsewhere")
    assert "Sweep" in elsewhere.cli("hook", stdin=stop).out
    assert not hook(project, cwd=str(tmp_path))
    project.write("statemark.toml", "[")
    assert not hook(project)
    project.write("statemark.toml", "")
    Store(project.root / ".statemark").path.write_bytes(b"damaged" * 999)
    assert not hook(project)


def test_the_installed_command_finds_the_venv_or_stays_silent(project, run):
    project.json("init", "--agent", "claude")
    hooks = json.loads(project.read(".claude/settings.json"))["hooks"]

    def call():
        done = subprocess.run(
            ["/bin/sh", "-c", hooks["Stop"][0]["hooks"][0]["command"]],
            env={"PATH": str(project.root), "CLAUDE_PROJECT_DIR": str(project.root)},
            input=event(project),
            capture_output=True,
            text=True,
            check=False,
        )
        return done.returncode, done.stdout, done.stderr

    assert call() == SILENT
    project.write(
        ".venv/bin/statemark", f'#!/bin/sh\nexec {shlex.join(STATEMARK)} "$@"'
    )
    (project.root / ".venv/bin/statemark").chmod(0o755)
    assert "Sweep" in call()[1]


def test_a_sleeping_run_holds_no_one_until_it_has_woken(project, monkeypatch, clock):
    nap = section("Nap", "wait", duration="1h", next="work")
    project.add("nap", workflow(nap, action("Work", "end"), END))
    with monkeypatch.context() as agent:
        agent.setenv("STATEMARK_SESSION", "mine")
        project.json("start", "nap")
    assert not hook(project)
    greeting = hook(project, "SessionStart")
    assert "is sleeping" in greeting and "resume r1 --wait" in greeting
    clock.now += 3600
    project.json("resume", "--due")
    assert "r1.1" in hook(project)


def test_an_abort_is_asked_about_only_if_it_undoes_what_was_approved(
    project, run, monkeypatch
):
    pay = script("Pay", "true", "work", text=undo("true"), irreversible=True)
    ask = action("Approve", "pay", kind="ask_human")
    project.add("pay", workflow(ask, pay, action("Work", "end"), END))
    asking = project.json("start", "pay", code=3)
    assert not decision(project, "statemark abort r2")
    project.resolve(asking, "pay")
    assert decision(project, "statemark abort r2") == "ask"
    assert (
        decision(project, 'statemark abort "$RUN"', permission_mode="dontAsk") == "deny"
    )
    assert not decision(project, "statemark abort r2 --no-undo")
    assert not decision(project, "statemark abort r1")
    for command in (
        "statemark abort r1 --no-undo; statemark abort r2",
        'statemark status r1 && statemark abort "$RUN"',
        "statemark abort r2.2",
    ):
        assert decision(project, command) == "ask"
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(project.root))
    away = {"cwd": str(project.root.parent), "tool_name": "PowerShell"}
    assert decision(project, "cd 'my project'; statemark abort r2", **away) == "ask"


# Stop


def test_it_gives_up_after_three_blocks_and_tells_the_user_once(project, run):
    replies = [hook(project) for _ in range(5)]
    assert ["Sweep" in each for each in replies] == [True] * 3 + [False] * 2
    assert ["last reminder" in each for each in replies[:3]] == [False, False, True]
    assert list(json.loads(replies[3])) == ["systemMessage"] and "r1" in replies[3]
    assert not replies[4]
    project.answer(run, "nowhere", code=1)
    assert not hook(project)
    project.answer(run, "second")
    assert [is_held(project) for _ in range(4)] == [True, True, True, False]


def test_each_session_has_its_own_count(project, run, monkeypatch):
    monkeypatch.setenv("STATEMARK_SESSION", "../other")
    project.json("start", "job")
    for expected in (True, True, True, False):
        assert is_held(project) == is_held(project, session_id="../other") == expected
    project.json("resume", "r1")
    assert is_held(project, session_id="../other")


def test_a_loop_on_one_step_is_progress(project, monkeypatch):
    monkeypatch.setenv("STATEMARK_SESSION", "mine")
    project.add("loop", workflow(action("Again", "again", "end"), END))
    run = project.json("start", "loop")
    for _ in range(5):
        assert is_held(project, stop_hook_active=True)
        run = project.answer(run, "again")


def test_with_nowhere_to_count_it_blocks_once_a_turn(project, run):
    project.write(".statemark/sessions", "not a folder")
    assert is_held(project) and is_held(project)
    assert "systemMessage" in hook(project, stop_hook_active=True)


@pytest.mark.parametrize("content", ["", "[1]", "7", '{"blocks": "x"}'])
def test_a_damaged_count_starts_again(project, run, content):
    hook(project)
    [file] = (project.root / ".statemark/sessions").iterdir()
    file.write_text(content)
    assert is_held(project)


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ({"type": "subagent", "status": "running"}, False),
        ({"type": "workflow", "status": "pending"}, False),
        ({"type": "MCP task", "server": "statemark", "tool": "next"}, False),
        ({"type": "shell", "command": "statemark next r1.1 second"}, False),
        ({"type": "subagent", "status": "completed"}, True),
        ({"type": "shell", "command": "tail -f log"}, True),
        ({"type": "monitor", "status": "running"}, True),
        ("odd", True),
    ],
)
def test_a_parent_may_wait_for_what_will_wake_it(project, run, task, expected):
    assert is_held(project, background_tasks=[task]) == expected


def test_waiting_for_a_sub_agent_uses_up_no_block(project, run):
    for _ in range(4):
        assert not hook(project, background_tasks=[{"type": "subagent"}])
    assert is_held(project)


@pytest.mark.parametrize("where", ["gone", "plain", "other", "broken"])
def test_it_finds_its_project_after_a_cd(project, run, monkeypatch, tmp_path, where):
    (tmp_path / "plain").mkdir()
    Scratch(tmp_path / "other").write("statemark.toml", "")
    Scratch(tmp_path / "broken").write("statemark.toml", "[")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(project.root))
    for name in ("Stop", "SessionStart"):
        reply = hook(project, name, cwd=str(tmp_path / where), source="clear")
        assert "Sweep" in reply and f"cd '{project.root}'" in reply
    assert not (tmp_path / "plain/.statemark").exists()
    assert "have left" not in hook(project, cwd=str(project.root / "workflows"))
