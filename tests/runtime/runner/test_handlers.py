"""Handlers and stand-ins, as an application uses them."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace as Handlers

import pytest
import statemark as sm
from kit import END, FAIL, action, gate, script, section, var, workflow

WRITE = action("Write", "check", outputs={"size": "int"})
RULE = {"require": "size < 10", "message": "Too big.", "layer": "validation"}
CHECK = gate("Check", "ship", RULE)
SHIP = script("Ship", f"echo {var('size')} >>shipped", failed="fail", irreversible=True)
GOOD = {"choice": "check", "outputs": {"size": 1}}
WRITER = Handlers(write=lambda step: GOOD)


class Replies:
    """A handler that returns or raises each reply in turn, and keeps what it was given."""

    def __init__(self, *replies):
        self.replies, self.seen = iter(replies), []

    def __call__(self, given):
        self.seen.append(given)
        reply = next(self.replies)
        if isinstance(reply, BaseException):
            raise reply
        return reply


@pytest.fixture
def build(project):
    def compiled(*sections, **keys):
        project.add("job", workflow(*sections, **keys))
        return project.module("job")

    return compiled


@pytest.fixture
def job(build):
    return build(WRITE, CHECK, SHIP, END, FAIL)


@pytest.fixture
def paying(build):
    pay = action("Pay", "end", irreversible=True)
    return build(gate("Check", "pay", "1 < 2", allow=["constant-rule"]), pay, END).Job


@pytest.fixture(params=["memory", "store"])
def store(request, tmp_path):
    return sm.Store(tmp_path / "state") if request.param == "store" else None


def test_a_rejection_comes_back_as_feedback(job, store, project):
    write = Replies(job.WriteToCheck(size=50), job.WriteToCheck(size=5))
    run = job.Job().run(Handlers(write=write), store=store)
    first, second = write.seen
    assert (first.run, first.step, first.choices) == (run.id, "write", ("check",))
    assert (first.feedback, second.values) == ("", {})  # the rejected one is gone
    assert "Too big." in second.feedback and "Too big." in second.prompt
    assert (run.status, project.read("shipped")) == ("finished", "5\n")


def test_the_prompt_has_records_and_no_commands(build):
    text = '{{ fetch("bug") }} for ' + var("bug")
    inputs = {"bug": {"type": "ref", "fetch": "echo record"}}
    job = build(action("Read", "end", text=text), END, inputs=inputs)
    read = Replies("end", "end")

    async def fetch(identity):
        return f"own {identity}"

    job.Job().run(Handlers(read=read), bug="B1")
    asyncio.run(job.Job(fetches={"bug": fetch}).arun(Handlers(read=read), bug="B2"))
    real, own = (step.prompt for step in read.seen)
    assert "record B1 for B1" in real and "own B2 for B2" in own
    assert 'answer "end"' in real and "statemark" not in real
    for error in (KeyError("B3"), sm.Transient()):
        with pytest.raises(sm.Refused, match="can't be fetched"):
            job.Job(fetches={"bug": Replies(error)}).start(bug="B3")


@pytest.mark.parametrize("encode", [dict, json.dumps])
def test_the_schema_is_strict_and_its_answers_are_taken(build, encode):
    rows = {"type": "list", "items": {"type": "record", "fields": {"n": "int"}}}
    outputs = {"rows": rows, "extra": "json", "tag": {"type": "str", "default": "x"}}
    job = build(action("Fill", "wait", outputs=outputs), action("Wait", "end"), END)
    given = {"rows": [{"n": 1}], "extra": '{"a": [2]}', "tag": None}
    fill = Replies(encode({"choice": "wait", "outputs": given}))
    wait = Replies(encode({"choice": "end"}))
    job.Job().run(Handlers(fill=fill, wait=wait))
    assert wait.seen[0].values == {"rows": [{"n": 1}], "extra": {"a": [2]}, "tag": "x"}
    schema = fill.seen[0].schema
    fields = schema["properties"]["outputs"]["properties"]
    for each in (schema, schema["properties"]["outputs"], fields["rows"]["items"]):
        assert each["additionalProperties"] is False
        assert each["required"] == list(each["properties"])
    assert schema["properties"]["choice"]["enum"] == ["wait"]
    assert (fields["tag"]["type"], fields["extra"]["type"]) == (
        ["string", "null"],
        "string",
    )


def test_bad_answers_are_retried_within_the_bound(job, store):
    bad = [None, "nowhere", "check", "{", sm.Choice(), job.WriteToCheck(size="big")]
    write = Replies(*bad, sm.Transient("busy"), None, GOOD)
    run = job.Job().start(store=store)
    with pytest.raises(sm.Refused, match="no usable answer in 8"):
        run.run(Handlers(write=write), attempts=8, retry_delay=0)
    assert [step.attempt for step in write.seen] == list(range(1, 9))
    assert "`nowhere`" in write.seen[2].feedback and "busy" in write.seen[7].feedback
    assert run.run(Handlers(write=write)).status == "finished"


def test_other_exceptions_leave_the_run_at_its_step(job, store):
    run = job.Job().start(store=store)
    with pytest.raises(OSError, match="left at step `write`"):
        run.run(Handlers(write=Replies(OSError(), GOOD)))
    with pytest.raises(sm.Refused, match="needs a handler method `write`"):
        run.run(Handlers())
    with pytest.raises(TypeError, match="needs `arun`"):
        run.run(Handlers(write=lambda step: asyncio.sleep(0)))
    with pytest.raises(RuntimeError, match="StopIteration"):
        asyncio.run(run.arun(Handlers(write=Replies())))
    with pytest.raises(ValueError, match="attempts"):
        run.run(WRITER, attempts=0)
    assert (run.status, run.step) == ("waiting", "write")
    assert run.run(WRITER).status == "finished"


@pytest.mark.parametrize("reply", [OSError(), SystemExit(), sm.Transient(), "nowhere"])
def test_an_irreversible_step_is_handed_out_once(paying, store, reply):
    run, pay = paying().start(store=store), Replies(reply, "end")
    if isinstance(reply, OSError | SystemExit):
        with pytest.raises(type(reply)):
            run.run(Handlers(pay=pay))
        run = paying.open(store, run.id) if store else paying.restore(run.snapshot())
    run.run(Handlers(pay=pay))
    assert (run.stop["reason"], len(pay.seen)) == ("outcome-unknown", 1)
    run.resolve("retry", by="operator")
    assert run.run(Handlers(pay=pay)).status == "finished"


@pytest.mark.parametrize(
    ("result", "step"),
    [(None, "end"), (True, "end"), (False, "fail"), (sm.ScriptResult(3), "fail")],
)
def test_a_function_stands_in_for_a_script(job, store, project, result, step):
    ship = Replies(result)
    assert job.Job(scripts={"job:ship": ship}).run(WRITER, store=store).step == step
    assert (ship.seen, project.read("shipped")) == ([{"size": 1}], "")


@pytest.mark.parametrize(
    ("reply", "error"), [("ok", TypeError), (StopIteration(), StopIteration)]
)
def test_a_broken_irreversible_stand_in_is_not_repeated(job, store, reply, error):
    run = job.Job(scripts={"ship": Replies(reply, 0)}).start(store=store)
    with pytest.raises(error):
        run.run(WRITER)
    assert run.run(WRITER).stop["reason"] == "outcome-unknown"


@pytest.mark.parametrize("key", ["shipp", "job:shipp"])
def test_a_misspelt_stand_in_is_refused(job, key):
    with pytest.raises(sm.Refused, match="Did you mean `ship`"):
        job.Job(scripts={key: Replies()})


def test_callees_have_their_own_handlers(project, build):
    project.add("child", workflow(action("Write", "end"), END))
    job = build(section("Sub", "call", workflow="child", goto_on_success="end"), END)
    own, child = Replies("end"), Replies("end")
    job.Job().run(Handlers(write=own), callees={"child": Handlers(write=child)})
    assert (own.seen, child.seen[0].workflow) == ([], "child")
    assert job.Job().run(Handlers(write=own)).status == "finished"


def test_a_person_answers_after_a_restart(build, tmp_path):
    job = build(action("Ask", "do", kind="ask_human"), action("Do", "end"), END).Job
    handlers = Handlers(do=Replies("end"))
    with sm.Store(tmp_path / "state") as store:
        assert job().run(handlers, store=store).status == "needs_person"
    run = job.open(sm.Store(tmp_path / "state"), "r1")
    run.resolve("do", by="operator", note="Gently.")
    assert run.run(handlers).status == "finished"
    assert "Gently." in handlers.do.seen[0].feedback


def test_a_run_that_is_aborted_under_its_handler_just_ends(job, tmp_path):
    store = sm.Store(tmp_path / "state")

    def write(step):
        job.Job.open(store, step.run).abort()
        return GOOD

    assert job.Job().run(Handlers(write=write), store=store).status == "aborted"


@pytest.mark.parametrize("how", ["threads", "tasks"])
def test_many_runs_at_once_on_one_store(job, tmp_path, how):
    count, shipped = 9, []
    store, everyone = sm.Store(tmp_path / "state"), threading.Barrier(count, timeout=20)
    machine = job.Job(scripts={"ship": lambda values: shipped.append(values["size"])})
    handlers = Handlers(write=lambda step: job.WriteToCheck(size=everyone.wait()))

    async def in_tasks():
        runs = (machine.arun(handlers, store=store) for _ in range(count))
        return await asyncio.gather(*runs)

    if how == "tasks":
        runs = asyncio.run(in_tasks())
    else:
        with ThreadPoolExecutor(count) as pool:
            runs = list(
                pool.map(lambda _: machine.run(handlers, store=store), range(count))
            )
    assert sorted(shipped) == list(range(count))
    assert len({run.id for run in runs if run.status == "finished"}) == count


def test_the_loop_turns_during_a_script_and_cancelling_starts_no_other(
    build, project, store
):
    wait = "touch begun; until [ -e go ]; do sleep 0.01; done"
    first = script("First", wait, ok="second", failed="fail", timeout=20)
    second = script("Second", "echo ran >>second")
    run = (
        build(action("Write", "first"), first, second, END, FAIL)
        .Job()
        .start(store=store)
    )

    async def main():
        task = asyncio.create_task(run.arun(Handlers(write=Replies("first"))))
        while not (project.root / "begun").exists() and not task.done():
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.sleep(0)
        project.write("go", "")  # only the loop can let the script end
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert (run.status, run.step, project.read("second")) == (
        "interrupted",
        "second",
        "",
    )
    assert (run.resume().status, project.read("second")) == ("finished", "ran\n")


@pytest.mark.parametrize("during", ["handler", "pause"])
def test_a_cancelled_run_can_be_taken_up_again(job, store, during):
    async def main():
        asked = asyncio.Event()

        async def write(step):
            asked.set()
            if during == "pause":
                raise sm.Transient
            await asyncio.Event().wait()

        async def ship(values):
            return sm.ScriptResult(1)

        run = job.Job(scripts={"ship": ship}).start(store=store)
        task = asyncio.create_task(run.arun(Handlers(write=write), retry_delay=600))
        await asked.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert (run.status, run.step) == ("waiting", "write")
        assert (await run.arun(WRITER)).step == "fail"

    asyncio.run(main())
