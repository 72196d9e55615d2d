"""Keys, listing, parking with a reason and retention on Temporal."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest
from histories import assert_replays, handle_of
from kit import END, action, eventually, script, var, workflow
from statemark import Refused
from statemark.engine import commands
from statemark.runner.host import Host
from statemark_temporal import Address, Cluster, search
from statemark_temporal.connection import connect as connect_to
from statemark_temporal.orders import to_order
from temporalio.client import Client

ASKS = workflow(
    script("Work", "echo x >> effects", "ask"),
    action("Ask", "end", text=var("n")),
    END,
    inputs={"n": "int"},
)


def ids(found):
    return [each.id for each in found]


def refusal_of(call, *arguments, **options):
    with pytest.raises(Refused) as caught:
        call(*arguments, **options)
    return caught.value


def test_racing_starts_with_one_key_make_one_run(project, deploy, connect):
    project.add("w", ASKS)
    project.add("other", ASKS)
    deploy()
    cluster = connect()
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda _: cluster.start("w", {"n": 1}, key="k"), range(8)))
    (run,) = {each.id for each in runs}
    assert project.read("effects") == "x\n"
    # The inputs are compared once they are typed, and the workflow by its name.
    again = project.json("start", "workflows/w.md", "n=1", "--key", "k")
    assert (again["run"], again["step"], again["is_new"]) == (run, "ask", False)
    assert sum(each.is_new for each in runs) == 1
    assert cluster.open(run).log()[0]["values"] == {"n": 1}
    project.answer(again, "end")
    assert cluster.start("w", {"n": 1}, key="k").status == "finished"
    error = project.json("start", "w", "n=2", "--key", "k", code=1)["error"]
    assert error["code"] == "key-taken" and run in error["message"]
    assert project.read("effects") == "x\n"
    assert cluster.submit("other", {"n": 1}, key="k") != run
    assert_replays(cluster, run)


def test_a_refused_start_leaves_its_key_free_and_a_terminated_run_does_not(
    project, deploy, connect
):
    project.add("w", ASKS)
    deploy()
    cluster = connect()
    assert refusal_of(cluster.start, "w", {"n": "x"}, key="k").code == "bad-value"
    assert refusal_of(cluster.start, "nope", key="k").code == "unknown-workflow"
    assert refusal_of(cluster.start, "w", {"n": 1}, key="").code == "bad-value"
    run = cluster.start("w", {"n": 1}, key="k").id
    cluster.wait(handle_of(cluster, run).terminate())
    again = cluster.start("w", {"n": 1}, key="k")
    assert (again.id, again.status) == (run, "aborted")
    assert [each.status for each in cluster.find(workflow="w", key="k")] == ["aborted"]


def test_runs_are_found_by_each_filter_with_no_worker(
    project, deploy, connect, monkeypatch
):
    project.add("w", ASKS)
    project.add("other", workflow(action("Read", "end"), END, inputs={"text": "str"}))
    worker = deploy()
    cluster = connect()
    monkeypatch.setattr(search, "_PAGE", 2)
    waiting = cluster.start("w", {"n": 1}).id
    ends_last = cluster.start("w", {"n": 2})
    finished = cluster.start("w", {"n": 3}, key="k").next("end").id
    refusal_of(cluster.start, "w", {"n": "x"})
    parked = cluster.start("other", {"text": "a" * 8000}).park(reason="later").id
    long = cluster.start("other", {"text": "a" * 9000}, key="k").abort().id
    between = datetime.now().astimezone()
    aborted = ends_last.abort().id
    assert project.json("status", parked)["park_reason"] == "later"
    worker.stop()

    everything = [long, parked, finished, aborted, waiting]
    statuses = ["aborted", "parked", "finished", "aborted", "waiting"]
    eventually(lambda: [each.status for each in cluster.find()] == statuses)
    for limit in range(7):
        assert ids(cluster.find(limit=limit)) == everything[:limit]
    assert ids(cluster.find(limit=None, since=timedelta(days=10**6))) == everything
    assert ids(cluster.find(status="waiting")) == [waiting]
    assert ids(cluster.find(status="aborted")) == [long, aborted]
    assert ids(cluster.find(workflow="other")) == [long, parked]
    assert ids(cluster.find(step="end")) == [finished]
    assert ids(cluster.find(key="k")) == [long, finished]
    assert ids(cluster.find(key="k", workflow="w")) == [finished]
    assert cluster.find(key="k", workflow="w", status="waiting") == []
    assert cluster.find(key="none", workflow="w") == []
    assert ids(cluster.find(since=between)) == [aborted]
    assert refusal_of(cluster.find, status="wating").code == "usage"
    cut, whole = (each.inputs["text"] for each in cluster.find(workflow="other"))
    assert cut.endswith("… (9,000 characters)") and whole == "a" * 8000
    listed = project.json("runs", "--status", "finished", "--since", "1h")
    (row,) = listed["runs"]
    assert (row["run"], row["key"], row["inputs"]) == (finished, "k", {"n": 3})
    assert row["started"] < row["updated"] < between.timestamp()


def test_runs_that_began_with_no_memo_are_found(project, deploy, connect):
    project.add("w", ASKS)
    deploy()
    cluster = connect()
    for number, n in enumerate((1, 2, 3, 4, "x"), 1):
        order = to_order(commands.Start("w", {"n": n}))
        cluster.wait(
            cluster.client.start_workflow(
                "statemark",
                {"format": 1, "run": f"r{number}", "start": order},
                id=cluster.address.workflow_id(f"r{number}"),
                task_queue=cluster.address.task_queue,
            )
        )
    runs = [cluster.open(f"r{number}").resume() for number in range(1, 5)]
    runs[1].next("end")
    runs[2].abort()
    cluster.wait(handle_of(cluster, "r4").terminate())
    expected = [
        ("r4", "w", "aborted", "ask", {"n": 4}),
        ("r3", "w", "aborted", "ask", {"n": 3}),
        ("r2", "w", "finished", "end", {"n": 2}),
        ("r1", "w", "waiting", "ask", {"n": 1}),
    ]
    eventually(lambda: [(*e[:4], e.inputs) for e in cluster.find()] == expected)
    (shown,) = eventually(lambda: project.json("status")["runs"])
    assert (shown["run"], shown["key"], shown["inputs"]) == ("r1", None, {"n": 1})


def test_clean_and_report_name_the_retention(project, deploy):
    deploy()
    error = project.json("clean", "--older-than", "1d", code=1)["error"]
    assert error["code"] == "not-on-temporal"
    assert "retention of 1 day" in error["message"]
    assert "retention of 1 day" in project.cli("report").err


def test_an_api_key_is_sent_over_tls(monkeypatch):
    given = {}

    async def refuse(server, **options):
        given.update(options)
        raise RuntimeError("x" * 195 + options["api_key"])

    monkeypatch.setenv("TEMPORAL_API_KEY", "s3cret-key\n")
    monkeypatch.setattr(Client, "connect", refuse)
    refusal = refusal_of(asyncio.run, connect_to(Address()))
    assert (given["api_key"], given["tls"]) == ("s3cret-key", True)
    assert "s3c" not in refusal.message + repr(Address())
    monkeypatch.setenv("TEMPORAL_API_KEY", "s3cret\nkey")
    assert refusal_of(asyncio.run, connect_to(Address())).code == "bad-settings"


def test_an_api_key_never_goes_to_a_server_with_no_tls(server, monkeypatch):
    monkeypatch.setenv("TEMPORAL_API_KEY", "s3cret-key")
    refusal = refusal_of(Cluster, Address(server.address), Host(None, None))
    assert refusal.code == "unreachable" and "TEMPORAL_API_KEY" in refusal.message
    assert "does not speak TLS" in refusal.message
    assert "s3cret" not in refusal.message
