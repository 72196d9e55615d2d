"""The example service, as its clients see it."""

import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from fastapi.testclient import TestClient
from kit import REPOSITORY, Scratch, eventually

from examples.incident_service import Responder, create_app

PLAN = {"tool": "restart", "service": "search"}


@pytest.fixture
def fleet():
    return Responder()


@pytest.fixture
def client(tmp_path, fleet):
    with TestClient(create_app(tmp_path, fleet)) as client:
        yield client


def settled(client, reply):
    """The incident, once the worker has nothing more to do for it."""

    def look():
        incident = client.get(f"/incidents/{reply.json()['id']}").json()
        is_busy = incident["status"] in ("waiting", "running", "interrupted")
        return not is_busy and incident

    return eventually(look)


def report(client, service="search", line="memory: the heap is full"):
    return client.post("/incidents", json={"service": service, "log": [line]})


def decide(client, incident, approved=True):
    decision = {"ticket": incident["ticket"], "approved": approved, "by": "on-call"}
    return client.post(f"/incidents/{incident['id']}/decision", json=decision)


def recover(client, incident, delivery="d1", minutes=4):
    message = {"delivery": delivery, "minutes": minutes}
    return client.post(f"/incidents/{incident['id']}/recovery", json=message)


def test_a_repair_waits_for_its_approval_and_its_webhook(client, fleet):
    incident = settled(client, report(client))
    assert (incident["status"], incident["plan"]) == ("needs_person", PLAN)
    assert "restart" in incident["text"] and "statemark" not in incident["text"]
    assert not fleet.changes
    applied = settled(client, decide(client, incident))
    assert (applied["status"], fleet.changes) == ("sleeping", [PLAN])
    done = recover(client, incident).json()
    assert "search is repaired by CHG-r1, after 4 minutes." in done["text"]
    assert recover(client, incident, "d2").status_code == 409


def test_of_racing_approvals_one_counts(client, fleet):
    incident = settled(client, first := report(client))
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda _: decide(client, incident).status_code, range(6))
    assert sorted(replies) == [200] + [409] * 5
    assert settled(client, first)["step"] == "recovery" and fleet.changes == [PLAN]


def test_what_is_not_repaired_says_why(client, fleet):
    search, billing = (
        settled(client, report(client, x)) for x in ("search", "billing")
    )
    for reply, words in [
        (report(client, line="disk: full"), "person on call"),
        (decide(client, search, approved=False), "person on call"),
        (decide(client, billing), "change freeze"),
    ]:
        ended = settled(client, reply)
        assert ended["status"] == "failed" and words in ended["text"]
    assert not fleet.changes


def test_bad_requests_are_refused(client, fleet):
    first, second = (settled(client, report(client)) for _ in range(2))
    assert decide(client, first | {"ticket": second["ticket"]}).status_code == 409
    assert client.get("/incidents/r9").status_code == 404
    assert report(client, "No Such").status_code == 422
    assert recover(client, first, minutes=-1).status_code == 422
    assert not fleet.changes


class Deployment(Scratch):
    """A copy of the example, under uvicorn on a loopback port that outlives each process."""

    def __init__(self, root):
        skipped = shutil.ignore_patterns(".statemark", "__pycache__")
        shutil.copytree(REPOSITORY / "examples", root / "shop", ignore=skipped)
        super().__init__(root / "shop")
        self.listener, self.process = socket.create_server(("127.0.0.1", 0)), None
        url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.client = httpx2.Client(base_url=url, timeout=60, trust_env=False)

    def edit(self, path, old, new):
        assert old in self.read(path)
        self.write(path, self.read(path).replace(old, new))

    def start(self):
        command = [sys.executable, "-B", "-m", "uvicorn", "--log-level", "warning"]
        command += ["--factory", "shop.incident_service:create_app"]
        fd = self.listener.fileno()
        self.process = subprocess.Popen(
            [*command, "--fd", str(fd)], cwd=self.root.parent, pass_fds=[fd]
        )

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def deployment(tmp_path):
    deployment = Deployment(tmp_path)
    with deployment.listener, deployment.client:
        yield deployment
        deployment.kill()


# In the first version, these handlers never come back for one service each.
HANGING = """
def hang(self, step, name, service):
    with open("shop/calls", "a") as file:
        print(name, service, file=file)
    if service == f"in-{name}" and HANGS:
        return __import__("asyncio").sleep(600)
    return __import__("asyncio").sleep(0)
HANGS = True
"""


def test_open_runs_outlive_a_kill_and_a_deploy(deployment):
    client, code = deployment.client, "incident_service.py"
    deployment.write(code, deployment.read(code) + HANGING)
    for line, name, service in [
        ('for line in step.values["log"]:', "diagnose", 'step.values["service"]'),
        ('if plan["service"] in self.frozen:', "apply", 'plan["service"]'),
    ]:
        call = f'await hang(self, step, "{name}", {service})'
        deployment.edit(code, line, f"{call}\n        {line}")
    deployment.start()
    asking, sleeping, applying = (
        settled(client, report(client, x)) for x in ("asking", "sleeping", "in-apply")
    )
    settled(client, decide(client, sleeping))
    cut_off, diagnosing = decide(client, applying), report(client, "in-diagnose")
    assert recover(client, asking).json()["status"] == "needs_person"
    eventually(lambda: deployment.read("calls").count(" in-") == 3)
    deployment.kill()

    deployment.edit("workflows/repair.md", '["plan"]', '["plan", "service"]')
    deployment.edit(code, "*, plan: PlanRecord", "*, plan: PlanRecord, service: str")
    deployment.edit(code, "CHG-{step.run}", "CHG-{service}")
    deployment.edit(code, "HANGS = True", "HANGS = False")
    deployment.json("compile")
    deployment.start()

    # Its event came before the kill.
    assert "CHG-asking, after 4" in settled(client, decide(client, asking))["text"]
    diagnosed = settled(client, diagnosing)
    settled(client, decide(client, diagnosed))
    for incident in (asking, sleeping, diagnosed):
        replies = [recover(client, incident).json() for _ in range(2)]
        assert [each["status"] for each in replies] == ["finished"] * 2
    assert "may or may not have taken effect" in settled(client, cut_off)["text"]
    applied = [
        x for x in deployment.read("calls").splitlines() if x.startswith("apply")
    ]
    assert len(applied) == len(set(applied)) == 4
