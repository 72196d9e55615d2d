"""The commands, given Markdown that was not written for statemark."""

import pytest
from kit import END, Scratch, action, script, workflow

PATH = ".claude/skills/tidy/SKILL.md"
SKILL = "# Tidy\n\nNever delete.\n\n## 1. Look\n\nQuickly.\n\n## 2. Sort\n\nBy size.\n"
UNNUMBERED = SKILL.replace("1. ", "").replace("2. ", "")


def test_one_step_comes_with_a_hint_only_if_it_can_be_split(project):
    project.write(PATH, UNNUMBERED)
    for command in ("start", "show", "check"):
        printed = project.cli(command, PATH, "--json")
        assert (
            "`--steps '##'` splits it" in printed.err and "--steps" not in printed.out
        )
        assert not project.cli(command, PATH, "--steps", "##", "--json").err
    assert project.json("start", PATH, "--steps", "##")["step"] == "look"
    for text in (SKILL, "# Tidy\n\nJust do it.\n"):
        project.write(PATH, text)
        assert not project.cli("start", PATH).err


def test_steps_is_refused_where_it_means_nothing(project):
    project.add("w", workflow(action("Work", "end"), END))
    project.write(PATH, UNNUMBERED)
    for words in (["start"], ["show"], ["check"], ["drive", "--agent", "true"]):
        error = project.json(*words, "w", "--steps", "##", code=2)["error"]
        assert "workflows/w.md is a workflow" in error["message"]
    project.json("check", "--steps", "##", code=2)
    project.json("drive", "r1", "--agent", "true", "--steps", "##", code=2)
    refused = project.json("start", PATH, "--steps", "###", code=1)
    assert "no heading" in refused["error"]["message"]


def test_a_wrong_path_is_explained(project):
    project.write(PATH, SKILL)
    assert f"Did you mean `{PATH}`?" in project.cli("start", ".claude/skills/tidy").err
    assert "outside the project" in project.cli("start", "../x.md").err


def test_only_check_mentions_one_in_a_workflow_folder(project):
    project.add("runbook", SKILL)
    project.add("README", UNNUMBERED)
    printed = project.cli("check", "--strict")
    assert printed.code == 0 and "README" not in printed.out
    assert "`statemark start workflows/runbook.md` runs it" in printed.out
    assert project.json("check") == {"diagnostics": []}
    project.json("start", "workflows/runbook.md")
    assert project.json("list")["workflows"] == []
    project.json("compile")
    assert not list(project.root.glob("generated/runbook*"))


def test_a_run_is_migrated_with_its_way_of_cutting(project):
    project.write(PATH, UNNUMBERED)
    project.answer(project.json("start", PATH, "--steps", "##"), "sort")
    assert not project.json("status", "r1")["source_changed"]
    project.write(PATH, UNNUMBERED.replace("size", "age").replace("delete", "guess"))
    assert project.json("status", "r1")["source_changed"]
    moved = project.json("migrate", "r1")
    assert "By age." in moved["text"] and "Never guess." in moved["brief"]
    assert not project.json("status", "r1")["source_changed"]
    project.write(PATH, '```toml statemark\nsteps = "##"\n```\n\n' + UNNUMBERED)
    assert project.answer(project.json("migrate", "r1"), "finish")["ticket"] is None
    events = project.json("log", "r1")["events"]
    assert [each["event"] for each in events].count("migrated") == 2
    assert project.json("report", PATH)["finished"] == 1


def test_it_runs_under_a_step(project):
    project.add("w", workflow(action("Work", "end"), END))
    project.write(PATH, UNNUMBERED)
    under = project.json("start", "w")["ticket"]
    run = project.json("start", PATH, "--under", under, "--steps", "##")
    assert "Never delete." in run["brief"]
    back = project.answer(project.answer(run, "sort"), "finish")
    assert (back["step"], back["brief"]) == ("work", "")


def test_a_link_is_followed_inside_the_project(project, tmp_path):
    project.write(PATH, SKILL)
    (project.root / "near").symlink_to(".claude/skills/tidy")
    assert project.json("start", "near/SKILL.md")["step"] == "look"
    (tmp_path / "far.md").write_text(SKILL)
    (project.root / "far.md").symlink_to(tmp_path / "far.md")
    for options in ([], ["--steps", "##"]):
        assert "outside the project" in project.cli("start", "far.md", *options).err


@pytest.fixture
def subfolder(project):
    """Of a project with no settings and no workflows folder."""
    below = Scratch(project.root / "src")
    for each in (project, below):
        (each.root / "workflows").rmdir()
    project.write(PATH, SKILL)
    return below


def test_a_bare_repository_is_a_project(project, subfolder):
    (project.root / ".git").mkdir()
    assert subfolder.json("check", f"../{PATH}")["diagnostics"] == []
    run = subfolder.json("start", f"../{PATH}")
    assert project.answer(run, "sort")["step"] == "sort"


def test_a_run_is_found_from_a_subfolder(project, subfolder):
    assert subfolder.answer(project.json("start", PATH), "sort")["step"] == "sort"


def test_a_lone_workflow_runs_its_scripts_where_it_was_started(project, subfolder):
    (project.root / ".git").mkdir()
    subfolder.write("w.md", workflow(script("Mark", "echo here > mark"), END))
    subfolder.json("start", "w.md")
    assert subfolder.read("mark") == "here\n"
    assert subfolder.json("status", "r1")["status"] == "finished"
