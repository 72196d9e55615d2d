"""`statemark mcp`, through the SDK's own client."""

import asyncio
import subprocess
import sys

import pytest
from kit import END, FAIL, STATEMARK, action, branch, fork, script, workflow
from mcp import Client, StdioServerParameters
from statemark_cli.agents.mcp_server import make_server

from benchmarks.cluster_rig import free_port


@pytest.fixture
def call(project, monkeypatch):
    monkeypatch.chdir(project.root)
    outputs = {"note": "str", "sizes": {"type": "list", "items": "int"}}
    ask = action("Approve", "end", kind="ask_human")
    project.add("w", workflow(action("Work", "approve", outputs=outputs), ask, END))

    async def call(tool, arguments):
        async with Client(make_server()) as client:
            return await client.call_tool(tool, arguments)

    return lambda tool, **arguments: asyncio.run(call(tool, arguments))


def test_tools_give_the_json_of_the_commands(project, call):
    project.add("broken", workflow(action("Work", "nowhere"), END))
    project.write("note.txt", "not to be read")
    assert "r1.1" in call("start", name="w").content[0].text
    values = {"note": "@note.txt", "sizes": [1, 2]}
    stopped = call("next", ticket="r1.1", target="approve", values=values)
    assert not stopped.is_error
    assert stopped.structured_content["status"] == "needs_person"
    assert call("get", run="r1", name="note").content[0].text == "@note.txt"
    for tool, arguments in [
        ("list", {}),
        ("show", {"name": "w"}),
        ("check", {}),
        ("status", {}),
        ("status", {"run": "r1"}),
        ("resume", {"run": "r1"}),
        ("get", {"run": "r1", "name": "sizes"}),
    ]:
        printed = project.json(tool, *arguments.values(), code=None)
        document = call(tool, **arguments).structured_content
        document.pop("advice", None)
        assert document == printed
    refused = call("next", ticket="r1.2", target="end")
    assert refused.structured_content["error"]["code"] == "needs-person"


def test_a_refusal_shows_where_the_run_stands(project, call):
    call("start", name="w")
    refused = call("next", ticket="r1.1", target="nowhere")
    assert refused.is_error
    assert refused.structured_content == project.json("next", "r1.1", "nowhere", code=1)
    assert "Refused (bad-target)" in refused.content[0].text
    assert "w › Work" in refused.content[0].text


@pytest.mark.parametrize(
    ("tool", "arguments", "named"),
    [
        ("resolve", {}, "no tool `resolve`"),
        ("start", {}, "`name`"),
        ("start", {"name": "w", "values": "a=1"}, "`values`"),
        ("status", {"runs": "r1"}, "`runs`"),
        ("status", {"run": "seven"}, "`seven` is not a run"),
    ],
)
def test_bad_arguments_are_named(call, tool, arguments, named):
    result = call(tool, **arguments)
    assert result.is_error and named in result.content[0].text


def test_over_stdio_a_long_script_holds_up_no_other_call(project):
    code = "echo noise; touch begun; until [ -e go ]; do sleep 0.05; done"
    project.add("slow", workflow(script("Wait", code, timeout=20), END))
    server = StdioServerParameters(
        command=STATEMARK[0], args=[*STATEMARK[1:], "mcp"], cwd=project.root
    )
    faults = []

    async def note(message):
        if isinstance(message, Exception):  # such as a line that is not protocol
            faults.append(message)

    async def talk():
        async with Client(server, message_handler=note) as client:
            names = [tool.name for tool in (await client.list_tools()).tools]
            assert (
                " ".join(names) == "list show check start next status resume park get"
            )
            started = asyncio.create_task(client.call_tool("start", {"name": "slow"}))
            while not (started.done() or (project.root / "begun").exists()):
                await asyncio.sleep(0.02)
            during = await client.call_tool("status", {"run": "r1"})
            project.write("go", "")
            return [
                each.structured_content["status"] for each in (during, await started)
            ]

    assert asyncio.run(talk()) == ["running", "finished"]
    assert not faults


def test_a_script_outlives_the_server_and_resume_takes_its_result(project):
    code = "echo once >> begun; until [ -e go ]; do sleep 0.05; done"
    project.add("slow", workflow(script("Wait", code, timeout=20), END))
    server = StdioServerParameters(
        command=STATEMARK[0], args=[*STATEMARK[1:], "mcp"], cwd=project.root
    )

    async def leave_early():
        async with Client(server) as client:
            started = asyncio.create_task(client.call_tool("start", {"name": "slow"}))
            while not (started.done() or project.read("begun")):
                await asyncio.sleep(0.02)
            started.cancel()

    asyncio.run(leave_early())
    project.write("go", "")
    assert project.json("resume", "r1")["status"] == "finished"
    assert project.read("begun") == "once\n"


@pytest.mark.parametrize("command", ["--temporal {} mcp", "mcp --temporal {}"])
def test_a_named_temporal_server_is_never_replaced_by_the_local_store(project, command):
    project.add("w", workflow(action("Work", "end"), END))
    arguments = command.format(f"127.0.0.1:{free_port()}").split()
    server = StdioServerParameters(
        command=STATEMARK[0], args=[*STATEMARK[1:], *arguments], cwd=project.root
    )

    async def start():
        async with Client(server) as client:
            return await client.call_tool("start", {"name": "w"})

    assert asyncio.run(start()).structured_content["error"]["code"] == "unreachable"
    assert project.json("status") == {"runs": []}


def test_without_the_sdk_help_works_and_mcp_says_how_to_install_it(project):
    code = (
        "import sys; sys.modules['mcp'] = None; from statemark_cli.main import run;"
        "assert run(['--help']) == 0; sys.exit(run(['mcp']))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=False
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert "pip install '/path/to/statemark[mcp]'" in done.stderr


def test_next_takes_donnas_form_of_a_target(call):
    call("start", name="w")
    values = {"note": "", "sizes": []}
    moved = call(
        "next", ticket="r1.1", target="@/workflows/w.md:approve", values=values
    )
    assert moved.structured_content["step"] == "approve"


def test_park_keeps_its_reason(project, call):
    call("start", name="w")
    parked = call("park", run="r1", reason="No access.").structured_content
    assert (parked["status"], parked["park_reason"]) == ("parked", "No access.")
    assert parked["advice"] == "It is set aside. Go on with `statemark resume r1`."
    assert call("resume", run="r1").structured_content["status"] == "waiting"


def test_the_json_has_the_advice_and_does_not_repeat_the_step(project, call):
    assert "advice" not in call("start", name="w").structured_content
    values = {"note": "", "sizes": []}
    stopped = call("next", ticket="r1.1", target="approve", values=values)
    advice = stopped.structured_content["advice"]
    assert advice.startswith("Only a person") and advice in stopped.content[0].text
    assert call("next", ticket="r1.2", target="end").structured_content["advice"]
    project.write("x.md", "## Sweep\n\nA.\n\n## Mop\n\nB.\n")
    assert "splits it" in call("start", name="x.md").structured_content["advice"]
    project.add("f", workflow(fork(branch("A", text="Do.")), END, FAIL))
    assert call("start", name="f").structured_content["advice"].startswith("Give each")
    assert "advice" not in call("status", run="r3.1").structured_content
