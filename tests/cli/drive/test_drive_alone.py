"""`drive` when it is left alone: other commands, being killed, and long values."""

import os
import shlex
import signal

import pytest
from drive_kit import AGENT, END_IT, calls, install, only_stand_ins, play  # noqa: F401
from kit import (
    END,
    FAIL,
    STATEMARK,
    action,
    branch,
    eventually,
    fork,
    script,
    section,
    undo,
    var,
    workflow,
)
from statemark.scripts.supervisor import living_parents

LONG = "".join(f"line {n}\n" for n in range(5000))


@pytest.fixture(autouse=True)
def sample(project):
    project.add("w", workflow(action("Work", "end"), END))


def at_work(project, *more, agents=1):
    process = project.spawn("drive", "w", *AGENT, *more)
    eventually(lambda: len(calls(project)) == agents)
    return process


def is_alive(call):
    return bool(living_parents().keys() & call["pids"])


@pytest.mark.parametrize(
    ("command", "code"), [("abort r1", 4), ("next r1.1 end", 0), ("park r1", 1)]
)
def test_a_run_that_moves_on_ends_its_agent(project, command, code):
    play(project, "hang")
    with at_work(project, "--attempts=1") as driving:
        assert project.json("drive", "r1", *AGENT, code=1)["error"]["code"] == "busy"
        project.json(*command.split())
        assert driving.wait(20) == code
    (call,) = calls(project)
    assert not is_alive(call)


def test_an_undo_begins_once_the_agent_has_ended(project, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)  # for the scripts
    hold = script("Hold", "true", "work", "end", text=undo("echo undo >> order"))
    project.add("w", workflow(hold, action("Work", "end"), END))
    slow = (
        "trap 'sleep 0.5; echo agent >> order; exit' TERM; touch began; sleep 60 & wait"
    )
    with project.spawn("drive", "w", "--agent", shlex.join(["sh", "-c", slow])):
        eventually((project.root / "began").exists)
        project.json("abort", "r1")
    assert project.read("order") == "agent\nundo\n"


def test_in_a_fork_only_the_answered_branch_loses_its_agent(project):
    branches = branch("A", text="Work."), branch("B", text="Work.", tools=["read"])
    project.add("w", workflow(fork(*branches), END, FAIL))
    play(project, "hang", "hang")
    with at_work(project, "--jobs=2", "--attempts=1", agents=2) as driving:
        a, b = sorted(calls(project), key=lambda call: call["env"][0])
        project.json("next", "r1.1", "done")
        eventually(lambda: not is_alive(a))
        assert is_alive(b)
        project.json("abort", "r1")
        assert driving.wait(20) == 4
    assert not is_alive(b) and len(calls(project)) == 2


def kill(driving):
    with driving:
        driving.kill()


@pytest.mark.parametrize("command", ["abort r1", "park r1", "next r1.1 end"])
def test_the_agent_of_a_killed_drive_is_waited_for_or_ended(project, command):
    play(project, "hang")
    kill(at_work(project))
    (call,) = calls(project)
    error = project.json("drive", "r1", *AGENT, code=1)["error"]
    assert error["code"] == "busy" and str(call["pids"][0]) in error["message"]
    project.json(*command.split())
    eventually(lambda: not is_alive(call))


def test_it_keeps_its_timeout(project):
    play(project, "hang", END_IT)
    kill(at_work(project, "--timeout=3"))
    eventually(lambda: not is_alive(calls(project)[0]))
    eventually(lambda: project.cli("drive", "r1", *AGENT).code == 0)


def test_what_it_leaves_in_the_background_is_ended(project):
    play(project, "hang", END_IT)
    kill(at_work(project))
    agent, child = calls(project)[0]["pids"]
    os.kill(agent, signal.SIGKILL)
    eventually(lambda: project.cli("drive", "r1", *AGENT).code == 0)
    assert child not in living_parents()


def leaves_a_child(project, ending, *more):
    """The children that are alive afterwards. Each attempt notes those alive before it."""
    code = (
        "for p in $(/bin/cat children); do /bin/grep -qs 'State:.[RS]' /proc/$p/status"
        f" && echo $p >> met; done; /bin/sleep 60 & echo $! >> children; {ending}"
    )
    project.cli("drive", "w", "--agent", shlex.join(["/bin/sh", "-c", code]), *more)
    children = set(map(int, project.read("children").split()))
    alive = children & living_parents().keys()
    for pid in alive:
        os.kill(pid, signal.SIGKILL)
    return alive


