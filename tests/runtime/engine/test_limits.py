"""What `max_visits` and `max_automatic_steps` count."""

import pytest
from kit import END, action, section, workflow


def walk(run, *targets):
    return [run.next(target).step for target in targets]


def test_each_task_has_its_own_rounds(project):
    review = action("Review", "fix", "more", max_visits=2, goto_on_exhausted="more")
    steps = action("Task", "review"), review, action("Fix", "review")
    project.add("w", workflow(*steps, action("More", "task", "end"), END))
    assert project.findings() == []
    run = project.module("w").MACHINE().start()
    for _ in range(2):
        seen = walk(run, "review", "fix", "review", "fix", "review", "task")
        assert seen == ["review", "fix", "review", "fix", "more", "task"]


def test_going_round_its_own_loop_renews_nothing(project):
    fix = action("Fix", "lint", max_visits=1, goto_on_exhausted="end")
    checks = action("Lint", "test", "fix"), action("Test", "end", "fix")
    project.add("w", workflow(*checks, fix, END))
    run = project.module("w").MACHINE().start()
    assert walk(run, "fix", "lint", "test", "fix") == ["fix", "lint", "test", "end"]


def test_an_outer_limit_counts_over_the_inner_rounds(project):
    plan = action("Plan", "build", max_visits=2, goto_on_exhausted="end")
    build = action("Build", "build", "plan", max_visits=1, goto_on_exhausted="plan")
    project.add("w", workflow(plan, build, END))
    run = project.module("w").MACHINE().start()
    assert walk(run, *["build"] * 4) == ["build", "plan", "build", "end"]


@pytest.mark.parametrize(("then", "status"), [("end", 0), ("all", 3)])
def test_a_long_list_is_no_runaway_loop_but_a_loop_round_it_is(project, then, status):
    project.write("statemark.toml", "max_automatic_steps = 20")
    project.add("one", workflow(END, inputs={"n": "int"}))
    keys = {"for_each": {"n": str(list(range(50)))}, "goto_on_success": then}
    project.add("w", workflow(section("All", "call", workflow="one", **keys), END))
    run = project.json("start", "w", code=status)
    assert run["status"] == ("needs_person" if status else "finished")


def test_each_task_has_its_own_rounds_where_both_loops_share_a_step(project):
    review = action(
        "Review", "work", "commit", max_visits=2, goto_on_exhausted="commit"
    )
    steps = action("Work", "review"), review, action("Commit", "work", "end")
    project.add("w", workflow(*steps, END))
    run = project.module("w").MACHINE().start()
    for _ in range(3):
        assert walk(run, "review", "commit", "work") == ["review", "commit", "work"]
    assert walk(run, *["review", "work"] * 2, "review")[-1] == "commit"
