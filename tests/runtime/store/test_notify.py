"""`notify` is told of each stop at least once, and of no script's output."""

import json

import pytest
from kit import END, action, gate, script, section, var, workflow

ASK = action("Ask", "ask", "end", kind="ask_human")
LEAK = "echo hunter2; echo hunter2 >&2; exit {}"


@pytest.fixture
def told(project):
    """The command fails while the file `down` exists."""
    command = ["sh", "-c", "test ! -e down && cat >> told && echo >> told"]
    project.write("statemark.toml", f"notify = {json.dumps(command)}")
    return lambda: list(map(json.loads, project.read("told").splitlines()))


def tickets(notices):
    return [each["ticket"] for each in notices]


def test_a_notice_is_the_runs_json_with_the_rules_message(project, told):
    check = gate("Check", "end", {"require": "n < 10", "message": "Too large."})
    project.add("w", workflow(check, END, inputs={"n": "int"}))
    run = project.json("start", "w", "n=13", code=3)
    assert told() == [run]


@pytest.mark.parametrize("later", ["resume --due", "resume r1", "start quiet"])
def test_failed_notices_are_told_once_by_a_later_command(project, told, later):
    project.add("w", workflow(ASK, END))
    project.add("quiet", workflow(END))
    project.write("down", "")
    run = project.json("start", "w", code=3)
    printed = project.cli("resolve", run["ticket"], "ask", person=True)
    assert printed.code == 3 and printed.err.count("notify command failed") == 1
    (project.root / "down").unlink()
    for _ in range(2):
        project.cli(*later.split())
        assert sorted(tickets(told())) == ["r1.1", "r1.2"]


def test_a_notice_that_always_fails_holds_up_no_other(project, told):
    picky = ["sh", "-c", "grep -v 'r1[.]1' >> told && test ! -e down"]
    project.write("statemark.toml", f"notify = {json.dumps(picky)}")
    project.add("w", workflow(ASK, END))
    project.write("down", "")
    for _ in range(2):
        project.json("start", "w", code=3)
    (project.root / "down").unlink()
    project.write("told", "")
    project.json("resume", "--due")
    assert tickets(told()) == ["r2.1"]


def test_a_kill_between_saving_and_notifying_loses_nothing(project, told, monkeypatch):
    project.add("w", workflow(ASK, END))
    with monkeypatch.context() as patch:
        patch.setattr("statemark.store.notifications.notify", lambda *_: None)
        project.json("start", "w", code=3)
    assert project.json("resume", "--due") == {"runs": []}
    assert tickets(told()) == ["r1.1"]


def test_a_cleaned_run_leaves_no_notice(project, told):
    project.add("w", workflow(ASK, END))
    project.write("down", "")
    project.resolve(project.json("start", "w", code=3), "end")
    project.json("clean", "r1")
    assert b"ask" not in (project.root / ".statemark/runs.db").read_bytes()


LEAKS = {
    "a failure": [script("Do", LEAK.format(1), failed="ask"), ASK],
    "a gate": [gate("Check", "end", code=LEAK.format(1))],
    "a poll": [section("Poll", "wait", code=LEAK.format(127), deadline=9, next="end")],
    "a message": [
        script("Do", LEAK.format(0), "say", save_stderr_to="out"),
        section("Say", "output", var("out"), next="ask"),
        ASK,
    ],
    "a value made from it": [
        script("Do", LEAK.format(0), "copy", save_stdout_to="out"),
        section("Copy", "set", next="ask", **{"with": {"copy": "out"}}),
        action("Ask", "end", kind="ask_human", text=f"{var('out')} {var('copy')}"),
    ],
}


@pytest.mark.parametrize("steps", LEAKS.values(), ids=LEAKS)
def test_no_output_of_a_script_is_in_a_notice(project, told, steps):
    project.add("w", workflow(*steps, END))
    assert "hunter2" in json.dumps(project.json("start", "w", code=3))
    assert tickets(told()) == ["r1.1"] and "hunter2" not in project.read("told")


def test_a_question_keeps_its_words_and_what_was_given(project, told):
    ask = action(
        "Ask", "end", kind="ask_human", text=f"Ship {var('a')}\nto {var('b')}?"
    )
    pick = action("Pick", "ask", outputs={"b": "str"})
    project.add("w", workflow(pick, ask, END, inputs={"a": "str"}))
    run = project.answer(project.json("start", "w", "a=v2"), "ask", "b=prod", code=3)
    assert told() == [run] and "Ship v2\nto prod?" in run["text"]
