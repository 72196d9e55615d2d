"""What a fork's failure means for its other branches, and what a person is told of failures."""

from types import SimpleNamespace

import pytest
from kit import (
    END,
    FAIL,
    action,
    branch,
    eventually,
    fork,
    gate,
    script,
    section,
    undo,
    var,
    workflow,
)

APPROVE = action("Approve", "ship", "fail", kind="ask_human", text="Ship?")
ASK = action("Approve", "end", kind="ask_human", text="Well?")
SHIP = script("Ship", "echo ship >> effects", "end", "fail", irreversible=True)
RELEASE = branch("Release", "call", workflow="ship")


def place(run, step):
    return run.at(next(each.ticket for each in run.open if each.step == step))


def start(project, *steps, **keys):
    project.add("w", workflow(*steps, END, FAIL, allow=["unreachable-step"], **keys))
    return project.module("w").MACHINE().start()


def call(heading, callee, **keys):
    keys = {"goto_on_success": "end", "goto_on_failure": "fail"} | keys
    return section(heading, "call", workflow=callee, **keys)


@pytest.mark.parametrize(("need", "effects"), [({}, ""), ({"need": 1}, "ship\n")])
def test_an_irreversible_step_begins_only_if_its_fork_can_succeed(
    project, need, effects
):
    project.add("ship", workflow(APPROVE, SHIP, END, FAIL))
    run = start(project, fork(branch("Scan"), RELEASE, **need))
    place(run, "scan").next("fail")
    assert "The branch `scan` of `fork` failed." in place(run, "approve").text
    place(run, "approve").resolve("ship", by="me")
    assert project.read("effects") == effects
    assert run.status == ("finished" if effects else "failed")


def test_no_route_leads_a_cancelled_branch_back_to_its_step(project):
    project.add("ship", workflow(APPROVE, SHIP, END, FAIL))
    project.add("insist", workflow(call("Try", "ship", goto_on_failure="try"), END))
    insist = branch("Release", "call", workflow="insist")
    run = start(project, fork(branch("Scan"), insist))
    place(run, "scan").next("fail")
    place(run, "approve").resolve("ship", by="me")
    assert run.status == "failed" and "`ship` can't be undone" in run.text


@pytest.mark.parametrize(("route", "effects"), [("fail", ""), ("end", "ship\n")])
def test_a_sibling_counts_as_failed_while_it_waits_for_its_own_branches(
    project, route, effects
):
    project.add("ship", workflow(APPROVE, SHIP, END, FAIL))
    inner = fork(branch("Scan"), branch("Slow"), failed=route)
    project.add("checks", workflow(inner, END, FAIL, allow=["unreachable-step"]))
    run = start(project, fork(branch("Checks", "call", workflow="checks"), RELEASE))
    place(run, "scan").next("fail")
    place(run, "approve").resolve("ship", by="me")
    assert project.read("effects") == effects


def test_a_sibling_counts_as_failed_while_it_undoes(project):
    project.add("ship", workflow(APPROVE, SHIP, END, FAIL))
    hold = script("Hold", "true", "weigh", "fail", text=undo("false"))
    project.add("pack", workflow(hold, action("Weigh", "end", "fail"), END, FAIL))
    run = start(project, fork(branch("Pack", "call", workflow="pack"), RELEASE))
    eventually(lambda: len(run.resume().open) == 2)
    place(run, "weigh").next("fail")
    place(run, "approve").resolve("ship", by="me")
    assert project.read("effects") == "" and run.stop["reason"] == "undo-failed"


def test_a_failure_that_no_command_has_heard_of_counts(project):
    deploy = action("Ship", "end", irreversible=True)
    project.add("ship", workflow(APPROVE, deploy, END, FAIL))
    scan = branch(
        "Scan", "run_script", code="until test -e go; do sleep 0.02; done; false"
    )
    project.add("w", workflow(fork(scan, RELEASE, branch("Docs")), END, FAIL))
    question = project.json("start", "w")["open"][-1]
    project.write("go", "")
    eventually(
        lambda: project.json("status", "r1")["fork"]["at_work"][0]["status"]
        == "interrupted"
    )
    assert [each["step"] for each in project.resolve(question, "ship")["open"]] == [
        "docs"
    ]


