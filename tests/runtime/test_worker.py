"""The worker, and runs that outlive a deploy."""

import asyncio
import logging
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import nullcontext

import pytest
import statemark as sm
from kit import (
    END,
    FAIL,
    REPOSITORY,
    Scratch,
    action,
    branch,
    eventually,
    fork,
    gate,
    script,
    section,
    workflow,
)

INPUTS = {"x": "int", "y": "int"}


def function(heading="Pay", **keys):
    return section(heading, "function", goto_on_success="end", **keys)


@pytest.fixture
def store(project):
    with sm.Store(project.root / ".statemark") as store:
        yield store


@pytest.fixture
def compiled(project):
    def compiled(*steps, **keys):
        project.add("w", workflow(*steps, END, **keys))
        return project.module("w").MACHINE

    return compiled


def work(*workers, until):
    async def main():
        async with workers[0], workers[-1] if workers[1:] else asyncio.timeout(None):
            await asyncio.to_thread(eventually, until)

    asyncio.run(main())


def test_two_workers_serve_each_step_once_and_keep_to_their_jobs(compiled, store):
    nap = section("Nap", "wait", duration=0.1, next="fork")
    machine = compiled(nap, fork(*(branch(x, "function") for x in "AB")), FAIL)

    class Desk:
        def __init__(self):
            self.calls, self.busy, self.most = [], 0, 0

        async def a(self, step):
            self.calls.append((step.run, step.step))
            self.busy += 1
            self.most = max(self.most, self.busy)
            await asyncio.sleep(0.05)
            self.busy -= 1

        b = a

    desks = Desk(), Desk()
    runs = [machine().start(store=store).id for _ in range(6)]
    workers = (sm.Worker(store, {machine: each}, jobs=2) for each in desks)
    work(*workers, until=lambda: len(store.find(status="finished")) == 6)
    assert sorted(desks[0].calls + desks[1].calls) == [
        (r, s) for r in runs for s in "ab"
    ]
    assert max(each.most for each in desks) == 2


def test_it_leaves_what_is_not_its_own(compiled, store):
    machine = compiled(action("Ask", "pay"), function())
    waiting, parked, answered = (machine().start(store=store) for _ in range(3))
    parked.next("pay").park()

    class Desk:
        def pay(self, step):
            pass

    def is_done():
        if answered.refresh().step == "ask":
            time.sleep(0.3)
            answered.next("pay")
        return answered.status == "finished"

    work(sm.Worker(store, {machine: Desk()}), until=is_done)
    assert [each.refresh().status for each in (waiting, parked)] == [
        "waiting",
        "parked",
    ]


def test_a_handler_that_raises_is_tried_again_and_then_stops_its_run(
    compiled, store, caplog
):
    machine, calls = compiled(function()), []
    caplog.set_level(logging.INFO, "statemark")

    class Desk:
        def pay(self, step):
            calls.append((step.attempt, time.time()))
            if len(calls) <= 3:
                raise KeyError("a secret")

    run = machine().start(store=store)
    worker = sm.Worker(store, {machine: Desk()}, attempts=3, retry_delay=0.2)
    work(worker, until=lambda: run.refresh().stop)
    attempts, (first, second, third) = zip(*calls, strict=True)
    assert attempts == (1, 2, 3) and second - first >= 0.2 and third - second >= 0.4
    raised = [(e["type"], e["message"]) for e in run.log() if e["event"] == "raised"]
    assert raised == [("KeyError", "'a secret'")] * 3
    assert "KeyError" in caplog.text and "a secret" not in caplog.text
    run.resolve("retry", by="on-call")
    work(worker, until=lambda: run.refresh().status == "finished")


@pytest.mark.parametrize(
    "keys, result, reason",
    [({"irreversible": True}, KeyError(), "outcome-unknown"), ({}, "junk", "error")],
)
def test_what_another_try_cannot_cure_stops_at_once(
    compiled, store, keys, result, reason
):
    steps, calls = (gate("Check", "pay", "x < y"), function(**keys)), []
    machine = compiled(*steps, inputs=INPUTS)

    class Desk:
        def pay(self, step):
            calls.append(step)
            if isinstance(result, Exception):
                raise result
            return result

    run = machine().start(x=1, y=2, store=store)
    work(sm.Worker(store, {machine: Desk()}), until=lambda: run.refresh().stop)
    assert (run.stop["reason"], len(calls)) == (reason, 1)


