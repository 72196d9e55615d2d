"""Runs and steps a second on Temporal, with one worker and with two.

python -m benchmarks.cluster    # needs `temporal` on PATH
"""

import argparse
import asyncio
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from statemark_temporal import Address, Cluster

from .cluster_rig import Server, WorkerProcess

HERE = Path(__file__).resolve().parent
HANDLERS = ("--handlers", "app:Responder")
FAULTS = ("database", "network", "memory")
MOST_SECONDS = 55


def deploy_incidents(root: Path, server: Server, count: int) -> list[str]:
    """Make a project of the shipped `incident` workflow, and give its new incidents' ids."""
    shipped, workflows = HERE.parent / "workflows", root / "workflows"
    shutil.copytree(shipped / "incident", workflows / "incident")
    shutil.copy(shipped / "incident.md", workflows)
    shutil.copy(HERE / "cluster_handlers.py", root / "app.py")
    (root / "statemark.toml").write_text(f'[temporal]\naddress = "{server.address}"\n')
    incidents = [f"GEN-{number}" for number in range(count)]
    for number, incident in enumerate(incidents):
        fault = FAULTS[number % len(FAULTS)]
        record = {
            "title": f"Service {number} is failing",
            "service": f"service-{number}",
            "log": [f"{fault}: errors are rising"],
            "simulation": {"fault": fault, "symptom": "it still logs errors."},
        }
        (workflows / "incident" / f"{incident}.json").write_text(json.dumps(record))
    compile_all = [sys.executable, "-m", "statemark_cli", "compile"]
    subprocess.run(compile_all, cwd=root, check=True, stdout=subprocess.DEVNULL)
    return incidents


async def results(cluster: Cluster, runs: list[str]) -> list[Any]:
    """The server is asked, since polling each run would be work for the workers."""
    ids = map(cluster.address.workflow_id, runs)
    async with asyncio.timeout(MOST_SECONDS):
        return await asyncio.gather(
            *(cluster.client.get_workflow_handle(each).result() for each in ids)
        )


def measure(workers: int, count: int) -> tuple[int, float]:
    """The steps taken, and the seconds from the first submission to the last ending."""
    with ExitStack() as stack:
        root = Path(stack.enter_context(TemporaryDirectory()))
        server = Server(root)
        stack.callback(server.kill)
        incidents = deploy_incidents(root, server, count)
        for _ in range(workers):
            stack.callback(WorkerProcess(root, *HANDLERS).kill)
        stack.enter_context(chdir(root))
        cluster = stack.enter_context(Cluster(Address(server.address)))

        began = time.perf_counter()
        runs = [cluster.submit("incident", {"incident": each}) for each in incidents]
        ended = cluster.wait(results(cluster, runs))
        seconds = time.perf_counter() - began

        repaired = len(list(root.glob(".statemark/incidents/*.json")))
        if repaired != count:
            raise RuntimeError(f"Only {repaired} of {count} incidents were repaired.")
    events = [event["event"] for result in ended for event in result["log"]]
    return events.count("visit"), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure throughput on Temporal.")
    parser.add_argument("--runs", type=int, default=100, help="for each measurement")
    count = parser.parse_args().runs
    if count < 1:
        parser.error("--runs must be at least 1")
    # The script's `python3` may otherwise be a version manager's slow shim.
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    print(
        f"Server, workers and client share {os.cpu_count()} cores."
        f" Load before: {os.getloadavg()[0]:.2f}.\n"
    )
    print("| workers | runs | steps | seconds | runs a second | steps a second |")
    print("|---|---|---|---|---|---|")
    for workers in (1, 2):
        try:
            steps, seconds = measure(workers, count)
        except TimeoutError:
            sys.exit("The runs did not end in time. Try a lower --runs.")
        except RuntimeError as error:
            sys.exit(str(error))
        print(
            f"| {workers} | {count} | {steps} | {seconds:.1f}"
            f" | {count / seconds:.1f} | {steps / seconds:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
