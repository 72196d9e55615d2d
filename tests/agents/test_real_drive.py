"""What `drive` lets each real agent do, and how it reads their streams."""

import json
import time

import pytest
from kit import END, action, gate, workflow
from scripted_model import INPUT_TOKENS, Answer, Call, Fail, Shell, Write
from statemark_cli.drive import attempts

END_IT = Answer("end")
OUTSIDE = "../outside"


def drive(project, agent, *flags, code=0, **keys):
    project.add("w", workflow(action("Work", "end", **keys), END))
    printed = project.cli("drive", "w", "--agent", agent, *flags)
    assert printed.code == code, printed
    return printed.err


def test_with_no_flags_it_edits_and_runs_commands_in_the_project_alone(
    project, model, agent
):
    loop = f"for name in b c; do echo $name > $name; done; echo x > {OUTSIDE}"
    model.play([Write("a", "a\n"), Shell(loop), Shell("echo $((6 * 7))"), END_IT])
    said = drive(project, agent)
    assert [project.read(name) for name in ("a", "b", OUTSIDE)] == ["a\n", "b\n", ""]
    assert "6 * 7" in said.splitlines()[-1]
    [attempt] = project.json("log", "r1", "--transcript=work")["attempts"]
    assert "    42\n" in attempt["transcript"] and "# Work" in attempt["prompt"]
    assert attempt["input_tokens"] == 4 * INPUT_TOKENS


def test_no_sandbox_frees_the_shell(project, model, agent):
    model.play([Shell(f"echo x > {OUTSIDE}"), END_IT])
    drive(project, agent, "--no-sandbox")
    assert project.read(OUTSIDE) == "x\n"


def test_a_step_with_no_edit_cant_write_through_its_shell(project, model, agent):
    model.play([Shell("echo x > a; ls"), END_IT])
    drive(project, agent, tools=["read", "shell"])
    assert not project.read("a") and "workflows" in model.turns[0].results[0]


@pytest.mark.parametrize("keys", [{}, {"tools": ["read", "edit", "shell"]}])
def test_a_denied_edit_is_neither_taken_nor_repeated(project, model, agent, keys):
    (folder := project.root.parent / "elsewhere").mkdir()
    model.play(*[[Write(f"{folder}/a", "a\n"), END_IT]] * 2)
    assert "--agent-arg=--add-dir=" in drive(project, agent, code=1, **keys)
    assert len(model.turns) == 1
    project.json("drive", "r1", "--agent", agent, f"--agent-arg=--add-dir={folder}")
    assert (folder / "a").read_text() == "a\n"


def test_a_denied_shell_names_its_flag(project, model):
    model.play(*[[Shell("python3 -c 'print(6 * 7)'"), END_IT]] * 2)
    own = "--agent-arg=--permission-mode=manual"
    flag = "--agent-arg=--allowedTools=Bash"
    assert flag in drive(project, "claude", own, code=1)
    project.json("drive", "r1", "--agent=claude", own, flag)
    assert model.turns[1].results[0] == "42"


def test_so_does_codexs_wish_to_leave_its_sandbox(project, model):
    given = {"cmd": "git commit -m x", "sandbox_permissions": "require_escalated"}
    model.play([Call("exec", f"await tools.exec_command({json.dumps(given)})"), END_IT])
    assert "--no-sandbox" in drive(project, "codex", code=1)


@pytest.mark.parametrize("move", [Shell("touch secret"), Write("secret", "x")])
def test_the_users_deny_rules_hold(project, model, move):
    rules = {"permissions": {"deny": ["Bash(touch:*)", "Edit(secret)"]}}
    project.write(".claude/settings.json", json.dumps(rules))
    model.play([move, END_IT])
    assert "A rule in Claude Code's settings" in drive(project, "claude", code=1)
    assert not (project.root / "secret").exists()


def test_the_guard_is_named_as_the_cause(project, model):
    project.json("init", "--agent=claude")
    model.play([Shell("statemark resolve r1.1 retry"), END_IT])
    said = drive(project, "claude")
    assert "statemark's own guard" in said and "--agent-arg" not in said


def test_codex_has_no_sub_agents_on_a_step_with_tools(project, model):
    model.play([END_IT], [END_IT])
    drive(project, "codex")
    drive(project, "codex", tools=["read"])
    assert [each.remembers("spawn_agent") for each in model.turns] == [True, False]


