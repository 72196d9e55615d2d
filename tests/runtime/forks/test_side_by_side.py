"""Scripts and an application's functions in the branches of a fork."""

import asyncio
import os
import signal
import threading
from types import SimpleNamespace

import pytest
import statemark as sm
from kit import (
    END,
    FAIL,
    action,
    branch,
    eventually,
    fork,
    gate,
    section,
    verify,
    workflow,
)


def held(name, **keys):
    """A script that runs until the file `go` is there."""
    code = f"echo $$ > {name}.pid; echo {name} >> began; until test -e go; do sleep 0.02; done"
    return branch(name, "run_script", code=code, **keys)


def add(project, *branches, before=(), **keys):
    project.add("w", workflow(*before, fork(*branches, **keys), END, FAIL))


def pid_of(project, name):
    return int(eventually(lambda: project.read(f"{name}.pid").strip()))


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_a_script_runs_on_and_holds_up_no_answer(project):
    add(project, held("slow"), branch("a"), branch("b"))
    run = project.json("start", "w")
    assert [each["status"] for each in run["fork"]["at_work"]] == ["running"]
    run = project.answer(run, "done")
    last = project.spawn("next", run["ticket"], "done")
    eventually(lambda: project.json("status", "r1")["status"] == "running")
    assert last.poll() is None  # with no branch left for an agent, it waits
    project.write("go", "")
    last.communicate()
    assert project.json("status", "r1")["status"] == "finished"
    assert project.read("began") == "slow\n"
    assert not list(project.root.glob(".statemark/*-jobs/*"))


def let_scripts_end(project):
    project.write("go", "")
    eventually(lambda: '"running"' not in project.cli("status", "r1", "--json").out)


@pytest.mark.parametrize("command", [("resume", "r1"), ("next", "r1.1", "done")])
def test_nothing_starts_before_a_failure_that_has_happened_is_taken_up(
    project, command
):
    failing = branch(
        "y", "run_script", code="until test -e go; do sleep 0.02; done; false"
    )
    add(project, branch("a"), held("x"), failing, branch("late"), limit=3)
    project.json("start", "w")
    let_scripts_end(project)
    project.cli(*command)
    assert "late" not in {each["step"] for each in project.json("log", "r1")["events"]}


@pytest.mark.parametrize("has_ended", [True, False])
def test_abort_tells_of_an_irreversible_script(project, has_ended):
    sure = gate("Sure", "fork", "1 > 0", allow=["constant-rule"])
    add(project, held("pay", irreversible=True), branch("a"), before=[sure])
    project.json("start", "w")
    if has_ended:
        let_scripts_end(project)
    said = "had already succeeded" if has_ended else "may or may not have taken effect"
    assert f"`pay` {said}" in project.cli("abort", "r1").out


def test_a_branch_waits_for_its_own_verify(project):
    add(project, branch("a", text=verify("sleep 0.1; test -e ok")), branch("b"))
    run = project.answer(project.json("start", "w"), "done")
    assert run["step"] == "a" and "was not taken" in run["text"]
    project.write("ok", "")
    assert [each["branch"] for each in project.answer(run, "done")["open"]] == ["b"]


def test_abort_ends_every_script(project):
    add(project, held("x"), held("y"), branch("a"))
    project.json("start", "w")
    pids = [pid_of(project, name) for name in "xy"]
    assert project.json("abort", "r1", code=None)["status"] == "aborted"
    eventually(lambda: not any(map(is_alive, pids)))


def test_ctrl_c_ends_the_scripts_and_resume_says_that_it_runs_them_again(project):
    add(project, held("x"), held("y"))
    command = project.spawn("start", "w")
    pids = [pid_of(project, name) for name in "xy"]
    command.send_signal(signal.SIGINT)
    command.communicate()
    eventually(lambda: not any(map(is_alive, pids)))
    project.write("go", "")
    run = project.json("resume", "r1")
    assert run["status"] == "finished"
    assert sum("run again" in each["text"] for each in run["messages"]) == 2


def test_scripts_outlive_a_killed_command(project):
    add(project, held("x"), held("y"))
    command = project.spawn("start", "w")
    for name in "xy":
        pid_of(project, name)
    command.kill()
    command.communicate()
    project.write("go", "")
    assert project.json("resume", "r1")["status"] == "finished"
    assert sorted(project.read("began").split()) == ["x", "y"]


@pytest.fixture(params=["memory", "store"])
def store(project, request):
    return sm.Store(project.root / "state") if request.param == "store" else None


