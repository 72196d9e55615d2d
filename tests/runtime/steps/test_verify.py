"""An agent's step with a `verify` is done only when that says so, or a person does."""

import json
from types import SimpleNamespace as Handlers

import pytest
import statemark as sm
from kit import END, FAIL, action, eventually, gate, script, var, verify, workflow

POSITIVE = verify(f"echo got {var('n')}; test {var('n')} -gt 0")


def counting(check=POSITIVE, targets=("end", "fail"), **keys):
    keys = {"outputs": {"n": "int"}, "retries": 1, **keys}
    step = action("Count", *targets, text=f"Count.\n\n{check}", **keys)
    return workflow(step, END, FAIL)


@pytest.fixture
def stopped(project):
    project.add("w", counting(max_visits=1))
    run = project.answer(project.json("start", "w"), "end", "n=0")
    return project.answer(run, "end", "n=-1", code=3)


def test_a_dropped_answer_leaves_no_value_and_uses_no_visit(project):
    project.add("w", counting(max_visits=1))
    first = project.json("start", "w")
    assert "check runs" in first["text"] and "-gt" not in first["text"]
    again = project.answer(first, "end", "n=0")
    assert (again["status"], again["ticket"]) == ("waiting", "r1.2")
    assert "got 0" in again["text"]
    assert project.json("get", "r1", "n", code=None)["error"]["code"] == "unknown-value"
    assert project.answer(again, "end", "n=2")["status"] == "finished"


def test_giving_up_is_not_checked(project):
    project.add("w", counting())
    run = project.answer(project.json("start", "w"), "fail", "n=0", code=None)
    assert run["status"] == "failed"


def test_a_pass_renews_the_retries(project):
    project.add("w", counting(targets=("count", "end", "fail")))
    run = project.json("start", "w")
    for n in (0, 1, 0):
        run = project.answer(run, "count", f"n={n}")
    assert project.json("get", "r1", "n")["value"] == 1
    assert project.answer(run, "count", "n=0", code=3)["status"] == "needs_person"


def test_the_stop_names_the_value(stopped):
    stop = stopped["stop"]
    assert (stop["reason"], stop["value"], stop["lag"]) == ("retries-used", "n", 1)
    assert "got -1" in stop["message"]


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["correct", "n=3", "--goto", "end"], "finished"),
        (["correct", "n=-3", "--goto", "end"], "needs_person"),
        (["correct", "n=-3", "--goto", "fail"], "failed"),
        (["override"], "finished"),
        (["retry"], "waiting"),
        (["fail"], "failed"),
        (["abort"], "aborted"),
    ],
)
def test_each_choice_at_the_stop(project, stopped, words, status):
    run = project.resolve(stopped, *words, "--note", "Mind.", code=None)
    assert run["status"] == status
    assert status == "aborted" or "Mind." in json.dumps(run)


def test_a_persons_retry_drops_the_answer_too(project, stopped):
    run = project.resolve(stopped, "retry")
    assert "got -1" in run["text"]
    assert "error" in project.json("get", "r1", "n", code=None)
    assert project.answer(run, "end", "n=1")["status"] == "finished"


def test_why_blame_and_report_take_it_for_a_gate(project, stopped):
    assert project.json("why", "r1", "n")["values"][0]["set_by"] == "count"
    blamed = project.json("blame", "r1", "n", "--reason", "Too low.")
    assert (blamed["lag"], blamed["escaped"]) == (1, False)
    project.resolve(stopped, "correct", "n=3", "--goto", "end")
    report = project.json("report")
    errors = [(e["set_by"], e["found_by"], e["lag"]) for e in report["errors"]]
    assert errors == [("count", "count", 1)] * 2
    assert report["steps"][0]["first_try_rate"] == 0


def test_rewinding_out_of_the_stop_forgets_the_answer(project, stopped):
    assert project.json("rewind", "r1", "count", code=None)["error"]
    project.add("w", counting())
    project.json("migrate", "r1", person=True, code=None)
    run = project.json("rewind", "r1", "count", person=True)
    assert run["status"] == "waiting"
    assert "error" in project.json("get", "r1", "n", code=None)


@pytest.mark.parametrize(
    "text",
    [
        workflow(action("Count", "end", "fail", outputs={"n": "int"}), END, FAIL),
        counting(verify_on=["fail"]),
        counting(outputs={"n": "int", "m": "int"}),
    ],
)
def test_a_held_answer_must_fit_a_migration(project, stopped, text):
    project.add("w", text)
    error = project.json("migrate", "r1", person=True, code=None)["error"]
    assert error["code"] == "misfit" and "holds an answer" in error["message"]


