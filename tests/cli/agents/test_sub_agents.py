"""A forked run as its lead, a sub-agent and a person meet it."""

import asyncio
import json
import shlex
import signal
import subprocess
import sys

import pytest
from kit import END, FAIL, action, config, eventually, section, var, verify, workflow
from mcp import Client
from statemark.scripts.supervisor import living_parents
from statemark_cli import completion
from statemark_cli.agents.mcp_server import make_server
from statemark_cli.service.settings import Settings

MERGE = action("Merge", "end", text=f"Merge {var('safety')} and {var('style')}.")
SLOW = "### Slow\n\n```bash statemark script\nuntil [ -e go ]; do sleep 0.05; done\n```"
FUNCTION = f"### Charge\n\n{config(kind='function')}"
CHECKED = f"### Checked\n\n{config(retries=0)}\n\nPass.\n\n{verify('test -e ok')}"


def reviewer(name):
    return f"### {name.title()}\n\n{config(outputs={name: 'str'})}\n\nLook for {name}."


def fork(*branches, then="end", **keys):
    step = section(
        "Review", "parallel", goto_on_success=then, goto_on_failure="fail", **keys
    )
    return "\n\n".join([step, *branches])


def add(project, *branches):
    project.add("w", workflow(fork(*branches), END, FAIL))