def test_a_function_that_waits_is_not_called_once_its_fork_has_failed(project):
    pay = branch("Pay", "function", irreversible=True)
    sure = action("Sure", "fork", kind="ask_human")
    run = start(project, sure, fork(branch("Scan"), pay)).resolve("fork", by="me")
    place(run, "scan").next("fail")
    calls = []
    assert run.run(SimpleNamespace(pay=calls.append)).status == "failed"
    assert calls == []


def test_a_question_lists_a_failure_that_later_answers_have_gone_past(project):
    lint = script("Lint", "echo 3 problems; exit 2", "notes", "notes")
    again = action("Again", "end", kind="ask_human")
    asks = action("Approve", "again", kind="ask_human")
    run = start(project, lint, action("Notes", "approve"), asks, again)
    text = run.next("approve").text
    assert "- `lint` exited with 2." in text and "3 problems" in text
    assert "`lint`" in run.prompt
    assert "lint" not in run.resolve("again", by="me").text


def test_a_failure_that_was_repaired_is_not_listed(project):
    project.add(
        "test", workflow(script("Run", "test -e fixed", "end", "fail"), END, FAIL)
    )
    test = call("Test", "test", goto_on_success="approve", goto_on_failure="fix")
    run = start(project, test, action("Fix", "test"), ASK)
    project.write("fixed", "")
    assert run.next("test").text.startswith("Well?")


@pytest.mark.parametrize("parallel", [{}, {"parallel": 2}])
def test_each_item_that_failed_is_listed(project, parallel):
    check = script("Check", f"test {var('name')} = b", "end", "fail")
    project.add("one", workflow(check, END, FAIL, inputs={"name": "str"}))
    keys = {"for_each": {"name": "['a', 'b', 'c']"}, "save_failed_to": "bad"}
    every = call("All", "one", goto_on_success="approve", **keys, **parallel)
    lines = start(project, every, ASK).text.splitlines()
    assert sorted(line for line in lines if line.startswith("- `all`")) == [
        '- `all` failed for "a".',
        '- `all` failed for "c".',
    ]


def test_a_review_that_ran_out_of_visits_is_listed(project):
    review = action("Review", "review", max_visits=1, goto_on_exhausted="approve")
    assert (
        "`review` has had its 1 visit"
        in start(project, review, ASK).next("review").text
    )


ORDER = workflow(
    action("Hold", "weigh", text=undo(f"echo release {var('n')} >> effects")),
    action("Weigh", "check", "fail"),
    gate("Check", "ship", "n > 0"),
    action("Ship", "wrap", irreversible=True, text=f"Ship {var('n')}."),
    action("Wrap", "end"),
    END,
    FAIL,
    inputs={"n": "int"},
)


def answer(run, path, *targets):
    for target in targets:
        run.at(next(each.ticket for each in run.open if each["path"] == path)).next(
            target
        )


@pytest.mark.parametrize("ending", ["fail", "abort"])
@pytest.mark.parametrize("has_ended", [False, True])
def test_a_point_of_no_return_covers_its_own_way_and_no_sibling(
    project, ending, has_ended
):
    project.add("order", ORDER)
    before = action("Open", "all", text=undo("echo close >> effects"))
    every = call("All", "order", for_each={"n": "[1, 2]"}, parallel=2)
    run = start(project, before, every).next("all")
    answer(run, "1", "weigh")
    answer(run, "0", "weigh", "check", "wrap", *["end"] * has_ended)
    if ending == "abort":
        run.abort()
    else:
        answer(run, "1", "fail")
        answer(run, "0", *["end"] * (not has_ended))
    eventually(lambda: run.resume().status in ("failed", "aborted"))
    assert project.read("effects") == "release 2\n"
    left = [each["message"] for each in run.log() if each["event"] == "left"]
    assert "`hold` (1)" in str(left) and "`open`" in str(left)


