"""The examples and links in the documentation are true.

The README, the tutorial and each recipe are followed as a reader would. A fence after a
paragraph that ends in "`FILE`:" is saved as that file, or applied to it if it is a diff.
Each command of a `console` fence is run, and must print what is shown below it, where `...`
stands for any text. A command with nothing below it must succeed.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import yaml
from kit import REPOSITORY
from markdown_it import MarkdownIt
from statemark_compiler.read.sections import default_id
from statemark_compiler.read.steps import COMMON_KEYS, KINDS


def pages(pattern):
    found = REPOSITORY.glob(pattern)
    return sorted(path.relative_to(REPOSITORY).as_posix() for path in found)


PAGES = ["README.md", "CHANGELOG.md", *pages("docs/**/*.md")]
WALKS = ["README.md", "docs/tutorial.md", *pages("docs/recipes/*.md")]

# What a page expects its reader to have already.
FILES = {
    "README.md": {"Makefile": "test:\n\t@echo 'FAILED test_sum: 3 != 2'; false\n"},
    "docs/recipes/nightly.md": {"Makefile": "test:\n\ttest -f repaired\n"},
}
# The shell command that stands for an agent's work, and its answers in turn.
AGENTS = {
    "docs/tutorial.md": ("echo '## 1.0' > CHANGELOG.md", [{"choice": "stage"}]),
    "docs/recipes/nightly.md": ("touch repaired", [{"choice": "test"}]),
    "docs/recipes/review-loop.md": (
        "true",
        [
            {"choice": "review"},
            {"choice": "revise", "note": "It lacks a test."},
            {"choice": "review"},
            {"choice": "approve"},
        ],
    ),
}


def read(page):
    return (REPOSITORY / page).read_text(encoding="utf-8")


def tokens(page):
    return MarkdownIt().enable("table").parse(read(page))


def fences(page):
    """Each fence's language and content, and the file that the words before it name."""
    words = ""
    for each in tokens(page):
        if each.type == "inline":
            words = each.content
        elif each.type == "fence":
            named = re.search(r"`([\w./-]+\.\w+)`:$", words)
            yield each.info, each.content, named and named[1]
            words = ""


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", title.content.lower()).replace(" ", "-")
        for opener, title in pairwise(tokens(page))
        if opener.type == "heading_open"
    }


def install_stand_ins(page, project, folder, monkeypatch):
    """Put a scripted `claude` and `gh` first on PATH, so that no real one is run."""
    work, answers = AGENTS.get(page, ("exit 1", []))
    project.write("moves.json", json.dumps(answers))
    agent = shlex.join([sys.executable, "-S", f"{REPOSITORY}/tests/stand_in_agent.py"])
    programs = {
        "claude": f'{work}\nexec {agent} claude "$@"',
        "codex": "exit 1",
        "bwrap": "",  # these two are for Claude Code's sandbox
        "socat": "",
        "gh": "test -f polled || { touch polled; exit 8; }",
    }
    for name, code in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{code}\n")
        (folder / name).chmod(0o755)
    path = [str(folder), str(Path(sys.executable).parent), os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(path))
    (folder / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(folder / "gitconfig"))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(folder / "summary"))


def run(project, command, shown=""):
    program, *arguments = shlex.split(command)
    if program == "statemark":
        code, out, err = project.cli(*arguments, person=arguments[0] == "resolve")
    else:
        done = subprocess.run(
            command,
            shell=True,
            cwd=project.root,
            capture_output=True,
            text=True,
            check=False,
        )
        code, out, err = done.returncode, done.stdout, done.stderr
    parts = re.split(r"\.\.\.\n?", shown or "...")
    report = f"$ {command}\n{out}{err}"
    assert code == 0 or (program == "statemark" and any(parts)), report
    assert re.fullmatch(".*".join(map(re.escape, parts)), out, re.DOTALL), report


def patched(text, diff):
    lines = diff.splitlines(keepends=True)
    old, new = (
        "".join(line[1:] for line in lines if line[0] in (" ", side)) for side in "-+"
    )
    assert text.count(old) == 1
    return text.replace(old, new)


@pytest.mark.parametrize("page", WALKS)
def test_a_reader_can_follow_the_page(page, project, tmp_path, monkeypatch, request):
    if "waiting" in page:
        request.getfixturevalue("clock")
    install_stand_ins(page, project, tmp_path, monkeypatch)
    for file, content in FILES.get(page, {}).items():
        project.write(file, content)
    run(project, "git init -q")
    for language, content, file in fences(page):
        if language == "console":
            for each in re.split(r"^\$ ", content, flags=re.MULTILINE)[1:]:
                run(project, *each.split("\n", 1))
        elif language == "diff":
            project.write(file, patched(project.read(file), content))
        elif language == "yaml":
            (job,) = yaml.safe_load(content)["jobs"].values()
            for step in job["steps"]:
                if "run" in step and not step["run"].startswith("pipx install"):
                    run(project, step["run"])
        elif file:
            project.write(file, content)
        else:
            assert content.startswith("pip install"), "This fence is not tested."
    assert project.json("list")["workflows"]
    assert project.findings() == []
    answers = json.loads(project.read("moves.json"))
    assert len(project.read("calls.jsonl").splitlines()) == len(answers)


def test_complete_workflows_have_no_diagnostics(project):
    page = "docs/reference/format.md"
    examples = [text for _, text, _ in fences(page) if text.startswith("# ")]
    assert examples
    for example in examples:
        project.add(default_id(example.partition("\n")[0]), example)
    assert len(project.json("list")["workflows"]) == len(examples)
    assert project.findings() == []


def test_the_reference_names_every_kind_and_key():
    names = {*KINDS, *COMMON_KEYS}.union(*(keys for _, keys, _ in KINDS.values()))
    topics = ("format", "steps", "scripts", "gates")
    text = "".join(read(f"docs/reference/{topic}.md") for topic in topics)
    assert {name for name in names if not re.search(f"`{name}[` ]", text)} == set()


def test_the_readme_links_to_every_page():
    readme = read("README.md")
    assert [page for page in pages("docs/**/*.md") if f"({page})" not in readme] == []


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    inline = [child for each in tokens(page) for child in each.children or ()]
    links = [each.attrGet("href") or each.attrGet("src") for each in inline]
    for link in map(urlsplit, filter(None, links)):
        if link.scheme:
            continue
        here = REPOSITORY / page
        target = here.parent / unquote(link.path) if link.path else here
        assert target.exists(), link.geturl()
        if link.fragment and target.suffix == ".md":
            assert unquote(link.fragment) in anchors(target), link.geturl()
