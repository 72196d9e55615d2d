"""Adding the hooks to an agent's own settings."""

import json

import pytest
from kit import END, action, workflow

FILE = ".claude/settings.json"


def test_a_number_that_cant_be_written_back_is_refused(project):
    project.write(FILE, '{"n": 1e400}')
    assert "1e400" in project.json("init", "--agent=claude", code=1)["error"]["message"]
    assert project.read(FILE) == '{"n": 1e400}'


def test_hooks_that_are_switched_off_are_noted(project):
    project.write(FILE, '{"disableAllHooks": true}')
    assert "disableAllHooks" in project.cli("init", "--agent=claude").out


def test_the_command_that_blocked_powershell_is_replaced(project):
    call = 'PATH="${CLAUDE_PROJECT_DIR:-.}/.venv/bin:$PATH" statemark hook 2>/dev/null'
    commands = {"Stop": f"{call} || true", "SessionStart": "uv run statemark hook"}
    hooks = {key: [{"hooks": [{"command": each}]}] for key, each in commands.items()}
    project.write(FILE, json.dumps({"hooks": hooks}))
    project.json("init", "--agent=claude")
    hooks = json.loads(project.read(FILE))["hooks"]
    assert {key: each[0]["hooks"][0]["command"] for key, each in hooks.items()} == {
        "Stop": f"{call}; exit 0",
        "SessionStart": "uv run statemark hook",
        "PreToolUse": f"{call}; exit 0",
    }


def test_cursors_setting_is_named(project):
    assert "third-party" in project.cli("init", "--agent=cursor").out


def test_each_workflow_gets_a_slash_command_or_a_note(project):
    for name in ("sub/plain", "mine", "a $b"):
        project.add(name, workflow(action("Work", "end"), END))
    project.write(".claude/commands/statemark/mine.md", "My own.")
    result = project.json("init", "--agent=claude")
    made = [each for each in result["created"] if "/commands/" in each]
    assert made == [".claude/commands/statemark/sub/plain.md"]
    assert "statemark start sub/plain " in project.read(made[0])
    assert project.read(".claude/commands/statemark/mine.md") == "My own."
    assert any("'a $b' gets no slash command" in each for each in result["notes"])


@pytest.mark.parametrize(
    ("rule", "is_added"),
    [
        ("Bash(ls ~/statemark-demo/src)", True),
        ("Bash(uv run statemark status:*)", False),
        ("Bash(statemark:*)", False),
    ],
)
def test_commands_are_allowed_unless_the_user_has_rules_for_them(
    project, rule, is_added
):
    project.write(FILE, json.dumps({"permissions": {"allow": [rule]}}))
    project.json("init", "--agent=claude")
    own, *added = json.loads(project.read(FILE))["permissions"]["allow"]
    assert own == rule and ("Bash(statemark next:*)" in added) == is_added
    assert not any(" start" in each for each in added)
