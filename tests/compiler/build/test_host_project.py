"""The output folder in someone's project: their tools, their settings, and `emit`."""

import shutil
import subprocess
import sys

import pytest
from kit import END, Scratch, action, gate, section, var, workflow
from statemark.project.loaders import DefaultLoader
from statemark.project.root import find_project

SHOW = workflow(
    action("Work", "check", text=f"Read {var('log')}.\n\n```python\n# fmt: on\n```"),
    gate("Check", "end", "not log == ''"),
    END,
    inputs={"log": "str"},
    tags=["reading"],
)
CALLER = workflow(
    section(
        "Call", "call", workflow="in/show", with_={"log": "'a'"}, goto_on_success="end"
    ),
    END,
)
RUFF = """\
line-length = 40
indent-width = 2
preview = {preview}
[lint]
select = ["ALL"]
[lint.isort]
required-imports = ["from __future__ import annotations"]
[format]
quote-style = "single"
indent-style = "tab"
docstring-code-format = true
skip-magic-trailing-comma = true
"""


@pytest.fixture
def project(project):
    project.add("in/show", SHOW)
    project.add("caller", CALLER)
    return project


def files(project):
    folder = project.root / "generated"
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*.*")
        if path.is_file() and path.suffix != ".pyc"
    }


def drift(project):
    changed = project.json("compile", "--check", code=None)["changed"]
    return {each["file"].removeprefix("generated/"): each["was"] for each in changed}


@pytest.mark.parametrize("preview", ["false", "true"])
def test_the_hosts_tools_change_nothing_and_find_nothing(project, preview):
    project.write("ruff.toml", RUFF.format(preview=preview))
    project.json("compile", "--vendor-runtime")
    before = files(project)
    for tool in (
        "ruff check --fix --unsafe-fixes",
        "ruff format",
        "ruff check --isolated --ignore-noqa --select F",
        "black -l 40 -C --workers 1" + " --preview" * (preview == "true"),
    ):
        command = [sys.executable, "-m", *tool.split(), "generated"]
        done = subprocess.run(
            command, check=False, cwd=project.root, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert files(project) == before, tool


@pytest.mark.parametrize("option", ["--vendor-runtime", "--vendor-runtime-minimal"])
def test_the_hosts_type_checkers_find_nothing_in_the_copy(project, option):
    project.json("compile", option)
    for tool in (["pyright", "--warnings"], ["mypy", "--strict"]):
        command = [sys.executable, "-m", *tool, "generated"]
        done = subprocess.run(
            command, check=False, cwd=project.root, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("at_home", ["", "max_shown = 300"])
@pytest.mark.parametrize("away", ["", "max_shown = 1000"])
def test_a_copied_module_shows_the_same_text(project, tmp_path, at_home, away):
    project.write("statemark.toml", at_home)
    text = project.module("in_.show").MACHINE().start(log="x" * 2000).text
    assert ("left out" in text) == bool(at_home)
    other = Scratch(tmp_path / "other")
    other.write("statemark.toml", away)
    shutil.copytree(project.root / "generated", other.root / "generated")
    assert other.imported("in_.show").MACHINE().start(log="x" * 2000).text == text


def test_a_changed_max_shown_makes_the_modules_stale(project):
    project.json("compile")
    project.write("statemark.toml", "max_shown = 300")
    assert drift(project) == {"caller.py": "stale", "in_/show.py": "stale"}
    assert "left out" in project.json("start", "in/show", "log=" + "x" * 2000)["text"]


def test_with_diagrams_alone_the_modules_go_and_runs_go_on(project):
    project.json("compile")
    earlier = project.json("start", "caller")
    project.write("generated/mine.py", "x = 1\n")
    project.write("statemark.toml", 'emit = ["diagrams"]')
    modules = ("__init__.py", "caller.py", "in_/__init__.py", "in_/show.py")
    assert drift(project) == {"README.md": "stale"} | dict.fromkeys(
        modules, "left-over"
    )
    project.json("compile")
    assert [name for name in files(project) if name.endswith(".py")] == ["mine.py"]
    assert "Module" not in project.read("generated/README.md") and not drift(project)

    for run in (
        project.json("migrate", earlier["run"]),
        project.json("start", "caller"),
    ):
        assert project.answer(run, "check")["status"] == "finished"
    assert len(project.json("list")["workflows"]) == 2
    loader = DefaultLoader(project.root / "generated", find_project(project.root))
    assert [each["name"] for each in loader.tagged()] == ["in/show"]


def test_with_diagrams_alone_a_stale_index_is_told_from_an_edited_one(project):
    project.write("statemark.toml", 'emit = ["diagrams"]')
    project.json("compile")
    project.add("caller", CALLER.replace("A sample.", "Another."))
    assert drift(project) == {"README.md": "stale"}
    project.json("compile")
    project.write("generated/README.md", project.read("generated/README.md") + "Mine.")
    assert drift(project) == {"README.md": "hand-edited"}


def test_with_modules_alone_the_diagrams_and_their_index_go(project):
    project.json("compile")
    project.write("statemark.toml", 'emit = ["python"]')
    assert set(drift(project).values()) == {"left-over"}
    assert project.module("caller").Caller().start().step == "work"
    assert all(name.endswith(".py") for name in files(project)) and not drift(project)


@pytest.mark.parametrize("command", ["compile --vendor-runtime", "stubs in/show h.py"])
def test_what_needs_modules_is_refused_without_them(project, command):
    project.write("statemark.toml", 'emit = ["diagrams"]')
    printed = project.cli(*command.split())
    assert printed.code == 1 and "`emit`" in printed.err
    assert not files(project) and not project.read("h.py")


@pytest.mark.parametrize("value", ["[]", '"python"', '["svg"]', '[["python"]]'])
def test_a_wrong_emit_is_told_what_it_may_be(project, value):
    project.write("statemark.toml", f"emit = {value}")
    (found,) = project.json("compile", code=1)["diagnostics"]
    assert '["python", "diagrams"]' in found["message"]
