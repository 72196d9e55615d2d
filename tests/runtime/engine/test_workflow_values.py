"""Workflows that are chosen or written during a run."""

import pytest
from kit import END, action, script, section, workflow


def child(answer="n + 1", *steps, **keys):
    end = section("End", "finish", with_={"out": answer})
    return workflow(*steps, end, inputs={"n": "int"}, outputs={"out": "int"}, **keys)


def start(project, text="Pick.", **limits):
    declared = {"type": "workflow", **limits}
    steps = [
        action("Pick", "wait", text=text, outputs={"chosen": declared}),
        action("Wait", "go"),
        section(
            "Go",
            "call",
            workflow_from="chosen",
            with_={"n": 1},
            save={"got": "out"},
            goto_on_success="end",
        ),
    ]
    project.add("a", workflow(*steps, END, outputs={"got": "json"}))
    return project.json("start", "a")


def refusal(project, run, reference):
    document = project.answer(run, "wait", f"chosen={reference}", code=1)
    assert document["error"]["code"] == "bad-value"
    return document


@pytest.mark.parametrize(
    "path", ["plan.md", "@/.statemark/plan.md", "workflows/plan.md"]
)
def test_the_text_is_kept(project, path):
    run = start(project)
    file = path.removeprefix("@/")
    project.write(file, child())
    run = project.answer(run, "wait", f"chosen={path}")
    (project.root / file).unlink()
    run = project.json("migrate", run["run"])
    assert project.answer(run, "go")["outputs"] == {"got": 2}


def test_errors_are_the_refusal(project):
    run = start(project)
    project.write("plan.md", child("n", action("Work", "nowhere")))
    assert "nowhere" in str(refusal(project, run, "plan.md"))
    assert "plan.md:" in "".join(
        project.cli("next", run["ticket"], "wait", "chosen=plan.md")[1:]
    )
    project.write("plan.md", workflow(END))
    message = refusal(project, run, "plan.md")["error"]["message"]
    assert "no input `n`" in message and "no output `out`" in message
    for reference in ("nothing", "", "workflows", "../plan.md", "a" * 5000):
        refusal(project, run, reference)
    project.write("plan.md", child("n + 5"))
    run = project.answer(run, "wait", "chosen=plan.md")
    project.write("plan.md", child("n + 6"))
    assert project.answer(run, "go")["outputs"] == {"got": 6}


def test_tags_are_those_of_the_start(project):
    project.add("early", child(tags=["fix"]))
    run = start(project, '{{ workflows("fix") }}', tag="fix")
    project.add("late", child(tags=["fix"]))
    text = project.json("status", run["run"])["text"]
    assert "early" in text and "A sample." in text and "late" not in text
    listed = project.json("list", "--tag", "fix")["workflows"]
    assert [each["name"] for each in listed] == ["early", "late"]
    assert "early" in refusal(project, run, "late")["error"]["message"]
    assert project.answer(run, "wait", "chosen=early")["step"] == "wait"


def test_no_scripts_covers_callees(project):
    project.add("shell", workflow(script("Run", "true"), END))
    project.add(
        "plan",
        child("n", section("Go", "call", workflow="shell", goto_on_success="end")),
    )
    run = start(project, scripts=False)
    assert "has a script" in refusal(project, run, "plan")["error"]["message"]


def test_a_copied_workflow_must_fit_its_call(project):
    project.add("plain", workflow(END))
    steps = [
        section("Copy", "set", with_={"chosen": "given"}, next="go"),
        section(
            "Go", "call", workflow_from="chosen", with_={"n": 1}, goto_on_success="end"
        ),
    ]
    project.add("a", workflow(*steps, END, inputs={"given": "workflow"}))
    run = project.json("start", "a", "given=plain", code=3)
    assert "`n`" in run["stop"]["message"]


def test_a_list_of_workflows_is_kept_through_a_loop(project):
    project.write("plan.md", child())
    go = section(
        "Go",
        "call",
        workflow_from="one",
        with_={"n": 1},
        save={"out": "out"},
        goto_on_success="end",
    )
    project.add(
        "runner", workflow(go, END, inputs={"one": "workflow"}, outputs={"out": "json"})
    )
    each = section(
        "Each",
        "call",
        workflow="runner",
        for_each={"one": "plans"},
        save={"got": "out"},
        goto_on_success="end",
    )
    inputs = {"plans": {"type": "list", "items": "workflow"}}
    project.add(
        "a",
        workflow(
            action("Wait", "each"),
            each,
            END,
            inputs=inputs,
            outputs={"got": {"type": "list", "items": "json"}},
        ),
    )
    run = project.json("start", "a", 'plans=["plan.md", "@/plan.md"]')
    (project.root / "plan.md").unlink()
    assert project.answer(run, "each")["outputs"] == {"got": [2, 2]}


def test_json_can_not_be_called(project):
    end = section("End", "finish", with_={"name": "'plain'"})
    project.add("plain", workflow(end, outputs={"name": "str"}))
    steps = [
        section(
            "Ask",
            "call",
            workflow_from="given",
            save={"chosen": "name"},
            goto_on_success="go",
        ),
        section("Go", "call", workflow_from="chosen", goto_on_success="end"),
    ]
    project.add("a", workflow(*steps, END, inputs={"given": "workflow"}))
    assert [code for code, _ in project.findings()] == ["type-mismatch"]


def test_migrating_does_not_let_a_script_in(project):
    project.write("plan.md", child("n", action("Work", "end")))
    run = project.answer(start(project, scripts=False), "wait", "chosen=plan.md")
    run = project.answer(run, "go")
    project.write("plan.md", child("n", action("Work", "run"), script("Run", "true")))
    assert (
        "has a script"
        in project.json("migrate", run["run"], code=1)["error"]["message"]
    )
    project.write("plan.md", child("n + 7", action("Work", "end")))
    run = project.json("migrate", run["run"])
    assert project.answer(run, "end")["outputs"] == {"got": 8}


def test_a_brief_lists_the_tagged_workflows(project):
    project.add("early", child(tags=["fix"]))
    rules = '## Rules\n\n{{ workflows("fix") }}'
    project.add("briefed", workflow(rules, action("Work", "end"), END, brief=True))
    assert "`early`" in project.json("start", "briefed")["brief"]
