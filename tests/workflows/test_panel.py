"""The shipped `panel`, with scripted reviewers."""

import json
import subprocess

import pytest

SUBJECTS = ["correctness", "security", "maintainability"]


def git(project, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, "-c", "commit.gpgsign=false", *arguments]
    subprocess.run(command, cwd=project.root, check=True, capture_output=True)


def commit(project):
    git(project, "add", ".")
    git(project, "commit", "-m", "Work")


@pytest.fixture(autouse=True)
def repository(project):
    git(project, "init")
    project.json("init", "--with", "panel")
    project.write("old.py", "before\n")
    commit(project)
    project.write("old.py", "after\n")


def reviewed(project, tests, **findings):
    places = project.json("start", "panel", f"tests={tests}")["open"]
    assert [each["branch"] for each in places] == SUBJECTS
    for place, name in zip(places, SUBJECTS):
        found = findings.get(name, [])
        answer = ["fail"] if found is None else ["done", f"{name}={json.dumps(found)}"]
        run = project.answer(place, *answer, code=None)
    return run


def finding(is_blocking):
    return [{"where": "old.py:1", "problem": "It leaks.", "blocking": is_blocking}]


@pytest.mark.parametrize(
    ("tests", "found", "verdict", "tests_were"),
    [
        ("true", finding(False), "approve", "passed"),
        ("true", finding(True), "revise", "passed"),
        ("echo boom; false", [], "revise", "failed"),
        ("no-such-program", [], "revise", "failed"),
        (" ", [], "approve", "skipped"),
    ],
)
def test_the_verdict(project, tests, found, verdict, tests_were):
    merge = reviewed(project, tests, security=found)
    assert ("It leaks." in merge["text"]) == bool(found)
    assert ("boom" in merge["text"]) == ("boom" in tests)
    run = project.answer(merge, "finish", "report=Looks good.")
    assert run["outputs"] == {"verdict": verdict, "report": "Looks good."}
    assert f"Tests: {tests_were}." in run["text"]


def test_a_failed_reviewer_leaves_no_verdict(project):
    run = reviewed(project, "true", security=None)
    assert (run["status"], run["outputs"]) == ("failed", {})
    assert "`security` failed" in run["text"] and "not approved" in run["text"]


def test_the_change_has_commits_since_the_base_and_untracked_files(project):
    git(project, "tag", "base")
    commit(project)
    assert "Nothing has changed" in project.cli("start", "panel").out
    project.write("-a new.py", "fresh\n")
    run = project.json("start", "panel", "base=base", "tests=")
    assert "old.py" in run["text"] and "-a new.py" in run["text"]
    [diff] = project.root.glob(".statemark/runs/r2-*/panel-*/change.diff")
    assert "+after" in diff.read_text() and "+fresh" in diff.read_text()
    project.json("start", "panel", "base=--nowhere", code=4)
