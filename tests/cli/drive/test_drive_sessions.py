"""Roles, sessions and transcripts."""

import shlex

import pytest
from drive_kit import (  # noqa: F401
    AGENT,
    END_IT,
    after,
    calls,
    install,
    only_stand_ins,
    play,
)
from kit import END, FAIL, action, branch, fork, section, var, workflow
from statemark.project.paths import hash_path

AUTHOR = {"session": "author"}


@pytest.fixture(autouse=True)
def sample(project, programs):
    install(programs, "claude")
    install(programs, "codex")
    steps = action("A", "b", **AUTHOR), action("B", "c", role="critic", effort="high")
    project.add("w", workflow(*steps, action("C", "end", **AUTHOR), END))


def to(choice, **beside):
    return {"choice": choice, "beside": beside}


def agents(project):
    events = project.json("log", "r1")["events"]
    return [each["agent"] for each in events if each["event"] == "spent"]


@pytest.mark.parametrize(
    ("setting", "flags", "critic"),
    [
        ("", [], "claude"),
        ("", ["--agent", "critic=codex"], "codex"),
        ('critic = "codex --oss"\nunused = "absent"', [], "codex"),
        ('critic = "absent"', ["--agent=critic=codex"], "codex"),
    ],
)
def test_a_role_names_the_agent(project, setting, flags, critic):
    project.write("statemark.toml", f"[roles]\n{setting}")
    play(project, to("b"), to("c"), END_IT)
    project.json("drive", "w", "--agent=claude", "--agent-arg=--bare", *flags)
    assert agents(project) == ["claude", critic, "claude"]
    assert ("--bare" in calls(project)[1]["arguments"]) == (critic == "claude")


def test_a_roles_missing_program_is_found_before_any_step(project):
    project.write("statemark.toml", '[roles]\ncritic = "absent"')
    error = project.json("drive", "w", *AGENT, code=1)["error"]
    assert "--agent critic=COMMAND" in error["message"] and not calls(project)


def test_a_misspelt_role_is_told(project):
    play(project, to("b"), to("c"), END_IT)
    printed = project.cli("drive", "w", *AGENT, "--agent=critik=codex")
    assert "Did you mean `critic`?" in printed.err


def test_a_session_lasts_across_commands_and_its_totals_are_split(project):
    play(
        project,
        to("b", total_cost_usd=1),
        to("c", total_cost_usd=2),
        to("end", total_cost_usd=5),
    )
    project.json("drive", "w", "--agent=claude", "--max-steps=1", code=1)
    project.json("drive", "r1", "--agent=claude")
    first, second, third = calls(project)
    assert after(third, "--resume") == f"c{first['pids'][0]}"
    assert "--resume" not in second["arguments"] and after(second, "--effort") == "high"
    assert sorted(each["cost_usd"] for each in project.json("report")["spending"]) == [
        1,
        2,
        4,
    ]


def test_a_total_that_began_anew_is_what_the_next_is_measured_from(project):
    project.add("w", workflow(action("A", "a", "end", **AUTHOR), END))
    play(project, *(to("a", total_cost_usd=each) for each in (1, 0.5, 0, 2)), END_IT)
    refusal = project.json("drive", "w", "--agent=claude", "--max-cost=3", code=1)
    assert "$3 was spent" in refusal["error"]["message"]


@pytest.mark.parametrize(("agent", "moves"), [("claude", ["crash"]), ("codex", [])])
def test_a_lost_session_begins_anew(project, agent, moves):
    play(project, to("b"), to("c"), *moves, END_IT)
    project.json("drive", "w", "--agent=claude", "--max-steps=2", code=1)
    printed = project.cli("drive", "r1", "--agent", agent, "--attempts=1")
    assert printed.code == 0 and "session `author`, so it begins anew" in printed.err
    assert not {"resume", "--resume"} & set(calls(project)[-1]["arguments"])


@pytest.mark.parametrize("keys", [{}, {"parallel": 2}])
def test_each_run_branch_and_item_has_its_own(project, keys):
    steps = action("A", "b"), action("B", "end"), END
    project.add("item", workflow(*steps, inputs={"n": "int"}, agent=AUTHOR))
    keys = {"workflow": "item", "for_each": {"n": "[1, 2]"}, **keys}
    each = section("Each", "call", goto_on_success="fork", **keys)
    both = fork(
        branch("X", text="Work.", **AUTHOR), branch("Y", text="Work.", **AUTHOR)
    )
    project.add("w", workflow(each, both, END, FAIL))
    code = "case $STATEMARK_STEP in a) to=b;; b) to=end;; *) to=done;; esac"
    code += '; echo $STATEMARK_CONVERSATION >> seen; echo "{\\"choice\\": \\"$to\\"}"'
    for _ in range(2):
        project.json("drive", "w", "--agent", shlex.join(["/bin/sh", "-c", code]))
    seen = project.read("seen").split()
    assert sorted(map(seen.count, set(seen))) == [1] * 4 + [2] * 4


