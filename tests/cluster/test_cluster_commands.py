"""The command line on Temporal."""

import json
import os
import random
import re
import shlex

import pytest
from kit import (
    END,
    FAIL,
    Scratch,
    action,
    branch,
    eventually,
    fork,
    gate,
    script,
    section,
    var,
    workflow,
)

from benchmarks.cluster_rig import free_port

GATED = workflow(
    action("Ask", "check", text=var("who"), outputs={"n": "int"}),
    gate("Check", "say", "n < 10"),
    script("Say", f"echo {var('n')}", "last", save_stdout_to="said"),
    action("Last", "end", text=var("said")),
    END,
    inputs={"who": "str"},
)


def session(project):
    """The documents of a session, with the run's id, its root and the times made alike."""
    project.add("w", GATED)
    seen = [
        project.json("start", "w", code=1),
        project.json("start", "nope", code=1),
        project.json("status", "r9", code=1)["error"]["code"],
    ]
    first = project.json("start", "w", "who=Ann")
    run = first["run"]
    seen += [
        first,
        project.answer(first, "check", "n=x", code=1),
        stopped := project.answer(first, "check", "n=11", code=3),
    ]
    seen += [
        project.answer(first, "check", "n=1", code=1),
        project.answer(stopped, "override", code=1),
    ]
    seen += [
        project.resolve(stopped, "correct", "n=2", "--record-only"),
        project.json("resume", run),
        project.json("status", run),
    ]
    seen += [
        project.json("get", run, "said"),
        eventually(lambda: project.json("status")["runs"]),
        project.json("abort", run),
    ]
    seen += [
        project.json("next", f"{run}.3", "end", code=1),
        project.json("abort", run),
    ]
    seen += [
        [
            each
            for each in project.json("log", run)["events"]
            if each["event"] != "refused"
        ]
    ]
    seen += [
        eventually(
            lambda: (report := project.json("report", "w"))["aborted"] and report
        )
    ]
    text = json.dumps(seen).replace(str(project.root), "ROOT").replace(run, "RUN")
    times = r'"(at|started|updated|seconds|waited_seconds)": [\d.]+'
    return json.loads(re.sub(times, r'"\1": 0', text))


def test_the_json_is_that_of_the_local_store(project, deploy, tmp_path):
    deploy()
    assert session(project) == session(Scratch(tmp_path / "local"))


def test_options_stand_in_for_settings_and_printed_commands_repeat_them(
    project, deploy, server
):
    project.add("w", workflow(action("Ask", "end"), END))
    deploy()
    queue = re.search(r"queue-\d+", project.read("statemark.toml"))[0]
    project.write("statemark.toml", "")
    run = project.json(
        "--temporal", server.address, "start", "w", "--task-queue", queue
    )
    assert (
        project.json(*shlex.split(run["choices"][0]["command"])[1:])["status"]
        == "finished"
    )
    assert project.json("status") == {"runs": []}


@pytest.mark.parametrize(
    "arguments",
    [
        "rewind r1 a",
        "migrate r1",
        "why r1 a",
        "blame r1 a --reason x",
        "drive w --agent true",
    ],
)
def test_a_command_with_no_meaning_there_says_so(project, server, arguments):
    assert (
        project.json(*arguments.split(), "--temporal", server.address, code=1)["error"][
            "code"
        ]
        == "not-on-temporal"
    )


@pytest.mark.parametrize("options", [[], ["--key", "k"]])
def test_worktrees_are_refused(project, deploy, options):
    project.add("own", workflow(END, worktree=True))
    project.add(
        "w", workflow(fork(branch("A", text="Work."), worktree=True), END, FAIL)
    )
    project.add("plain", workflow(END))
    deploy()
    for words in (["own"], ["w"], ["plain", "--worktree"]):
        refused = project.json("start", *words, *options, code=1)
        assert refused["error"]["code"] == "not-on-temporal"


def test_no_server_no_namespace_and_no_worker_are_told_apart(project, server):
    def error(*options):
        return project.json("start", "w", "--temporal", *options, code=1)["error"]

    assert "connection refused" in error(f"127.0.0.1:{free_port()}")["message"]
    assert "nowhere" in error(server.address, "--namespace", "nowhere")["message"]
    assert error(server.address, "--task-queue", "idle")["code"] == "no-worker"
    assert error(server.address, "--tls")["code"] == "unreachable"


def test_of_duplicate_answers_one_is_taken(project, deploy):
    project.add(
        "w",
        workflow(
            action("Ask", "work"),
            script("Work", "echo x >> effects", "last"),
            action("Last", "end"),
            END,
        ),
    )
    deploy()
    run = project.json("start", "w")
    racers = [project.spawn("next", run["ticket"], "work", "--json") for _ in range(4)]
    replies = [json.loads(racer.communicate()[0]) for racer in racers]
    assert sum("error" not in reply for reply in replies) == 1
    assert project.answer(run, "work", code=1)["error"]["code"] == "stale-ticket"
    assert project.read("effects") == "x\n"


