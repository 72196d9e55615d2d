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


@pytest.mark.parametrize(
    "brief, shown, start",
    [
        (f"The plan is {PLAN}.", "Go?", "ask"),
        (f"The plan is {PLAN}.", "Go?", "caller"),
        ("", '{{ path("../plan.sql") }}', "ask"),
        ("", "Read {{ run_dir() }}/plan.sql.", "ask"),
    ],
)
def test_so_is_a_file_in_a_brief_or_at_a_fixed_path(project, brief, shown, start):
    head = '# T\n\n```toml statemark\nsteps = "##"\ninputs = { plan = "path" }\n```\n\n'
    question = f'## Ask\n```toml statemark\nkind = "ask_human"\n```\n{shown}'
    call = 'kind = "call"\nworkflow = "ask"\nwith = { plan = "plan" }'
    project.add("ask", f"{head}{brief * (start == 'ask')}\n\n{question}")
    project.add("caller", f"{head}{brief}\n\n## Call\n```toml statemark\n{call}\n```")
    project.write("plan.sql", "offered")
    first = project.json("start", start, "plan=plan.sql", code=3)
    folders = project.root.glob(
        ".statemark/runs/*" if "run_dir" in shown else "workflows/.."
    )
    (next(folders) / "plan.sql").write_text("rewritten")
    assert project.resolve(first, "finish", code=1)["error"]["code"] == "stale-ticket"
    assert (
        project.resolve(project.json("status", "r1"), "finish")["status"] == "finished"
    )


def test_they_may_give_up_with_no_second_look(project):
    first = ask(project)
    project.write("plan.sql", "rewritten")
    assert project.resolve(first, "fail", code=4)["status"] == "failed"
