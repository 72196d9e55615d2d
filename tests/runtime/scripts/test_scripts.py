"""Scripts as real processes: how they end, and what becomes of their output."""

import os
import signal
import subprocess
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import END, FAIL, eventually, script, section, var, workflow
from statemark.scripts.jobs import Spooled
from statemark.scripts.supervisor import Spool


def run(project, code, **keys):
    """Gives the step at which the run ended, and the script's two streams."""
    step = script(
        "Run", code, failed="fail", save_stdout_to="out", save_stderr_to="err", **keys
    )
    project.add("a", workflow(step, END, FAIL, section("Other", "finish")))
    ended = project.json("start", "a", code=None)
    streams = (project.json("get", ended["run"], name) for name in ("out", "err"))
    return ended["step"], *(each["value"] for each in streams)


def is_alive(pid):
    if os.path.isdir("/proc/self"):
        try:
            with open(f"/proc/{pid}/stat") as stat:
                return stat.read().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False
    listing = subprocess.run(
        ["ps", "-o", "state=", "-p", str(pid)], capture_output=True, check=False
    )
    return listing.stdout.strip()[:1] not in (b"", b"Z")


@pytest.mark.parametrize(
    "code, step",
    [("true", "end"), ("exit 1", "fail"), ("exit 7", "other"), ("kill -9 $$", "fail")],
)
def test_the_exit_code_picks_the_next_step(project, code, step):
    assert run(project, code, goto_on_code={"7": "other"})[0] == step


def test_a_script_runs_in_the_root_with_no_input(project):
    assert run(project, "pwd; cat") == ("end", f"{project.root}\n", "")


def test_a_timeout_is_exit_124_and_ends_the_children(project):
    code = """\
sleep 60 & echo $!
set -m
(trap '' TERM; exec sleep 60) & echo $!
wait"""
    step, out, _ = run(project, code, timeout=0.7, goto_on_code={"124": "other"})
    assert step == "other" and len(out.split()) == 2
    eventually(lambda: not any(map(is_alive, out.split())))


def test_a_background_process_neither_holds_the_run_nor_dies(project):
    code = """\
(until [ -e go ]; do sleep 0.02; done; echo late; echo yes > lived; exec sleep 60) &
echo $!"""
    step, out, _ = run(project, code)
    try:
        project.write("go", "")
        eventually(lambda: project.read("lived"))
        assert step == "end" and is_alive(int(out))
    finally:
        os.kill(int(out), signal.SIGKILL)


def test_reopening_a_stream_loses_nothing(project):
    code = "echo 1 >&2; echo 2 > /dev/stderr; echo 3 >&2; echo a; echo b > /dev/stdout"
    assert run(project, code) == ("end", "a\nb\n", "1\n2\n3\n")


def test_line_ends_become_lf_and_bad_bytes_are_replaced(project):
    out = run(project, r"printf 'a\r\nb\rc\377\000d\n\n'")[1]
    assert out == "a\nb\nc\ufffd\0d\n\n"


def test_large_output_on_both_streams_is_kept_whole(project):
    _, out, err = run(project, "seq 200000 >&2; seq 200000")
    assert out == err == "".join(f"{n}\n" for n in range(1, 200001))


def test_a_python_script_gives_typed_outputs(project):
    code = """\
import json, os
with open(os.environ["STATEMARK_OUTPUT"], "w") as file:
    json.dump({"count": 3}, file)
print("é")"""
    ended = run(project, code, language="python", outputs={"count": "int"})
    assert ended == ("end", "é\n", "")
    assert project.json("get", "r1", "count")["value"] == 3


@pytest.mark.parametrize(
    "line, step", [("count=3", "end"), ("count=many", "other"), ("", "other")]
)
def test_missing_or_ill_typed_outputs_count_as_exit_65(project, line, step):
    keys = {"outputs": {"count": "int"}, "goto_on_code": {"65": "other"}}
    assert run(project, f'echo {line} > "$STATEMARK_OUTPUT"', **keys)[0] == step


@pytest.mark.parametrize("line", ["#!/no/such-shell", "#!/usr/bin/env such-shell"])
def test_a_missing_interpreter_is_exit_127_and_is_named(project, line):
    step, _, err = run(project, f"{line}\ntrue", goto_on_code={"127": "other"})
    assert step == "other" and "such-shell" in err


def test_options_on_the_first_line_count(project):
    assert run(project, "#!/bin/sh -e\nfalse\necho on")[:2] == ("fail", "")


@pytest.mark.parametrize("code, tries", [(75, 3), (1, 1)])
def test_only_a_transient_failure_is_retried(project, code, tries):
    ended = run(project, f"echo >> tries; exit {code}", retries=2, retry_delay=0.01)
    assert (ended[0], len(project.read("tries"))) == ("fail", tries)


def test_a_long_value_shows_its_ends_and_how_to_get_it(project):
    project.write("statemark.toml", "max_shown = 400")
    code = r"printf '\033[31mfirst\033[0m\n'; seq 5000; echo last"
    step = script("Run", code, save_stdout_to="out")
    project.add("a", workflow(step, section("End", "finish", var("out"))))
    text = project.json("start", "a")["text"]
    assert text.startswith("first\n1\n") and text.rstrip().endswith("5000\nlast")
    assert "statemark get r1 out" in text and len(text) < 600
    assert "\n2500\n" in project.cli("get", "r1", "out").out


@given(st.lists(st.text("abcdef", max_size=40), max_size=8), st.integers(1, 12))
def test_the_spool_keeps_the_head_and_the_tail(writes, half):
    whole = "".join(writes)
    with tempfile.NamedTemporaryFile() as file:
        spool = Spool(file.name, half)
        for text in writes:
            spool.write(text.encode())
        spooled = Spooled(file.name, *spool.close(), half)
        kept = "".join(spooled.chunks())
        assert spooled.ends(5) == (kept[:5], kept[-5:])
        assert os.path.getsize(file.name) <= 2 * half
    if len(whole) <= 2 * half:
        assert kept == whole
    else:
        head, note, tail = kept.split("\n")
        assert (head, tail) == (whole[:half], whole[-half:])
        assert f" {len(whole) - 2 * half} bytes dropped" in note


def test_characters_and_line_ends_survive_the_rings_seam(tmp_path):
    for tail, expected in (("aéb", "aéb"), ("a\r\nb", "a\nb")):
        spool = Spool(str(tmp_path / expected), 4)
        spool.write(f"head..{tail}".encode())
        text = "".join(Spooled(spool.path, *spool.close(), 4).chunks())
        assert text.endswith(f"…]\n{expected}")


def test_output_that_cannot_be_written_is_counted(tmp_path):
    spool = Spool(str(tmp_path / "absent" / "out"))
    spool.write(b"12345")
    assert "5 bytes dropped" in "".join(Spooled(spool.path, *spool.close()).chunks())