def resumed(project):
    """For each call, the number of the one that began the conversation it went on with."""
    began = [f"c{each['pids'][0]}" for each in calls(project)]
    return [
        (
            began.index(after(each, "--resume"))
            if "--resume" in each["arguments"]
            else None
        )
        for each in calls(project)
    ]


def calling(title, callee, following):
    return section(title, "call", workflow=callee, goto_on_success=following)


@pytest.mark.parametrize(("keys", "second"), [({}, 0), ({"role": "critic"}, None)])
def test_a_callee_shares_a_session_only_in_the_same_role(project, keys, second):
    project.add("sub", workflow(action("B", "end", **AUTHOR, **keys), END))
    steps = action("A", "sub", **AUTHOR), calling("Sub", "sub", "end")
    project.add("w", workflow(*steps, END))
    play(project, to("sub"), END_IT)
    project.json("drive", "w", "--agent=claude")
    assert resumed(project) == [None, second]


def test_branches_of_one_name_in_two_workflows_have_a_session_each(project):
    both = fork(branch("X", text="Work.", **AUTHOR), branch("Y", text="Work."))
    for name in "fg":
        project.add(name, workflow(both, END, FAIL))
    project.add("w", workflow(calling("F", "f", "g"), calling("G", "g", "end"), END))
    play(project, *[to("done")] * 4)
    project.json("drive", "w", "--agent=claude")
    assert resumed(project) == [None] * 4


@pytest.mark.parametrize(
    ("target", "moves", "expected"),
    [
        ("a", [to("b"), to("c"), END_IT], [None, None, None, None, 2]),
        ("b", [to("c"), END_IT], [None, None, None, 0]),
    ],
)
def test_a_rewind_ends_the_sessions_whose_work_it_drops(
    project, target, moves, expected
):
    play(project, to("b"), to("c"), *moves)
    project.json("drive", "w", "--agent=claude", "--max-steps=2", code=1)
    project.json("rewind", "r1", target)
    project.json("drive", "r1", "--agent=claude")
    assert resumed(project) == expected


def test_transcripts_hold_failed_attempts_too(project):
    call = {"type": "tool_use", "name": "Bash", "input": {"command": "make\ntest"}}
    events = [{"type": "assistant", "message": {"content": [call]}}]
    play(project, "crash", to("b", events=events), to("c"), END_IT)
    assert (
        "r1 w › a: Bash make test\n" in project.cli("drive", "w", "--agent=claude").err
    )
    failed, taken = project.json("log", "r1", "--transcript=w:a")["attempts"]
    assert (
        "out of credit" in failed["transcript"] and "exited with 1" in failed["failure"]
    )
    assert taken["prompt"] == calls(project)[1]["prompt"].strip()
    assert "> Bash make\ntest" in project.cli("log", "r1", "--transcript=a").out
    assert "`a`, `b`, `c`" in project.cli("log", "r1", "--transcript=d").err


def test_transcripts_are_no_change_to_the_runs_folder(project):
    play(project, to("b"), to("c"), END_IT)
    project.json("drive", "w", *AGENT, "--max-steps=1", code=1)
    [folder] = (project.root / ".statemark/runs").iterdir()
    before = hash_path(folder, ())
    project.json("drive", "r1", *AGENT)
    assert hash_path(folder, ()) == before


def test_the_runs_folder_is_private_even_if_a_long_value_is_its_first_file(project):
    work = action("A", "end", text=var("diff"))
    project.add("w", workflow(work, END, inputs={"diff": "str"}))
    play(project, END_IT)
    project.json("drive", "w", "diff=" + "line\n" * 9000, *AGENT)
    [folder] = (project.root / ".statemark/runs").iterdir()
    assert calls(project)[0]["files"] and folder.stat().st_mode & 0o777 == 0o700


def test_a_key_names_the_run_to_go_on_with(project):
    play(project, to("b"), to("c"), END_IT)
    project.json("drive", "w", "--key=k", *AGENT, "--max-steps=1", code=1)
    for _ in range(2):
        run = project.json("drive", "w", "--key=k", *AGENT)
        assert (run["run"], run["status"]) == ("r1", "finished")
    assert project.json("drive", "r1", "--key=k", *AGENT, code=2)


def test_a_parked_run_goes_on_only_when_it_is_named(project):
    play(project, to("b"), to("c"), END_IT)
    project.json("start", "w", "--key=k")
    project.json("park", "r1")
    run = project.json("drive", "w", "--key=k", *AGENT, code=1)
    assert (run["status"], run["error"]["code"]) == ("parked", "parked")
    assert project.json("drive", "r1", *AGENT)["status"] == "finished"
