import json
import os
import shlex
import shutil
import subprocess
from types import SimpleNamespace

import pytest
import yaml
from kit import END, REPOSITORY, STATEMARK, Scratch, workflow

JOB = ".github/workflows/statemark.yml"


def files(project):
    return {
        each: each.read_bytes() for each in project.root.rglob("*") if each.is_file()
    }


def run(project, *words):
    # The tests may themselves run under make.
    environment = {"PATH": os.environ["PATH"]}
    return subprocess.run(
        words,
        cwd=project.root,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )


def make(project, *goals):
    return run(project, "make", "-s", "STATEMARK=echo", *goals).stdout.strip()


def installed_from(monkeypatch, origin):
    distribution = SimpleNamespace(read_text=lambda _: json.dumps(origin))
    monkeypatch.setattr(
        "statemark_cli.scaffold.repository.metadata.distribution",
        lambda _: distribution,
    )


def test_a_new_project_compiles_with_the_statemark_in_its_venv(project):
    created = project.json("init")["created"]
    assert created == [
        "statemark.toml",
        "workflows/review.md",
        ".gitattributes",
        "Makefile",
    ]
    project.write(
        ".venv/bin/statemark", f'#!/bin/sh\nexec {shlex.join(STATEMARK)} "$@"\n'
    )
    (project.root / ".venv/bin/statemark").chmod(0o755)
    assert run(project, "make", "compile").returncode == 0
    project.json("compile", "--check")
    assert make(project, "check-workflows") == "check\ncompile --check"


def test_a_second_run_changes_nothing(project):
    project.write("Makefile", "compile:\r\n\t@echo mine")
    arguments = ["init", "--with", "change,pdca,incident", "--github"]
    assert "`statemark-compile`" in project.cli(*arguments).out
    assert project.findings() == []
    project.add("polish", workflow(END))
    before = files(project)
    assert project.json(*arguments)["next"][0] == "make statemark-compile"
    assert "Nothing changed." in project.cli("init").out
    assert files(project) == before


@pytest.mark.parametrize(
    "file, text",
    [("donna.toml", "version = 1"), ("pyproject.toml", "[tool.statemark]")],
)
def test_settings_and_workflows_that_exist_are_used(project, file, text):
    project.write(file, text)
    project.add("polish.donna", workflow(END))
    assert project.json("init")["created"] == [".gitattributes", "Makefile"]
    assert project.json("init", "--with", "polish")["created"] == []


@pytest.mark.parametrize(
    "file, text, target",
    [
        ("Makefile", "mine:\n\t@echo mine", "compile"),
        ("makefile", "mine:\r\n\t@echo mine\r\n", "compile"),
        ("GNUmakefile", ".RECIPEPREFIX = >\nmine:\n>@echo mine\n", "compile"),
        ("Makefile", ".DEFAULT_GOAL = b\na:\nb: ; @echo mine\n", "compile"),
        ("Makefile", "# compile: no\ncompile := 1\na: ; @echo mine\n", "compile"),
        ("Makefile", "a: ; @echo mine\n-include $(OBJECTS:.o=.d)\n", "compile"),
        ("Makefile", "a \\\n compile:: ; @echo mine\n", "statemark-compile"),
        ("Makefile", "T = compile\n$(T): ; @echo mine\n", "statemark-compile"),
        ("Makefile", "D := mk\ninclude $(wildcard $(D)/*.mk)\n", "statemark-compile"),
        ("Makefile", "include $(shell echo mk)/a.mk\n", "statemark-compile"),
    ],
)
def test_a_makefile_keeps_its_goal_and_targets(project, file, text, target):
    project.write("mk/a.mk", "compile: ; @echo mine\n")
    project.write(file, text)
    assert file in project.json("init")["appended"]
    after = (project.root / file).read_bytes().decode()
    assert after.startswith(text)
    assert after.count("\r\n") == (after.count("\n") if "\r" in text else 0)
    assert (make(project), make(project, target)) == ("mine", "compile")


def test_a_makefile_without_targets_gains_no_default_goal(project):
    project.write("Makefile", "A = 1\n")
    project.json("init")
    assert (make(project), make(project, "compile")) == ("", "compile")
    project.write("Makefile", project.read("Makefile") + "later: ; @echo later\n")
    assert make(project) == "later"


def test_git_reads_the_attributes(project):
    run(project, "git", "init")
    project.write("statemark.toml", 'output_dir = "my [out]"')
    project.write(".gitattributes", "*.png binary")
    project.json("init")

    def attributes(file):
        words = run(project, "git", "check-attr", "-az", file).stdout.split("\0")
        return dict(zip(words[1::3], words[2::3]))

    text = {"text": "set", "eol": "lf"}
    assert attributes("my [out]/a.py") == text
    assert attributes("my [out]/b/a.dot") == text | {"linguist-generated": "set"}
    assert attributes("my [out]/a.png")["text"] == "unset"


def test_shipped_workflows_work_in_another_folder(project):
    project.write("statemark.toml", 'workflow_dirs = ["my flows"]')
    project.json("init", "--with", "incident", "--with", "change")
    for file in ("polish.md", "change/rfc.md", "incident/desk.py"):
        assert (
            project.read(f"my flows/{file}")
            == (REPOSITORY / "workflows" / file).read_text()
        )
    assert "workflows/" not in project.read("my flows/incident.md")
    started = project.json("start", "incident", "incident=INC-1")
    fetched = project.cli("get", started["run"], "incident")
    assert fetched.code == 0 and json.loads(fetched.out)["id"] == "INC-1"


