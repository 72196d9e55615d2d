"""`try` shows what a run would show, and runs, fetches and stores nothing."""

import pytest
from kit import (
    END,
    FAIL,
    action,
    branch,
    fork,
    gate,
    script,
    section,
    undo,
    var,
    verify,
    workflow,
)

N = {"n": "int"}
REPAIR = workflow(
    script("Test", f"touch ran {var('who')} \"to {var('who')}\"", failed="repair"),
    action("Repair", "test", text=f"Mend it for {var('who')}.", max_visits=2),
    END,
    inputs={"who": "str"},
)


def steps(tried):
    return " ".join(each["step"] for each in tried["path"])


def test_it_takes_the_shortest_way_but_for_each_take(project):
    project.add("w", REPAIR)
    tried = project.json("try", "w", "who=o $x")
    assert (steps(tried), tried["not_visited"]) == ("test end", ["repair"])
    assert tried["path"][0]["script"].endswith("touch ran 'o $x' \"to o \\$x\"")
    tried = project.json("try", "w", *["--take", "test=failure"] * 2)
    assert steps(tried) == "test repair test repair test end"
    tried = project.json("try", "w", *["--take", "test=repair"] * 4)
    assert (tried["status"], tried["unused"]) == ("needs_person", ["test=repair"])
    assert [each.name for each in project.root.iterdir() if each.is_dir()] == [
        "workflows"
    ]
    assert not project.read("ran") and not (project.root / "ran").exists()


def test_a_prompt_is_that_of_a_real_run(project):
    text = f"Do {var('who')} times {{{{ value('n + 1') }}}}."
    project.add(
        "w",
        workflow(
            action("A", "end", text=text, outputs={"m": "int"}),
            END,
            inputs={"who": "str", **N},
        ),
    )
    prompt = project.json("try", "w", "who=it", "n=2")["path"][0]["text"]
    assert (
        prompt.replace("RUN", "r1")
        == project.json("start", "w", "who=it", "n=2")["text"]
    )
    assert project.json("try", "w")["path"][0]["text"].startswith(
        "Do <who> times <n + 1>."
    )


def test_a_rule_passes_a_placeholder_and_judges_a_given_value(project):
    project.add(
        "w", workflow(action("A", "g", outputs=N), gate("G", "end", "9 / n > 2"), END)
    )
    tried = project.json("try", "w")
    assert (
        tried["status"] == "finished"
        and "placeholder" in tried["path"][1]["remarks"][0]
    )
    assert project.json("try", "w", "n=3")["path"][1]["remarks"] == []
    assert project.json("try", "w", "n=9")["status"] == "needs_person"


def test_a_branch_goes_by_given_values_and_an_endless_loop_is_given_up(project):
    route = section("R", "branch", when=[{"if": "n > 0", "goto": "a"}], otherwise="end")
    project.add("w", workflow(action("A", "r", outputs=N), route, END))
    assert steps(project.json("try", "w")) == "a r end"
    assert steps(project.json("try", "w", "--take", "r=a")) == "a r a r end"
    assert "gives up" in project.json("try", "w", "n=1")["message"]


@pytest.mark.parametrize("width", [{}, {"parallel": 2}])
def test_it_goes_through_forks_calls_and_lists(project, width):
    item = script("S", f"echo {var('n')}", outputs={"m": "int"}, failed="fail")
    project.add("item", workflow(item, END, FAIL, inputs=N, outputs={"m": "int"}))
    ns = {"ns": {"type": "list", "items": "int"}}
    each = section(
        "C",
        "call",
        workflow="item",
        for_each={"n": "ns"},
        save={"ms": "m"},
        goto_on_success="f",
        **width,
    )
    sides = fork(
        branch("X", text=verify("false")),
        branch("Y", "run_script", code="false"),
        heading="F",
    )
    project.add("w", workflow(action("A", "c", outputs=ns), each, sides, END, FAIL))
    tried = project.json("try", "w", "ns=[4, 5]")
    scripts = [each["script"][-6:] for each in tried["path"] if each["step"] == "s"]
    assert (scripts, tried["status"]) == (["echo 4", "echo 5"], "finished")
    assert steps(project.json("try", "w")) == "a c s end f x y end"
    assert project.json("try", "w", "--take", "y=failure")["status"] == "failed"
    assert project.json("try", "w", "--take", "item:s=failure")["status"] == "failed"


