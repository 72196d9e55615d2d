"""The example service, as its clients see it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient
from kit import REPOSITORY

from examples.incident_service import Responder, create_app

PLAN = {"tool": "restart", "service": "search"}


@pytest.fixture
def fleet():
    return Responder()


@pytest.fixture
def client(tmp_path, fleet):
    with TestClient(create_app(tmp_path, fleet)) as client:
        yield client


def report(client, service="search", line="memory: the heap is full"):
    return client.post("/incidents", json={"service": service, "log": [line]})


def decide(client, incident, approved=True):
    decision = {"ticket": incident["ticket"], "approved": approved, "by": "on-call"}
    return client.post(f"/incidents/{incident['id']}/decision", json=decision)


def test_a_repair_waits_for_its_approval(client, fleet):
    incident = report(client).json()
    assert (incident["status"], incident["plan"]) == ("needs_person", PLAN)
    assert "restart" in incident["text"] and "statemark" not in incident["text"]
    assert client.get("/incidents/r1").json() == incident and not fleet.changes
    done = decide(client, incident).json()
    assert (done["status"], fleet.changes) == ("finished", [PLAN])
    assert "search is repaired by CHG-r1." in done["text"]


def test_of_racing_approvals_one_counts(client, fleet):
    incident = report(client).json()
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda _: decide(client, incident).status_code, range(6))
    assert sorted(replies) == [200] + [409] * 5 and fleet.changes == [PLAN]


def test_what_is_not_repaired_says_why(client, fleet):
    for ended, words in [
        (report(client, line="disk: full"), "person on call"),
        (decide(client, report(client).json(), approved=False), "person on call"),
        (decide(client, report(client, "billing").json()), "change freeze"),
    ]:
        assert ended.json()["status"] == "failed" and words in ended.json()["text"]
    assert not fleet.changes


def test_bad_requests_are_refused(client, fleet):
    first, second = report(client).json(), report(client).json()
    assert decide(client, first | {"ticket": second["ticket"]}).status_code == 409
    assert client.get("/incidents/r9").status_code == 404
    assert report(client, "No Such").status_code == 422
    assert not fleet.changes


CRASH = """
import os, sys
from pathlib import Path
from test_example import Responder, TestClient, create_app, decide, report
setattr(Responder, sys.argv[2], lambda *_, **__: os._exit(9))
with TestClient(create_app(Path(sys.argv[1]))) as client:
    decide(client, report(client).json())
"""


@pytest.mark.parametrize("step, changes", [("diagnose", [PLAN]), ("apply", [])])
def test_after_a_crash_it_goes_on_but_repeats_no_repair(tmp_path, fleet, step, changes):
    program = "import sys; sys.path.insert(0, 'tests')" + CRASH
    command = [sys.executable, "-c", program, tmp_path, step]
    assert subprocess.run(command, cwd=REPOSITORY, check=False).returncode == 9
    with TestClient(create_app(tmp_path, fleet)) as client:
        incident = client.get("/incidents/r1").json()
        assert incident["status"] == "needs_person"
        assert decide(client, incident).status_code == (200 if changes else 409)
    assert fleet.changes == changes
