"""No step gets part of a script's output as if it were all of it."""

import sys

import pytest
from kit import END, action, gate, script, section, var, workflow

ROWS = "seq 100000"
# The supervisor copies the streams, and the script writes its outputs itself.
LIMIT = """python3 -c 'import resource as r, sys
for pid in sys.argv[1:]: r.prlimit(int(pid), r.RLIMIT_FSIZE, (9000, r.RLIM_INFINITY))' $PPID $$"""
FULL = f"echo >> ran; trap '' XFSZ; test -e room || {LIMIT}"
USE = script("Use", f'echo "{var("rows")}" | grep . | tail -1 > last')
WAYS = {
    "stdout": (ROWS, {"save_stdout_to": "rows"}),
    "stderr": (f"{ROWS} >&2", {"save_stderr_to": "rows"}),
    "outputs": (
        f'set +e; echo rows=$({ROWS} | tr -d "\\n") >> "$STATEMARK_OUTPUT"; true',
        {"outputs": {"rows": "str"}},
    ),
}
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs prlimit")


@pytest.mark.parametrize(("code", "keys"), WAYS.values(), ids=WAYS)
def test_a_full_disk_stops_the_run_until_there_is_room(project, code, keys):
    project.add(
        "w", workflow(script("List", f"{FULL}\n{code}", "use", **keys), USE, END)
    )
    run = project.json("start", "w", code=3)
    assert "is lost (the disk was full)" in run["text"] and not project.read("last")
    project.write("room", "")
    assert project.resolve(run, "retry")["status"] == "finished"
    assert project.read("last").endswith("100000\n")


@pytest.mark.parametrize(("size", "code"), [(8192, 3), (8193, 0)])
def test_outputs_that_were_cut_are_noticed_after_space_is_freed(project, size, code):
    write = f'printf rows=%0{size - 5}d 0 > "$STATEMARK_OUTPUT"'
    step = script("List", write, "use", outputs={"rows": "str"})
    project.add("w", workflow(step, USE, END))
    project.json("start", "w", code=code)
    assert bool(project.read("last")) == (code == 0)


@pytest.mark.parametrize("code", [f"{FULL}\n{ROWS}", "echo >> ran; echo 1; kill $$"])
def test_a_person_gives_what_an_irreversible_script_printed(project, code):
    check = gate("Check", "list", code="test -d .")
    act = script("List", code, "use", save_stdout_to="rows", irreversible=True)
    project.add("w", workflow(check, act, USE, END))
    run = project.json("start", "w", code=3)
    assert run["choices"][0]["command"].endswith("done rows=ROWS")
    assert project.resolve(run, "done", code=1)["error"]["code"] == "bad-value"
    assert project.resolve(run, "done", "rows=7")["status"] == "finished"
    assert (project.read("ran"), project.read("last")) == ("\n", "7\n")


def test_output_past_the_limit_steers_no_branch(project):
    code = "head -c 68000000 /dev/zero"
    route = section(
        "Route", "branch", when=[{"if": "'x' in rows", "goto": "end"}], otherwise="end"
    )
    project.add(
        "w", workflow(script("List", code, "route", save_stdout_to="rows"), route, END)
    )
    assert "(it is over 64 MB)" in project.json("start", "w", code=3)["text"]


def test_output_that_is_only_shown_says_that_it_is_cut(project):
    log = script("List", f"{FULL}\n{ROWS}", "read", save_stdout_to="rows")
    project.add("w", workflow(log, action("Read", "end", text=var("rows")), END))
    assert "bytes dropped: the disk was full" in project.json("start", "w")["text"]


def test_output_that_keeps_coming_through_a_filter_is_whole(project):
    code = "exec > >(while read -r n; do echo $n; sleep 0.01; done); seq 30; sleep 0.2"
    project.add(
        "w", workflow(script("List", code, "use", save_stdout_to="rows"), USE, END)
    )
    project.json("start", "w")
    assert project.read("last") == "30\n"
