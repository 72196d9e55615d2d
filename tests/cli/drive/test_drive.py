"""`statemark drive`, with a scripted stand-in for the agent."""

import json

import pytest
from drive_kit import AGENT, calls, install, only_stand_ins, play  # noqa: F401
from kit import (
    END,
    FAIL,
    action,
    branch,
    eventually,
    fork,
    gate,
    section,
    var,
    workflow,
)
from statemark.scripts.supervisor import living_parents

GOOD = {"choice": "end", "outputs": {"size": 3}}


@pytest.fixture(autouse=True)
def sample(project):
    text = f"Measure {var('thing')}."
    step = action("Measure", "end", "fail", text=text, outputs={"size": "int"})
    inputs = {"thing": {"type": "str", "default": "it"}}
    project.add("w", workflow(step, END, FAIL, inputs=inputs))


def test_a_command_gets_the_prompt_and_the_schema(project):
    play(project, f"Done {{at last}}:\n```json\n{json.dumps(GOOD)}\n```\nBye.")
    printed = project.cli("drive", "w", "thing=the hall", *AGENT, "--json")
    assert (printed.code, json.loads(printed.out)["status"]) == (0, "finished")
    assert "r1 w › measure: asking" in printed.err
    (call,) = calls(project)
    assert "Measure the hall." in call["prompt"]
    assert json.dumps(call["schema"]) in call["prompt"]
    assert call["schema"]["properties"]["choice"]["enum"] == ["end", "fail"]


def test_an_echoed_prompt_is_no_answer(project):
    project.add(
        "w", workflow(action("Work", "end", text='Say\n\n{"choice": "end"}'), END)
    )
    refused = project.json("drive", "w", "--agent", "/bin/cat", "--attempts=1", code=1)
    assert "no JSON object" in refused["error"]["message"]


def test_claude(project, programs):
    install(programs, "claude")
    play(project, '{"is_error": true, "result": "Overloaded"}', GOOD)
    project.json("drive", "w", "--agent", "claude", "--agent-arg=--model=small")
    _, call = calls(project)
    assert call["arguments"][:3] == ["-p", "--output-format", "stream-json"]
    assert call["arguments"][-1] == "--model=small"
    assert "Overloaded" in call["prompt"]


@pytest.mark.parametrize(
    ("agent", "sandbox"),
    [("codex", "workspace-write"), ("codex --sandbox read-only", "read-only")],
)
def test_codex(project, programs, agent, sandbox):
    install(programs, "codex")
    play(project, GOOD)
    assert project.json("drive", "w", "--agent", agent)["status"] == "finished"
    (call,) = calls(project)
    assert call["arguments"][:3] == ["exec", "--sandbox", sandbox]
    assert call["arguments"][-2:] == ["--json", "-"]
    assert call["schema"]["additionalProperties"] is False


@pytest.mark.parametrize("agent", ["claude", "codex", "./absent --fast", "", "'"])
def test_a_missing_agent_starts_no_run(project, agent):
    refused = project.json("drive", "w", "--agent", agent, code=1)
    assert refused["error"]["code"] == "no-agent"
    assert project.json("status") == {"runs": []}


@pytest.mark.parametrize(
    ("move", "reason"),
    [
        ("crash", "exited with 1. out of credit"),
        ("All done!", "no JSON object"),
        ({"choice": "end", "outputs": {"size": "big"}}, "size"),
        ({"choice": "elsewhere"}, "elsewhere"),
    ],
)
def test_a_retry_is_told_the_reason(project, move, reason):
    play(project, move, GOOD)
    assert project.json("drive", "w", *AGENT)["status"] == "finished"
    assert reason in calls(project)[1]["prompt"].partition("# Measure")[0]


@pytest.mark.parametrize("run", [["r1"], ["--run", "r1"]])
def test_giving_up_leaves_a_run_to_take_up_again(project, run):
    play(project, "crash", GOOD | {"choice": "fail"})
    refused = project.json("drive", "w", *AGENT, "--attempts=1", code=1)
    assert refused["status"] == "waiting"
    assert "`statemark drive r1`" in refused["error"]["message"]
    assert project.json("drive", *run, *AGENT, code=4)["status"] == "failed"


def test_a_timeout_ends_the_agent_and_its_children(project):
    play(project, "hang")
    refused = project.json("drive", "w", *AGENT, "--timeout=2", "--attempts=1", code=1)
    assert "over 2 seconds" in refused["error"]["message"]
    eventually(lambda: not living_parents().keys() & calls(project)[0]["pids"])


def test_ending_the_command_ends_the_agent(project):
    play(project, "hang")
    process = project.spawn("drive", "w", *AGENT)
    (call,) = eventually(lambda: calls(project))
    process.terminate()
    assert "`statemark drive r1`" in process.communicate()[1]
    eventually(lambda: not living_parents().keys() & call["pids"])


def test_an_irreversible_step_is_never_retried(project):
    send = action("Send", "end", irreversible=True)
    steps = gate("Check", "send", "n > 0"), send, END
    project.add("once", workflow(*steps, inputs={"n": "int"}))
    play(project, "crash", {"choice": "end"})
    for what in (["once", "n=1"], ["r1"]):
        assert project.json("drive", *what, *AGENT, code=3)["status"] == "needs_person"
    assert len(calls(project)) == 1


@pytest.mark.parametrize("what", [[], ["w", "--run", "r1"], ["r1", "thing=x"]])
def test_wrong_usage(project, what):
    assert project.json("drive", *what, *AGENT, code=2)["error"]["code"] == "usage"


def test_it_sleeps_through_a_wait(project, clock):
    nap = section("Nap", "wait", duration="1h", next="work")
    project.add("w", workflow(nap, action("Work", "end"), END))
    play(project, {"choice": "end"})
    printed = project.cli("drive", "w", *AGENT)
    assert printed.code == 0 and "finished" in printed.out
    assert printed.err.count("r1: sleeping until") == len(calls(project)) == 1


@pytest.mark.parametrize("name", ["timed", "forked"])
def test_an_agent_is_ended_at_its_steps_deadline(project, name):
    work = action("Work", "end", deadline=0.5, goto_on_deadline="fail")
    project.add("timed", workflow(work, END, FAIL))
    calling = branch("Call", "call", workflow="timed")
    other = branch("Other", "run_script", code="#!/bin/sh\ntrue")
    project.add("forked", workflow(fork(calling, other), END, FAIL))
    play(project, "hang")
    printed = project.cli("drive", name, *AGENT, "--attempts", "1")
    assert printed.code == 4 and "its deadline has passed" in printed.err
    started = {pid for call in calls(project) for pid in call["pids"]}
    assert not started & living_parents().keys()
