"""`report` says where rounds, time and money went, and where a check would have saved the most."""

from unittest import mock

from kit import END, action, branch, fork, gate, section, workflow
from statemark_cli.service.report import summarise


def at(seconds):
    return mock.patch("time.time", return_value=1_700_000_000.0 + seconds)


def rows(project, *keys):
    found = project.json("report")["effort"]
    return {each["step"]: tuple(each[key] for key in keys) for each in found}


def test_time_goes_to_the_step_or_the_person_and_a_late_gate_is_named(project):
    valid = {"require": "n > 0", "layer": "validation"}
    steps = (
        action("A", "b", outputs={"n": "int"}),
        action("B", "g"),
        gate("G", "p", valid),
    )
    project.add("w", workflow(*steps, action("P", "end", kind="ask_human"), END))
    with at(0):
        run = project.json("start", "w")
    for seconds, *words in (10, "b", "n=0"), (110, "g"), (115, "b", "n=1"), (135, "g"):
        with at(seconds):
            run = project.answer(run, *words, code=None)
    with at(1135):
        project.resolve(run, "end")
    assert rows(project, "rounds", "seconds", "waited_seconds") == {
        "a": (2, 15, 0),
        "b": (2, 120, 0),
        "g": (2, 0, 0),
        "p": (1, 0, 1000),
        "end": (1, 0, 0),
    }
    (check,) = project.json("report")["checks"]
    assert [check[key] for key in ("after", "values", "steps", "seconds")] == [
        "a",
        ["n"],
        1,
        100,
    ]
    assert (
        "A check of `n` right after w › a would have saved" in project.cli("report").out
    )


def test_each_branch_has_its_own_time_and_a_parked_run_none(project):
    project.add("w", workflow(fork(branch("X"), branch("Y"), failed="end"), END))
    with at(0):
        x, y = project.json("start", "w")["open"]
    for seconds, *words in (
        (5, "next", x["ticket"], "done"),
        (10, "park", "r1"),
        (900, "resume", "r1"),
        (920, "next", y["ticket"], "done"),
    ):
        with at(seconds):
            project.json(*words, code=None)
    assert rows(project, "seconds") == {
        "fork": (0,),
        "x": (5,),
        "y": (30,),
        "end": (0,),
    }


def test_the_check_that_saves_most_money_comes_first():
    def event(name, clock, step, **more):
        return {"event": name, "clock": clock, "workflow": "w", "step": step, **more}

    def log(setter, cost):
        cause = {"value": "v", "set_by": setter, "set_in": "w", "set_at": 1, "lag": 2}
        return [
            event("visit", 1, setter, kind="request_action"),
            event("visit", 2, "use", kind="request_action"),
            event("spent", 2, "use", cost_usd=cost),
            event("visit", 3, "check", kind="gate"),
            event("rejected", 3, "check", layer="business", **cause),
        ]

    figures = summarise({"r1": log("a", 1.0), "r2": log("b", 3.0), "r3": log("a", 1.5)})
    saved = [
        (each["after"], each["mistakes"], each["cost_usd"])
        for each in figures["checks"]
    ]
    assert saved == [("b", 1, 3.0), ("a", 2, 2.5)]
    assert [each["cost_usd"] for each in figures["effort"]] == [None, 5.5, None, None]


def test_time_after_a_run_under_a_step_is_that_steps(project):
    project.add("w", workflow(action("Work", "end"), END))
    project.add("aside", workflow(section("Over", "finish")))
    with at(0):
        project.json("start", "w")
        run = project.json("start", "aside", "--under", "r1.1")
    with at(60):
        project.answer(run, "end")
    assert rows(project, "seconds") == {"work": (60,), "over": (0,), "end": (0,)}


def test_each_item_of_a_step_is_one_round(project):
    each = section("Each", "request_action", "Do.", for_each={"n": "[1, 2]"})
    project.add("w", workflow(each, steps="##"))
    project.answer(project.answer(project.json("start", "w"), "done"), "done")
    assert rows(project, "kind", "rounds")["each"] == ("request_action", 2)
