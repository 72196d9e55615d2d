"""Listeners and the logger `statemark` hear of each event once, when it is saved."""

import asyncio
import json
import logging
import pickle
from types import SimpleNamespace

import pytest
import statemark as sm
from kit import END, FAIL, action, branch, fork, gate, script, section, workflow

PLAIN = workflow(
    action("Draft", "check", outputs={"word": "str"}),
    gate("Check", "build", "word != 'secret-bad'"),
    script("Build", "echo secret-output; false", "sign", "sign"),
    action("Sign", "end", kind="ask_human"),
    END,
    inputs={"who": {"type": "str", "default": "secret-input"}},
)
TWO = workflow(action("A", "b"), action("B", "c"), action("C", "end"), END)


def function(heading, make=section, **keys):
    return make(heading, "function", outputs={heading.lower(): "int"}, **keys)


FORKED = workflow(
    fork(
        function("Left", branch),
        function("Right", branch),
        branch("Shell", "run_script", code="true"),
    ),
    END,
    FAIL,
)


@pytest.fixture
def store(project):
    with sm.Store(project.root / ".statemark") as store:
        yield store


@pytest.fixture(params=["in memory", "in a store"])
def kept(request):
    return (
        {"store": request.getfixturevalue("store")} if "store" in request.param else {}
    )


@pytest.fixture
def machine(project):
    def make(source):
        project.add("w", source)
        return project.module("w").MACHINE

    return make


def require_whole_log(heard, run):
    token = run.runner.context.state.token
    assert token and heard == [e | {"run": run.id, "token": token} for e in run.log()]
    assert all(isinstance(each["at"], float) for each in heard)


def to_the_end(run):
    run.next("check", word="secret-bad").resolve("retry", by="secret-person")
    run.next("check", word="secret-" + "long" * 99)
    return run.resolve("end", by="secret-person", note="secret-note")


def names(events):
    return [each["event"] for each in events]


def test_it_hears_the_log(machine, kept):
    heard = []
    run = to_the_end(machine(PLAIN)(on_event=heard.append).start(**kept))
    assert {"rejected", "script", "resolved", "finished"} < {*names(heard)}
    require_whole_log(heard, run)
    assert json.loads(json.dumps(heard)) == heard == pickle.loads(pickle.dumps(heard))


def test_earlier_gives_the_log_before_each_event(machine, kept):
    heard = []
    run = machine(workflow(action("A", "a", "end"), END))(on_event=heard.append).start(
        **kept
    )
    for _ in range(20):
        for _ in range(2):
            with pytest.raises(sm.Refused):
                run.next("nowhere")
        run.next("a")
    log = run.log()
    for position, event in enumerate(heard):
        assert list(event.earlier()) == log[:position][::-1]


def test_an_event_is_in_the_store_when_it_is_heard(project, machine, store):
    last = []

    def listen(event):
        with sm.Store(project.root / ".statemark") as other:
            last.append(len(other.history(event["run"])) > len(last))

    to_the_end(machine(PLAIN)(on_event=listen).start(store=store))
    assert last and all(last)


def test_a_refused_or_rolled_back_operation_is_not_heard(machine, kept, clock):
    def interrupt():
        raise KeyboardInterrupt

    source = workflow(
        action("A", "b", outputs={"n": "int"}),
        section("B", "wait", duration=5, next="end"),
        END,
        inputs={"limit": "int"},
    )
    heard = []
    made = machine(source)(on_event=heard.append)
    with pytest.raises(sm.Refused):
        made.start(limit="none", **kept)
    assert heard == []
    run = made.start(limit=1, **kept)
    clock.time = interrupt
    with pytest.raises(KeyboardInterrupt):
        run.next("b", n=1)  # it has logged the answer by then
    with pytest.raises(sm.Refused):
        run.next("b", n="one")
    # A store logs the refusal itself.
    assert names(heard) == ["called", "visit", *["refused"] * len(kept)]
    require_whole_log(heard, run)


def test_after_a_conflict_only_what_was_saved_is_heard(machine, store):
    ours, theirs, made = [], [], machine(TWO)
    run = made(on_event=ours.append).start(store=store)
    other = made.open(store, run.id, on_event=theirs.append)
    ours.clear()
    other.next("b")
    with pytest.raises(sm.Refused):
        run.next("b")
    other.refresh().next("c")
    run.park()  # it is saved at the second try
    assert names(ours) == ["refused", "parked"]
    assert names(theirs) == ["answer", "visit"] * 2


