"""`why`, `blame`, `report`, and the worst-case lag in `show`."""

import pytest
from kit import END, action, gate, script, section, var, workflow

CHAIN = workflow(
    action("Sort", "plan", text=var("ticket"), outputs={"kind": "str"}),
    action("Plan", "check", text=var("kind"), outputs={"size": "int"}),
    gate(
        "Check",
        "end",
        {"require": "size > 0", "layer": "validation"},
        "size < 9 or kind == 'big'",
    ),
    END,
    inputs={"ticket": {"type": "str", "default": "T1"}},
)


@pytest.fixture
def attempt(project):
    project.add("w", CHAIN)
    return lambda size: project.answer(
        project.answer(project.json("start", "w"), "plan", "kind=small"),
        "check",
        f"size={size}",
        code=None,
    )


def causes(project):
    return [
        (each["value"], each["set_by"], each["found_by"], each["lag"])
        for each in project.json("report", "w")["errors"]
    ]


def test_rates_lags_and_waste(project, attempt):
    attempt(1)
    project.answer(attempt(0), "check", "size=2")
    figures = project.json("report", "w")
    assert causes(project) == [("size", "plan", "check", 1)]
    assert {each["step"]: each["first_try_rate"] for each in figures["steps"]} == {
        "sort": 1,
        "plan": 0.5,
    }
    assert [
        figures[key]
        for key in ("runs", "finished", "thrown_away", "expected_rate", "observed_rate")
    ] == [2, 2, 2, 0.5, 0.5]
    assert "  1  ████ 1" in project.cli("report").out


def test_a_cause_is_not_guessed_but_blame_or_correct_supplies_it(project, attempt):
    stopped = attempt(10)
    assert causes(project) == [(None, None, "check", None)]
    assert (
        project.json("blame", "r1", "kind", "--reason", "It is big.")["escaped"]
        is False
    )
    assert causes(project) == [("kind", "sort", "check", 2)]
    project.resolve(stopped, "correct", "size=3")
    assert causes(project) == [("size", "plan", "check", 1)]


def test_a_mistake_found_afterwards_has_escaped(project, attempt):
    attempt(1)
    project.json("blame", "r1", "kind", "--reason", "It was big.")
    assert causes(project) == [("kind", "sort", None, 3)]
    assert (
        project.json("report")["escaped"],
        project.json("report")["observed_rate"],
    ) == (1, 0)
    assert (
        project.json("blame", "r1", "knid", "--reason", "x", code=1)["error"]["code"]
        == "unknown-value"
    )


def test_an_overridden_rejection_is_no_mistake(project, attempt):
    project.resolve(attempt(10), "override")
    figures = project.json("report")
    assert (
        figures["errors"][0]["overridden"],
        figures["lags"],
        figures["observed_rate"],
    ) == (True, [], 1)


def test_report_tells_no_runs_from_no_workflow(project, attempt):
    assert project.json("report", "w")["runs"] == 0
    assert project.json("report", "nope", code=1)["error"]["code"] == "unknown-workflow"


def test_why_follows_a_value_through_a_call_to_the_inputs(project):
    project.add(
        "double",
        workflow(
            section("End", "finish", with_={"out": "n * 2"}),
            inputs={"n": "int"},
            outputs={"out": "int"},
        ),
    )
    call = section(
        "Call",
        "call",
        workflow="double",
        with_={"n": "count + 1"},
        save={"total": "out"},
        goto_on_success="end",
    )
    project.add(
        "w",
        workflow(
            action("Count", "call", text=var("folder"), outputs={"count": "int"}),
            call,
            END,
            inputs={"folder": "str"},
        ),
    )
    project.answer(project.json("start", "w", "folder=src"), "call", "count=2")
    assert project.cli("why", "r1", "total").out.splitlines() == [
        "total = 6, set by w › call at step 3",
        "  from n = 3, an input of double",
        "    from count = 2, set by w › count at step 1",
        '      from folder = "src", an input of w',
    ]


def test_show_gives_the_worst_lag_of_each_answer(project):
    project.add("two", workflow(script("A", "true"), END))
    project.add(
        "w",
        workflow(
            action(
                "Ask", "near", "call", outputs=dict.fromkeys(["a", "b", "c"], "int")
            ),
            section("Call", "call", workflow="two", goto_on_success="near"),
            gate("Near", "loop", "a > 0"),
            action("Loop", "loop", "far", "end"),
            gate("Far", "end", "b > 0"),
            END,
        ),
    )
    found = [
        (each["value"], each["lag"], each["unbounded"], each["may_escape"])
        for each in project.json("show", "w")["worst_lags"]
    ]
    assert found == [
        ("a", 4, False, False),
        ("b", None, True, True),
        ("c", None, False, True),
    ]
    assert "A gate checks `a` at most 4 steps later." in project.cli("show", "w").out


def test_why_names_the_person_who_gave_a_value(project):
    steps = (
        action("Read", "check", outputs={"amount": "int", "payee": "str"}),
        gate("Check", "ask", {"require": "amount < 500"}),
        action("Ask", "end", kind="ask_human", outputs={"day": "str"}),
    )
    project.add("w", workflow(*steps, END))
    run = project.json("start", "w")
    run = project.answer(run, "check", "amount=900", "payee=Ada", code=3)
    run = project.resolve(run, "correct", "amount=90", code=3)
    project.resolve(run, "end", "day=Monday")
    for name, origin in ("amount", "given"), ("day", "given"), ("payee", "set"):
        assert f", {origin} by " in project.cli("why", "r1", name).out


def test_steps_of_one_name_in_two_workflows_have_lags_of_their_own(project):
    check = gate("Check", "end", {"require": "n > 0", "layer": "validation"})
    for name in ("a", "b"):
        plan = action("Plan", "check", outputs={"n": "int"})
        project.add(name, workflow(plan, check, END))
        project.answer(project.json("start", name), "check", "n=0")
    lags = project.json("report")["lags"]
    assert [(each["set_in"], each["count"]) for each in lags] == [("a", 1), ("b", 1)]