def test_on_leaving_a_handler_finishes_and_no_other_begins(compiled, store):
    machine, began = compiled(action("Ask", "pay"), function()), []

    class Desk:
        async def ask(self, step):
            began.append(step.step)
            await asyncio.sleep(0.3)
            return "pay"

        pay = ask

    run = asyncio.run(machine().astart(store=store))
    worker = sm.Worker(store, {machine: Desk()})
    work(worker, until=lambda: began)
    assert (run.refresh().step, began) == ("pay", ["ask"])
    work(worker, until=lambda: began[1:])  # entered again, it goes on from there


def test_on_leaving_it_sits_out_no_pause_and_loses_no_call(compiled, store):
    machine, calls = compiled(function(retry_delay="1h")), []

    class Desk:
        def pay(self, step):
            calls.append(step)
            if len(calls) == 1:
                raise sm.Transient

    run = machine().start(store=store)
    work(sm.Worker(store, {machine: Desk()}), until=lambda: calls)
    assert run.refresh().run(Desk()).status == "finished"
    assert "lost" not in [each["event"] for each in run.log()]


def test_on_leaving_no_script_begins(project, compiled, store):
    ask = action("Ask", "work")
    machine = compiled(ask, script("Work", "echo x >> done"))

    class Desk:
        def ask(self, step):
            began.append(worker.is_leaving)
            worker.is_leaving.wait()
            return "work"

    run, began = machine().start(store=store), []
    worker = sm.Worker(store, {machine: Desk()})
    work(worker, until=lambda: began)
    assert not (project.root / "done").exists()
    work(worker, until=lambda: run.refresh().status == "finished")
    assert project.read("done") == "x\n"


@pytest.mark.parametrize("is_async", [True, False])
def test_a_handler_that_hangs_holds_up_no_deadline(compiled, store, is_async):
    ask = action("Ask", "end", deadline=1, goto_on_deadline="pay")
    machine, released = compiled(ask, function()), threading.Event()

    class Desk:
        def ask(self, step):
            return asyncio.sleep(30) if is_async else released.wait(30)

        def pay(self, step):
            released.set()

    run = machine().start(store=store)
    work(sm.Worker(store, {machine: Desk()}), until=released.is_set)
    assert run.refresh().status == "finished"


@pytest.mark.parametrize("slow_after", [600, 0.3])
def test_hung_handlers_starve_no_other_run(compiled, store, slow_after):
    nap = section(
        "Nap", "wait", event="go", deadline=1, goto_on_deadline="end", next="end"
    )
    machine, released = compiled(action("Ask", "nap"), nap), threading.Event()

    class Desk:
        def ask(self, step):
            return "nap" if step.run == "r3" or released.wait(30) else None

    runs = [machine().start(store=store) for _ in range(3)]
    if slow_after == 600:  # so it needs no handler, but only its deadline kept
        runs[2].next("nap")

    def is_done():
        if runs[2].refresh().status == "finished":
            released.set()
        return released.is_set()

    worker = sm.Worker(store, {machine: Desk()}, jobs=2, slow_after=slow_after)
    work(worker, until=is_done)
    assert [each.refresh().step for each in runs] == ["nap", "nap", "end"]


def test_the_command_needs_no_temporal(project):
    nap = section("Nap", "wait", duration=0.1, next="pay")
    project.add("w", workflow(nap, function(), END))
    project.write("desk.py", "class Desk:\n    def pay(self, step): pass\n")
    with project.spawn("worker", "--handlers", "desk:Desk") as worker:
        try:
            project.json("start", "w")
            eventually(lambda: project.json("status", "r1", code=None)["step"] == "end")
        finally:
            worker.send_signal(signal.SIGTERM)
        assert worker.wait() == 0


def test_an_exception_counts_as_an_attempt(compiled, store):
    machine, attempts = compiled(action("Ask", "end")), []

    class Desk:
        def ask(self, step):
            attempts.append(step.attempt)
            return ["nowhere", "end"][step.attempt - 2] if attempts[1:] else 1 / 0

    with pytest.raises(ZeroDivisionError):
        machine().run(Desk(), store=store)
    assert machine.open(store, "r1").run(Desk()).status == "finished"
    assert attempts == [1, 2, 3]


