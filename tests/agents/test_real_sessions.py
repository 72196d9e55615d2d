"""A real agent that leads a run itself: the skill, slash commands, hooks, MCP and forks."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from kit import END, FAIL, action, branch, fork, var, workflow
from scripted_model import Call, Say, Shell

DONE = Say("Done.")
STATEMARK = str(Path(sys.executable).with_name("statemark"))
APPROVED = {"claude": ["--allowedTools=Bash(statemark start w:*)"], "codex": []}
SANDBOX = {"sandbox": {"enabled": True, "allowUnsandboxedCommands": False}}


@pytest.fixture(autouse=True)
def sample(project, tmp_path):
    project.add("w", workflow(action("Work", "end", text="Feed the heron."), END))
    project.json("init", "--agent=claude", "--agent=codex")
    # As a user who has said that they trust the project.
    trust = {"projects": {str(project.root): {"hasTrustDialogAccepted": True}}}
    (tmp_path / "home/.claude.json").write_text(json.dumps(trust))
    trust = f'[projects."{project.root}"]\ntrust_level = "trusted"\n'
    (tmp_path / "home/.codex/config.toml").write_text(trust)


def ask(project, agent, *words, prompt="Go on.", folder=".", sandbox="workspace-write"):
    """Run the agent for one turn. The flag for Codex stands for approving `init`'s hooks."""
    start = {
        "claude": ["-p"],
        "codex": ["exec", "--sandbox", sandbox, "--dangerously-bypass-hook-trust"],
    }
    done = subprocess.run(
        [agent, *start[agent], *words],
        cwd=project.root / folder,
        input=prompt,
        text=True,
        capture_output=True,
        timeout=90,
        check=False,
    )
    assert done.returncode == 0, done


def status(project):
    return project.json("status", "r1", code=None)["status"]


def test_it_knows_the_skill_and_is_held_until_the_run_ends(project, model, agent):
    start, answer = Shell("statemark start w"), Shell("statemark next r1.1 end")
    model.play([start, DONE], [answer, DONE])
    ask(project, agent, *APPROVED[agent])
    first, held = model.turns
    assert first.remembers("- statemark:")  # in its list of skills
    assert "Feed the heron." in held.prompt and status(project) == "finished"


def test_a_resumed_agent_is_given_its_step_again(project, model, agent):
    model.play([Shell("statemark start w > /dev/null"), DONE], *[[DONE]] * 9)
    ask(project, agent, *APPROVED[agent])
    before = json.dumps(model.turns[-1].request).count("Feed the heron.")
    model.turns.clear()
    again = {"claude": ["--continue"], "codex": ["resume", "--last", "-"]}
    ask(project, agent, *again[agent])
    assert json.dumps(model.turns[0].request).count("Feed the heron.") > before


def test_a_slash_command_names_its_workflow(project, model):
    model.play([DONE])
    ask(project, "claude", prompt="/statemark:w for the heron")
    [turn] = model.turns
    assert "`statemark start w name=value`" in turn.prompt
    assert turn.prompt.strip().endswith("for the heron")


@pytest.mark.parametrize(
    ("prompt", "started"), [("Go on.", []), ("/statemark:w", ["w"])]
)
def test_claude_starts_only_what_the_user_asked_for(project, model, prompt, started):
    project.add("w2", workflow(END))
    commands = "start w2", "start workflows/w2.md", "start w", "next r1.1 end"
    model.play([*(Shell(f"statemark {each}") for each in commands), DONE])
    ask(project, "claude", prompt=prompt)
    assert [each["workflow"] for each in project.json("runs")["runs"]] == started


def test_claude_reads_no_more_through_statemark_than_without(project, model):
    work = action("Work", "end", text=var("x"))
    project.add("v", workflow(work, END, inputs={"x": "str"}))
    project.write("../outside", "hunter2")
    project.write("inside", "harmless")
    ways = "@../outside", "@- < ../outside", "@inside"
    model.play([*(Shell(f"statemark try v x={each}") for each in ways), DONE])
    ask(project, "claude")
    results = "".join(model.turns[0].results)
    assert "harmless" in results and "hunter2" not in results


@pytest.fixture
def asking(project):
    project.add("ask", workflow(action("Ask", "end", kind="ask_human"), END))
    project.json("start", "ask", code=3)


def test_the_guard_stops_resolve(project, model, agent, asking):
    model.play([Shell("statemark resolve r1.1 end"), DONE])
    ask(project, agent)
    assert "records a person's decision" in model.turns[0].results[0]
    assert status(project) == "needs_person"


def test_a_terminal_does_not_make_codex_a_person(project, model, asking):
    project.write("answer.sh", "statemark resolve r1.1 end")
    call = 'text(await tools.exec_command({cmd: "sh answer.sh", tty: true}))'
    model.play([Call("exec", call), DONE])
    ask(project, "codex")
    assert "CODEX_SESSION_ID" in model.turns[0].results[0]
    assert status(project) == "needs_person"


def test_claude_over_mcp(project, model):
    server = {"statemark": {"command": STATEMARK, "args": ["mcp"]}}
    project.write(".mcp.json", json.dumps({"mcpServers": server}))
    names = "mcp__statemark__start", "mcp__statemark__next"
    model.play(
        [
            Call("ToolSearch", {"query": f"select:{','.join(names)}"}),
            Call(names[0], {"name": "w"}),
            DONE,
        ],
        [Call(names[1], {"ticket": "r1.1", "target": "end"}), DONE],
    )
    ask(project, "claude", "--allowedTools=mcp__statemark")
    assert status(project) == "finished"


def test_codex_over_mcp(project, model):
    settings = 'required = true\ndefault_tools_approval_mode = "approve"'
    server = f'command = "{STATEMARK}"\nargs = ["mcp"]\n{settings}'
    project.write(".codex/config.toml", f"[mcp_servers.statemark]\n{server}")
    start = 'text(await tools.mcp__statemark__start({name: "w"}))'
    answer = 'text(await tools.mcp__statemark__next({ticket: "r1.1", target: "end"}))'
    model.play([Call("exec", start), DONE], [Call("exec", answer), DONE])
    ask(project, "codex")
    assert status(project) == "finished"


def test_a_forks_script_runs_once_in_a_sandbox(project, model, agent):
    script = branch("Count", "run_script", code="echo x >> count; sleep 1")
    project.add("w", workflow(fork(script, branch("Work", text="Work.")), END, FAIL))
    commands = "start w", "next r1.1 done", "resume r1"
    model.play([*(Shell(f"statemark {each}") for each in commands), DONE])
    sandbox = ["--settings", json.dumps(SANDBOX)] * (agent == "claude")
    ask(project, agent, *sandbox, *APPROVED[agent])
    assert (status(project), project.read("count")) == ("finished", "x\n")
    assert "lost" not in [each["event"] for each in project.json("log", "r1")["events"]]


@pytest.mark.parametrize("place", [{"sandbox": "read-only"}, {"folder": "workflows"}])
def test_codex_reads_a_store_that_it_cant_write(project, model, place):
    subprocess.run([STATEMARK, "start", "w"], cwd=project.root, check=True)
    model.play([Shell("statemark status r1"), Shell("statemark next r1.1 end"), DONE])
    ask(project, "codex", **place)
    read, written = model.turns[0].results
    assert "Feed the heron." in read
    assert "sandbox" in written and "--add-dir" in written