@pytest.fixture(autouse=True)
def sample(project, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("STATEMARK_SESSION", "lead")
    hello = section("Hello", "output", "Here we go.", next="review")
    review = fork(reviewer("safety"), reviewer("style"), then="merge")
    project.add("w", workflow(hello, review, MERGE, END, FAIL))
    yield
    project.write("go", "")


def add_items(project, *steps):
    project.add("one", workflow(*steps, END, inputs={"file": "str"}))
    keys = {"workflow": "one", "for_each": {"file": "files"}, "parallel": 2}
    first = section("Each", "call", goto_on_success="again", **keys)
    second = section("Again", "call", goto_on_success="end", **keys)
    project.add("w", workflow(first, second, END, inputs={"files": "list"}))


def hook(project, name="Stop", session="lead", **keys):
    event = {"hook_event_name": name, "session_id": session} | keys
    return project.cli("hook", stdin=json.dumps(event)).out


def tool(name, /, **arguments):
    async def call():
        async with Client(make_server()) as client:
            return await client.call_tool(name, arguments)

    result = asyncio.run(call())
    return result.content[0].text + json.dumps(result.structured_content)


# The text


def test_the_lead_gets_the_messages_and_the_tickets_but_no_step(project):
    text = project.cli("start", "w").out
    assert text.startswith("Here we go.") and "Look for" not in text
    assert "  r1.1  Safety\n  r1.2  Style\n" in text
    assert project.cli("status").out.startswith("r1  w › Review   (r1, 0 of 2 ended)\n")


def test_the_lead_gets_the_brief_once(project):
    steps = f"## Review\n\n{config(kind='parallel')}\n\n{reviewer('style')}"
    head = f"# W\n\n{config(steps='##')}\n\nBe kind.\n\n"
    project.add("w", head + steps)
    assert "Be kind." in project.cli("start", "w").out
    project.add("w", f"{head}## First\n\nLook.\n\n{steps}")
    project.cli("start", "w")
    assert "Be kind." not in project.cli("next", "r2.1", "review").out
    for place in ("r2", "r2.2"):
        assert "Be kind." in project.cli("status", place).out
    assert hook(project, "SessionStart").count("Be kind.") == 1
    assert "Be kind." not in hook(project)


def test_a_sub_agent_never_sees_a_sibling_or_the_join(project):
    project.cli("start", "w")
    for arguments in (("status", "r1.2"), ("resume", "r1.2"), ("next", "r1.2", "no")):
        text = project.cli(*arguments).out
        assert "w › Review › Style   (r1.2)" in text and "safety" not in text
    project.cli("next", "r1.1", "done", "safety=SECRET")
    text = project.cli("next", "r1.2", "done", "style=neat").out
    assert "stop here" in text and "`statemark status r1`" in text
    assert "SECRET" not in text
    for ticket in ("r1.2", "r1.9"):
        for arguments in (("status", ticket), ("next", ticket, "done")):
            code, out, err = project.cli(*arguments)
            assert code == 1 and "stale-ticket" in err and "SECRET" not in out
    assert "Merge SECRET and neat." in project.cli("status", "r1.3").out


def test_a_run_that_never_forks_shows_its_step_for_any_ticket(project):
    project.add("w", workflow(action("Work", "end"), END))
    project.cli("start", "w")
    assert project.cli("status", "r1.9") == project.cli("status", "r1")


@pytest.mark.parametrize(
    ("choice", "code", "words"),
    [("done", 0, "has finished"), ("fail", 4, "has failed")],
)
def test_the_last_answer_says_that_the_run_has_ended(project, choice, code, words):
    add(project, "### Only\n\nWork.")
    project.cli("start", "w")
    printed = project.cli("next", "r1.1", choice)
    assert printed.code == code and words in printed.out


def test_items_are_told_apart_and_the_next_forks_item_is_not_ones_own(project):
    add_items(project, action("Measure", "end"))
    text = project.cli("start", "w", 'files=["a.py", "b.py", "c.py"]').out
    assert 'r1.2  item 2 ("b.py") › Measure' in text and "1 not begun" in text
    project.cli("start", "w", 'files=["a.py", "b.py"]')
    project.cli("next", "r2.1", "end")
    assert "Item 2 has ended" in project.cli("next", "r2.2", "end").out
    assert "w › Again" in project.cli("status", "r2").out


def test_a_branch_within_an_item_is_named_by_that_item(project):
    add_items(project, fork(reviewer("style")), FAIL)
    text = project.cli("start", "w", 'files=["a.py", "b.py"]').out
    assert 'item 2 ("b.py") › Style' in text


def test_a_person_answers_one_branch_while_its_agent_waits(project):
    add(project, reviewer("style"), CHECKED)
    project.cli("start", "w")
    assert "`statemark resume r1.3 --wait`" in project.cli("next", "r1.2", "done").out
    assert "r1.3  Checked: needs a person" in project.cli("status", "r1").out
    with project.spawn("resume", "r1.3", "--wait") as waiting:
        with pytest.raises(subprocess.TimeoutExpired):
            waiting.wait(2)
        printed = project.cli("resolve", "r1.3", stdin="fail\n\n", person=True)
        assert "stop here" in waiting.communicate(timeout=20)[0]
    assert "Checked   (r1.3, needs a person)" in printed.err
    assert "fail this branch" in printed.err and "Look for" not in printed.out


def test_completion_offers_each_branch(project):
    project.cli("start", "w")
    sources, settings = completion.SOURCES, Settings()
    assert sources["next"]["ticket"](settings, {}) == ["r1.1", "r1.2"]
    assert sources["next"]["choice"](settings, {"ticket": "r1.2"}) == ("done", "fail")
    assert sources["status"]["run"](settings, {}) == ["r1", "r1.1", "r1.2"]
    settings.close()


def test_donnas_run_does_not_guess_a_branch(project):
    project.cli("start", "w")
    assert "--under TICKET" in project.json("run", "w", code=1)["error"]["message"]


def test_mcp_shows_no_sibling_in_its_json_either(project):
    assert "r1.2" in tool("start", name="w")
    shown = tool("status", run="r1.2")
    assert "Look for style" in shown and "safety" not in shown
    shown = tool("next", ticket="r1.1", target="done", values={"safety": "SECRET"})
    assert shown.count("stop here") == 2 and "style" not in shown
    for _ in ("the answer", "its refusal"):
        shown = tool("next", ticket="r1.2", target="done", values={"style": "neat"})
        assert "stop here" in shown and "SECRET" not in shown


# The hooks


def test_the_lead_is_held_unless_something_will_wake_it(project):
    project.cli("start", "w")
    assert "r1.2  Style" in hook(project)
    for task, is_held in [
        ({"type": "subagent", "status": "running"}, False),
        ({"type": "subagent", "status": "completed"}, True),
        ({"type": "shell", "command": "statemark resume r1"}, False),
        ({"type": "shell", "command": "npm run dev"}, True),
    ]:
        assert bool(hook(project, background_tasks=[task])) == is_held


def test_sub_agents_leave_the_run_with_its_lead(project, monkeypatch):
    project.cli("start", "w")
    monkeypatch.setenv("STATEMARK_SESSION", "other")
    project.cli("next", "r1.1", "done", "safety=x")
    project.cli("next", "r1.2", "done", "style=y")
    assert "Merge x and y." in hook(project) and not hook(project, session="other")


def test_a_result_holds_the_lead_but_a_function_or_a_stop_does_not(project):
    add(project, FUNCTION, CHECKED, SLOW)
    project.cli("start", "w")
    project.cli("next", "r1.2", "done")
    assert not hook(project)
    project.write("go", "")
    assert "statemark resume r1" in eventually(lambda: hook(project))
    project.cli("resume", "r1")
    assert not hook(project)


# Drive

# It signs in, and answers once as many have as its argument says.
MEETING = """
import os, sys, time
open(f"{os.getpid()}.here", "w").close()
while sum(name.endswith(".here") for name in os.listdir()) < int(sys.argv[1]):
    time.sleep(0.02)
print('{"choice": "%s"}' % sys.argv[2])
"""


def agent(company, choice="done"):
    words = [sys.executable, "-S", "-c", MEETING, str(company), choice]
    return "--agent", shlex.join(words), "--attempts", "1"


def test_agents_overlap_and_progress_names_their_branches(project):
    add_items(project, action("Measure", "end", tools=["read"]))
    arguments = "drive", "w", 'files=["a", "b"]', *agent(2, "end")
    printed = project.cli(*arguments, "--jobs", "2", "--timeout", "20")
    assert printed.code == 0 and "one › measure [item 2]: asking" in printed.err


def test_one_agent_works_at_a_time_by_default(project):
    add(project, "### A\n\nWork.", "### B\n\nWork.")
    printed = project.cli("drive", "w", *agent(2), "--timeout", "1")
    assert printed.code == 1 and "took over 1 seconds" in printed.err


def test_a_function_holds_up_no_agent(project):
    add(project, FUNCTION, "### B\n\nWork.")
    refused = project.json("drive", "w", *agent(1), code=1)
    assert refused["error"]["code"] == "no-handler"
    assert [each["step"] for each in refused["open"]] == ["charge"]


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_every_agent(project, sent):
    def pids():
        return {int(file.stem) for file in project.root.glob("*.here")}

    def heed_interrupts():  # a shell's background job ignores them
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    add(project, "### A\n\nWork.", f"### B\n\n{config(tools=['read'])}\n\nWork.")
    arguments = "drive", "w", *agent(3), "--jobs", "2"
    with project.spawn(*arguments, preexec_fn=heed_interrupts) as driving:
        eventually(lambda: len(pids()) == 2)
        driving.send_signal(sent)
        assert "statemark drive r1" in driving.communicate(timeout=20)[1]
    assert driving.returncode == 130 and not pids() & set(living_parents())
    assert project.cli("drive", "r1", *agent(3)).code == 0
