"""The scheduler says what each cursor needs, forked or not."""

from kit import END, FAIL, action, branch, fork, section, workflow
from statemark.engine import scheduler

NAP = section("Nap", "wait", duration="1h", next="end")


def tasks(run, now=None):
    return [(each.kind, each.path) for each in scheduler.tasks(run.runner.context, now)]


def test_an_unforked_run_is_one_cursor(project, clock):
    project.add("w", workflow(action("Work", "nap"), NAP, END))
    run = project.module("w").MACHINE().start()
    assert tasks(run) == [("serve", "")]
    assert tasks(run.park()) == []
    run.resume().next("nap")
    assert tasks(run, clock.now + 3599) == []
    assert tasks(run, clock.now + 3600) == [("wake", "")]


def test_each_branch_has_its_own_task(project, clock):
    project.add("nap", workflow(NAP, END))
    test = branch("Test", "run_script", code="sleep 60")
    branches = branch("Review"), test, branch("Rest", "call", workflow="nap")
    project.add("w", workflow(fork(*branches), END, FAIL))
    run = project.module("w").MACHINE().start()
    found = tasks(run, clock.now + 3600)
    run.abort()
    assert found == [("serve", "review"), ("collect", "test"), ("wake", "rest")]
    assert tasks(run, clock.now + 3600) == []
