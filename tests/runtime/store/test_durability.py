"""What a run promises, held against real processes."""

import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest
from kit import END, Scratch, action, eventually, script, section, var, workflow
from statemark import Store
from statemark.scripts.supervisor import living_parents

# It waits for the file `go`, but not for ever, should a test fail.
HELD = """echo $$ $PPID > pids; echo began >> effects
for i in {1..1500}; do [ -e go ] && break; sleep 0.02; done
echo ended >> effects; echo n=7 > "$STATEMARK_OUTPUT"; echo kept"""
ONCE = "began\nended\n"


@pytest.fixture
def hold(project):
    """Starts a run whose script is under way: gives the command and the two pids."""
    commands = []

    def start(first="", **keys):
        held = script(
            "Hold",
            first + HELD,
            "ask",
            "end",
            save_stdout_to="out",
            outputs={"n": "int"},
            **keys,
        )
        project.add(
            "w", workflow(held, action("Ask", "end", text=f"Got {var('out')}"), END)
        )
        command = project.spawn("start", "w", "--json", preexec_fn=hear_ctrl_c)
        commands.append(command)
        eventually(lambda: project.read("effects"))
        return command, *map(int, project.read("pids").split())

    yield start
    project.write("go", "")
    for command in commands:
        kill(command)


def hear_ctrl_c():
    """Tests that were started in the background inherit a deaf ear."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def kill(command):
    command.kill()
    command.wait()
    command.stdout.close()
    command.stderr.close()


def printed(command):
    return json.loads(command.communicate(timeout=30)[0])


def status(project):
    return project.json("status", "r1")["status"]


def is_gone(pid):
    return pid not in living_parents()


def notices(run):
    return sum("was lost" in message["text"] for message in run["messages"])


def two_steps(project):
    first = action("First", "tell", outputs={"word": "str"})
    tell = section("Tell", "output", f"Heard {var('word')}.", next="second")
    project.add("w", workflow(first, tell, action("Second", "end"), END))


def test_a_script_outlives_its_command(project, hold):
    command, _, _ = hold()
    kill(command)
    assert status(project) == "running"
    for change in (["park", "r1"], ["migrate", "r1"], ["next", "r1.1", "end"]):
        assert project.json(*change, code=1)["error"]["code"] == "busy"
    project.write("go", "")
    eventually(lambda: status(project) == "interrupted")
    run = project.json("resume", "r1")
    assert (run["step"], notices(run)) == ("ask", 0) and "Got kept" in run["text"]
    assert project.read("effects") == ONCE


def test_two_resumes_take_one_result(project, hold):
    kill(hold()[0])
    resumes = [project.spawn("resume", "r1", "--json") for _ in range(2)]
    project.write("go", "")
    assert [printed(each)["ticket"] for each in resumes] == ["r1.1"] * 2
    assert project.read("effects") == ONCE


@pytest.mark.parametrize("first", ["", "exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-\n"])
def test_a_script_is_not_run_beside_a_copy_that_lost_its_supervisor(
    project, hold, first
):
    command, _, supervisor = hold(first)
    kill(command)
    os.kill(supervisor, signal.SIGKILL)
    eventually(lambda: is_gone(supervisor))
    assert status(project) == "running"
    resumes = [project.spawn("resume", "r1", "--json") for _ in range(2)]
    project.write("go", "")
    assert [notices(printed(each)) for each in resumes] == [1, 1]
    assert project.read("effects") == ONCE * 2


def test_outputs_that_a_power_cut_emptied_count_as_lost(project, hold):
    kill(hold()[0])
    project.write("go", "")
    eventually(lambda: status(project) == "interrupted")
    (outputs,) = project.root.glob(".statemark/*-jobs/*/*.outputs")
    outputs.write_bytes(b"")
    run = project.json("resume", "r1")
    assert (run["step"], notices(run)) == ("ask", 1)


def test_the_timeout_holds_without_the_command(project, hold):
    command, pid, _ = hold(timeout=1)
    kill(command)
    eventually(lambda: is_gone(pid))
    assert project.json("resume", "r1")["step"] == "end"
    assert project.read("effects") == "began\n"


def test_ctrl_c_ends_the_script_and_loses_its_result(project, hold):
    command, pid, _ = hold()
    command.send_signal(signal.SIGINT)
    assert command.wait(30) == 130
    eventually(lambda: is_gone(pid) and status(project) == "interrupted")
    project.write("go", "")
    assert notices(project.json("resume", "r1")) == 1
    assert project.read("effects") == "began\n" + ONCE


@pytest.mark.parametrize("command_lives", [True, False])
def test_abort_ends_the_script(project, hold, command_lives):
    command, pid, _ = hold()
    if not command_lives:
        kill(command)
    assert project.json("abort", "r1")["status"] == "aborted"
    assert is_gone(pid)
    if command_lives:
        assert printed(command)["status"] == "aborted"
    assert status(project) == "aborted" and project.read("effects") == "began\n"


def test_a_script_is_over_when_its_main_process_is(project):
    code = (
        "(for i in {1..1500}; do [ -e go ] && break; sleep 0.02; done; echo x > late) &"
    )
    project.add("w", workflow(script("Fork", code), END))
    assert project.json("start", "w")["status"] == "finished"
    assert not project.read("late")
    project.write("go", "")
    eventually(lambda: project.read("late"))


def test_a_parked_run_takes_no_answer_until_resumed(project):
    two_steps(project)
    run = project.json("start", "w")
    assert project.json("park", "r1")["status"] == "parked"
    assert project.answer(run, "tell", "word=a", code=1)["status"] == "parked"
    assert (
        project.answer(project.json("resume", "r1"), "tell", "word=a")["step"]
        == "second"
    )


def test_status_prints_everything_again_and_a_ticket_is_good_once(project):
    two_steps(project)
    run = project.json("start", "w")
    shown = project.cli("next", run["ticket"], "tell", "word=yes").out
    refused = project.answer(run, "tell", "word=no", code=1)
    assert (refused["error"]["code"], refused["step"]) == ("stale-ticket", "second")
    assert "Heard yes." in shown and project.cli("status", "r1").out == shown


def test_a_run_keeps_its_versions_with_callees(project):
    call = section("Call", "call", workflow="callee", goto_on_success="end")
    project.add("w", workflow(action("First", "call"), call, END))
    project.add("callee", workflow(action("Inner", "end", text="Old words."), END))
    project.json("compile")
    run = project.json("start", "w")
    assert not project.json("status", "r1")["source_changed"]
    project.add("callee", workflow(action("Inner", "end", text="New words."), END))
    project.json("compile")
    assert project.json("status", "r1")["source_changed"]
    assert "New words." in project.answer(project.json("start", "w"), "call")["text"]
    shutil.rmtree(project.root / "generated")
    (project.root / "workflows/callee.md").unlink()
    assert "Old words." in project.answer(run, "call")["text"]


def test_python_and_the_command_line_continue_each_other(project):
    two_steps(project)
    machine = project.module("w").MACHINE
    with Store(project.root / ".statemark") as store:
        run = machine().start(store=store)
        project.json("next", run.ticket, "tell", "word=a")
        machine.open(store, "r1").next("end")
        assert status(project) == "finished"
        project.json("start", "w")
        machine.open(store, "r2").next("tell", word="b")
        assert "Heard b." in project.cli("status", "r2").out


def test_many_first_starts_at_once(project):
    two_steps(project)
    project.json("compile")
    starts = [project.spawn("start", "w", "--json") for _ in range(8)]
    assert {printed(each)["run"] for each in starts} == {f"r{n}" for n in range(1, 9)}
    assert len(project.json("status")["runs"]) == 8


def from_a_newer_version(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    "spoil, code",
    [
        (from_a_newer_version, "store-too-new"),
        (lambda path: path.write_bytes(b"garbage " * 999), "store-damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:6000]), "store-damaged"),
        (lambda path: path.write_bytes(b""), "store-damaged"),
    ],
    ids=["newer", "garbage", "truncated", "empty"],
)
def test_an_unusable_store_is_named_and_left_alone(project, spoil, code):
    two_steps(project)
    project.json("start", "w")
    path = project.root / ".statemark/runs.db"
    spoil(path)
    before = path.read_bytes()
    for command in ("status", "start w", "next r1.1 tell word=a", "abort r1", "log r1"):
        error = project.json(*command.split(), code=1)["error"]
        assert error["code"] == code and str(path) in error["message"]
    assert path.read_bytes() == before


def test_the_log_of_a_damaged_store_is_kept_and_not_replayed_into_the_next(project):
    two_steps(project)
    project.json("start", "w")
    path, log = (project.root / f".statemark/runs.db{end}" for end in ("", "-wal"))
    with Store(path) as store:
        store.runs()  # an open connection keeps the log from being folded in
        project.json("start", "w")
        left_by_a_kill = log.read_bytes()
    path.write_bytes(b"")
    log.write_bytes(left_by_a_kill)
    project.json("status", code=1)
    assert log.read_bytes() == left_by_a_kill
    path.unlink()
    assert project.json("start", "w")["run"] == "r1"


def test_a_moved_project_goes_on_in_its_new_place(project, tmp_path):
    project.add(
        "w", workflow(action("First", "mark"), script("Mark", "echo x > mark"), END)
    )
    run = project.json("start", "w")
    moved = Scratch(project.root.rename(tmp_path / "elsewhere"))
    assert moved.answer(run, "mark")["status"] == "finished"
    assert moved.read("mark") == "x\n" and not project.root.exists()
