"""One engine: a long run leaves the same log, whichever way it is driven."""

import asyncio
import json
import shlex
import sys
from contextlib import chdir

from kit import END, REPOSITORY, Scratch, action, gate, section, var, workflow
from mcp import Client
from statemark import Store
from statemark_cli.agents.mcp_server import make_server

ROUNDS = 43  # of seven steps each
ANSWERS = [{"choice": "check", "outputs": {"score": n % 7}} for n in range(ROUNDS)]
MAIN = workflow(
    section("Begin", "set", with_={"n": 0, "total": 0}, next="visit"),
    section(
        "Visit",
        "call",
        workflow="rate",
        with_={"n": "n"},
        save={"score": "score"},
        goto_on_success="add",
        max_visits=ROUNDS,
        goto_on_exhausted="end",
    ),
    section("Add", "set", with_={"n": "n + 1", "total": "total + score"}, next="say"),
    section("Say", "output", f"So far: {var('total')}.", next="more"),
    section(
        "More",
        "branch",
        when=[{"if": f"n < {ROUNDS}", "goto": "visit"}],
        otherwise="end",
    ),
    END,
    outputs={"total": "int"},
)
RATE = workflow(
    action("Rate", "check", text=f"Rate {var('n')}.", outputs={"score": "int"}),
    gate("Check", "end", "score < 7"),
    END,
    inputs={"n": "int"},
    outputs={"score": "int"},
)


def by_command_line(project):
    run = project.json("start", "main")
    for answer in ANSWERS:
        run = project.answer(run, "check", f"score={answer['outputs']['score']}")


def by_handlers(project):
    class Handlers:
        def rate(self, request):
            return ANSWERS[request.values["n"]]

    module = project.module("main")
    store = Store(project.root / ".statemark")
    module.Main().start(store=store, root=project.root).run(Handlers())
    store.close()


def by_mcp(project):
    async def talk():
        async with Client(make_server()) as client:
            result = await client.call_tool("start", {"name": "main"})
            for answer in ANSWERS:
                ticket = result.structured_content["ticket"]
                given = {
                    "ticket": ticket,
                    "target": "check",
                    "values": answer["outputs"],
                }
                result = await client.call_tool("next", given)

    with chdir(project.root):
        asyncio.run(talk())


def by_drive(project):
    project.write("moves.json", json.dumps(ANSWERS))
    agent = [sys.executable, "-S", f"{REPOSITORY}/tests/stand_in_agent.py", "command"]
    project.json("drive", "main", "--agent", shlex.join(agent))


def test_every_way_of_driving_leaves_the_same_log(tmp_path):
    logs = {}
    for way in (by_command_line, by_handlers, by_mcp, by_drive):
        project = Scratch(tmp_path / way.__name__)
        project.add("main", MAIN)
        project.add("rate", RATE)
        way(project)
        total = sum(answer["outputs"]["score"] for answer in ANSWERS)
        assert project.json("status", "r1")["outputs"] == {"total": total}
        logs[way] = [
            {key: value for key, value in event.items() if key != "at"}
            for event in project.json("log", "r1")["events"]
        ]
    assert logs[by_command_line][-1]["clock"] >= 300
    for way, log in logs.items():
        assert log == logs[by_command_line], way.__name__