def test_a_subfolder_belongs_to_its_project_unless_it_is_a_repository(project):
    project.json("init")
    inner = Scratch(project.root / "inner")
    assert inner.json("init")["created"] == []
    run(inner, "git", "init")
    assert "statemark.toml" in inner.json("init")["created"]


@pytest.mark.parametrize(
    "origin, action",
    [
        (
            {
                "url": "https://me:secret@github.com/o/r.git",
                "vcs_info": {"commit_id": "abc"},
            },
            "o/r@abc",
        ),
        ({"url": "https://github.com/o/r/archive/refs/tags/v1.zip"}, "o/r@v1"),
        (
            {
                "url": "https://example.com/github.com/o/r",
                "vcs_info": {"commit_id": "abc"},
            },
            "actions/setup-python@v7",
        ),
    ],
)
def test_the_action_comes_from_the_installation(project, monkeypatch, origin, action):
    installed_from(monkeypatch, origin)
    project.json("init", "--github")
    assert (
        yaml.safe_load(project.read(JOB))["jobs"]["workflows"]["steps"][1]["uses"]
        == action
    )


def test_a_job_without_the_action_asks_for_its_variable(project, monkeypatch):
    installed_from(monkeypatch, {})
    assert "STATEMARK_INSTALL" in project.cli("init", "--github").out
    install = yaml.safe_load(project.read(JOB))["jobs"]["workflows"]["steps"][2]
    result = run(project, "bash", "-ec", install["run"])
    assert result.returncode == 1 and "STATEMARK_INSTALL" in result.stdout


def test_the_job_goes_at_the_top_of_the_repository(project):
    run(project, "git", "init")
    Scratch(project.root / "app").json("init", "--action", "o/r@v1")
    step = yaml.safe_load(project.read(JOB))["jobs"]["workflows"]["steps"][1]
    assert step == {"uses": "o/r@v1", "with": {"working-directory": "app"}}


@pytest.mark.parametrize(
    "arguments, code, cause",
    [
        (["--with", "polsh"], 2, "`polish`"),
        (["--action", "o/r"], 2, "OWNER/REPO@REF"),
        (["--action", "o/r@v1"], 1, "not a folder"),
    ],
)
def test_a_refusal_writes_nothing(project, arguments, code, cause):
    project.write(".github", "")
    before = files(project)
    assert cause in project.json("init", *arguments, code=code)["error"]["message"]
    assert files(project) == before


def make_alone(project, *words):
    """With no statemark on the path."""
    return run(project, "env", "PATH=/nowhere", shutil.which("make"), "-s", *words)


@pytest.mark.parametrize(
    "url, shown",
    [
        ("https://me:secret@example.com/o/r", "git+https://example.com/o/r@abc"),
        ("https://secret@example.com/r.git", "git+https://example.com/r.git@abc"),
        ("ssh://git@example.com:22/r", "git+ssh://git@example.com:22/r@abc"),
        ("ssh://secret@example.com/r", "git+ssh://example.com/r@abc"),
        ("https://example.com/r?token=secret", None),
        ("https://example.com/$(secret)", None),
        ("https://localhost/secret", None),
        ("https://127.0.0.1/secret", None),
        ("file:///home/secret/statemark", None),
    ],
)
def test_make_says_how_to_install_statemark(project, monkeypatch, url, shown):
    installed_from(monkeypatch, {"url": url, "vcs_info": {"commit_id": "abc"}})
    assert bool(project.json("init")["notes"]) == (shown is None)
    assert "secret" not in project.read("Makefile")
    for target in ("compile", "check-workflows"):
        result = make_alone(project, target)
        hint, _makes_own = result.stderr.splitlines()
        source = shown or "/path/to/a/clone/of/statemark"
        assert result.returncode and hint.endswith(f"pipx install '{source}'")


@pytest.mark.parametrize(
    "origin, shown",
    [
        ({"url": "https://example.com/secret/s.whl"}, "/path/to/"),
        ({"url": "https://github.com/o/r/archive/v1.zip"}, "o/r/archive/v1.zip'"),
        (
            {
                "url": "https://example.com/r",
                "vcs_info": {"commit_id": "abc"},
                "subdirectory": "tools",
            },
            "r@abc#subdirectory=tools'",
        ),
    ],
)
def test_the_hint_for_a_download_or_a_subfolder(project, monkeypatch, origin, shown):
    installed_from(monkeypatch, origin)
    project.json("init")
    assert shown in make_alone(project, "compile").stderr


def test_other_targets_need_no_statemark(project):
    project.write("Makefile", "export\nmine: ; @/bin/echo mine\n")
    project.json("init")
    assert make_alone(project).stdout == "mine\n"
    assert make_alone(project, "compile", "STATEMARK=/bin/echo").stdout == "compile\n"


def test_targets_without_the_hint_are_kept(project):
    text = "STATEMARK ?= statemark\ncompile: ; $(STATEMARK) compile\n"
    project.write("Makefile", text)
    assert "Makefile" in project.json("init")["kept"]
    assert (project.read("Makefile"), make(project, "compile")) == (text, "compile")
