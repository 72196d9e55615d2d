"""Runs stay within Temporal's limits on silence, messages, time and memos."""

import json
import random
import signal
import time

import pytest
from kit import END, action, eventually, gate, script, section, var, workflow

from tests.cluster.histories import assert_replays, handle_of

WAIT = "touch begun; until test -e go; do sleep 0.05; done; echo done >> effects"


@pytest.fixture
def paying(project):
    pay = script("Pay", WAIT, irreversible=True, timeout=120)
    project.add("w", workflow(gate("Check", "pay", code="true"), pay, END))
    yield
    project.write("go", "")


def begin_to_pay(project, cluster):
    run = cluster.submit("w")
    eventually((project.root / "begun").exists)
    return run


def stall(worker, seconds):
    worker.process.send_signal(signal.SIGSTOP)
    time.sleep(seconds)
    worker.process.send_signal(signal.SIGCONT)


def noise(size, seed=1):
    """Text that compresses to about that many bytes."""
    return random.Random(seed).randbytes(size).hex()


def test_a_short_stall_does_not_lose_a_worker(project, paying, deploy, connect):
    worker, cluster = deploy("--lost-after", "10"), connect()
    run = begin_to_pay(project, cluster)
    time.sleep(8)  # by default the SDK would have sent no heartbeat since the first
    stall(worker, 5)
    project.write("go", "")
    assert cluster.open(run).resume().status == "finished"


def test_a_worker_that_counts_as_lost_lets_an_irreversible_script_end(
    project, paying, deploy, connect
):
    worker, cluster = deploy(), connect()
    run = begin_to_pay(project, cluster)
    stall(worker, 5)
    assert eventually(lambda: cluster.open(run).stop)["reason"] == "outcome-unknown"
    time.sleep(4)  # its next heartbeat is refused
    project.write("go", "")
    eventually(lambda: project.read("effects"), 5)


def test_a_worker_that_is_stopped_lets_a_script_end(project, paying, deploy, connect):
    worker, cluster = deploy(), connect()
    run = begin_to_pay(project, cluster)
    worker.process.terminate()
    deploy()
    time.sleep(33)
    project.write("go", "")
    assert cluster.open(run).resume().status == "finished"
    assert worker.process.wait(20) == 0


def test_a_second_signal_ends_the_worker_and_no_irreversible_script(
    project, paying, deploy, connect
):
    worker = deploy()
    begin_to_pay(project, connect())
    worker.process.terminate()
    eventually(lambda: "Stopping" in worker.log.read_text())
    worker.process.terminate()
    assert worker.process.wait(10) == -signal.SIGTERM
    project.write("go", "")
    eventually(lambda: project.read("effects"))


def add_loop(project, *steps, inputs, **keys):
    """`w` calls these steps for each of `count` items, and then waits."""
    project.add("item", workflow(*steps, END, inputs=inputs | {"n": "int"}))
    each = section(
        "Each",
        "call",
        workflow="item",
        for_each={"n": "items"},
        with_={name: name for name in inputs},
        goto_on_success="last",
        **keys,
    )
    items = {"items": {"type": "list", "items": "int"}}
    project.add("w", workflow(each, action("Last", "end"), END, inputs=inputs | items))


# Together the second's are more than a whole history may hold.
@pytest.mark.parametrize(("count", "size"), [(8, 600_000), (64, 800_000)])
def test_a_forks_payloads_pass_4_mb(project, deploy, connect, count, size):
    code = f"printf %s {var('text')} | wc -c >> sizes"
    add_loop(project, script("Count", code), inputs={"text": "str"}, parallel=count)
    deploy("--lost-after", "15")
    cluster = connect()
    run = cluster.start("w", {"text": noise(size), "items": list(range(count))})
    assert (run.status, run.step) == ("waiting", "last")
    assert project.read("sizes").split() == [str(2 * size)] * count
    assert_replays(cluster, run.id)


@pytest.mark.parametrize("keys", [{}, {"parallel": 8}], ids=["in turn", "forked"])
def test_10000_automatic_items(project, deploy, connect, keys):
    double = section("Double", "set", with_={"m": "2 * n"}, next="end")
    add_loop(project, double, inputs={}, **keys)
    worker, cluster = deploy(), connect()
    run = cluster.submit("w", {"items": list(range(10_000))})
    handle = handle_of(cluster, run)

    def is_waiting():
        assert "deadlock" not in worker.log.read_text().lower()
        time.sleep(0.5)
        memo = cluster.wait(cluster.wait(handle.describe()).memo())
        return memo["standing"]["status"] != "running"

    eventually(is_waiting, 180)
    shown = project.json("status", run)
    assert (shown["status"], shown["step"]) == ("waiting", "last")
    assert project.answer(shown, "end")["status"] == "finished"
    assert_replays(cluster, run)


@pytest.mark.parametrize("key", [None, "k"])
def test_long_inputs_fit_the_memo(project, deploy, connect, key):
    inputs = {f"text_{n}": noise(4000, n) for n in range(20)} | {"short": "ü"}
    types = dict.fromkeys(inputs, "str")
    project.add("w", workflow(action("Work", "end"), END, inputs=types))
    deploy()
    cluster = connect()
    assert cluster.start("w", inputs, key=key).values == inputs
    (found,) = eventually(lambda: cluster.find(status="waiting"))
    assert found.inputs.keys() == inputs.keys() and found.inputs["short"] == "ü"
    assert found.inputs["text_19"].endswith("… (8,000 characters)")


def test_a_start_that_no_worker_takes_leaves_no_run(project, deploy, connect):
    project.add("w", workflow(script("Act", "echo x >> effects"), END))
    worker = deploy()
    time.sleep(1)  # the server has then seen it poll, and lists it for minutes
    worker.kill()
    assert project.json("start", "w", code=1)["error"]["code"] == "no-worker"
    deploy()
    run = project.json("start", "w")
    eventually(lambda: [each.id for each in connect().find()] == [run["run"]])
    assert project.read("effects") == "x\n"


def test_a_start_that_loses_its_worker_names_the_run(project, paying, deploy, connect):
    worker = deploy()
    command = project.spawn("start", "w", "--json")
    eventually((project.root / "begun").exists)
    worker.kill()
    error = json.loads(command.communicate(timeout=90)[0])["error"]
    (found,) = connect().find()
    assert f"Run {found.id} was started" in error["message"]
