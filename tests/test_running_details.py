"""Odd ids, full disks, damaged stores and what killed commands leave behind."""

import os
import shlex
import sqlite3
from contextlib import closing

import pytest
import statemark as sm
from kit import END, action, eventually, gate, script, section, var, workflow
from statemark.scripts import jobs

needs_full_disk = pytest.mark.skipif(
    not os.path.exists("/dev/full"), reason="needs /dev/full"
)
SIMPLE = workflow(action("Work", "end", text="Mind the gap."), END)


def paste(project, command, **options):
    return project.cli(*shlex.split(command)[1:], **options)


def damage(project, sql):
    with closing(sqlite3.connect(project.root / ".statemark/runs.db")) as store, store:
        assert store.execute(sql).rowcount


@pytest.mark.parametrize("kind", ["request_action", "ask_human"])
@pytest.mark.parametrize("target", ["--json", "--help", "-other"])
def test_an_id_that_looks_like_an_option_can_be_pasted(project, kind, target):
    project.add(
        "w",
        workflow(action("Work", target, kind=kind), section("Z", "finish", id=target)),
    )
    (choice,) = project.json("start", "w", code=None)["choices"]
    paste(project, choice["command"], person=True)
    assert project.json("status", "r1")["status"] == "finished"


def test_the_get_command_of_such_a_value_can_be_pasted(project):
    inputs = {"-h": {"type": "str", "default": "x" * 9000}}
    project.add(
        "w", workflow(action("Work", "end", text=var("-h")), END, inputs=inputs)
    )
    command = project.json("start", "w")["text"].split("all of it: ")[1].split(" …")[0]
    assert paste(project, command).out == "x" * 9000 + "\n"


def test_an_answer_to_an_aborted_run_is_told_so(project):
    project.add("w", SIMPLE)
    run = project.json("start", "w")
    project.json("abort", "r1")
    assert "aborted" in project.answer(run, "end", code=1)["error"]["message"]


@needs_full_disk
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_that_cannot_be_written_is_reported(project, unbuffered):
    project.add("w", SIMPLE)
    project.json("start", "w")
    env = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with open("/dev/full", "w") as full:
        process = project.spawn("next", "r1.1", "end", "--json", stdout=full, env=env)
    assert process.communicate()[1].startswith("Can't write the output: No space")
    assert process.returncode == 1
    assert project.json("status", "r1")["status"] == "finished"


@needs_full_disk
def test_a_full_standard_error_stops_nothing(project):
    project.add("w", workflow(script("Do", "true"), END))
    with open("/dev/full", "w") as full:
        process = project.spawn("start", "w", stderr=full)
    assert "The end." in process.communicate()[0]
    assert process.returncode == 0


@pytest.mark.parametrize("junk", ["'zz'", "x'ffff'"])
def test_a_damaged_value_is_never_shown(project, junk):
    project.add(
        "w", workflow(action("Work", "end", text=var("v")), END, inputs={"v": "str"})
    )
    project.json("start", "w", "v=" + "qq" * 50)
    damage(project, f"UPDATE blobs SET text = replace(text, 'qq', {junk})")
    for command in (["get", "r1", "v"], ["status", "r1"]):
        assert project.json(*command, code=1)["error"]["code"] == "store-damaged"


def test_damaged_bytecode_is_made_again(project):
    project.add("w", SIMPLE)
    project.spawn("start", "w").communicate()
    project.spawn("status", "r1").communicate()
    damage(
        project, "UPDATE bytecode SET code = CAST(replace(code, 'gap', 'cat') AS BLOB)"
    )
    assert "Mind the gap." in project.spawn("status", "r1").communicate()[0]


def test_a_raising_irreversible_stand_in_stops_for_a_person_at_once(project):
    def pay(values):
        raise ConnectionError

    steps = (
        action("Work", "check"),
        gate("Check", "pay", "1 < 2"),
        script("Pay", "true", irreversible=True),
    )
    project.add("w", workflow(*steps, END))
    machine = project.module("w").MACHINE(scripts={"pay": pay})
    with sm.Store(project.root / ".statemark") as store:
        for run in (machine.start(), machine.start(store=store)):
            with pytest.raises(ConnectionError):
                run.next("check")
            assert run.stop["reason"] == "outcome-unknown"
    assert project.json("status", "r1")["status"] == "needs_person"


def test_only_abandoned_job_folders_are_swept(project):
    waiting = "echo ran >> log; until test -e go; do sleep 0.05; done"
    project.add("slow", workflow(script("Do", waiting), END))
    project.add("quick", workflow(script("Do", "true"), END))
    process = project.spawn("start", "slow")
    eventually(lambda: project.read("log"))
    process.kill()
    project.write("go", "")
    process.communicate()
    eventually(lambda: project.json("status", "r1")["status"] == "interrupted")
    folder = project.root / ".statemark/runs.db-jobs"
    (awaited,) = folder.iterdir()
    held, young, abandoned = (jobs.Session(folder) for _ in range(3))
    young.close(keep_files=True)
    abandoned.close(keep_files=True)
    for each in (awaited, held.folder, abandoned.folder):
        os.utime(each, (0, 0))

    project.json("start", "quick")
    assert set(folder.iterdir()) == {awaited, held.folder, young.folder}
    held.close(keep_files=False)
    assert project.json("resume", "r1")["status"] == "finished"
    assert project.read("log") == "ran\n"