def test_an_irreversible_step_of_an_inner_fork_spares_the_outer_siblings(project):
    project.add("order", ORDER)
    every = call("All", "order", for_each={"n": "[1]"}, parallel=2)
    before = action("Open", "all", text=undo("echo close >> effects"))
    project.add("batch", workflow(before, every, END, FAIL))
    other = branch("Other", "call", workflow="order", with_={"n": 2})
    run = start(project, fork(branch("Batch", "call", workflow="batch"), other))
    answer(run, "other", "weigh")
    answer(run, "batch", "all")
    answer(run, "batch/0", "weigh", "check", "wrap")
    assert run.abort().status == "aborted"
    assert project.read("effects") == "release 2\n"


def test_the_item_that_failed_is_named_and_not_one_that_it_cancelled(project):
    project.add("order", ORDER)
    every = section(
        "All",
        "call",
        workflow="order",
        for_each={"n": "[1, 2]"},
        parallel=2,
        goto_on_success="end",
    )
    run = start(project, every)
    answer(run, "1", "weigh", "fail")
    answer(run, "0", "weigh", "check")
    eventually(lambda: run.resume().status == "failed")
    assert run.text == "Item 2 of `all` failed."
    assert "release 1" in project.read("effects")


def add_checks(project, then):
    test = script("Test", "echo 2 failed; false", "end", "mend")
    steps = test, action("Mend", then), END, FAIL
    project.add("checks", workflow(*steps, allow=["unreachable-step"]))
    return branch("Checks", "call", workflow="checks")


@pytest.mark.parametrize(("then", "effects"), [("fail", ""), ("end", "ship\n")])
def test_a_sibling_that_is_handling_a_failure(project, then, effects):
    project.add("ship", workflow(APPROVE, SHIP, END, FAIL))
    run = start(project, fork(add_checks(project, then), RELEASE))
    assert "2 failed" in place(run, "approve").text
    place(run, "approve").resolve("ship", by="me")
    eventually(lambda: run.resume().to_json()["fork"]["at_work"] == [])
    assert project.read("effects") == effects


def test_two_branches_that_roll_back_do_not_cancel_each_other(project):
    back = script("Ship", "echo back >> effects", "fail", "fail", irreversible=True)
    sure = action("Approve", "ship", kind="ask_human")
    project.add("ship", workflow(sure, back, FAIL))
    run = start(project, fork(add_checks(project, "fail"), RELEASE))
    place(run, "approve").resolve("ship", by="me")
    eventually(lambda: project.read("effects") == "back\n")


def test_a_siblings_deadline_counts_before_anyone_has_woken_it(project, clock):
    project.add(
        "ship", workflow(APPROVE, action("Ship", "end", irreversible=True), END, FAIL)
    )
    late = action("Sign", "end", deadline="1h", goto_on_deadline="fail")
    project.add("sign", workflow(late, END, FAIL))
    run = start(project, fork(branch("Sign", "call", workflow="sign"), RELEASE))
    clock.now += 3601
    place(run, "approve").resolve("ship", by="me")
    assert run.status == "failed"


def test_an_agent_that_has_an_irreversible_step_is_told_of_the_failure(project):
    sure = action("Sure", "fork", kind="ask_human")
    both = fork(branch("Scan"), branch("Pay", irreversible=True))
    run = start(project, sure, both).resolve("fork", by="me")
    assert "can't succeed" not in place(run, "pay").text
    place(run, "scan").next("fail")
    assert "the fork can't succeed" in place(run, "pay").text


def test_abort_with_notify_takes_a_result_that_stops_its_branch(project):
    project.write("statemark.toml", 'notify = "true"')
    code = "until test -e go; do sleep 0.02; done"
    pay = branch(
        "Pay", "run_script", code=code, irreversible=True, outputs={"id": "str"}
    )
    sure = action("Sure", "fork", kind="ask_human")
    project.add("w", workflow(sure, fork(branch("Scan"), pay), END, FAIL))
    project.resolve(project.json("start", "w", code=3), "fork")
    project.write("go", "")
    eventually(lambda: "interrupted" in str(project.json("status", "r1")["fork"]))
    assert project.json("abort", "r1")["status"] == "aborted"
