"""Events: sending them, keeping them and taking them, in memory and in the store."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import statemark as sm
from kit import (
    END,
    FAIL,
    action,
    branch,
    config,
    eventually,
    fork,
    gate,
    script,
    section,
    workflow,
)
from statemark.engine import inbox

CENTS = {"cents": "int"}


def wait(heading, following="end", event="paid", outputs=CENTS, **keys):
    return section(
        heading, "wait", event=event, outputs=outputs, next=following, **keys
    )


TWICE = workflow(action("Pack", "deposit"), wait("Deposit", "rest"), wait("Rest"), END)


@pytest.fixture(params=["memory", "store"])
def start(request, project):
    def start(source, **inputs):
        project.add("w", source)
        store = sm.Store(project.root / ".statemark") if is_stored else None
        return project.module("w").MACHINE().start(store=store, **inputs)

    is_stored = request.param == "store"
    return start


@pytest.fixture
def later(monkeypatch):
    return lambda seconds, now=time.time: monkeypatch.setattr(
        time, "time", lambda: now() + seconds
    )


def taken(run):
    return [each["id"] for each in run.log() if each["event"] == "took"]


def code_of(call, *given, **named):
    with pytest.raises(sm.Refused) as refusal:
        call(*given, **named)
    return refusal.value.code


def test_early_events_are_taken_in_order_and_once(start):
    run = start(TWICE)
    for _ in range(2):
        assert run.send("paid", cents=5, event_id="a").status == "waiting"
    run.next("deposit")
    assert (run.status, run.step, run.values) == ("sleeping", "rest", {"cents": 5})
    assert run.to_json()["wake_at"] is None
    assert run.send("paid", cents=6, event_id="a").status == "sleeping"
    assert run.send("paid", cents=7, event_id="b").status == "finished"
    assert (run.values, taken(run)) == ({"cents": 7}, ["a", "b"])
    assert run.send("paid", cents=7, event_id="b").status == "finished"
    assert code_of(run.send, "paid", cents=7, event_id="c") == "ended"


@pytest.mark.parametrize(
    "event, values",
    [
        ("piad", {"cents": 1}),
        ("paid", {}),
        ("paid", {"cents": "one"}),
        ("paid", {"cents": 1, "more": 2}),
        ("paid", {"cents": 1, "event_id": ""}),
    ],
)
def test_a_refused_event_does_not_use_up_its_id(start, event, values):
    run = start(workflow(wait("Pay"), END))
    assert code_of(run.send, event, **{"event_id": "a"} | values) == "bad-value"
    assert run.send("paid", cents=1, event_id="a").status == "finished"


def test_a_step_takes_the_oldest_event_that_fits_it(start):
    first = wait("First", "second", outputs={"n": {"type": "int", "max": 9}})
    run = start(workflow(first, wait("Second", outputs={"n": "int"}), END))
    assert run.send("paid", n=10, event_id="large").step == "first"
    assert run.send("paid", n=1, event_id="small").status == "finished"
    assert taken(run) == ["small", "large"]


LIMITED = workflow(wait("Pay", deadline=60, goto_on_deadline="fail"), END, FAIL)


def test_a_late_event_meets_a_run_that_has_expired(start, later):
    run = start(LIMITED)
    later(61)
    assert code_of(run.send, "paid", cents=1) == "ended"
    assert run.status == "failed"


@pytest.mark.parametrize("sent_after, status", [(1, "finished"), (61, "failed")])
def test_a_parked_run_goes_by_when_its_event_came(start, later, sent_after, status):
    run = start(LIMITED).park()
    later(sent_after)
    assert run.send("paid", cents=1).status == "parked"
    later(100)
    assert run.resume().status == status


def test_a_gate_that_rejects_an_event_waits_for_the_next(start):
    rule = {"require": "cents > 0", "layer": "validation"}
    run = start(workflow(wait("Pay", "check"), gate("Check", "end", rule), END))
    assert run.send("paid", cents=0).status == "sleeping"
    assert run.send("paid", cents=1).status == "finished"


def test_branches_and_callees_each_take_their_own(project, start):
    project.add("one", workflow(wait("Pay"), END))
    items = {"workflow": "one"}
    run = start(
        workflow(
            fork(
                branch("A", "call", **items),
                branch("B", "call", **items),
                branch("C", "wait", event="sent", outputs={"code": "str"}),
            ),
            END,
            FAIL,
        )
    )
    assert run.send("paid", cents=1, event_id="a").to_json()["fork"]["ended"] == 1
    assert run.send("sent", code="X", event_id="c").status == "sleeping"
    assert run.send("paid", cents=2, event_id="b").status == "finished"
    assert (taken(run), run.values) == (["a", "c", "b"], {"code": "X"})


def test_an_event_reaches_a_run_that_another_task_serves(start):
    run = start(workflow(wait("Pay", "ship"), action("Ship", "end"), END))

    class Desk:
        def ship(self, step):
            return "end"

    async def main():
        serving = asyncio.create_task(run.arun(Desk(), wait=True))
        await asyncio.sleep(0.1)
        await run.asend("paid", cents=1)
        await asyncio.wait_for(serving, 20)

    asyncio.run(main())
    assert run.status == "finished"


def test_the_inbox_has_a_limit(start, monkeypatch):
    monkeypatch.setattr(inbox, "MOST_KEPT", 1)
    run = start(TWICE).send("paid", cents=1)
    assert code_of(run.send, "paid", cents=2) == "limit"


def test_a_snapshot_keeps_events_and_their_ids(project):
    project.add("w", TWICE)
    machine = project.module("w").MACHINE
    saved = machine().start().send("paid", cents=1, event_id="a").snapshot()
    run = machine.restore(json.loads(json.dumps(saved)))
    assert run.send("paid", cents=1, event_id="a").next("deposit").step == "rest"


def test_racing_senders_lose_and_repeat_nothing(project):
    project.add(
        "w", workflow(wait("Pay", "pay", deadline="1d", goto_on_deadline="end"), END)
    )
    machine, store = project.module("w").MACHINE, sm.Store(project.root / "state")
    run = machine().start(store=store)

    def send(number):
        machine.open(store, run.id).send("paid", cents=1, event_id=str(number // 2))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, range(40)))
    assert sorted(map(int, taken(run))) == list(range(20))


def test_a_running_script_does_not_hold_up_an_event(project):
    work = script("Work", "touch began; until [ -e go ]; do sleep 0.02; done", "pay")
    project.add("w", workflow(work, wait("Pay"), END))
    with project.spawn("start", "w", "--json") as starting:
        try:
            eventually((project.root / "began").exists)
            assert project.json("send", "r1", "paid", "cents=3")["status"] == "running"
        finally:
            project.write("go", "")
        assert json.loads(starting.communicate()[0])["status"] == "finished"


def test_the_command_line_says_what_to_send(project):
    project.add("w", TWICE)
    project.answer(project.json("start", "w", "--key", "A-1"), "deposit")
    assert "`statemark send r1 paid cents=…`" in project.cli("status", "r1").out
    assert "waits for the event `paid`" in project.cli("status").out
    by_key = "send", "--workflow", "w", "paid", "cents=5", "--id", "e1", "--key"
    assert project.json(*by_key, "A-1")["step"] == "rest"
    assert project.json(*by_key, "A-2", code=1)["error"]["code"] == "unknown-run"
    assert "received the event paid (e1) cents=5" in project.cli("log", "r1").out
    assert project.cli("send", "r1").code == 2


def test_a_migration_keeps_the_wait(project):
    project.add("w", workflow(wait("Pay"), END))
    project.json("start", "w")
    project.add("w", workflow(wait("Pay", deadline="1h"), END))
    assert project.json("migrate", "r1")["wake_at"] > time.time() + 3000
    assert project.json("send", "r1", "paid", "cents=1")["status"] == "finished"


@pytest.mark.parametrize("change", [('"paid"', '"settled"'), ("cents", "euros")])
def test_a_migration_loses_no_event(project, change):
    project.add("w", TWICE)
    project.json("start", "w")
    project.json("send", "r1", "paid", "cents=1")
    project.add("w", TWICE.replace(*change))
    assert "`paid`" in project.json("migrate", "r1", code=1)["error"]["message"]


def test_a_value_that_only_the_new_version_declares_is_dropped(project):
    project.add("w", workflow(wait("Pay"), END))
    project.json("start", "w")
    project.add("w", workflow(wait("Pay", outputs=CENTS | {"bank": "str"}), END))
    send = "send", "r1", "paid", "cents=1"
    assert project.json(*send, "bnak=B", code=1)["error"]["code"] == "bad-value"
    assert project.json(*send, "bank=B")["status"] == "finished"


def test_a_plain_step_needs_only_its_event(project):
    keys = config(event="paid", outputs=CENTS, deadline="3d")
    text = f"# W\n\n{config(steps='##')}\n\n## Pay\n\n{keys}\n\n- deadline → fail\n"
    project.add("w", text)
    step = project.module("w").MACHINE.workflow.steps["pay"]
    assert (step.kind, step.targets()) == ("wait", ["finish", "fail"])
    assert "WAITS for the event paid" in project.read("generated/w.dot")
    assert "for the event `paid`, for up to 3 days" in project.cli("show", "w").out


PAY = section(
    "Act", "function", reads=["cents"], irreversible=True, goto_on_success="end"
)


@pytest.mark.parametrize(
    "steps, code",
    [
        ([wait("Pay", duration=1)], "bad-config"),
        ([wait("Pay", code="true")], "bad-config"),
        ([section("Pay", "wait", duration=1, outputs=CENTS, next="end")], "bad-config"),
        ([wait("Pay", "act"), PAY], "ungated-irreversible"),
        (
            [wait("Pay", "ask"), action("Ask", "act", kind="ask_human"), PAY],
            "unchecked-value",
        ),
    ],
)
def test_mistakes(project, steps, code):
    project.add("w", workflow(*steps, END))
    assert code in dict(project.findings())
