"""The incident workflow: each gate, and the repair that they guard."""

import json
import shutil

import pytest
from kit import REPOSITORY
from statemark.testing import assert_covered, paths, replay

from generated.incident import Incident


@pytest.fixture
def project(project):
    source, target = REPOSITORY / "workflows", project.root / "workflows"
    shutil.copy(source / "incident.md", target)
    shutil.copytree(source / "incident", target / "incident")
    return project


def plan(tool, service):
    return "plan=" + json.dumps([{"tool": tool, "service": service}])


def classified(project, incident, category, code=0):
    run = project.json("start", "incident", f"incident={incident}")
    return project.answer(run, "check_category", f"category={category}", code=code)


def cause(run):
    return run["step"], run["stop"]["value"], run["stop"]["lag"]


def repair(project, incident):
    return project.read(f".statemark/incidents/{incident}.json")


def test_it_passes_a_strict_check(project):
    assert project.json("check", "--strict")["diagnostics"] == []


def test_an_incident_is_closed_once(project):
    first, second = (classified(project, "INC-1", "memory") for _ in range(2))
    run = project.answer(first, "check_plan", plan("restart", "thumbnails"))
    assert run["status"] == "finished"
    record = json.loads(project.cli("get", run["run"], "incident").out)
    assert record["status"] == "closed" and "simulation" not in record
    assert record["applied"] == [{"tool": "restart", "service": "thumbnails"}]
    run = project.answer(second, "check_plan", plan("restart", "thumbnails"), code=3)
    assert run["stop"]["value"] == "incident"


def test_the_first_gate_catches_a_category_without_evidence(project):
    run = classified(project, "INC-2", "network", code=3)
    assert cause(run) == ("check_category", "category", 1)
    run = project.resolve(run, "correct", "category=database")
    run = project.answer(run, "check_plan", plan("reset_pool", "checkout"))
    assert run["status"] == "finished"


def test_only_the_last_gate_catches_the_misleading_sample(project):
    run = classified(project, "INC-3", "network")
    run = project.answer(run, "check_plan", plan("reroute", "search"), code=3)
    assert cause(run) == ("rehearse", "category", 4)
    assert not repair(project, "INC-3")
    run = project.resolve(run, "correct", "category=memory")
    run = project.answer(run, "check_plan", plan("restart", "search"))
    assert run["status"] == "finished" and repair(project, "INC-3")


@pytest.mark.parametrize("answer", ["plan=[]", plan("", "thumbnails")])
def test_a_malformed_plan_goes_back_to_the_agent(project, answer):
    run = project.answer(classified(project, "INC-1", "memory"), "check_plan", answer)
    assert (run["status"], run["step"]) == ("waiting", "plan")
    assert "rejected" in run["text"]


@pytest.mark.parametrize(
    "tool, service, gate, lag, words",
    [
        ("wipe", "thumbnails", "check_plan", 1, "unknown tool"),
        ("restart", "it's $HOME", "check_plan", 1, "touches it's $HOME"),
        ("reroute", "thumbnails", "rehearse", 2, "still fails"),
    ],
)
def test_a_wrong_plan_stops_for_a_person(project, tool, service, gate, lag, words):
    run = classified(project, "INC-1", "memory")
    run = project.answer(run, "check_plan", plan(tool, service), code=3)
    assert cause(run) == (gate, "plan", lag)
    assert words in run["stop"]["message"]
    assert not repair(project, "INC-1")


def test_an_unknown_incident_is_refused(project):
    error = project.json("start", "incident", "incident=INC-9", code=1)["error"]
    assert "INC-1, INC-2, INC-3" in error["message"]


def test_every_path_rehearses_before_it_applies():
    values = {"category": "memory", "plan": [{"tool": "restart", "service": "web"}]}
    trials = [
        replay(Incident, path, {"incident": "X"}, values=values, records={"X": {}})
        for path in paths(Incident)
    ]
    for trial in trials:
        trial.assert_path(..., "check_plan", "rehearse", "apply", ...)
    assert_covered(Incident, trials)
