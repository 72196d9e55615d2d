"""`why`, `blame`, `report` and `log`, where the clocks of branches overlap."""

from kit import END, FAIL, action, branch, fork, gate, section, var, workflow


def at(run, label):
    return next(each for each in run["open"] if each["branch"] == label)


def test_why_follows_a_value_into_its_own_branchs_callee(project):
    for name in "ab":
        compute = section(f"Make {name}", "set", with_={"r": "n + 1"}, next="end")
        project.add(
            name, workflow(compute, END, inputs={"n": "int"}, outputs={"r": "int"})
        )
    calls = [
        branch(name, "call", workflow=name, with_={"n": source}, save={name: "r"})
        for name, source in (("a", "p"), ("b", "q"))
    ]
    project.add("w", workflow(fork(*calls), END, FAIL, inputs={"p": "int", "q": "int"}))
    project.json("start", "w", "p=1", "q=5")
    for name, source in (("a", "p"), ("b", "q")):
        nodes = project.json("why", "r1", name)["values"]
        assert [(each["name"], each["set_by"]) for each in nodes] == [
            (name, name),
            ("r", f"make_{name}"),
            ("n", None),
            (source, None),
        ]


def test_why_shows_the_value_that_a_branch_read_and_its_sibling_replaced(project):
    both = fork(
        branch("A", outputs={"n": "int"}),
        branch("B", text=var("n"), outputs={"m": "int"}),
    )
    project.add("w", workflow(both, END, FAIL, inputs={"n": "int"}))
    run = project.json("start", "w", "n=1")
    project.answer(at(run, "a"), "done", "n=2")
    project.answer(at(run, "b"), "done", "m=3")
    assert [each["value"] for each in project.json("why", "r1", "m")["values"]] == [
        3,
        1,
    ]


def start_items(project, layer):
    ask = action("Ask", "g", outputs={"x": "int"})
    check = gate("G", "end", {"require": "x > 0", "layer": layer})
    project.add("one", workflow(ask, check, END, inputs={"n": "int"}))
    keys = {"for_each": {"n": [7, 8]}, "parallel": 2, "goto_on_success": "end"}
    project.add("w", workflow(section("Each", "call", workflow="one", **keys), END))
    return project.json("start", "w")


def test_one_items_retry_throws_away_nothing_of_another(project):
    run = start_items(project, "validation")
    project.answer(at(run, 0), "g", "x=1")
    project.answer(project.answer(at(run, 1), "g", "x=0"), "g", "x=1")
    report = project.json("report")
    assert report["thrown_away"] == 2 and report["errors"][0]["branch"] == "1"
    assert [each["first_try_rate"] for each in report["steps"]] == [1]
    lines = [line.split() for line in project.cli("log", "r1").out.splitlines()]
    assert "branch" in lines[0]
    assert [line[3] for line in lines if "answered" in line] == ["0", "1", "1"]


def test_blame_and_override_stay_with_their_item(project):
    run = start_items(project, "business")
    for index in (0, 1):
        project.answer(at(run, index), "g", f"x=-{index}", code=None)
    first = at(project.json("status", "r1", code=None), 0)
    assert project.json("why", first["ticket"], "x")["values"][0]["value"] == 0
    assert not project.json("blame", first["ticket"], "n", "--reason", "Odd")["escaped"]
    project.resolve(first, "override", code=None)
    errors = project.json("report")["errors"]
    assert [(each["value"], each["overridden"]) for each in errors] == [
        ("n", True),
        ("x", False),
    ]


def test_a_branch_that_is_asked_again_was_wrong_and_its_sibling_right(project):
    both = fork(branch("A", outputs={"x": "int"}), branch("B"), ok="g")
    check = gate("G", "end", {"require": "x > 0", "layer": "validation"})
    project.add("w", workflow(both, check, END, FAIL))
    run = project.json("start", "w")
    project.answer(at(run, "b"), "done")
    project.answer(project.answer(at(run, "a"), "done", "x=0"), "done", "x=1")
    report = project.json("report")
    rates = {each["step"]: each["first_try_rate"] for each in report["steps"]}
    assert rates == {"a": 0, "b": 1} and report["thrown_away"] == 2
    assert project.json("blame", "r1", "x", "--reason", "Odd")["set_by"] == "a"
