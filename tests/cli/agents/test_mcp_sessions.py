"""An MCP server over time: slow scripts, and a client whose session changes."""

import asyncio
import json
import shlex
import subprocess
from contextlib import asynccontextmanager

import pytest
from hook_kit import add_job, event, hook, is_held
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
    verify,
    workflow,
)
from mcp import Client, StdioServerParameters
from statemark_cli.agents.mcp_server import CALL_SECONDS, make_server

SLOW = "echo once >> begun; until [ -e go ]; do sleep 0.05; done"


@pytest.fixture(autouse=True)
def sample(project, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "mine")
    add_job(project)
    news = section("News", "output", "It is built.", next="work")
    steps = script("Build", SLOW, "news", timeout=30), news, action("Work", "end")
    project.add("slow", workflow(*steps, END))
    yield
    project.write("go", "")


@asynccontextmanager
async def connected(server):
    async with Client(server) as client:

        async def call(tool, meta=None, **arguments):
            result = await client.call_tool(tool, arguments, meta=meta)
            return result.structured_content

        yield call


def talk(conversation, server=None):
    async def go():
        async with connected(server or make_server(call_seconds=1)) as call:
            await conversation(call)

    asyncio.run(go())


async def settled(call, tool, **arguments):
    """As an agent does, however slow the machine is."""
    result = await call(tool, **arguments)
    while result["status"] == "running":
        result = await call("resume", run=result["advice"].split('"')[1])
    return result


def test_the_wait_leaves_time_for_a_reply():
    assert CALL_SECONDS <= 50


@pytest.mark.parametrize("has_ended", [False, True])
def test_resume_gets_the_whole_result_of_a_slow_call(project, has_ended):
    async def conversation(call):
        for result in (
            await call("start", name="slow"),
            await call("resume", run="r1"),
        ):
            assert result["status"] == "running" and '"r1"' in result["advice"]
        eventually(lambda: project.read("begun"))
        assert "tool `resume`" in hook(project)
        project.write("go", "")
        if has_ended:  # with no call at all
            eventually(lambda: project.json("status", "r1", code=None)["ticket"])
        result = await settled(call, "resume", run="r1")
        assert result["ticket"] == "r1.1" and "It is built." in str(result["messages"])

    talk(conversation)
    assert project.read("begun") == "once\n"


def test_a_result_that_is_out_of_date_gives_only_its_messages(project):
    async def conversation(call):
        await call("start", name="slow")
        project.write("go", "")
        eventually(lambda: project.json("status", "r1", code=None)["ticket"])
        project.json("next", "r1.1", "end")
        result = await settled(call, "resume", run="r1")
        assert result["status"] == "finished" and "It is built." in result["advice"]

    talk(conversation)


def test_a_cancelled_call_keeps_its_result(project):
    async def conversation(call):
        started = asyncio.create_task(call("start", name="slow"))
        await asyncio.to_thread(eventually, lambda: project.read("begun"))
        started.cancel()
        await asyncio.wait([started])
        project.write("go", "")
        assert "It is built." in str(await call("resume", run="r1"))

    talk(conversation, make_server())


def test_a_slow_check_in_a_branch_shows_no_sibling(project):
    checked = branch("Checked", text=f"Pass.\n\n{verify(SLOW + '; echo bad; false')}")
    project.add("w", workflow(fork(checked, branch("B", text="SECRET")), END, FAIL))

    async def conversation(call):
        await settled(call, "start", name="w")
        running = await call("next", ticket="r1.1", target="done")
        assert running["status"] == "running" and '"r1.1"' in running["advice"]
        project.write("go", "")
        result = await settled(call, "resume", run="r1.1")
        assert result["ticket"] == "r1.3" and "bad" in result["text"]
        assert "SECRET" not in str([running, result])

    talk(conversation)


def test_codex_names_its_session_in_each_call(project):
    async def conversation(call):
        turn = {"session_id": "root", "thread_id": "child"}
        await call("start", {"x-codex-turn-metadata": turn}, name="job")
        await call("start", {"threadId": "older"}, name="job")

    talk(conversation, make_server())
    assert "r1.1" in hook(project, session_id="root") and not hook(project)
    assert "r2.1" in hook(project, session_id="older")


# This process plays Claude Code: it starts the server, and the hooks through a shell.


def spawned_hook(project, name="Stop", shells=1, **keys):
    """With more shells, it comes from an agent that is another process."""
    command = [*STATEMARK, "hook"]
    for _ in range(shells):
        command = ["sh", "-c", f"{shlex.join(command)} || true"]
    given = event(project, name, **keys)
    return subprocess.check_output(command, input=given, text=True)


@pytest.fixture
def server(project):
    return StdioServerParameters(
        command=STATEMARK[0],
        args=[*STATEMARK[1:], "mcp"],
        env={"CLAUDE_CODE_SESSION_ID": "mine"},
        cwd=project.root,
    )


@pytest.mark.parametrize("is_started_first", [True, False])
def test_a_run_is_held_after_clear(project, server, is_started_first):
    async def conversation(call):
        if is_started_first:
            await call("start", name="job")
        cleared = {"name": "SessionStart", "source": "clear"}
        assert "Sweep" not in spawned_hook(
            project, shells=4, session_id="far", **cleared
        )
        greeting = spawned_hook(project, session_id="new", **cleared)
        assert ("Sweep" in greeting) == is_started_first
        if not is_started_first:
            await call("start", name="job")
        assert not spawned_hook(project, shells=4, session_id="far")
        assert not spawned_hook(project, session_id="unrelated")
        assert "Sweep" in spawned_hook(project, session_id="new")
        await call("next", ticket="r1.1", target="second")

    talk(conversation, server)
    assert is_held(project, session_id="new") and not is_held(project)


@pytest.mark.parametrize("name", ["job", "slow"])
def test_the_transcript_tells_whose_it_is_after_continue(project, name):
    async def conversation(call):
        result = json.dumps(await call("start", name=name))
        blocks = [
            {"type": "tool_use", "id": "a", "name": "mcp__statemark__start"},
            {"type": "tool_result", "tool_use_id": "a", "content": result},
        ]
        lines = (json.dumps({"message": {"content": [each]}}) for each in blocks)
        project.write("log", "\n".join(lines))
        eventually(lambda: name == "job" or project.read("begun"))
        keys = {"session_id": "new", "transcript_path": str(project.root / "log")}
        assert not hook(project, session_id="new")
        assert not spawned_hook(project, shells=4, **keys)
        assert is_held(project, **keys)

    talk(conversation, make_server(call_seconds=1 if name == "slow" else 45))