# Deploys


class Recorder:
    def __init__(self, handler):
        self.given = []
        self.pay = self.undo_pay = handler(self.given.append)


@pytest.mark.parametrize(
    "reads, handler, given",
    [
        (["x", "y"], lambda note: lambda step, *, x, y: note((x, y)), (1, 2)),
        (["x", "y"], lambda note: lambda step, *, x, y=0: note((x, y)), (1, 2)),
        (["x", "y"], lambda note: lambda step, **all: note(all), {"x": 1, "y": 2}),
        (["x", "y"], lambda note: lambda step, *, x: note(step.values), {"x": 1}),
        (["y"], lambda note: lambda step, *, y: note(step.values), {"y": 2}),
        (["x"], lambda note: lambda step, **all: note(all), {"x": 1}),
    ],
)
def test_a_function_gets_what_its_version_reads(compiled, store, reads, handler, given):
    compiled(function(reads=["x"]), inputs=INPUTS)().start(x=1, y=2, store=store)
    desk, new = Recorder(handler), compiled(function(reads=reads), inputs=INPUTS)
    assert new.open(store, "r1").run(desk).status == "finished"
    assert desk.given == [given]


def test_an_output_that_the_run_does_not_know_is_dropped(compiled, store):
    compiled(function(outputs={"x": "int"}))().start(store=store)
    run = compiled(function(outputs=INPUTS)).open(store, "r1")
    with pytest.raises(sm.Refused, match="`z`"):
        run.run(Recorder(lambda _: lambda step: {"x": 1, "z": 2}))
    assert run.run(Recorder(lambda _: lambda step: {"x": 1, "y": 2})).values == {"x": 1}


def test_an_undo_gets_the_added_value_too(compiled, store):
    def version(*reads):
        pay = section(
            "Pay", "function", reads=[*reads], undo=True, goto_on_success="ask"
        )
        return compiled(pay, action("Ask", "end", "fail"), FAIL, inputs=INPUTS)

    version("x")().start(x=1, y=2, store=store)
    desk = Recorder(lambda note: lambda step, *, x, y: note((step.step, y)))
    desk.ask = lambda step: "fail"
    assert version("x", "y").open(store, "r1").run(desk).status == "failed"
    assert desk.given == [("pay", 2), ("undo_pay", 2)]


@pytest.mark.parametrize(
    "rule, inputs, problem",
    [
        ("x < y", INPUTS, None),
        ("x > 0", INPUTS, "no gate or person sees `y`"),
        ("x > 0", {"x": "int"}, "has no value `y`"),
        ("x > 0", {"x": "int", "y": "float"}, "`y` is float"),
    ],
)
def test_an_irreversible_step_gets_only_what_was_checked(
    compiled, store, rule, inputs, problem
):
    def version(rule, inputs, *reads):
        pay = function(reads=[*reads], irreversible=True)
        return compiled(gate("Check", "pay", rule), pay, inputs=inputs)

    version(rule, inputs, "x")().start(**dict(zip(inputs, (1, 2))), store=store)
    run = version("x < y", INPUTS, "x", "y").open(store, "r1")
    desk = Recorder(lambda note: lambda step, *, x, y: note(y))
    if problem:
        with pytest.raises(sm.Refused, match=problem):
            run.run(desk)
        assert (run.status, desk.given) == ("waiting", [])
    else:
        assert (run.run(desk).status, desk.given) == ("finished", [2])


def record(**fields):
    return {"type": "record", "fields": fields}


@pytest.mark.parametrize(
    "old, value, new, is_served",
    [
        ("int", 5, "str", False),
        ("str", "5", "int", False),
        ("int", 5, "float", True),
        ("str", "a", {"type": "enum", "values": ["a", "b"]}, True),
        ("str", "c", {"type": "enum", "values": ["a", "b"]}, False),
        (record(a="int", b="int"), {"a": 1, "b": 2}, record(a="int"), True),
        (record(a="int"), {"a": 1}, record(a="int", b="int"), False),
    ],
)
def test_a_function_gets_no_value_of_another_type(
    compiled, store, old, value, new, is_served
):
    compiled(function(reads=["x"]), inputs={"x": old})().start(x=value, store=store)
    run = compiled(function(reads=["x"]), inputs={"x": new}).open(store, "r1")
    desk = Recorder(lambda note: lambda step, *, x: note(x))
    with nullcontext() if is_served else pytest.raises(sm.Refused, match="`x` is"):
        run.run(desk)
    assert desk.given == [value] * is_served


