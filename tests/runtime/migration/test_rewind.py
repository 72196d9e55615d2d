"""Going back, also after a migration."""

from kit import END, action, gate, section, var, workflow

PICK = action("Pick", "work", outputs={"n": "int"})
WORK = action("Work", "check", text=f"Work on {var('n')}.")
CHECK = gate("Check", "end", {"layer": "validation", "require": "n > 0"}, "n < 10")


def at_work(project, n):
    project.add("w", workflow(PICK, WORK, CHECK, END))
    return project.answer(project.json("start", "w"), "work", f"n={n}")


def test_values_roll_back_and_old_tickets_stay_used(project):
    old = at_work(project, 1)
    assert project.json("rewind", "r1", "pick")["step"] == "pick"
    assert project.json("get", "r1", "n", code=1)["error"]["code"] == "unknown-value"
    assert project.answer(old, "check", code=1)["error"]["code"] == "stale-ticket"
    assert project.json("rewind", "r1", "work", code=1)["error"]["code"] == "bad-target"


def test_retry_counts_do_not_roll_back(project):
    run = at_work(project, 0)
    for _ in range(2):
        project.answer(run, "check")
        run = project.answer(project.json("rewind", "r1", "pick"), "work", "n=0")
    assert project.answer(run, "check", code=3)["stop"]["reason"] == "retries-used"


def test_leaving_a_stop_or_a_child_takes_a_person(project):
    project.answer(at_work(project, 12), "check", code=3)
    for _ in ("out of the stop", "out of the child"):
        refusal = project.json("rewind", "r1", "w:work", code=1)
        assert refusal["error"]["code"] == "needs-person"
        run = project.json("rewind", "r1", "w:work", person=True)
        assert run["stack"] == ["w"] and "Work on 12." in run["text"]
        project.json("start", "w", "--under", run["ticket"])


def test_going_back_keeps_inputs_that_a_migration_added(project):
    at_work(project, 0)
    pick = action("Pick", "work", text=f"Be {var('tone')}.", outputs={"n": "int"})
    inputs = {"tone": {"type": "str", "default": "brief"}}
    project.add("w", workflow(pick, WORK, CHECK, END, inputs=inputs))
    run = project.json("migrate", "r1")
    assert "Be brief." in project.json("rewind", "r1", "pick")["text"]
    project.json("abort", "r1")

    at_work(project, 0)
    project.add("w", workflow(pick, WORK, CHECK, END, inputs=inputs))
    run = project.json("migrate", "r2")
    assert "Be brief." in project.answer(run, "check")["text"]


def test_a_retry_of_a_step_that_is_gone_stops_for_a_person(project):
    at_work(project, 0)
    project.add("w", workflow(PICK.replace("Pick", "Choose"), WORK, CHECK, END))
    run = project.answer(project.json("migrate", "r1"), "check", code=3)
    assert "no longer in the workflow" in run["stop"]["message"]
    assert project.resolve(run, "correct", "n=1", code=1)["error"]["code"] == "misfit"
    assert project.resolve(run, "retry", code=3)["step"] == "check"


def test_a_way_round_a_callees_approval_takes_a_person(project):
    project.add("review", workflow(action("Ask", "end", kind="ask_human"), END))
    call = section("Review", "call", workflow="review", goto_on_success="end")
    project.add("w", workflow(action("Work", "review"), call, END))
    project.json("start", "w")
    project.add("w", workflow(action("Work", "review", "end"), call, END))
    assert project.json("migrate", "r1", code=1)["error"]["code"] == "needs-person"
