"""A refusal says why."""

from kit import END, action, workflow

SIMPLE = workflow(action("Work", "end", text="Mind the gap."), END)


def test_an_answer_to_an_aborted_run_is_told_so(project):
    project.add("w", SIMPLE)
    run = project.json("start", "w")
    project.json("abort", "r1")
    assert "aborted" in project.answer(run, "end", code=1)["error"]["message"]
