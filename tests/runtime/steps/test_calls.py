"""Calls, loops over lists, visits and runs started under a step."""

from kit import END, FAIL, action, section, var, workflow

N = {"n": "int"}
NUMBERS = {"type": "list", "items": "int"}


def call(heading, callee, ok="end", **keys):
    return section(heading, "call", workflow=callee, goto_on_success=ok, **keys)


def add_double(project):
    ask = action("Ask", "end", "fail", text=f"Double {var('n')}.")
    end = section("End", "finish", "Doubled.", with_={"twice": "n * 2"})
    fail = section("Fail", "finish", f"Not {var('n')}.", outcome="failed")
    project.add("double", workflow(ask, end, fail, inputs=N, outputs={"twice": "int"}))


def add_each(project, outputs, **keys):
    add_double(project)
    each = call("Each", "double", for_each={"n": "ns"}, save={"all": "twice"}, **keys)
    project.add("a", workflow(each, END, inputs={"ns": NUMBERS}, outputs=outputs))


def test_recursion(project):
    when = [{"if": "n == 0", "goto": "zero"}]
    steps = [
        section("Test", "branch", when=when, otherwise="down"),
        call("Down", "sum", with_={"n": "n - 1"}, save={"rest": "total"}),
        section("End", "finish", with_={"total": "n + rest"}),
        section("Zero", "finish", with_={"total": 0}),
    ]
    project.add("sum", workflow(*steps, inputs=N, outputs={"total": "int"}))
    assert project.json("start", "sum", "n=200")["outputs"] == {"total": 20100}
    project.write("statemark.toml", "max_automatic_steps = 20")
    run = project.json("start", "sum", "n=7", code=3)
    assert run["stop"]["reason"] == "limit"
    assert project.resolve(run, "retry")["outputs"] == {"total": 28}


def test_a_failure_is_caught_with_its_text(project):
    add_double(project)
    project.add("middle", workflow(call("Go", "double", with_={"n": 4}), END))
    outer = call("Go", "middle", goto_on_failure="sorry", save_error_to="why")
    project.add("a", workflow(outer, END, section("Sorry", "finish", var("why"))))
    run = project.json("start", "a")
    assert run["stack"] == ["a", "middle", "double"]
    assert project.answer(run, "fail")["text"] == "Not 4."


def test_for_each_stops_at_the_first_failure(project):
    add_each(project, {"all": NUMBERS})
    assert project.json("start", "a", "ns=[]")["outputs"] == {"all": []}
    run = project.answer(project.json("start", "a", "ns=[1, 2, 3]"), "end")
    assert "2/3" in project.cli("status", run["run"]).out
    assert run["messages"] == [{"step": "end", "text": "Doubled."}]
    assert project.answer(run, "fail", code=4)["status"] == "failed"


def test_for_each_collects_failures(project):
    outputs = {"all": NUMBERS, "bad": NUMBERS, "why": {"type": "str", "default": ""}}
    add_each(project, outputs, save_failed_to="bad", save_error_to="why")
    run = project.json("start", "a", "ns=[1, 2, 3]")
    for target in ("end", "fail", "end"):
        run = project.answer(run, target)
    assert run["outputs"] == {"all": [2, 6], "bad": [2], "why": "Not 2."}


def test_an_item_that_does_not_fit_can_be_corrected(project):
    add_double(project)
    each = call("Each", "double", for_each={"n": "ns"}, save={"all": "twice"})
    project.add(
        "a", workflow(each, END, inputs={"ns": "json"}, outputs={"all": NUMBERS})
    )
    run = project.answer(project.json("start", "a", 'ns=[1, "x"]'), "end", code=3)
    run = project.resolve(run, "retry", "ns=[1, 2]")
    assert "Double 2." in run["text"]
    assert project.answer(run, "end")["outputs"] == {"all": [2, 4]}


def test_visits_count_per_call(project):
    work = action("Work", "work", "end", max_visits=2, goto_on_exhausted="end")
    project.add("inner", workflow(work, END))
    project.add("a", workflow(call("One", "inner", "two"), call("Two", "inner"), END))
    run = project.json("start", "a")
    for _ in range(4):
        run = project.answer(run, "work")
    assert run["status"] == "finished"


def test_a_person_grants_visits_afresh(project):
    project.add(
        "a", workflow(action("Work", "work", "fail", "end", max_visits=2), FAIL, END)
    )
    run = project.json("start", "a")
    for _ in range(2):
        run = project.answer(project.answer(run, "work"), "work", code=3)
        assert run["stop"]["reason"] == "limit"
        run = project.resolve(run, "retry")
    assert run["status"] == "waiting"


def test_under_shows_the_step_again(project):
    add_double(project)
    project.add("a", workflow(action("Work", "end"), END))
    run = project.json("start", "a")
    for target in ("end", "fail"):
        child = project.json("start", "double", "n=1", "--under", run["ticket"])
        assert child["stack"] == ["a", "double"]
        assert project.answer(run, "end", code=1)["error"]["code"] == "stale-ticket"
        run = project.answer(child, target)
        assert (run["stack"], run["step"]) == (["a"], "work") and run["messages"]