def test_codex_keeps_the_users_provider_on_a_step_with_tools(project, model, tmp_path):
    provider = f'name = "own"\nbase_url = "{model.url}/v1"\nwire_api = "responses"'
    settings = 'model = "own-model"\nmodel_provider = "own"\n[model_providers.own]'
    query = 'query_params = { from = "settings" }'
    (tmp_path / "home/.codex/config.toml").write_text(
        f"{settings}\n{provider}\n{query}"
    )
    model.play([END_IT])
    drive(project, "codex", tools=["read"])
    assert model.turns[0].request["model"] == "own-model"
    assert model.paths == {"/v1/responses?from=settings"}


def test_a_session_is_resumed_and_each_step_has_its_own_cost(project, model, agent):
    steps = (
        action("A", "b", text="The word is heron.", session="author"),
        action("B", "c", role="critic", effort="high"),
        action("C", "end", session="author", effort="low"),
    )
    project.add("w", workflow(*steps, END))
    other = {"claude": "codex", "codex": "claude"}[agent]
    model.play(
        [Shell("true"), Answer("b")], [Answer("c")], [Shell("echo x > a"), END_IT]
    )
    flags = "--agent", agent, "--agent", f"critic={other}"
    project.json("drive", "w", *flags, "--max-steps=1", code=1)
    project.json("drive", "r1", *flags)
    assert [each.remembers("heron") for each in model.turns[1:]] == [False, True]
    assert model.turns[1].remembers('"effort": "high"')
    assert model.turns[2].remembers('"effort": "low"') and project.read("a")
    rows = {each["step"]: each for each in project.json("report")["spending"]}
    assert [rows[step]["input_tokens"] / INPUT_TOKENS for step in "abc"] == [2, 1, 2]
    assert rows["a"]["cost_usd"] == rows["c"]["cost_usd"]


def test_a_resumed_session_is_held_to_the_new_steps_tools(project, model, agent):
    steps = action("A", "b"), action("B", "end", tools=["read", "shell"])
    project.add("w", workflow(*steps, END, agent={"session": "author"}))
    model.play([Answer("b")], [Shell("echo x > a"), Write("b", "x"), END_IT])
    printed = project.cli("drive", "w", "--agent", agent)
    assert printed.code == 0 and "anew" not in printed.err
    assert not project.read("a") + project.read("b")


def test_a_lost_session_begins_anew(project, model, agent, tmp_path):
    steps = action("A", "b", text="The word is heron."), action("B", "end")
    project.add("w", workflow(*steps, END, agent={"session": "author"}))
    model.play([Answer("b")], [END_IT])
    project.json("drive", "w", "--agent", agent, "--max-steps=1", code=1)
    (tmp_path / f"home/.{agent}").rename(tmp_path / "gone")
    printed = project.cli("drive", "r1", "--agent", agent, "--attempts=1")
    assert printed.code == 0 and "begins anew" in printed.err
    assert not model.turns[1].remembers("heron")


@pytest.fixture
def once(project):
    send = action("Send", "end", irreversible=True, timeout=60)
    steps = gate("Check", "send", "n > 0"), send, END
    project.add("once", workflow(*steps, inputs={"n": "int"}))
    return "drive", "once", "n=1"


def usage_limit():
    error = {"type": "usage_limit_reached", "resets_at": int(time.time()) + 3600}
    return Fail(429, error, [("retry-after", "3600")])


def test_an_overload_is_waited_out(project, model, agent, once, monkeypatch):
    monkeypatch.setattr(attempts, "FIRST_PAUSE", 0.1)
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "0")
    status = {"claude": 529, "codex": 429}[agent]  # each would retry the other for long
    model.play(
        [Fail(status, {"type": "overloaded_error", "message": "Busy"})], [END_IT]
    )
    printed = project.cli(*once, "--agent", agent, "--attempts=1")
    assert printed.code == 0 and "is overloaded" in printed.err
    assert model.turns[0].prompt == model.turns[1].prompt


def test_a_usage_limit_leaves_an_untouched_step_waiting(project, model, agent, once):
    model.play([usage_limit()], [Shell("true"), usage_limit()])
    run = project.json(*once, "--agent", agent, "--max-time=10m", code=1)
    assert (run["error"]["code"], run["status"]) == ("usage-limit", "waiting")
    run = project.json("drive", "r1", "--agent", agent, code=3)
    assert run["stop"]["reason"] == "outcome-unknown"