def is_alive(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(")")[2].split()[0] != "Z"
    except FileNotFoundError:
        return False


def start_and_leave(project, name="w"):
    """Start a run whose script writes its pid, and kill the command once that script runs."""
    command = project.spawn("start", name)
    pid = int(eventually(lambda: project.read("pids")).split()[0])
    command.kill()
    command.communicate()
    return eventually(lambda: project.json("status")["runs"])[0], pid


def test_abort_cancels_the_script(project, deploy):
    project.add("w", workflow(script("Slow", "echo $$ >> pids; sleep 60"), END))
    deploy()
    run, pid = start_and_leave(project)
    assert run["status"] == "running"
    assert project.json("park", run["run"], code=1)["error"]["code"] == "busy"
    assert project.json("abort", run["run"])["status"] == "aborted"
    eventually(lambda: not is_alive(pid))


@pytest.mark.parametrize("irreversible", [False, True])
def test_a_lost_worker_repeats_a_script_only_if_it_may(project, deploy, irreversible):
    code = "echo $$ >> pids; until test -e go; do sleep 0.1; done"
    project.add(
        "w",
        workflow(
            gate("Check", "act", "1 == 1", allow=["constant-rule"]),
            script("Act", code, irreversible=irreversible),
            END,
        ),
    )
    worker = deploy()
    run, pid = start_and_leave(project)
    worker.kill()
    if not irreversible:
        eventually(lambda: not is_alive(pid))
    project.write("go", "")
    deploy()
    ended = project.json("resume", run["run"], code=3 if irreversible else 0)
    assert len(project.read("pids").split()) == (1 if irreversible else 2)
    assert (
        ended["stop"]["reason"] == "outcome-unknown"
        if irreversible
        else "lost" in ended["messages"][0]["text"]
    )


def test_a_run_keeps_its_version_across_a_redeploy(project, deploy):
    text = workflow(
        action("Ask", "call"),
        section("Call", "call", workflow="child", goto_on_success="end"),
        END,
    )
    project.add("w", text)
    project.add("child", workflow(action("Work", "end", text="Old words."), END))
    worker = deploy()
    run = project.json("start", "w")
    worker.stop()
    project.add("child", workflow(action("Work", "end", text="New words."), END))
    deploy()
    assert "Old words." in project.answer(run, "call")["text"]
    assert "New words." in project.answer(project.json("start", "w"), "call")["text"]


@pytest.mark.parametrize("shared", [False, True])
def test_a_large_value_needs_the_shared_folder(project, deploy, shared):
    noise = random.Random(1).randbytes(2_000_000).hex()
    project.write("noise", noise)
    steps = [
        action("Ask", "echo", outputs={"text": "str"}),
        script(
            "Echo",
            f"echo {var('text')} | wc -c > size; cat noise",
            save_stdout_to="out",
        ),
    ]
    project.add("w", workflow(*steps, END))
    deploy(temporal_settings='shared_dir = "shared"' if shared else "")
    run = project.json("start", "w")
    reply = project.answer(run, "echo", "text=@noise", code=None)
    if shared:
        assert (reply["status"], int(project.read("size"))) == (
            "finished",
            len(noise) + 1,
        )
        assert project.json("get", run["run"], "out")["value"] == noise
        assert os.listdir(project.root / "shared")
    else:
        assert (
            reply["error"]["code"] == "too-large"
            and "shared_dir" in reply["error"]["message"]
        )
        assert (
            "shared_dir"
            in project.answer(run, "echo", "text=small", code=3)["stop"]["message"]
        )


HANDLERS = """
import pathlib
from generated.w import AskToCheck

class Handlers:
    scripts = {"say": lambda values: pathlib.Path("said").write_text(str(values["n"])) and None}

    async def ask(self, step):
        if step.values["who"] == "nobody" and not pathlib.Path("mended").exists():
            raise KeyError("nobody")
        return "nowhere" if step.attempt == 1 else AskToCheck(n=len(step.values["who"]))
"""


def test_handlers_answer_their_steps_and_leave_the_rest(project, deploy):
    project.add("w", GATED)
    project.json("compile")
    project.write("app.py", HANDLERS)
    deploy("--handlers", "app:Handlers", settings="notify = 'tee notified'")
    assert project.json("start", "w", "who=Ann")["step"] == "last"
    assert project.read("said") == "3"
    stopped = project.json("start", "w", "who=Bartholomew", code=3)
    assert json.loads(project.read("notified"))["stop"] == stopped["stop"]

    left = project.json("start", "w", "who=nobody")
    assert left["step"] == "ask" and "KeyError" in project.cli("log", left["run"]).out
    project.write("mended", "")
    assert project.json("resume", left["run"])["step"] == "last"


def test_a_failed_notify_is_tried_again_and_holds_no_output(project, deploy):
    ask = action("Ask", "end", kind="ask_human")
    project.add(
        "w", workflow(script("Do", "echo hunter2; false", failed="ask"), ask, END)
    )
    project.json("compile")
    deploy(settings='notify = ["sh", "-c", "test -e up && cat >> told"]')
    run = project.json("start", "w", code=3)
    project.write("up", "")
    eventually(lambda: run["ticket"] in project.read("told"))
    assert "hunter2" in json.dumps(run) and "hunter2" not in project.read("told")
    assert project.resolve(run, "end")["status"] == "finished"
