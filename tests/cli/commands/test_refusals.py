"""A refusal says why."""

import kit
import pytest
from kit import END, action, workflow

SIMPLE = workflow(action("Work", "end", text="Mind the gap."), END)


def test_an_answer_to_an_aborted_run_is_told_so(project):
    project.add("w", SIMPLE)
    run = project.json("start", "w")
    project.json("abort", "r1")
    assert "aborted" in project.answer(run, "end", code=1)["error"]["message"]


@pytest.mark.parametrize("command", ["resolve r1.2 end", "rewind r1 work"])
def test_an_agents_terminal_is_not_a_persons(project, monkeypatch, command):
    asking = action("Ask", "end", kind="ask_human")
    project.add("w", workflow(action("Work", "ask"), asking, END))
    project.answer(project.json("start", "w"), "ask", code=3)
    monkeypatch.setenv("CODEX_THREAD_ID", "thread")
    monkeypatch.setattr(kit, "SESSION_VARIABLES", ())  # which `person` would clear
    error = project.json(*command.split(), code=1, person=True)["error"]
    assert error["code"] == "needs-person" and "CODEX_THREAD_ID" in error["message"]


def test_two_classes_of_handlers_for_one_workflow(project):
    classes = ("--handlers=w=builtins:object", "--handlers=w=builtins:dict")
    assert "two classes" in project.json("worker", *classes, code=2)["error"]["message"]
