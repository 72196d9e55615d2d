"""A worker's listener, and the listing of runs that fork, sleep and continue as new."""

import json

import pytest
from histories import assert_replays, handle_of
from kit import END, FAIL, action, branch, eventually, fork, script, section, workflow

APP = """
import asyncio, json, logging, pathlib, time

def write(event):
    with open("heard", "a") as file:
        print(json.dumps(event | {"earlier": list(event.earlier())}), file=file)

async def later(event):
    await asyncio.sleep(0)
    write(event)

class Slow:
    def __call__(self, event):
        while not pathlib.Path("go").exists():
            time.sleep(0.05)
        write(event)
        raise ValueError("on purpose")

class Logged:
    def __init__(self):
        logging.getLogger("statemark").setLevel(logging.INFO)
        logging.getLogger("statemark").addHandler(logging.FileHandler("logged"))

class Flaky:
    '''Fails a workflow task once, after it has committed an answer.'''

    def __init__(self):
        from statemark_temporal.memos import Memo
        write = Memo.write

        def fail_once(memo, moves):
            failed = pathlib.Path("failed")
            if any(e["event"] == "answer" for e in memo.log) and not failed.exists():
                failed.touch()
                raise RuntimeError("on purpose")
            write(memo, moves)

        Memo.write = fail_once

class Brief:
    def __init__(self):
        from statemark_temporal.loop import ActivityLoop
        from temporalio import workflow
        ActivityLoop.is_long = lambda _: workflow.info().get_current_history_length() > 25
"""
TWO = workflow(
    action("Ask", "work"),
    script("Work", "true", "last"),
    action("Last", "end"),
    END,
    inputs={"text": "str"},
)


@pytest.fixture(autouse=True)
def app(project):
    project.write("app.py", APP)
    project.add("w", TWO)


def assert_heard_once(project, run, log):
    heard = [json.loads(line) for line in project.read("heard").splitlines()]
    (token,) = {each.pop("token") for each in heard}
    assert token and {each.pop("run") for each in heard} == {run}
    earlier = [each.pop("earlier") for each in heard]
    assert heard == log
    assert earlier == [log[:index][::-1] for index in range(len(log))]


@pytest.mark.parametrize("key", [None, "k"])
def test_each_event_is_told_once_though_another_worker_replays_the_run(
    project, deploy, connect, key
):
    first = deploy("--on-event", "app:write")
    run = connect().start("w", {"text": "a" * 300}, key=key).next("work")
    first.stop()
    second = deploy("--on-event", "app:later")
    log = run.next("end").log()
    second.stop()
    assert_heard_once(project, run.id, log)


def test_events_of_a_task_that_failed_are_not_told(project, deploy, connect):
    worker = deploy("--on-event", "app:write", "--handlers", "app:Flaky")
    run = connect().start("w", {"text": "a"}).next("work").next("end")
    log = run.log()
    worker.stop()
    assert (project.root / "failed").exists()
    assert_heard_once(project, run.id, log)


def test_a_listener_that_hangs_or_raises_holds_up_no_run(project, deploy, connect):
    worker = deploy("--on-event", "app:Slow")
    run = connect().start("w", {"text": "a"}).next("work").next("end")
    log = run.log()
    assert (run.status, project.read("heard")) == ("finished", "")
    project.write("go", "")
    worker.stop()
    assert_heard_once(project, run.id, log)
    assert worker.log.read_text().count("The listener failed") == len(log)


def test_the_logger_needs_no_listener(project, deploy, connect):
    deploy("--handlers", "app:Logged")
    run = connect().start("w", {"text": "a"})
    eventually(lambda: f"{run.id} w:ask visit" in project.read("logged"))


@pytest.mark.parametrize("reference", ["app:nothing", "app:json", "nowhere:f"])
def test_a_worker_does_not_start_without_its_listener(project, reference):
    project.write("app.py", "import json")
    worker = project.spawn("worker", "--on-event", reference)
    assert f"Can't load the listener `{reference}`" in worker.communicate()[1]


def test_a_run_that_continues_as_new_is_one_run(project, deploy, connect):
    steps = [script(f"S{n}", "true", f"s{n + 1}") for n in range(8)]
    project.add("w", workflow(action("Ask", "s0"), *steps, action("S8", "end"), END))
    worker = deploy("--on-event", "app:write", "--handlers", "app:Brief")
    cluster = connect()
    run = cluster.start("w", key="k")
    (before,) = cluster.find(workflow="w", key="k")
    log = run.next("s0").next("end").log()
    assert cluster.start("w", key="k").status == "finished"
    last = cluster.wait(handle_of(cluster, run.id).describe())
    assert last.start_time.timestamp() > before.updated
    after = before._replace(status="finished", step="end", updated=log[-1]["at"])
    eventually(lambda: cluster.find() == [after])
    worker.stop()
    assert_heard_once(project, run.id, log)


def test_the_listing_follows_scripts_branches_and_sleeps(project, deploy, connect):
    wait = "until test -e go; do sleep 0.05; done"
    slow = branch("Slow", "run_script", code=wait)
    nap = section("Nap", "wait", duration="1h", next="end")
    project.add("w", workflow(fork(slow, ok="nap"), nap, END, FAIL))
    worker = deploy("--on-event", "app:write")
    cluster = connect()
    run = cluster.submit("w")
    try:
        eventually(lambda: cluster.find(status="running", step="slow"))
    finally:
        project.write("go", "")
    eventually(lambda: cluster.find(status="sleeping", step="nap"))
    log = cluster.open(run).log()
    assert_replays(cluster, run)
    worker.stop()
    assert_heard_once(project, run, log)
