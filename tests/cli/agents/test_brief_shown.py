"""Where the front ends show a workflow's brief, and tell of its checks."""

import asyncio
import json
import shlex
import sys

import pytest
from kit import REPOSITORY, config
from mcp import Client
from statemark_cli.agents.mcp_server import make_server

RULE = "Never weaken a test."
STAND_IN = [sys.executable, "-S", f"{REPOSITORY}/tests/stand_in_agent.py", "command"]
AGENT = ("--agent", shlex.join(STAND_IN))
COUNT = f"""## Count

{config(outputs={"n": "int"})}

Count them.

```bash statemark verify
echo too few: {{{{ var("n") }}}}
test {{{{ var("n") }}}} -gt 5
```"""


def add(project, *steps, brief=RULE):
    project.add("w", "\n\n".join(["# W", config(steps="##"), brief, *steps]) + "\n")


@pytest.fixture(autouse=True)
def sample(project, monkeypatch):
    monkeypatch.setenv("STATEMARK_SESSION", "mine")
    monkeypatch.delenv("CLAUDE_ENV_FILE", raising=False)
    add(project, "## Sweep\n\nSweep up.", "## Mop\n\nMop up.")


def hook(project, name):
    event = {"hook_event_name": name, "session_id": "mine", "cwd": str(project.root)}
    return project.cli("hook", stdin=json.dumps(event)).out


def prompts(project):
    lines = project.read("calls.jsonl").splitlines()
    return [json.loads(line)["prompt"] for line in lines]


def test_it_is_above_the_first_step_and_in_status(project):
    assert project.cli("start", "w").out.startswith(
        f"The brief, which holds for every step:\n\n{RULE}\n\n"
        "(End of the brief.)\n\nw › Sweep"
    )
    assert RULE not in project.cli("next", "r1.1", "nowhere").out
    assert project.json("next", "r1.1", "nowhere", code=1)["brief"] == ""
    assert RULE not in project.cli("next", "r1.1", "mop").out
    assert RULE in project.cli("status", "r1").out
    assert RULE not in project.cli("park", "r1").out


def test_it_follows_a_compaction_and_not_a_stop(project):
    project.answer(project.json("start", "w"), "mop")
    assert RULE in hook(project, "SessionStart")
    assert "Mop up." in hook(project, "Stop") and RULE not in hook(project, "Stop")


def test_a_long_one_does_not_crowd_out_the_step(project):
    add(project, "## Sweep\n\nSweep up.", brief=f"{RULE}\n" * 1500)
    project.json("start", "w")
    reply = hook(project, "SessionStart")
    assert len(reply) < 10_000 and RULE in reply
    assert "whole brief with `statemark status r1`" in reply
    assert "Sweep up." in reply and "statemark next r1.1 finish" in reply


def test_a_person_who_is_asked_sees_it(project):
    ask = f"## Approve\n\n{config(kind='ask_human')}\n\nGood?"
    add(project, "## Sweep\n\nSweep up.", ask)
    run = project.answer(project.json("start", "w"), "approve", code=3)
    printed = project.cli("resolve", run["ticket"], stdin="finish\n\n", person=True)
    assert RULE in printed.err and printed.err.index(RULE) < printed.err.index("Good?")


def test_each_fresh_agent_gets_it(project):
    project.write("x.md", f"{RULE}\n\n## Sweep\n\nA.\n\n## Mop\n\nB.\n")
    project.write("moves.json", json.dumps([{"choice": "mop"}, {"choice": "finish"}]))
    project.json("drive", "x.md", "--steps", "##", *AGENT)
    assert [each.count(RULE) for each in prompts(project)] == [1, 1]


@pytest.mark.parametrize(("last", "code"), [(6, 0), (3, 3)])
def test_a_failed_check_is_fed_back_and_uses_up_no_attempt(project, last, code):
    add(project, COUNT)
    moves = [{"choice": "finish", "outputs": {"n": n}} for n in (1, 2, last)]
    project.write("moves.json", json.dumps(moves))
    printed = project.cli("drive", "w", "--attempts", "1", *AGENT)
    assert printed.code == code and "Your answer was not taken" in printed.err
    first, second, third = prompts(project)
    assert "too few" not in first and "too few: 1" in second and "too few: 2" in third


def test_over_mcp(project, monkeypatch):
    async def ask(tool, arguments):
        async with Client(make_server()) as client:
            return await client.call_tool(tool, arguments)

    def call(tool, **arguments):
        return asyncio.run(ask(tool, arguments)).content[0].text

    monkeypatch.chdir(project.root)
    project.write("x.md", f"{RULE}\n\n## Sweep\n\nA.\n\n## Mop\n\nB.\n")
    started = call("start", name="x.md", steps="##")
    assert RULE in started and "x › Sweep" in started
    assert RULE not in call("next", ticket="r1.1", target="mop")
    assert RULE in call("status", run="r1")
    assert "splits it" in call("start", name="x.md")
    assert "no heading" in call("check", names=["x.md"], steps="###")
    assert "Refused (usage)" in call("start", name="w", steps="##")


def test_show_tells_of_it_and_of_checks(project):
    live = (
        '{% call when("n > 7") %}{{ value("n + 1") }}{% endcall %} in {{ run_dir() }}'
    )
    add(project, COUNT, f"## Tell\n\nSay {live}")
    document = project.json("show", "w")
    assert document["brief"] == RULE and document["steps"]["tell"]["verify"] is None
    verify = document["steps"]["count"]["verify"]
    assert (verify["on"], verify["retries"]) == (["tell"], 2)
    text = project.cli("show", "w").out
    assert text.count(RULE) == 1 and "start, verified)" in text
    assert "test <n> -gt 5" in text
    assert "Say <when n > 7><n + 1><end when> in <the run's folder>" in text
