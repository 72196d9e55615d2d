"""Have a release take runs through a real Temporal server, and keep their histories."""

import asyncio
import json
import re
import socket
import sys
import time
import zlib
from base64 import b64decode, b64encode
from contextlib import chdir
from zipfile import ZIP_DEFLATED, ZipFile

from golden_cases import HISTORIES
from golden_kit import HANDLERS, play, summary
from kit import eventually
from statemark_temporal import Address, serve
from statemark_temporal.client import project_host
from statemark_temporal.connection import connect
from temporalio.api.common.v1 import Payload

from benchmarks.cluster_rig import Server


def anonymous(node, root):
    """A history's JSON without this machine's name and paths, which replay never compares."""

    def in_bytes(data):
        data = data.replace(sys.executable.encode(), b"python3")
        return data.replace(bytes(root), b"/project")

    if isinstance(node, str):
        return re.sub(rf"\d+@{re.escape(socket.gethostname())}", "worker", node)
    if isinstance(node, list):
        return [anonymous(each, root) for each in node]
    if not isinstance(node, dict):
        return node
    if not {"metadata", "data"} <= node.keys():
        return {key: anonymous(each, root) for key, each in node.items()}
    data = b64decode(node["data"])
    if b64decode(node["metadata"]["encoding"]) == b"statemark/zlib-1":
        payload = Payload.FromString(zlib.decompress(data))
        payload.data = in_bytes(payload.data)
        data = zlib.compress(payload.SerializeToString())
    else:
        data = in_bytes(data)
    return node | {"data": b64encode(data).decode()}


def wait_for_workers(project, run, awaited):
    """Until the status names what is awaited, or else until nothing moves by itself."""

    def look():
        shown = play(project, "status RUN", run)
        if awaited:
            return f'"{awaited[0]}"' in json.dumps(shown) and shown
        time.sleep(1)
        is_still = shown["status"] not in ("running", "sleeping")
        return is_still and shown == play(project, "status RUN", run) and shown

    return eventually(look, 60)


def take_run(project, name, moves):
    for marker in ("begun", "ready", "hang", "broken"):
        (project.root / marker).unlink(missing_ok=True)
    run, summaries = {"run": ""}, []
    for move in moves:
        verb, *words = move.split()
        if verb in ("settle", "until"):
            printed = wait_for_workers(project, run, words)
        else:
            printed = play(project, move, run)
        run = printed if "status" in printed else run
        summaries.append(summary(printed))
    print(name, *summaries, flush=True)
    return {read: play(project, f"{read} RUN", run) for read in ("status", "log")}


async def executions_of(client, workflow_id):
    """A history for each time that the run continued as new, and one more."""
    histories, execution = [], None
    while execution != "":
        handle = client.get_workflow_handle(workflow_id, run_id=execution)
        histories.insert(0, await handle.fetch_history())
        started = histories[0].events[0].workflow_execution_started_event_attributes
        execution = started.continued_execution_run_id
    return [each.to_json_dict() for each in histories]


async def record_all(project, address, archive):
    stop = asyncio.Event()
    handlers = {name: each(project.root) for name, each in HANDLERS.items()}
    worker = asyncio.create_task(
        serve(project_host(), address, handlers, stop=stop, most_history=200)
    )
    client = await connect(address)
    for name, moves in HISTORIES.items():
        case = await asyncio.to_thread(take_run, project, name, moves)
        case["id"] = address.workflow_id(case["status"]["run"])
        histories = await executions_of(client, case["id"])
        case["histories"] = anonymous(histories, project.root)
        archive.writestr(f"{name}.json", json.dumps(case))
        if case["status"]["status"] == "running":  # its script would never end
            await client.get_workflow_handle(case["id"]).terminate()
    stop.set()
    await worker


def record_histories(project, release):
    server = Server(project.root.parent)
    project.write("statemark.toml", f'[temporal]\naddress = "{server.address}"')
    try:
        with (
            chdir(project.root),
            ZipFile(release / "histories.zip", "w", ZIP_DEFLATED) as archive,
        ):
            asyncio.run(record_all(project, Address(server.address), archive))
    finally:
        server.kill()
