"""A step has one worker, and an irreversible one is never handed out twice unasked."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace as Handlers

import pytest
import statemark as sm
from kit import END, action, gate, script, section, var, workflow
from statemark.store.worker_locks import lock_if_free

CHECK = gate("Check", "pay", code="true")


@pytest.fixture
def store(project):
    with sm.Store(project.root / ".statemark") as store:
        yield store


def machine(project, irreversible=True):
    project.add("aside", workflow(END))
    pay = action("Pay", "end", irreversible=irreversible)
    project.add("w", workflow(CHECK, pay, END))
    return project.module("w").W


class Slow:
    def __init__(self):
        self.calls, self.began, self.may_end = 0, threading.Event(), threading.Event()

    def pay(self, step):
        self.calls += 1
        self.began.set()
        assert self.may_end.wait(20)
        return "end"


def dies(step):
    raise SystemExit


@pytest.mark.parametrize("irreversible", [False, True])
def test_later_workers_wait_for_the_first(project, store, irreversible, monkeypatch):
    job, slow = machine(project, irreversible), Slow()
    job().start(store=store)
    waiting, waiters = threading.Event(), set()

    def pause(seconds):
        waiters.add(threading.get_ident())
        if len(waiters) == 3:
            waiting.set()
        slow.may_end.wait(seconds)

    monkeypatch.setattr("time.sleep", pause)
    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(job.open(store, "r1").run, slow) for _ in range(4)]
        assert slow.began.wait(20) and waiting.wait(20)
        slow.may_end.set()
    assert ({run.result().status for run in runs}, slow.calls) == ({"finished"}, 1)
    assert not list(store.path.parent.glob("*.lock"))


def test_nothing_overtakes_a_handler_that_is_acting(project, store):
    job, slow = machine(project), Slow()
    run = job().start(store=store)
    ticket = run.ticket
    with ThreadPoolExecutor(1) as pool:
        pool.submit(run.run, slow)
        assert slow.began.wait(20)
        for words in (["next", ticket, "end"], ["start", "aside", "--under", ticket]):
            assert project.json(*words, code=1)["error"]["code"] == "busy"
        with pytest.raises(sm.Refused, match="at work on this `Run`"):
            run.run(slow)
        slow.may_end.set()
    assert (run.status, slow.calls) == ("finished", 1)


def test_a_run_in_memory_that_is_aborted_under_its_handler_stays_so(project):
    run = machine(project)().start()
    handlers = Handlers(pay=lambda step: run.abort() and "end")
    assert run.run(handlers).status == "aborted"


def test_a_stand_in_must_be_a_function(project):
    with pytest.raises(TypeError, match="`check` is 0"):
        machine(project)(scripts={"check": 0})


def test_a_handler_that_runs_its_own_run_is_refused(project, store):
    job = machine(project, irreversible=False)
    handlers = Handlers(pay=lambda step: job.open(store, step.run).run(handlers))
    with pytest.raises(sm.Refused, match="the run that it is answering"):
        job().run(handlers, store=store)


def test_no_run_under_a_step_hides_that_its_handler_was_cut_off(project, store):
    run = machine(project)().start(store=store)
    with pytest.raises(SystemExit):
        run.run(Handlers(pay=dies))
    stopped = project.json("start", "aside", "--under", run.ticket, code=3)
    assert stopped["stop"]["reason"] == "outcome-unknown"


def test_a_person_answers_for_a_lost_handler_while_a_worker_has_the_run(project, store):
    run = machine(project)().start(store=store)
    with pytest.raises(SystemExit):
        run.run(Handlers(pay=dies))
    assert run.run(Slow()).stop["reason"] == "outcome-unknown"
    with lock_if_free(store.database.worker_lock(run.id)):  # as to serve a sibling
        assert project.resolve(run.to_json(), "done")["status"] == "finished"


def test_a_handler_gets_no_file_that_changed_while_the_step_waited(project):
    check = gate("Check", "pay", code=f"test -s {var('bill')}")
    pay = action("Pay", "end", text=var("bill"), irreversible=True)
    project.add("w", workflow(check, pay, END, inputs={"bill": "path"}))
    project.write("bill", "1")
    run, slow = project.module("w").W().start(bill="bill"), Slow()
    slow.may_end.set()
    project.write("bill", "1000")
    assert (run.run(slow).stop["reason"], slow.calls) == ("changed", 0)
    assert run.resolve("retry", by="me").run(slow).status == "finished"


@pytest.mark.parametrize("is_stored", [False, True])
def test_an_async_handler_outside_arun_leaves_no_trace(project, store, is_stored):
    async def pay(step):
        return "end"

    run = machine(project)().start(store=store if is_stored else None)
    with pytest.raises(sm.Refused, match="needs `arun`"):
        run.run(Handlers(pay=pay))
    assert asyncio.run(run.arun(Handlers(pay=pay))).status == "finished"


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize(
    "first, status", [("pay", "waiting"), ("check", "interrupted")]
)
def test_an_async_stand_in_outside_arun_is_not_counted_as_begun(
    project, store, is_stored, first, status
):
    calls = []

    async def pay(values):
        calls.append("pay")

    steps = [action("Go", "check", "pay"), CHECK, script("Pay", "false"), END]
    project.add("w", workflow(*steps))
    scripts = {"check": lambda values: calls.append("check"), "pay": pay}
    job = project.module("w").W(scripts=scripts)
    run = job.start(store=store if is_stored else None)
    with pytest.raises(TypeError, match="needs `arun`"):
        run.next(first)
    assert run.status == status
    asyncio.run(run.arun(Handlers(go=lambda step: first)))
    assert calls == ["check"] * (first == "check") + ["pay"]
    assert "lost" not in [event["event"] for event in run.log()]


@pytest.mark.parametrize(
    ("key", "is_known"),
    [
        ("inner:act", True),
        ("act", True),
        ("other:tidy", True),
        ("tidy", True),
        ("acct", False),
        ("Inner:act", False),
        ("other:act", False),
    ],
)
def test_a_key_of_scripts_must_name_a_script_of_the_project(project, key, is_known):
    project.add("inner", workflow(action("Wait", "act"), script("Act", "true"), END))
    project.add("other", workflow(script("Tidy", "true"), END))
    call = section("Go", "call", workflow="inner", goto_on_success="end")
    project.add("w", workflow(call, END))
    job = project.module("w").W(scripts={key: lambda values: 0})
    if is_known:
        assert job.start().step == "wait"
    else:
        with pytest.raises(sm.Refused, match=f"has a script `{key}`"):
            job.start()
