"""Donna's commands and its journal."""

import json

import pytest
from kit import END, action, script, workflow
from statemark import __version__


@pytest.fixture
def project(project):
    project.write("donna.toml", "version = 1\n")
    project.write(
        "workflows/w.donna.md", workflow(action("A", "end", text="Do A."), END)
    )
    return project


def automation(project, *arguments):
    return json.loads(project.cli("-p", "automation", *arguments).out)


def test_a_whole_session_in_donnas_words(project):
    assert project.cli("-p", "llm", "validate", "--all").code == 0
    assert (
        "Do A." in project.cli("render", "@/workflows/w.donna.md", "--mode", "view").out
    )
    run = automation(project, "run", "@/workflows/w.donna.md")
    assert "Do A." in project.cli("-p", "llm", "continue").out
    assert automation(project, "details")["ticket"] == run["ticket"]
    ended = automation(
        project, "complete-action-request", run["ticket"], "@/workflows/w.donna.md:end"
    )
    assert ended["status"] == "finished"
    assert project.cli("continue").out == "No run is open.\n"
    assert project.cli("version").out.strip() == __version__


def test_run_goes_under_the_open_run(project):
    automation(project, "run", "w")
    child = automation(project, "run", "w")
    assert (child["run"], child["stack"]) == ("r1", ["w", "w"])


def test_with_several_runs_open_nothing_is_guessed(project):
    project.json("start", "w"), project.json("start", "w")
    assert automation(project, "continue")["error"]["code"] == "several-runs"
    assert automation(project, "new-session") == {"aborted": ["r1", "r2"]}
    assert project.json("status") == {"runs": []}


def test_the_aliases_are_hidden(project):
    assert "new-session" not in project.cli("--help").out


def test_config_names_another_project(project):
    project.write("other/donna.toml", 'workflow_dirs = ["flows"]')
    project.write("other/flows/x.donna.md", workflow(END))
    assert [
        each["name"]
        for each in project.json("--config", "other/donna.toml", "list")["workflows"]
    ] == ["x"]


def test_the_journal_gets_each_event_and_no_output(project):
    words = [
        "sh",
        "-c",
        'printf "%s|" "$@" >> journal; echo >> journal',
        "-",
        "{current_task_id}",
        "{current_operation_id}",
        "{message}",
    ]
    project.write("donna.toml", f"[journal]\ncmd = {json.dumps(words)}")
    say = script("Say", "echo secret; exit 1", save_stdout_to="said")
    project.add("s", workflow(say, END))
    project.json("start", "s")
    lines = project.read("journal").splitlines()
    assert len(lines) == len(project.json("log", "r1")["events"])
    assert "secret" not in project.read("journal")
    assert 'r1|s:say|s:say set said="…"|' in lines


def test_a_failing_journal_is_reported_once_and_stops_nothing(project):
    project.write("donna.toml", '[journal]\ncmd = ["./missing", "{message}"]')
    printed = project.cli("start", "w")
    assert (printed.code, printed.err.count("journal")) == (
        0,
        1,
    ) and "Do A." in printed.out