def test_it_fetches_nothing_and_passes_waits_functions_and_undos(project):
    record = {"type": "ref", "fetch": ["touch", "fetched"]}
    project.add(
        "w",
        workflow(
            action(
                "A", "nap", text=undo("echo back"), outputs={"r": record, "p": "path"}
            ),
            section("Nap", "wait", duration="2d", next="f"),
            section(
                "F", "function", goto_on_success="p", goto_on_failure="fail", outputs=N
            ),
            action(
                "P", "end", kind="ask_human", deadline="1h", goto_on_deadline="fail"
            ),
            END,
            FAIL,
        ),
    )
    assert steps(project.json("try", "w", "r=7", "p=later.md")) == "a nap f p end"
    assert (
        steps(project.json("try", "w", "--take", "f=failure")) == "a nap f fail undo_a"
    )
    assert (
        steps(project.json("try", "w", "--take", "p=deadline"))
        == "a nap f p fail undo_a"
    )
    assert not (project.root / "fetched").exists()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["whom=x"], "Did you mean `who`?"),
        (["--take", "tests=failure"], "Did you mean `test`?"),
        (["--take", "test=maybe"], "It has: `success`, `failure`."),
        (["--take", "test"], "is not STEP=CHOICE"),
    ],
)
def test_a_slip_is_refused(project, words, said):
    project.add("w", REPAIR)
    printed = project.cli("try", "w", *words)
    assert printed.code and said in printed.out + printed.err


@pytest.mark.parametrize("width", [{}, {"parallel": 2}])
def test_it_shows_one_step_for_each_item_and_passes_an_event(project, width):
    each = {"for_each": {"x": "xs"}, **width}
    project.add(
        "w",
        workflow(
            script("S", f"echo {var('x')}", "a", "fail", outputs=N, **each),
            action(
                "A",
                text=f"Do {var('x')}.",
                goto_on_success="e",
                goto_on_failure="fail",
                **each,
            ),
            section("E", "wait", event="paid", outputs={"sum": "int"}, next="end"),
            END,
            FAIL,
            inputs={
                "xs": {"type": "list", "items": {"type": "enum", "values": ["p", "q"]}}
            },
        ),
    )
    tried = project.json("try", "w", 'xs=["p", "q"]')
    shown = " ".join(each["script"] or each["text"] for each in tried["path"])
    assert all(each in shown for each in ("echo p", "echo q", "Do p.", "Do q."))
    assert tried["status"] == project.json("try", "w")["status"] == "finished"
    assert project.json("try", "w", "--take", "s=failure")["status"] == "failed"


@pytest.mark.parametrize(
    ("takes", "way"),
    [
        ([], "count one two big end"),
        (
            ["--take", "one=two", "--take", "two=count"],
            "count one two count one two big end",
        ),
    ],
)
def test_a_condition_is_decided_alike_while_its_values_stay(project, takes, way):
    def asks(title, arms, otherwise):
        when = [{"if": condition, "goto": to} for condition, to in arms]
        return section(title, "branch", when=when, otherwise=otherwise)

    parts = (
        action("Count", "one", outputs=N),
        asks("One", [("n > 3", "fail")], "two"),
        asks("Two", [("n > 3", "end"), ("n < 0", "count")], "big"),
        action("Big", "end"),
    )
    project.add("w", workflow(*parts, END, FAIL))
    assert steps(project.json("try", "w", *takes)) == way


def test_a_worktree_is_not_said_to_be_the_projects_root(project):
    project.add("w", workflow(action("A", "end"), END, worktree=True))
    text = project.json("try", "w")["path"][0]["text"]
    assert f"git worktree {project.root}/.statemark/worktrees/<name>. Read" in text
