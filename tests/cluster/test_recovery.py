"""200 runs outlive the death of a worker and of the server."""

import fcntl
import os
import sys
from collections import Counter
from contextlib import ExitStack

import pytest
from statemark import Refused
from statemark_temporal import Address, Cluster

from benchmarks.cluster import HANDLERS, deploy_incidents
from benchmarks.cluster_rig import Server, WorkerProcess, until

RUNS = 200
PATIENCE = 180

# The `python3` that the workflow's script finds. It notes each call before the desk can
# turn it down as a repeat, and while the file `hold` exists it keeps its result back.
WITNESS = """
import fcntl, os, runpy, sys, time

def note(name):
    with open(name, "a") as file:
        file.write(f"{incident} {os.environ['WORKER']}\\n")

_, desk, command, incident, _ = sys.argv
assert command == "apply"
lock = open(f"locks/{incident}", "a")
fcntl.flock(lock, fcntl.LOCK_SH)
note("begun")
del sys.argv[0]
try:
    runpy.run_path(desk, run_name="__main__")
finally:
    note("completed")
if os.path.exists("hold"):
    note("held")
    deadline = time.monotonic() + 900  # a busy server takes minutes to start 80 runs
    while os.path.exists("hold") and time.monotonic() < deadline:
        time.sleep(0.1)
"""


def notes(root, name):
    """The incident and the worker of each call that the witness noted under this name."""
    file = root / name
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [line.split() for line in lines]


def calls(root, name):
    return Counter(incident for incident, _ in notes(root, name))


def at_rest(cluster, run_id):
    """The run, once it has ended or stopped for a person."""

    def look():
        try:
            run = cluster.open(run_id)
        except Refused as refusal:
            if refusal.code != "unreachable":
                raise
            return None
        return run if run.stop or run.status not in ("running", "waiting") else None

    return until(look, PATIENCE)


def was_applied(root, incident):
    """A person lets a script that is still going end, and then reads the desk's record."""
    with (root / "locks" / incident).open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return (root / ".statemark/incidents" / f"{incident}.json").exists()


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def test_no_run_is_lost_and_no_repair_is_made_twice(tmp_path, monkeypatch, stack):
    root, server = tmp_path, Server(tmp_path)
    stack.callback(server.kill)
    incidents = deploy_incidents(root, server, RUNS)
    for folder in ("bin", "locks"):
        (root / folder).mkdir()
    (root / "bin/python3").write_text(f"#!{sys.executable}{WITNESS}")
    (root / "bin/python3").chmod(0o755)
    monkeypatch.setenv("PATH", str(root / "bin"), prepend=os.pathsep)
    monkeypatch.chdir(root)
    workers = {}
    for name in ("first", "second"):
        monkeypatch.setenv("WORKER", name)
        workers[name] = WorkerProcess(root, *HANDLERS, "--lost-after", "10")
        stack.callback(workers[name].kill)
    stack.callback((root / "hold").unlink, missing_ok=True)
    cluster = stack.enter_context(Cluster(Address(server.address)))

    def submit(some):
        return {each: cluster.submit("incident", {"incident": each}) for each in some}

    # In waves, so that the crash finds runs at early steps as well as at `apply`.
    runs = submit(incidents[:120])
    until(lambda: len(notes(root, "completed")) >= 60, PATIENCE)
    (root / "hold").touch()
    runs |= submit(incidents[120:190])
    caught, doomed = until(lambda: notes(root, "held"), PATIENCE)[0]
    runs |= submit(incidents[190:])

    workers[doomed].kill()
    server.kill()
    assert len(notes(root, "begun")) < RUNS, "some runs must be short of `apply`"
    (root / "hold").unlink()
    server.start()

    answers = {incident: [] for incident in incidents}
    for incident, run_id in runs.items():
        run = at_rest(cluster, run_id)
        while run.stop and len(answers[incident]) < 3:
            assert (run.stop["reason"], run.step) == ("outcome-unknown", "apply")
            answers[incident].append("done" if was_applied(root, incident) else "retry")
            run.resolve(answers[incident][-1], by="tester")
        assert (run.status, run.step) == ("finished", "closed"), run.log()
        assert run.values["incident"] == incident and was_applied(root, incident)

    assert answers[caught] == ["done"]
    assert calls(root, "completed") == Counter(incidents)
    # A call that was cut off before it changed anything is begun again only by a person.
    begun = calls(root, "begun")
    assert [i for i in incidents if begun[i] > 1 + answers[i].count("retry")] == []
    print("A person answered:", Counter(a for each in answers.values() for a in each))
