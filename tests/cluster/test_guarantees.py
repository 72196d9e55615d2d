"""On Temporal too, a refusal changes nothing, and nothing runs that should not."""

import asyncio
import json
from datetime import timedelta

import pytest
from kit import END, STATEMARK, action, eventually, gate, script, section, var, workflow
from mcp import Client, StdioServerParameters
from statemark.engine import commands
from statemark.project.root import project_at
from statemark_temporal import Address, Cluster, carry_over
from statemark_temporal.orders import to_order
from statemark_temporal.workflow import NAME

WAIT = "echo $$ >> begun; until test -e go; do sleep 0.05; done"
ACT = script("Act", "echo x >> effects", irreversible=True)


@pytest.fixture
def cluster(project, deploy, monkeypatch):
    deploy()
    monkeypatch.chdir(project.root)
    settings = project_at(project.root)
    address = Address(
        settings.temporal_address, task_queue=settings.temporal_task_queue
    )
    with Cluster(address) as cluster:
        yield cluster


def handle_of(cluster, run):
    return cluster.client.get_workflow_handle(cluster.address.workflow_id(run))


def has_closed(cluster, run):
    return cluster.wait(handle_of(cluster, run).describe()).close_time


def end(cluster, run, how):
    cluster.wait(getattr(handle_of(cluster, run), how)())
    eventually(lambda: has_closed(cluster, run))


@pytest.mark.parametrize("how", ["terminate", "cancel"])
def test_nothing_runs_after_temporal_has_ended_a_run(project, cluster, how):
    project.add(
        "w",
        workflow(action("Ask", "check"), gate("Check", "act", code="true"), ACT, END),
    )
    run = project.json("start", "w")
    held = cluster.open(run["run"])
    end(cluster, run["run"], how)

    assert held.resume().status == "aborted"
    for _ in range(2):
        assert project.answer(run, "check", code=1)["error"]["code"] == "stale-ticket"
    under = project.json("start", "w", "--under", run["ticket"], code=1)
    assert under["error"]["code"] == "stale-ticket"
    for command in ("status", "resume", "park", "abort"):
        shown = project.json(command, run["run"], code=None)
        assert (shown["status"], shown["ticket"]) == ("aborted", None)
    assert f"was {how}" in project.cli("status", run["run"]).out
    assert project.json("log", run["run"])["events"][-1]["event"] == "aborted"
    assert project.cli("log", run["run"]).code == 0
    assert project.read("effects") == ""


def test_a_run_that_timed_out_has_ended(project, cluster):
    project.add("w", workflow(action("Ask", "end"), END))
    start = to_order(commands.Start("w", {}))
    cluster.wait(
        cluster.client.start_workflow(
            NAME,
            {"format": carry_over.FORMAT, "run": "r1", "start": start},
            id=cluster.address.workflow_id("r1"),
            task_queue=cluster.address.task_queue,
            execution_timeout=timedelta(seconds=4),
        )
    )
    eventually(lambda: has_closed(cluster, "r1"))
    refused = project.json("next", "r1.1", "end", code=1)
    assert (refused["status"], refused["error"]["code"]) == ("aborted", "stale-ticket")
    assert "timed out" in refused["messages"][-1]["text"]


@pytest.mark.parametrize("how", ["terminate", "cancel"])
def test_ending_a_run_amid_an_irreversible_script_says_so(project, cluster, how):
    slow = script("Act", WAIT, irreversible=True)
    project.add("w", workflow(gate("Check", "act", code="true"), slow, END))
    run = cluster.submit("w")
    eventually(lambda: project.read("begun"))
    waiting = project.spawn("resume", run, "--json")
    end(cluster, run, how)
    shown = json.loads(waiting.communicate(timeout=30)[0])
    project.write("go", "")
    assert shown["status"] == "aborted"
    assert "may or may not have taken effect" in shown["messages"][-1]["text"]
    assert project.json("resume", run, code=4)["status"] == "aborted"
    assert len(project.read("begun").split()) == 1


def test_a_cancel_that_meets_the_end_of_a_script_still_ends_the_run(project, cluster):
    project.add("w", workflow(gate("Check", "act", code=WAIT), ACT, END))
    run = cluster.submit("w")
    eventually(lambda: project.read("begun"))
    cluster.wait(handle_of(cluster, run).cancel())
    project.write("go", "")  # before a heartbeat can tell the worker
    eventually(lambda: has_closed(cluster, run))
    assert project.json("status", run)["status"] == "aborted"
    assert project.read("effects") == ""


def test_a_refused_order_leaves_the_state_as_it_was(project, cluster):
    project.add("w", workflow(action("Ask", "end"), END))
    listing = action("Pick", "end", text='{{ workflows("small") }}')
    project.add("pick", workflow(listing, END, inputs={"n": "int"}))
    run = project.json("start", "w")
    project.json("start", "pick", "n=x", "--under", run["ticket"], code=1)
    project.add("newcomer", workflow(END, tags=["small"]))
    shown = project.json("start", "pick", "n=1", "--under", run["ticket"])
    assert "newcomer" in shown["text"]


HANDLERS = """
import pathlib, random, time

class Handlers:
    def send(self, step):
        with open("effects", "a") as file:
            file.write("x\\n")
        while step.values["how"] == "slowly":
            time.sleep(0.05)
        receipt = random.Random(1).randbytes(2_000_000).hex()
        return {"choice": "end", "outputs": {"receipt": receipt}}
"""


