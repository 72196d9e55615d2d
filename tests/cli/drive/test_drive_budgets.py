"""The budgets of `drive`, and what it logs of an agent's spending."""

import pytest
from drive_kit import (  # noqa: F401
    AGENT,
    END_IT,
    after,
    calls,
    install,
    only_stand_ins,
    play,
)
from kit import END, FAIL, action, branch, fork, gate, section, workflow
from statemark.scripts.supervisor import living_parents

AGAIN = {"choice": "work"}


@pytest.fixture(autouse=True)
def loop(project, programs):
    install(programs, "claude")
    install(programs, "codex")
    project.add("w", workflow(action("Work", "work", "end"), END))
    send = action("Send", "end", irreversible=True, timeout=60)
    steps = action("Work", "check"), gate("Check", "send", "n > 0"), send, END
    project.add("once", workflow(*steps, inputs={"n": "int"}))


def over_budget(project, *arguments, status="waiting"):
    refused = project.json("drive", *arguments, code=1)
    assert (refused["error"]["code"], refused["status"]) == ("over-budget", status)
    return refused["error"]["message"]


def costing(dollars, move):
    return move | {"beside": {"usage": {"cost_usd": dollars}}}


def spent(project):
    events = project.json("log", "r1")["events"]
    keys = "input_tokens", "output_tokens", "cost_usd"
    return [[e[key] for key in keys] for e in events if e["event"] == "spent"]


def test_steps_count_for_each_command_and_attempts_do_not(project):
    play(project, "?", AGAIN, AGAIN, AGAIN, END_IT)
    assert "after 2 steps" in over_budget(project, "w", *AGENT, "--max-steps=2")
    assert project.json("drive", "r1", *AGENT, "--max-steps=2")["status"] == "finished"


@pytest.mark.parametrize("jobs", [1, 2, 5])
def test_steps_are_exact_in_a_fork(project, jobs):
    branches = [branch(name, text="Work.") for name in "ABCDE"]
    project.add("w", workflow(fork(*branches), END, FAIL))
    play(project, *[{"choice": "done"}] * 5)
    over_budget(project, "w", *AGENT, "--max-steps=3", f"--jobs={jobs}")
    assert len(calls(project)) == 3 and len(project.json("status", "r1")["open"]) == 2


def test_time_ends_the_agent(project):
    play(project, "hang")
    assert "was ended" in over_budget(project, "w", *AGENT, "--max-time=2s")
    started = {pid for call in calls(project) for pid in call["pids"]}
    assert not started & living_parents().keys()


def test_it_does_not_sleep_past_its_time(project, clock):
    nap = section("Nap", "wait", duration="1h", next="work")
    project.add("w", workflow(nap, action("Work", "end"), END))
    over_budget(project, "w", *AGENT, "--max-time=10m", status="sleeping")


@pytest.mark.parametrize("budget", ["--max-steps=1", "--max-time=50", "--max-cost=1"])
def test_an_irreversible_step_is_left_unbegun(project, budget):
    play(project, costing(1, {"choice": "check"}), END_IT)
    over_budget(project, "once", "n=1", *AGENT, budget)
    assert project.json("drive", "r1", *AGENT, "--max-time=5m")["status"] == "finished"


def test_failed_attempts_cost_too(project):
    play(project, costing(0.1, AGAIN), costing(0.7, {}), costing(0.2, AGAIN))
    assert "$1 was spent" in over_budget(project, "w", *AGENT, "--max-cost=1")
    assert [cost for *_, cost in spent(project)] == [0.1, 0.7, 0.2]


@pytest.mark.parametrize("cost", [None, -1, "1", True, float("nan")])
def test_a_cost_that_is_not_reported_stops_it(project, cost):
    play(project, costing(cost, AGAIN), END_IT)
    assert "no cost for `work`" in over_budget(project, "w", *AGENT, "--max-cost=5")
    printed = project.cli("drive", "r1", *AGENT, "--max-cost=5")
    assert printed.code == 0 and "--max-cost could not be kept" in printed.err


@pytest.mark.parametrize(
    "given",
    [["--max-cost=1"], ["--max-cost=nan"], ["--max-time=soon"], ["--max-steps=0"]],
)
def test_a_budget_that_cant_be_kept_starts_no_run(project, given):
    refused = project.json("drive", "w", "--agent", "codex", *given, code=2)
    assert refused["error"]["code"] == "usage"
    assert project.json("status") == {"runs": []}


def test_claude_is_told_what_is_left(project):
    usage = {"input_tokens": 1, "cache_read_input_tokens": 20, "output_tokens": 3}
    models = {"a": {"inputTokens": 5, "outputTokens": 1}, "b": {"inputTokens": 2}}
    stopped = {"subtype": "error_max_budget_usd", "is_error": True, "errors": ["Max"]}
    play(
        project,
        AGAIN | {"beside": {"total_cost_usd": 0.25, "usage": usage}},
        {"beside": stopped | {"total_cost_usd": 0.8, "modelUsage": models}},
    )
    over_budget(project, "w", "--agent", "claude", "--max-cost=1", "--attempts=1")
    left = [float(after(each, "--max-budget-usd")) for each in calls(project)]
    assert left == [1, 0.75] and spent(project) == [[21, 3, 0.25], [7, 1, 0.8]]
    assert "claude, 21 tokens in, 3 tokens out, $0.2500" in project.cli("log", "r1").out


def test_cost_never_cuts_an_irreversible_step_off(project):
    price = {"beside": {"total_cost_usd": 0.75}}
    play(project, {"choice": "check"} | price, END_IT | price)
    printed = project.cli("drive", "once", "n=1", "--agent", "claude", "--max-cost=1")
    assert printed.code == 0 and "$1.5 was spent, which is over" in printed.err
    assert "--max-budget-usd" not in calls(project)[1]["arguments"]


def test_codex_reports_tokens(project):
    usage = {"input_tokens": 30, "cached_input_tokens": 20, "output_tokens": 4}
    play(project, END_IT | {"beside": [{"type": "turn.completed", "usage": usage}]})
    project.json("drive", "w", "--agent", "codex")
    assert spent(project) == [[30, 4, None]]
