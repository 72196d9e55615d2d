"""What `report` says of an agent's spending."""

from drive_kit import AGENT, only_stand_ins, play  # noqa: F401
from kit import END, FAIL, action, branch, fork, gate, verify, workflow


def move(dollars, choice, **outputs):
    usage = {"input_tokens": 1000, "output_tokens": 10, "cost_usd": dollars}
    return {"choice": choice, "outputs": outputs, "beside": {"usage": usage}}


def costs(project):
    rows = project.json("report")["spending"]
    return {e["step"]: (e["cost_usd"], e["thrown_away"]["cost_usd"]) for e in rows}


def test_failed_attempts_and_work_that_a_gate_sent_back(project):
    count = action("Count", "note", outputs={"n": "int"})
    steps = action("Plan", "count"), count, action("Note", "check")
    project.add(
        "w",
        workflow(
            *steps,
            gate("Check", "end", {"require": "n > 1", "layer": "validation"}),
            END,
        ),
    )
    first = move(1, "nowhere"), move(2, "count"), move(4, "note", n=1), move(8, "check")
    play(project, *first, move(16, "note", n=2), move(32, "check"))
    project.json("drive", "w", *AGENT)
    assert costs(project) == {"plan": (3, 1), "count": (20, 4), "note": (40, 8)}
    text = project.cli("report").out
    assert "$63.0000, of which $13.0000" in text and "2,000" in text


def test_an_answer_that_its_check_refused(project):
    check = verify("#!/bin/sh\n[ -f seen ] || { : > seen; exit 1; }", "sh")
    project.add("w", workflow(action("Work", "end", text=f"Work.\n\n{check}"), END))
    play(project, move(1, "end"), move(2, "end"))
    project.json("drive", "w", *AGENT)
    assert costs(project) == {"work": (3, 1)}


def test_a_failed_attempt_at_a_step_that_another_answers(project):
    project.add("w", workflow(action("Work", "end"), END))
    play(project, 'Sorry. {"usage": {"cost_usd": 1}}')
    project.json("drive", "w", *AGENT, "--attempts=1", code=1)
    project.json("next", "r1.1", "end")
    assert costs(project) == {"work": (1, 1)}


def test_branches_and_attempts_with_no_price(project):
    branches = branch("A", text="Work."), branch("B", text="Work.")
    project.add("w", workflow(fork(*branches), END, FAIL))
    play(project, move(1, "?"), move(2, "done"), move(None, "done"))
    project.json("drive", "w", *AGENT)
    assert costs(project) == {"a": (3, 1), "b": (None, 0)}
    assert "No cost was reported for 1 attempt." in project.cli("report").out


def test_every_usage_that_is_printed_counts(project):
    project.add("w", workflow(action("Work", "end"), END))
    lines = (
        '{"usage": {"cost_usd": 4}}',
        '{"choice": "end", "usage": {"cost_usd": 0.5}}',
        '{"level": "info", "usage": "12% of quota"}',
    )
    play(project, "\n".join(lines))
    project.json("drive", "w", *AGENT)
    assert costs(project) == {"work": (4.5, 0)}
