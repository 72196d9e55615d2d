"""A person approves the files that were put to them."""

import pytest
from kit import END, FAIL, action, branch, fork, script, var, workflow

PLAN = var("plan")


def ask(project, shown=PLAN, in_fork=False):
    question = action("Approve", "use", "fail", kind="ask_human", text=shown)
    use = script("Use", f"cat {var('plan')} >> effects")
    project.add("ask", workflow(question, use, END, FAIL, inputs={"plan": "path"}))
    one = branch("One", "call", workflow="ask", with_={"plan": "plan"})
    project.add("w", workflow(fork(one), END, FAIL, inputs={"plan": "path"}))
    project.write("plan.sql", "offered")
    return project.json("start", "w" if in_fork else "ask", "plan=plan.sql", code=3)


@pytest.mark.parametrize("in_fork", [False, True])
@pytest.mark.parametrize("shown", [var("plan"), '{{ value("[plan]") }}'])
def test_a_file_that_changes_meanwhile_is_put_to_them_again(project, shown, in_fork):
    first = ask(project, shown, in_fork)
    project.write("plan.sql", "rewritten")
    assert project.resolve(first, "use", code=1)["error"]["code"] == "stale-ticket"
    again = project.json("status", "r1")
    assert again["ticket"] != first["ticket"] and project.read("effects") == ""
    assert "`plan.sql` changed while the question waited" in again["text"]
    assert project.resolve(again, "use")["status"] == "finished"
    assert project.read("effects") == "rewritten"


def test_they_may_give_up_with_no_second_look(project):
    first = ask(project)
    project.write("plan.sql", "rewritten")
    assert project.resolve(first, "fail", code=4)["status"] == "failed"
