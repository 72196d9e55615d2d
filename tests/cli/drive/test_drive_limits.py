"""Limits that `drive` waits out, agents that linger, and loops that never end."""

import time

import pytest
from drive_kit import AGENT, END_IT, calls, install, only_stand_ins, play  # noqa: F401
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
    verify,
    workflow,
)
from statemark_cli.drive import attempts, launcher, limits

OVERLOADED = {"then": 75}


@pytest.fixture(autouse=True)
def sample(project, programs, monkeypatch):
    install(programs, "claude")
    install(programs, "codex")
    monkeypatch.setattr(attempts, "FIRST_PAUSE", 0.01)
    project.add("w", workflow(action("Work", "end"), END))
    steps = (
        gate("Check", "send", "n > 0"),
        action("Send", "end", text=var("n"), irreversible=True),
        END,
    )
    project.add("once", workflow(*steps, inputs={"n": "int"}))


def claude_fails(status, *events):
    said = {"result": "API Error", "events": events}
    return {"beside": {"is_error": True, "api_error_status": status, **said}}


def codex_fails(message):
    return {"beside": [{"type": "turn.failed", "error": {"message": message}}]}


@pytest.mark.parametrize(
    ("agent", "move"),
    [
        (AGENT[1], OVERLOADED),
        ("claude", claude_fails(529)),
        (
            "codex",
            codex_fails("exceeded retry limit, last status: 429 Too Many Requests"),
        ),
        (
            "codex",
            codex_fails("Selected model is at capacity. Please try a different model."),
        ),
    ],
)
def test_an_overload_is_no_attempt(project, agent, move):
    play(project, move, move, END_IT)
    printed = project.cli("drive", "w", "--agent", agent, "--attempts=1")
    assert printed.code == 0 and printed.err.count("is overloaded") == 2
    assert len({each["prompt"] for each in calls(project)}) == 1


def reset_event(seconds):
    info = {"status": "rejected", "resetsAt": time.time() + seconds}
    return {"type": "rate_limit_event", "rate_limit_info": info}


@pytest.mark.parametrize(
    ("agent", "move", "flags", "said"),
    [
        ("claude", claude_fails(429), ["--max-time=29m"], "would outlast --max-time"),
        ("claude", claude_fails(429, reset_event(100_000)), [], "over 6h"),
        (
            "codex",
            codex_fails(
                "You’ve hit your usage limit. Try again at Jan 4th, 2127 11:00 PM."
            ),
            [],
            "2127-01-04 23:01",
        ),
        ("codex", codex_fails("Quota exceeded. Check your plan."), [], "won't lift"),
    ],
)
def test_too_long_a_wait_leaves_the_step_waiting(project, agent, move, flags, said):
    play(project, move, END_IT)
    run = project.json("drive", "w", "--agent", agent, *flags, code=1)
    assert (run["error"]["code"], run["status"]) == ("usage-limit", "waiting")
    assert said in run["error"]["message"]
    assert project.json("drive", "r1", "--agent", agent)["status"] == "finished"


def test_no_limit_is_waited_out_once_the_money_is_spent(project):
    play(project, {"beside": claude_fails(529)["beside"] | {"total_cost_usd": 2}})
    printed = project.cli("drive", "w", "--agent=claude", "--max-cost=1")
    assert "$2 was spent" in printed.err and "Waiting" not in printed.err


def test_an_irreversible_step_waits_if_no_tool_was_called(project):
    play(project, claude_fails(429), claude_fails(529), END_IT)
    run = project.json(
        "drive",
        "once",
        "n=1",
        "--agent=claude",
        "--max-time=20m",
        "--timeout=9",
        code=1,
    )
    assert (run["error"]["code"], run["status"]) == ("usage-limit", "waiting")
    assert project.json("drive", "r1", "--agent=claude")["status"] == "finished"


def test_an_irreversible_step_is_guarded_again_after_the_wait(project):
    play(project, claude_fails(529), "crash")
    run = project.json("drive", "once", "n=1", "--agent=claude", code=3)
    assert run["stop"]["reason"] == "outcome-unknown"


CALL = {
    "type": "assistant",
    "message": {"content": [{"type": "tool_use", "name": "Bash"}]},
}


@pytest.mark.parametrize(
    ("agent", "move"), [("claude", claude_fails(529, CALL)), (AGENT[1], OVERLOADED)]
)
def test_otherwise_its_outcome_is_unknown(project, agent, move):
    play(project, move)
    run = project.json("drive", "once", "n=1", "--agent", agent, code=3)
    assert run["stop"]["reason"] == "outcome-unknown"


def test_irreversible_branches_wait_side_by_side(project):
    branches = (
        branch(name, "call", workflow="once", with_={"n": ord(name)}) for name in "AB"
    )
    project.add("w", workflow(fork(*branches), END, FAIL))
    play(project, claude_fails(529), claude_fails(529), END_IT, END_IT)
    project.json("drive", "w", "--agent=claude", "--jobs=2", "--attempts=1")