def test_a_key_that_is_in_use_is_not_heard_to_start(machine, store):
    heard = []
    made = machine(TWO)(on_event=heard.append)
    made.start(store=store, run_key="k")
    require_whole_log(heard, made.start(store=store, run_key="k"))


@pytest.mark.parametrize("given_to", ["the instance", "the call"])
def test_open_and_restore_tell_only_of_what_follows(machine, kept, given_to):
    heard, made = [], machine(TWO)
    listening = {"on_event": heard.append}
    run = made(**listening).start(**kept).next("b")
    taker, options = (
        (made, listening) if "call" in given_to else (made(**listening), {})
    )
    if kept:
        again = taker.open(kept["store"], run.id, **options)
    else:
        again = taker.restore(run.snapshot(), **options)
    require_whole_log(heard, again.next("c").next("end"))
    assert list(heard[-1].earlier()) == again.log()[-2::-1]


def test_branches_in_threads_are_heard_in_the_order_of_the_log(machine, kept):
    heard = []
    desk = SimpleNamespace(left=lambda _: {"left": 1}, right=lambda _: {"right": 2})
    run = machine(FORKED)(on_event=heard.append).start(**kept).run(desk)
    assert run.status == "finished"
    assert {each.get("branch") for each in heard} == {None, "left", "right", "shell"}
    require_whole_log(heard, run)


def test_a_coroutine_is_awaited_under_arun(machine, kept):
    heard, loops = [], set()

    async def listen(event):
        await asyncio.sleep(0)
        loops.add(asyncio.get_running_loop())
        heard.append(event)

    async def left(_):
        return {"left": 1}

    async def main():
        desk = SimpleNamespace(left=left, right=lambda _: {"right": 2})
        run = await machine(FORKED)(on_event=listen).arun(desk, **kept)
        assert loops == {asyncio.get_running_loop()}
        return run

    require_whole_log(heard, asyncio.run(main()))
    assert heard[-1]["event"] == "finished"


def test_a_coroutine_outside_arun_is_logged(machine, caplog):
    async def listen(event):
        pass

    assert machine(TWO)(on_event=listen).start().next("b").step == "b"
    assert {each.exc_info[0].__name__ for each in caplog.records} == {"NeedsArun"}


@pytest.mark.parametrize("error", [ValueError("no"), sm.Refused("busy", "No.")])
def test_an_exception_is_logged_and_stops_nothing(machine, kept, caplog, error):
    def listen(event):
        event.clear()
        raise error

    run = to_the_end(machine(PLAIN)(on_event=listen).start(**kept))
    assert run.status == "finished"
    logged = [(each.name, each.levelname, each.exc_info[1]) for each in caplog.records]
    assert logged == [("statemark", "ERROR", error)] * len(run.log())


def test_a_listener_may_move_the_run(machine, kept):
    heard, runs = [], []

    def listen(event):
        heard.append(event)
        if (event["event"], event["step"]) == ("visit", "b"):
            runs[0].next("c")

    runs.append(machine(TWO)(on_event=listen).start(**kept))
    assert runs[0].next("b").step == "c"
    assert names(heard).count("answer") == 2
    require_whole_log(heard, runs[0])


def test_a_listener_that_reads_the_run_costs_the_journal_nothing(
    project, machine, store
):
    command = ["sh", "-c", 'echo "$0" >> journal', "{message}"]
    project.write("statemark.toml", f"[journal]\ncmd = {json.dumps(command)}\n")
    runs = []
    made = machine(PLAIN)(on_event=lambda _: [run.refresh().status for run in runs])
    runs.append(made.start(store=store))
    assert to_the_end(runs[0]).status == "finished"
    assert len(project.read("journal").splitlines()) == len(runs[0].log())


def test_the_logger_gets_each_event_and_no_values(machine, kept, caplog):
    caplog.set_level(logging.INFO, "statemark")
    run = to_the_end(machine(PLAIN)().start(**kept))
    assert names(each.statemark for each in caplog.records) == names(run.log())
    name = run.id or caplog.records[0].statemark["token"]
    assert f"{name} w:draft answer check" in caplog.messages
    assert "secret" in repr(run.log())
    assert "secret" not in repr([vars(each) for each in caplog.records])


def test_the_logger_is_silent_unless_it_is_asked(machine, kept, caplog):
    to_the_end(machine(PLAIN)(on_event=len).start(**kept))
    assert caplog.records == []