def test_handlers_functions_and_scripts_overlap_under_run(project, store):
    add(project, branch("a"), branch("f", "function"), held("x"))
    together = threading.Barrier(2, action=lambda: project.write("go", ""), timeout=20)
    desk = SimpleNamespace(
        a=lambda step: (together.wait(), "done")[1],
        f=lambda step: (together.wait(), None)[1],
    )
    assert project.module("w").MACHINE().run(desk, store=store).status == "finished"


def test_stand_ins_overlap(project, store):
    add(project, held("x"), held("y"))
    together = threading.Barrier(2, timeout=20)
    scripts = dict.fromkeys("xy", lambda values: together.wait() >= 0)
    assert (
        project.module("w").MACHINE(scripts=scripts).start(store=store).status
        == "finished"
    )


def test_jobs_limits_the_handlers_at_work(project):
    add(project, *map(branch, "abcd"))
    at_work, most = set(), []

    async def handler(step):
        at_work.add(step.step)
        await asyncio.sleep(0.05)
        most.append(len(at_work))
        at_work.remove(step.step)
        return "done"

    run = project.module("w").MACHINE().start()
    asyncio.run(run.arun(SimpleNamespace(**dict.fromkeys("abcd", handler)), jobs=2))
    assert (run.status, max(most)) == ("finished", 2)


def test_a_handlers_error_is_raised_once_its_siblings_have_answered(project, store):
    add(project, branch("a"), branch("b"))
    together = threading.Barrier(2, timeout=20)
    desk = SimpleNamespace(
        a=lambda step: {}[together.wait()], b=lambda step: (together.wait(), "done")[1]
    )
    run = project.module("w").MACHINE().start(store=store)
    with pytest.raises(KeyError):
        run.run(desk)
    assert [each.branch for each in run.open] == ["a"]


def test_a_missing_handler_holds_up_no_sibling(project):
    add(project, branch("a"), branch("b"))
    run = project.module("w").MACHINE().start()
    with pytest.raises(sm.Refused, match="handler method `a`"):
        run.run(SimpleNamespace(b=lambda step: "done"))
    assert [each.branch for each in run.open] == ["a"]


def test_cancelling_arun_cancels_each_handler(project):
    add(project, branch("a"), branch("b"))
    run = project.module("w").MACHINE().start()

    async def main():
        together = asyncio.Barrier(3)

        async def handler(step):
            await together.wait()
            await asyncio.Event().wait()

        task = asyncio.create_task(run.arun(SimpleNamespace(a=handler, b=handler)))
        await together.wait()
        task.cancel()
        await asyncio.wait([task], timeout=20)
        return task.cancelled()

    assert asyncio.run(main()) and len(run.open) == 2


def test_tasks_may_answer_different_branches_at_once(project, store):
    add(project, *map(branch, "abcdef"))
    run = project.module("w").MACHINE().start(store=store)

    async def main():
        await asyncio.gather(*[run.at(each.ticket).anext("done") for each in run.open])

    asyncio.run(main())
    assert run.status == "finished"


def test_nobody_answers_for_an_irreversible_handler_at_work(project):
    act = section("Act", "request_action", '{{ goto("end") }}', irreversible=True)
    project.add(
        "act", workflow(gate("Sure", "act", "1 > 0", allow=["constant-rule"]), act, END)
    )
    add(project, branch("a", "call", workflow="act"))
    codes = []

    def handler(step):
        for command in (["next", "r1.1", "end"], ["park", "r1"]):
            process = project.spawn(*command)
            codes.append("busy" in process.communicate()[1])
        return "end"

    with sm.Store(project.root / ".statemark") as store:
        run = (
            project.module("w").MACHINE().run(SimpleNamespace(act=handler), store=store)
        )
    assert (run.status, codes) == ("finished", [True, True])


def test_a_branchs_brief_fetches_by_the_branchs_ticket(project):
    doc = {"doc": {"type": "ref", "fetch": "echo"}}
    item = workflow(action("Read", "end"), END, inputs=doc, brief=True)
    project.add("item", item.replace("A sample.", '{{ fetch("doc") }}'))
    keys = {"for_each": {"doc": "['a', 'b']"}, "parallel": 2, "goto_on_success": "end"}
    project.add("w", workflow(section("All", "call", workflow="item", **keys), END))
    project.json("start", "w")
    assert project.json("status", "r1.2")["brief"] == "statemark get r1.2 doc"
