"""Branches that reword different steps merge in git, generated files and all."""

import subprocess

import pytest
from kit import END, action, script, workflow
from statemark.model.headers import header_of
from statemark.model.module_warnings import warnings_in
from statemark.project.loaders import is_from_present_sources

SOURCE = workflow(
    action("A", "b", text="Do a."),
    action("B", "c", text="Do b."),
    script("C", "echo c", ok="d", failed="d"),
    action("D", "end", text="Do d."),
    action("Stray", "end"),  # its warning has a line number
    END,
)


def git(project, *arguments, check=True):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com"]
    command = ["git", *identity, *arguments]
    return subprocess.run(command, cwd=project.root, check=check, capture_output=True)


def merge(project, files, ours, theirs):
    def commit(change):
        for name, text in files.items():
            project.add(name, text.replace(*change))
        project.json("compile")
        git(project, "add", "-A")
        git(project, "commit", "-m", "Reword")

    git(project, "init")
    commit(("", ""))
    git(project, "checkout", "-b", "other")
    commit(theirs)
    git(project, "checkout", "-")
    commit(ours)
    return git(project, "merge", "other", check=False).returncode


@pytest.mark.parametrize(
    "theirs", [("Do a.", "Do a.\nTwice."), ("echo c", "echo see"), ("Do d.", "No.")]
)
def test_rewordings_merge_and_the_module_is_current(project, theirs):
    assert merge(project, {"w": SOURCE}, ("Do b.", "Do b.\nWell."), theirs) == 0
    checked = project.json("compile", "--check")
    assert checked["changed"] == []
    module = project.read("generated/w.py")
    header = header_of(module)
    assert header.is_intact and is_from_present_sources(header, project.root)
    lines = [int(each.split(":")[1]) for each in warnings_in(module)]
    assert lines and lines == [each["line"] for each in checked["diagnostics"]]


SHARED = """# Sample

Intro.

```toml statemark
steps = "numbered"
```

## Rules

Be kind.

## 1. Both

```toml statemark
kind = "parallel"
```

Read {{ value("1 + 1") }} things.

### A

First.

### B

Second.
"""


@pytest.mark.parametrize("words", [("things.", "First."), ("Intro.", "Be kind.")])
def test_sections_that_share_a_text_merge(project, words):
    ours, theirs = ((each, f"{each}\n\nMore.") for each in words)
    assert merge(project, {"w": SHARED}, ours, theirs) == 0
    assert project.json("compile", "--check")["changed"] == []
    steps = project.module("w").MACHINE.workflow.steps
    assert (
        "things." in steps["a"].text.lines[0][-1] and "First." in steps["a"].text.lines
    )


def test_the_index_merges_where_there_are_no_modules(project):
    project.write("statemark.toml", 'emit = ["diagrams"]\n')
    files = {name: SOURCE.replace("Sample", name) for name in ("first", "second")}
    assert merge(project, files, ("first", "One"), ("second", "Two")) == 0
    assert project.json("compile", "--check")["changed"] == []


def test_compile_mends_two_changes_to_one_picture(project):
    assert merge(project, {"w": SOURCE}, ("## A\n", "## A!\n"), ("## D\n", "## D!\n"))
    project.json("compile")
    assert project.json("compile", "--check")["changed"] == []
    assert "A!" in project.read("generated/w.svg")