def test_abort_ends_a_wait(project):
    play(project, claude_fails(429))
    process = project.spawn("drive", "w", "--agent=claude")
    eventually(lambda: "Waiting" in process.stderr.readline())
    project.json("abort", "r1", code=None)
    assert "aborted" in process.communicate(timeout=20)[0]


def test_a_deadline_ends_a_wait(project):
    work = action("Work", "end", deadline=1, goto_on_deadline="fail")
    project.add("w", workflow(work, END, FAIL))
    play(project, claude_fails(429))
    assert project.json("drive", "w", "--agent=claude", code=4)["step"] == "fail"


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_an_agent_is_ended_soon_after_its_answer(project, monkeypatch, agent):
    monkeypatch.setattr(launcher, "LINGER_SECONDS", 0)
    play(project, END_IT | {"then": "hang"})
    project.json("drive", "w", "--agent", agent, "--attempts=1")
    [attempt] = project.json("log", "r1", "--transcript=work")["attempts"]
    assert attempt["seconds"] < 60  # for which it would have hung


def test_a_commands_answer_is_taken_at_its_timeout(project):
    play(project, END_IT | {"then": "hang"})
    project.json("drive", "w", *AGENT, "--attempts=1", "--timeout=1.5")


def go(*choices):
    return [{"choice": each} for each in choices]


@pytest.fixture
def three_rounds(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROUNDS", 3)


def test_an_endless_loop_stops_and_a_person_renews_it(project, three_rounds):
    project.add("w", workflow(action("A", "a", "end"), END))
    play(project, *go(*"aaaaaa"))
    project.json("drive", "w", *AGENT, "--max-steps=2", code=1)
    run = project.json("drive", "r1", *AGENT, code=3)
    assert run["stop"]["reason"] == "limit" and len(calls(project)) == 3
    project.resolve(run, "retry")
    project.json("drive", "r1", *AGENT, code=3)
    assert len(calls(project)) == 6


def calling(title, to, **keys):
    return section(title, "call", workflow="once_more", goto_on_success=to, **keys)


@pytest.mark.parametrize(
    ("steps", "choices", "code"),
    [
        ([action("A", "a", "end", max_visits=9)], [*"aaaa", "end"], 0),
        (
            [action("A", "b"), action("B", "a", "end", max_visits=9)],
            [*"bababab", "end"],
            0,
        ),
        # The outer loop renews the inner one's count, and so has no bound.
        (
            [action("A", "b"), action("B", "b", "a", "end", max_visits=2)],
            [*"bababa"],
            3,
        ),
        ([calling("A", "a", goto_on_failure="end")], ["end"] * 3, 3),
        (
            [calling("A", "end", for_each={"n": "[1, 2, 3, 4, 5]"})],
            ["end"] * 5,
            0,
        ),
        ([fork(branch("A", text="Work."), ok="fork", failed="end")], ["done"] * 3, 3),
        (
            [
                action(
                    "A",
                    "end",
                    retries=9,
                    text=verify(
                        "#!/bin/sh\nfor n in 01 02 03 04; do [ -f $n ] || { : > $n; exit 1; }; done",
                        "sh",
                    ),
                )
            ],
            ["end"] * 5,
            0,
        ),
    ],
)
def test_which_loops_are_endless(project, three_rounds, steps, choices, code):
    inputs = {"n": {"type": "int", "default": 0}}
    project.add("once_more", workflow(action("Work", "end"), END, inputs=inputs))
    project.add("w", workflow(*steps, END))
    play(project, *go(*choices))
    project.json("drive", "w", *AGENT, code=code)
    assert len(calls(project)) == len(choices)


def paid(heading=section, **keys):
    return heading("Paid", "wait", event="paid", **keys)


@pytest.mark.parametrize("keys", [{}, {"deadline": "14d"}])
def test_it_waits_for_an_event(project, keys):
    project.add("w", workflow(paid(next="work", **keys), action("Work", "end"), END))
    play(project, END_IT)
    refused = project.json("drive", "w", *AGENT, "--max-time=1s", code=1)
    assert "no event `paid`" in refused["error"]["message"]
    with project.spawn("drive", "r1", *AGENT, "--max-time=1m") as process:
        eventually(lambda: "waiting for the event" in process.stderr.readline())
        project.json("send", "r1", "paid")
        assert process.wait(30) == 0
    assert project.json("status", "r1")["status"] == "finished"


def test_a_stop_ends_it_though_a_sibling_waits_for_an_event(project):
    project.add("ask", workflow(action("Ask", "end", kind="ask_human"), END))
    both = fork(paid(branch), branch("Ask", "call", workflow="ask"))
    project.add("w", workflow(both, END, FAIL))
    project.json("drive", "w", *AGENT, code=3)


@pytest.mark.parametrize("role", ["", "critic="])
def test_two_agents_for_one_role_are_refused(project, role):
    twice = (f"--agent={role}{name}" for name in ("claude", "codex"))
    refused = project.json("drive", "w", *twice, *AGENT * bool(role), code=2)
    assert "twice" in refused["error"]["message"]
    assert project.json("runs")["runs"] == []
