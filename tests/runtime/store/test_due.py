"""Which runs a store says are due."""

from kit import END, FAIL, action, branch, eventually, fork, script, section, workflow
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


HELD = "echo ran >> log; until test -e go; do sleep 0.02; done"


def test_a_script_beside_an_agents_branch_is_due_once_it_has_ended(project):
    project.add("two", workflow(script("A", HELD, "b"), script("B", "touch b"), END))
    arms = branch("Agent"), branch("Work", "call", workflow="two")
    project.add("w", workflow(fork(*arms), END, FAIL))
    project.json("start", "w")
    assert due(project) == []
    project.write("go", "")
    for _ in "AB":
        eventually(lambda: due(project))
        project.json("resume", "--due")
    assert project.json("status", "r1")["fork"]["at_work"] == []
    assert (due(project), project.read("log")) == ([], "ran\n")


def test_an_interrupted_run_is_due_and_a_running_one_is_not(project):
    project.add("w", workflow(script("Do", HELD), END))
    with project.spawn("start", "w") as process:
        eventually(lambda: project.read("log"))
        assert due(project) == []
        process.kill()
    assert due(project) == []
    project.write("go", "")
    eventually(lambda: due(project))
    assert [each["status"] for each in project.json("resume", "--due")["runs"]] == [
        "finished"
    ]
    assert (due(project), project.read("log")) == ([], "ran\n")
