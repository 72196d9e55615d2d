"""Which runs a store says are due."""

from kit import END, FAIL, action, branch, fork, section, workflow
from statemark import Store


def due(project):
    return [row.id for row in Store(project.root / ".statemark").due()]


def test_sleeps_and_deadlines_come_due_soonest_first(project, clock):
    timed = branch("A", deadline="1h")
    project.add("nap", workflow(section("Nap", "wait", duration="3h", next="end"), END))
    project.add("ask", workflow(action("Ask", "end", deadline="2h"), END))
    project.add("both", workflow(fork(timed, branch("B")), END, FAIL))
    project.add("plain", workflow(action("Ask", "end"), END))
    for name in ("nap", "ask", "both", "plain"):
        project.json("start", name)
    assert due(project) == []
    clock.now += 3 * 3600
    assert due(project) == ["r3", "r2", "r1"]
    project.json("resume", "r1")
    project.json("resume", "r2", code=3)
    assert due(project) == ["r3"]


def test_a_parked_or_aborted_run_is_never_due(project, clock):
    project.add("w", workflow(section("Nap", "wait", duration=60, next="end"), END))
    for command in ("park", "abort"):
        project.json(command, project.json("start", "w")["run"])
    project.json("resume", "r1")
    project.json("park", project.json("start", "w")["run"])
    clock.now += 60
    assert due(project) == ["r1"]
