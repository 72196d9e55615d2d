import json
import re

import pytest
import yaml
from statemark_cli.main import SECTIONS

SETTINGS = ".claude/settings.json"


@pytest.mark.parametrize(("topic", "limit"), [("running", 3000), ("writing", 10_000)])
def test_a_guide_is_short_and_names_real_commands(project, topic, limit):
    text = project.cli("guide", topic).out
    assert len(text) < limit
    named = set(re.findall(r"`statemark ([a-z]+)", text))
    assert named and named <= {name for each in SECTIONS.values() for name in each}


def test_the_examples_compile_without_a_warning(project):
    text = project.json("guide", "writing")["text"]
    examples = re.findall(
        r"`workflows/(\w+)\.md`.*?````markdown\n(.*?)````", text, re.DOTALL
    )
    assert len(examples) == text.count("````markdown") == 3
    for name, source in examples:
        project.add(name, source)
    assert project.findings() == []
    assert project.cli("compile").code == 0


def test_donnas_skill_is_the_guide(project):
    assert project.cli("skill") == project.cli("skill", "usage") == project.cli("guide")
    assert project.cli("skill", "workflows") == project.cli("guide", "writing")


def test_init_installs_the_guide_as_a_skill(project):
    project.json("init", "--agent", "codex")
    assert not (project.root / ".claude").exists()
    project.json("init", "--agent", "claude", "--agent", "codex")
    for folder in (".claude", ".agents"):
        skill = project.read(f"{folder}/skills/statemark/SKILL.md")
        _, front, body = skill.split("---\n", 2)
        assert yaml.safe_load(front)["name"] == "statemark"
        assert body.lstrip() == project.cli("guide").out


def test_hooks_are_merged_once_and_nothing_is_lost(project):
    mine = {"hooks": [{"type": "prompt", "prompt": "Fertig? ✓"}]}
    project.write(SETTINGS, json.dumps({"env": {"A": "1"}, "hooks": {"Stop": [mine]}}))
    assert SETTINGS in project.json("init", "--agent", "claude")["appended"]
    text = project.read(SETTINGS)
    merged = json.loads(text)
    assert merged["env"] == {"A": "1"} and merged["hooks"]["Stop"][0] == mine
    assert text.count("statemark hook") == 3
    assert "Nothing changed." in project.cli("init", "--agent", "claude").out
    assert project.read(SETTINGS) == text


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}', '{"a": 1, "a": 2}']
)
def test_settings_that_cant_be_merged_are_left_alone(project, text):
    project.write(SETTINGS, text)
    refused = project.json("init", "--agent", "claude", code=1)
    assert SETTINGS in refused["error"]["message"]
    assert project.read(SETTINGS) == text and not project.read("statemark.toml")


@pytest.mark.parametrize("agent", ["gemini", "cursor", "copilot", "opencode"])
def test_the_other_agents_share_a_skill_and_get_no_hooks(project, agent):
    project.json("init")
    made = project.json("init", "--agent", agent, "--agent", "gemini")
    assert made["created"] == [".agents/skills/statemark/SKILL.md"]


def test_codex_gets_hooks_and_a_word_on_approving_them(project):
    assert "`/hooks`" in project.cli("init", "--agent", "codex").out
    hooks = json.loads(project.read(".codex/hooks.json"))["hooks"]
    assert list(hooks) == ["Stop", "SessionStart", "PreToolUse"]
    again = project.cli("init", "--agent", "codex").out
    assert "Nothing changed." in again and "`/hooks`" not in again


OURS = {"type": "command", "command": "uv run statemark hook", "timeout": 9}
THEIRS = {"type": "command", "command": "./lint"}
WIDE = {"matcher": "Bash|Monitor|PowerShell|Shell", "hooks": [OURS]}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([OURS], [WIDE]),
        ([THEIRS, OURS], [{"matcher": "Bash", "hooks": [THEIRS]}, WIDE]),
    ],
)
def test_a_guard_of_bash_alone_is_widened(project, old, new):
    groups = [{"matcher": "Bash", "hooks": old}]
    project.write(SETTINGS, json.dumps({"hooks": {"PreToolUse": groups}}))
    project.json("init", "--agent", "claude")
    assert json.loads(project.read(SETTINGS))["hooks"]["PreToolUse"] == new
    assert "Nothing changed." in project.cli("init", "--agent", "claude").out


@pytest.mark.parametrize(
    ("matcher", "is_warned"),
    [("Bash|PowerShell", True), ("*", False), ("", False), (".*", False), ("(", False)],
)
def test_a_matcher_of_the_users_own_is_kept(project, matcher, is_warned):
    groups = [{"matcher": matcher, "hooks": [OURS]}]
    project.write(SETTINGS, json.dumps({"hooks": {"PreToolUse": groups}}))
    printed = project.cli("init", "--agent", "claude").out
    assert json.loads(project.read(SETTINGS))["hooks"]["PreToolUse"] == groups
    assert ("leaves out `Monitor`" in printed) == is_warned