def test_migrating_takes_a_person_for_the_check_and_not_for_the_words(project):
    project.add("w", counting())
    project.json("start", "w")
    project.add("w", counting().replace("Count.", "Count well."))
    assert "Count well." in project.json("migrate", "r1")["text"]
    project.add("w", counting(verify("true")))
    assert project.json("migrate", "r1", code=None)["error"]["code"] == "needs-person"


@pytest.mark.parametrize(
    ("choice", "status"), [("override", "finished"), ("retry", "waiting")]
)
def test_a_snapshot_keeps_the_held_answer(project, choice, status):
    project.add("w", counting(retries=0))
    machine = project.module("w").W
    run = machine().start().next("end", n=0)
    run = machine.restore(json.loads(json.dumps(run.snapshot())))
    assert run.resolve(choice, by="tester").status == status
    assert run.values == ({"n": 0} if choice == "override" else {})


@pytest.mark.parametrize("irreversible", [False, True])
def test_a_check_whose_result_is_lost_runs_again(project, irreversible):
    # The first time, it takes its supervisor with it.
    check = verify("test -e tried || { touch tried; kill -9 $PPID; }")
    work = action("Work", "end", text=check, irreversible=irreversible)
    project.add("w", workflow(gate("Check", "work", code="true"), work, END))
    project.answer(project.json("start", "w"), "end", code=1)
    run = project.json("resume", "r1")
    assert run["status"] == "finished" and "was lost" in run["messages"][0]["text"]


def test_an_answer_survives_a_kill_while_its_check_runs(project):
    wait = verify("echo x >> begun; until test -e go; do sleep 0.05; done")
    project.add("w", counting(wait))
    project.json("start", "w")
    with project.spawn("next", "r1.1", "end", "n=4") as process:
        eventually(lambda: project.read("begun"))
        process.kill()
    project.write("go", "")
    assert project.json("resume", "r1")["status"] == "finished"
    assert project.json("get", "r1", "n")["value"] == 4
    assert project.read("begun") == "x\n"


def test_a_handler_hears_why_and_a_function_may_stand_in(project):
    project.add("w", counting())
    prompts = []

    def count(step):
        prompts.append(step.prompt)
        assert "n" not in step.values
        return {"choice": "end", "outputs": {"n": len(prompts)}}

    def check(values):
        return sm.ScriptResult(int(values["n"] < 2), stdout="Too few.")

    run = project.module("w").W(scripts={"count": check}).start()
    assert run.run(Handlers(count=count)).status == "finished"
    assert ["Too few." in each for each in prompts] == [False, True]


@pytest.fixture
def sending(project):
    send = action("Send", "end", text=verify("test -e sent"), irreversible=True)
    project.add("w", workflow(gate("Check", "send", code="true"), send, END))
    return project.module("w").W().start()


def test_only_a_person_has_an_irreversible_step_done_again(sending):
    assert sending.next("end").to_json()["stop"]["reason"] == "rejected"
    assert sending.resolve("retry", by="tester").status == "waiting"


def test_done_does_not_skip_the_check(sending):
    with pytest.raises(ZeroDivisionError):
        sending.run(Handlers(send=lambda step: 1 / 0))
    sending.resolve("done", by="tester")
    assert sending.to_json()["stop"]["reason"] == "rejected"


IS_SAFE = f"grep -q safe {var('plan')}"
APPLY = script("Apply", f"cat {var('plan')} > applied", irreversible=True)


def test_a_file_must_stay_as_the_check_saw_it(project):
    write = action("Write", "pause", text=verify(IS_SAFE), outputs={"plan": "path"})
    rest = action("Pause", "ready"), gate("Ready", "apply", code="true"), APPLY, END
    project.add("w", workflow(write, *rest))
    project.write("plan", "safe")
    run = project.answer(project.json("start", "w"), "pause", "plan=plan")
    project.write("plan", "other")
    assert project.answer(run, "ready", code=3)["stop"]["reason"] == "changed"


@pytest.mark.parametrize(("last", "applied"), [("harmful", ""), ("safe", "safe")])
def test_a_file_that_the_check_refused_is_not_checked(project, last, applied):
    edit = action("Edit", "apply", "skip", text=verify(IS_SAFE), verify_on=["apply"])
    steps = gate("First", "edit", code=IS_SAFE), edit, gate("Skip", "apply", code=":")
    project.add("w", workflow(*steps, APPLY, END, inputs={"plan": "path"}))
    project.write("plan", "safe")
    run = project.json("start", "w", "plan=plan")
    project.write("plan", "harmful")
    run = project.answer(run, "apply")
    project.write("plan", last)
    project.answer(run, "skip", code=None)
    assert project.read("applied") == applied
