"""Timeouts, `abort` and Ctrl-C give a script time to clean up, and work in a sandbox."""

import json
import os
import shutil
import signal
import subprocess
from unittest import mock

import pytest
from kit import END, STATEMARK, eventually, script, workflow
from statemark.scripts import supervisor
from statemark.scripts.supervisor import living_parents

# The loops end by themselves, should a test fail.
WAIT = "echo $$ $PPID > pids; for i in {1..600}; do sleep 0.05; done"
CLEAN_UP = (
    "trap 'echo >> signals; sleep 1; seq 100000; echo yes > cleaned; exit' TERM\n"
)
UNSHARE = ["unshare", "--user", "--map-root-user"]
NO_PROC = [
    *UNSHARE,
    "--mount",
    "sh",
    "-c",
    'mount -t tmpfs none /proc && exec "$@"',
    "-",
]
OWN_PIDS = [*UNSHARE, "--pid", "--fork", "--mount-proc"]


def require(sandbox):
    probe = [*sandbox, "true"]
    if not shutil.which("unshare") or subprocess.run(probe, check=False).returncode:
        pytest.skip("needs user namespaces")


def inside(sandbox, project, *arguments):
    require(sandbox)
    command = [*sandbox, *STATEMARK, *arguments, "--json"]
    done = subprocess.run(command, cwd=project.root, capture_output=True, check=False)
    return json.loads(done.stdout)


def is_gone(*pids):
    return not living_parents().keys() & set(pids)


@pytest.fixture
def begin(project):
    """Starts a script: gives its command, its pid and its supervisor's."""
    commands = []

    def begin(first="", **keys):
        project.add("w", workflow(script("Wait", first + WAIT, **keys), END))
        commands.append(
            project.spawn(
                "start",
                "w",
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        )
        return commands[-1], *map(int, eventually(lambda: project.read("pids")).split())

    yield begin
    project.cli("abort", "r1")
    for command in commands:
        command.kill()
        command.communicate()


def orphan(command, parent):
    command.kill()
    command.wait()
    os.kill(parent, signal.SIGKILL)
    eventually(lambda: is_gone(parent))


@pytest.mark.parametrize("how", ["timeout", "abort", "Ctrl-C"])
def test_a_script_is_told_once_and_may_clean_up(project, begin, how):
    command, pid, _ = begin(CLEAN_UP, timeout=1 if how == "timeout" else 60)
    if how == "abort":
        project.json("abort", "r1")
    else:
        if how == "Ctrl-C":
            command.send_signal(signal.SIGINT)
        command.wait(30)
    assert is_gone(pid)
    assert (project.read("signals"), project.read("cleaned")) == ("\n", "yes\n")


def test_ctrl_c_ends_a_script_whose_store_is_gone(project, begin):
    command, pid, _ = begin()
    shutil.rmtree(project.root / ".statemark")
    command.send_signal(signal.SIGINT)
    eventually(lambda: is_gone(pid))


@pytest.mark.parametrize("error", [FileNotFoundError, PermissionError])
def test_a_tree_is_ended_where_ps_cannot_be_run(error):
    code = "set -m; sleep 30 & echo $!; wait"
    with subprocess.Popen(
        ["bash", "-c", code], stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        child = int(process.stdout.readline())
        with (
            mock.patch("sys.platform", "darwin"),
            mock.patch("subprocess.run", side_effect=error) as ps,
        ):
            supervisor.end_tree(process.pid, lambda _: process.poll())
        assert ps.called and is_gone(process.pid, child)


def test_a_timeout_holds_without_proc(project):
    code = "set -m; sleep 30 & echo $! > child; set +m\n" + WAIT
    project.add("w", workflow(script("Wait", code, timeout=1), END))
    assert inside(NO_PROC, project, "start", "w")["status"] == "finished"
    assert is_gone(int(project.read("pids").split()[0]), int(project.read("child")))


@pytest.mark.parametrize("sandbox", [NO_PROC, OWN_PIDS], ids=["no /proc", "own pids"])
def test_abort_from_a_sandbox_ends_the_script(project, begin, sandbox):
    _, pid, _ = begin()
    assert inside(sandbox, project, "abort", "r1")["status"] == "aborted"
    assert is_gone(pid)


def test_a_sandbox_says_when_it_cannot_reach_the_script(project, begin):
    command, pid, parent = begin(timeout=3)
    orphan(command, parent)
    for order in ("abort", "resume"):
        refused = inside(OWN_PIDS, project, order, "r1")
        assert "can't be ended" in refused["error"]["message"]
        assert refused["status"] == "running" and not is_gone(pid)
    assert project.json("abort", "r1")["status"] == "aborted" and is_gone(pid)


@pytest.mark.skipif(not supervisor.has_own_proc(), reason="needs Linux")
@pytest.mark.parametrize("is_supervised", [True, False])
def test_a_number_that_is_somebody_elses_is_not_signalled(
    project, begin, is_supervised
):
    command, pid, parent = begin()
    if not is_supervised:
        orphan(command, parent)
    (pid_file,) = project.root.glob(".statemark/*-jobs/*/*.pid")
    recorded = pid_file.read_text()
    with subprocess.Popen(["sleep", "30"], start_new_session=True) as bystander:
        pid_file.write_text(recorded.replace(str(pid), str(bystander.pid), 1))
        project.json("abort", "r1", code=0 if is_supervised else 1)
        assert bystander.poll() is None and is_gone(pid) == is_supervised
        bystander.kill()
    if not is_supervised:
        pid_file.write_text(recorded)


def test_a_job_with_no_watch_file_is_ended_by_its_number(project, begin):
    """The supervisor of an earlier version leaves none."""
    command, pid, parent = begin()
    orphan(command, parent)
    (watch,) = project.root.glob(".statemark/*-jobs/*/*.watch")
    watch.unlink()
    assert project.json("abort", "r1")["status"] == "aborted" and is_gone(pid)