@pytest.mark.parametrize(
    "old, new, problem",
    [
        (function(), function(irreversible=True), "not irreversible"),
        (action("Pay", "end"), action("Pay", "end", irreversible=True), "not irrev"),
        (action("Pay", "end"), function(), "no function"),
        (function(outputs={"id": "str"}), function(), "must also return `id`"),
    ],
    ids=["function", "agent", "kind", "output"],
)
def test_a_run_calls_no_handler_that_it_could_repeat(
    compiled, store, old, new, problem
):
    check = gate("Check", "pay", "x < y")
    compiled(check, old, inputs=INPUTS)().start(x=1, y=2, store=store)
    run = compiled(check, new, inputs=INPUTS).open(store, "r1")
    desk = Recorder(lambda note: note)
    with pytest.raises(sm.Refused, match=problem):
        run.run(desk)
    assert (run.status, desk.given) == ("waiting", [])


def test_an_irreversible_function_is_not_called_without_a_value(compiled, store):
    def version(*reads):
        pay = function(reads=[*reads], irreversible=True)
        return compiled(gate("Check", "pay", "x < y"), pay, inputs=INPUTS)

    version("x", "y")().start(x=1, y=2, store=store)
    desk = Recorder(lambda note: lambda step, *, x: note(x))
    with pytest.raises(sm.Refused, match="keyword argument 'y'"):
        version("x").open(store, "r1").run(
            desk
        )  # as by a worker that is not yet deployed
    assert desk.given == []


def test_a_run_outlives_the_folder_of_its_release(project, tmp_path):
    old, store = Scratch(tmp_path / "old"), sm.Store(tmp_path / "state")
    text = workflow(
        action("Ask", "work"), script("Work", "touch done", failed="fail"), END, FAIL
    )
    for each in (old, project):
        each.add("w", text)
    first, _ = (old.module("w").MACHINE().start(store=store) for _ in range(2))
    shutil.rmtree(old.root)
    with store:
        with pytest.raises(sm.Refused, match="is gone"):
            first.next("work")
        assert (
            project.module("w").MACHINE.open(store, "r2").next("work").status
            == "finished"
        )
    assert (project.root / "done").exists()


def test_a_worker_needs_no_file_of_the_runtime_later(tmp_path):
    shutil.copytree(REPOSITORY / "runtime/statemark", tmp_path / "statemark")
    code = "import shutil, statemark as sm; sm.Worker(sm.Store('state'))"
    code += "; shutil.rmtree('statemark'); sm.Wait, sm.engine.inbox.keep"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_a_run_at_a_renamed_step_is_named(compiled, store, caplog):
    compiled(function())().start(store=store)
    worker = sm.Worker(store, {compiled(function("Charge")): object()})
    work(worker, until=lambda: "r1 waits for `pay`" in caplog.text)


def test_only_a_person_rewinds_past_an_event(compiled):
    paid = section("Paid", "wait", event="paid", next="ship")
    run = compiled(action("Ask", "paid"), paid, action("Ship", "end"))().start()
    run.next("paid").send("paid", event_id="a")
    with pytest.raises(sm.Refused, match="`paid` has been taken"):
        run.rewind("ask")
    assert run.rewind("ship").rewind("ask", by="Kim").step == "ask"


def test_a_dry_run_tells_of_each_run_and_changes_none(project, store):
    for name in ("gone", "reworded", "same"):
        project.add(name, workflow(action("Ask", "end"), END))
        project.json("start", name)
    project.add("gone", workflow(action("Other", "end"), END))
    project.add("reworded", workflow(action("Ask", "end", text="New."), END))
    logs = [store.history(row.id) for row in store.runs()]
    gone, *others = project.json("migrate", "--all", "--dry-run", code=1)["runs"]
    assert "`ask` is gone" in gone["error"]["message"]
    assert [each["would_move"] for each in others] == [True, False]
    assert "would move" in project.cli("migrate", "r2", "--dry-run").out
    assert [store.history(row.id) for row in store.runs()] == logs