@pytest.mark.parametrize(
    "ending", ["exit 1", "echo Done", """echo '{"choice": "?"}'"""]
)
def test_a_failed_attempt_leaves_nothing_running(project, ending):
    assert not leaves_a_child(project, ending, "--attempts=2")
    assert not project.read("met")


def test_a_server_outlives_an_answer_that_is_taken(project):
    assert leaves_a_child(project, """echo '{"choice": "end"}'""")


def test_an_agent_that_answers_with_next_keeps_its_script(project):
    code = "#!/bin/sh\necho x >> begun; /bin/sleep 1"
    project.add("w", workflow(action("Work", "slow"), script("Slow", code), END))
    answer = shlex.join([*STATEMARK, "next", "r1.1", "slow"])
    agent = shlex.join(["/bin/sh", "-c", answer])
    assert project.json("drive", "w", "--agent", agent)["status"] == "finished"
    assert project.read("begun") == "x\n"


def shown(project, *steps, kind="str", value=LONG):
    project.add("w", workflow(*steps, END, inputs={"diff": kind}))
    project.write("diff", value)
    play(project, END_IT)
    project.json("drive", "w", "diff=@diff", *AGENT)
    return calls(project)[0]


@pytest.mark.parametrize("hole", [var("diff"), '{{ value("diff + diff") }}'])
def test_a_long_value_comes_with_a_file(project, hole):
    call = shown(project, action("Work", "end", text=hole, tools=["read"]))
    assert "line 2500" not in call["prompt"] and LONG.strip() in call["files"][0]
    assert not list(project.root.glob(".statemark/runs/*/step-*"))


def test_so_does_one_in_a_message(project):
    say = section("Say", "output", var("diff"), next="work")
    call = shown(project, say, action("Work", "end"))
    assert LONG.strip() in call["files"][0] and "statemark get" not in call["prompt"]


def test_an_agent_that_cant_read_gets_it_whole(project):
    call = shown(project, action("Work", "end", text=f"<{var('diff')}>", tools=[]))
    assert f"<{LONG.strip()}" in call["prompt"] and "left out" not in call["prompt"]
    assert call["prompt"].count("line 4999") == 1


def test_the_saved_output_of_a_failure(project):
    code = "#!/bin/sh\n/bin/cat diff; exit 1"
    test = script("Test", code, failed="work", save_stdout_to="out")
    call = shown(project, test, action("Work", "end"))
    assert "line 2500" not in call["prompt"] and LONG.strip() in call["files"][0]


OTHER = LONG.replace("line 2500", "LINE 2500")
BOTH = f"Old: {var('old')}\n\nNew: {var('new')}"


def compared(project, *steps):
    project.add("w", workflow(*steps, END, inputs={"old": "str", "new": "str"}))
    project.write("old", LONG)
    project.write("new", OTHER)
    play(project, END_IT)
    project.json("drive", "w", "old=@old", "new=@new", *AGENT)
    return calls(project)[0]


def test_values_that_look_alike_when_cut_have_a_file_each(project):
    call = compared(project, action("Work", "end", text=f"{BOTH}\n\n{var('old')}"))
    assert ["LINE" in each for each in call["files"]] == [False, True, False]


def test_or_are_each_given_in_their_place(project):
    call = compared(project, action("Work", "end", text=BOTH, tools=[]))
    old, new = call["prompt"].split("New:")
    assert LONG.strip() in old and OTHER.strip() in new


def test_in_a_message_both_are_offered_by_name(project):
    say = section("Say", "output", BOTH, next="work")
    call = compared(project, say, action("Work", "end", tools=[]))
    assert f"`old`:\n\n{LONG.strip()}" in call["prompt"]
    assert f"`new`:\n\n{OTHER.strip()}" in call["prompt"]


def test_a_long_value_in_an_indented_fence(project):
    text = f"- See:\n\n  ```\n  {var('diff')}\n  ```"
    assert LONG.strip() in shown(project, action("Work", "end", text=text))["files"][0]


def test_the_users_own_tools_may_leave_no_way_to_read(project, programs):
    install(programs, "claude")
    work = action("Work", "end", text=var("diff"))
    project.add("w", workflow(work, END, inputs={"diff": "str"}))
    play(project, END_IT)
    project.json("drive", "w", f"diff={LONG}", "--agent", "claude --tools=WebFetch")
    assert LONG.strip() in calls(project)[0]["prompt"]
