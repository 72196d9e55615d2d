"""The pre-commit hooks fail while a commit would leave out generated files."""

import shlex
import subprocess

import pytest
import yaml
from kit import END, REPOSITORY, Scratch, workflow

HOOKS = {
    hook["id"]: shlex.split(hook["entry"])[1:]
    for hook in yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
}


def git(project, *words):
    subprocess.run(["git", *words], cwd=project.root, check=True, capture_output=True)


def follow_advice(project, printed):
    (line,) = [each for each in printed.out.splitlines() if "git add" in each]
    git(project, *shlex.split(line)[1:])


@pytest.mark.parametrize("hook", ["statemark-drift", "statemark-compile"])
def test_a_hook_fails_until_its_advice_is_followed(project, hook):
    git(project, "init")
    project.write("statemark.toml", 'output_dir = "my [out]"')
    project.add("w", workflow(END))
    project.write("my [out]/mine.py", "")
    project.json("compile")
    printed = project.cli(*HOOKS[hook])
    assert printed.code == 1 and "mine.py" not in printed.out
    assert "workflows/w.md" in printed.out
    follow_advice(project, printed)
    assert project.json(*HOOKS[hook])["untracked"] == []


def test_ignored_files_are_let_be(project):
    git(project, "init")
    project.add("w", workflow(END))
    git(project, "add", ".")
    project.write(".gitignore", "*.svg\n*.dot\nREADME.md\n__init__.py\n")
    found = project.json("compile", "--tracked", code=1)["untracked"]
    assert found == ["generated/w.py"]
    project.write(".gitignore", "generated/\n")
    project.json("compile", "--check", "--tracked")


@pytest.mark.parametrize("has_git_dir", [False, True])
def test_a_project_in_a_subfolder(project, monkeypatch, has_git_dir):
    git(project, "init")
    app = Scratch(project.root / "app")
    app.write("statemark.toml", "")
    app.add("w", workflow(END))
    if has_git_dir:  # as for a hook in a linked work tree
        monkeypatch.setenv("GIT_DIR", str(project.root / ".git"))
    command = ["--config", "app/statemark.toml", "compile", "--tracked"]
    follow_advice(project, project.cli(*command))
    project.json(*command)


def test_it_needs_a_repository(project):
    project.add("w", workflow(END))
    assert project.json("compile", "--tracked", code=1)["error"]["code"] == "no-git"