@pytest.mark.parametrize("how", ["slowly", "with too large an answer"])
def test_an_irreversible_handler_whose_answer_is_lost_is_not_asked_again(
    project, deploy, how
):
    send = action(
        "Send", "end", text=var("how"), irreversible=True, outputs={"receipt": "str"}
    )
    project.add(
        "w",
        workflow(gate("Check", "send", "how != ''"), send, END, inputs={"how": "str"}),
    )
    project.write("app.py", HANDLERS)
    worker = deploy("--handlers", "app:Handlers")
    starting = project.spawn("start", "w", f"how={how}")
    eventually(lambda: project.read("effects"))
    starting.kill()
    starting.communicate()
    run = eventually(lambda: project.json("status")["runs"])[0]
    if how == "slowly":
        for order in (
            ["next", run["ticket"], "end"],
            ["start", "w", "--under", run["ticket"]],
        ):
            assert project.json(*order, code=1)["error"]["code"] == "busy"
        worker.kill()
        deploy("--handlers", "app:Handlers")
    stopped = project.json("resume", run["run"], code=3)
    assert stopped["stop"]["reason"] == "outcome-unknown"
    assert project.read("effects") == "x\n"


def test_a_rule_that_is_asked_on_every_lap_is_recorded_once(project, cluster):
    steps = [
        script("Lap", "true", "less"),
        section("Less", "set", with_={"n": "n - 1"}, next="check"),
        gate("Check", "more", "db != 'prod'"),
        section(
            "More", "branch", when=[{"if": "n > 0", "goto": "lap"}], otherwise="use"
        ),
        script("Use", f"echo {var('db')}"),
    ]
    project.add("w", workflow(*steps, END, inputs={"n": "int", "db": "str"}))
    run = cluster.start("w", {"n": 5, "db": "test\n"})
    history = cluster.wait(handle_of(cluster, run.id).fetch_history())
    markers = [
        event.marker_recorded_event_attributes.marker_name for event in history.events
    ]
    assert (run.status, markers.count("core_patch")) == ("finished", 1)


@pytest.mark.parametrize("place", [0, 4], ids=["after the options", "before them"])
def test_mcp_uses_the_server_that_its_options_name(project, cluster, place):
    project.add("w", workflow(action("Ask", "end"), END))
    project.write("statemark.toml", "")
    options = [
        "--temporal",
        cluster.address.server,
        "--task-queue",
        cluster.address.task_queue,
    ]
    arguments = [*options[place:], "mcp", *options[:place]]
    server = StdioServerParameters(
        command=STATEMARK[0], args=[*STATEMARK[1:], *arguments], cwd=project.root
    )

    async def talk():
        async with Client(server) as client:
            run = (await client.call_tool("start", {"name": "w"})).structured_content
            await client.call_tool("next", {"ticket": run["ticket"], "target": "end"})
            return run["run"]

    assert cluster.open(asyncio.run(talk())).status == "finished"
    assert not (project.root / ".statemark/runs.db").exists()


def test_a_worker_refuses_a_function_for_a_script_that_does_not_exist(project, deploy):
    project.add("w", workflow(gate("Check", "act", code="true"), ACT, END))
    project.write("app.py", "class Handlers:\n    scripts = {'akt': print}\n")
    with pytest.raises(RuntimeError, match="`akt`. Did you mean `act`"):
        deploy("--handlers", "app:Handlers")


def test_the_shared_folder_is_no_change_to_a_checked_project(project, deploy):
    checking = gate(
        "Check",
        "act",
        code=f"test -d {var('folder')}; mkdir -p shared; touch shared/new",
    )
    act = script("Act", f"ls {var('folder')}", irreversible=True)
    project.add("w", workflow(checking, act, END, inputs={"folder": "path"}))
    worker = deploy(temporal_settings='shared_dir = "shared"')
    worker.log.unlink()  # it grows, and lies in the project
    assert project.json("start", "w", "folder=.")["status"] == "finished"


FIRST_RELEASE = """
from statemark_temporal.patches import ReplayedContext

ReplayedContext.is_patched = lambda self, rule, in_branch: False
Handlers = object
"""


def test_an_open_run_gets_a_new_rule_from_its_next_step_on(project, deploy):
    steps = [
        action("Ask", "check", outputs={"db": "str"}),
        gate("Check", "use", "db != 'prod'"),
        script("Use", f"echo {var('db')} >> effects", "ask"),
    ]
    project.add("w", workflow(*steps, END))
    project.write("old.py", FIRST_RELEASE)
    worker = deploy("--handlers", "old:Handlers")
    run = project.answer(project.json("start", "w"), "check", "db=prod\n")
    worker.stop()
    worker = deploy()
    stopped = project.answer(run, "check", "db=prod\n", code=3)
    worker.stop()
    deploy()  # it replays both the no and the yes
    assert project.resolve(stopped, "correct", "db=test\n")["step"] == "ask"
    assert project.read("effects") == "prod\ntest\n"


def test_a_run_that_was_terminated_before_it_began_says_so(project, server):
    with Cluster(Address(server.address, task_queue="unserved")) as cluster:
        run = cluster.submit("w")
        end(cluster, run, "terminate")
    options = ["--temporal", server.address, "--task-queue", "unserved"]
    assert project.json("abort", run, *options, code=1)["error"]["code"] == "ended"
