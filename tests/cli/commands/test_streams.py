"""Output that is closed or full, and text that a terminal would obey."""

import os
import subprocess

import pytest
from kit import END, STATEMARK, action, script, workflow

needs_full_disk = pytest.mark.skipif(
    not os.path.exists("/dev/full"), reason="needs /dev/full"
)

SIMPLE = workflow(action("Work", "end", text="Mind the gap."), END)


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


@pytest.mark.parametrize(
    "command, code, said",
    [
        ("start w text=a >&-", 1, "Can't write the output"),
        ("check >&-", 1, "Can't write the output"),
        ("compile 2>&-", 0, "Compiled"),
        ("start absent 2>&-", 1, ""),
        ("start w text=a <&-", 0, "Work"),
        ("start w text=@- <&-", 1, "can't read"),
    ],
)
def test_a_closed_stream(project, command, code, said):
    project.add("w", workflow(action("Work", "end"), END, inputs={"text": "str"}))
    done = subprocess.run(
        ["sh", "-c", f'"$@" {command}', "sh", *STATEMARK],
        cwd=project.root,
        capture_output=True,
        text=True,
        check=False,
    )
    printed = done.stdout + done.stderr
    assert done.returncode == code and said in printed and "Traceback" not in printed
    assert "Refused" not in done.stdout


@pytest.mark.parametrize(
    "command",
    ["start {}", "{}", "start w {}", "next r1.1 {}", "check --{}", "start {} --json"],
)
def test_a_refusal_spells_out_terminal_escapes(project, command):
    project.add("w", workflow(action("Work", "end"), END))
    project.json("start", "w")
    printed = project.cli(*command.format("\x1b]0;title\x07\x9b2J").split())
    text = printed.out + printed.err
    assert printed.code and "title" in text and not {*"\x1b\x07\x9b"} & {*text}
