"""Each shipped workflow that has agent steps, driven to its end with no extra flags."""

import re
import shutil

import pytest
from kit import REPOSITORY
from scripted_model import Answer


@pytest.fixture
def project(project):
    shipped = REPOSITORY / "workflows"
    shutil.copytree(shipped, project.root / "workflows", dirs_exist_ok=True)
    project.write("app", "old\n")
    project.commit()
    return project


def drive(project, agent, *words):
    run = project.json("drive", *words, "--agent", agent)
    assert run["status"] == "finished"
    return run


def test_review(project, model, agent):
    project.write("app", "new\n")
    model.play_steps({"Inspect": [Answer("done", verdict="revise")]})
    assert "The verdict: revise." in drive(project, agent, "review")["text"]
    assert "+new" in model.turns[0].prompt


def test_incident(project, model, agent):
    plan = [{"tool": "restart", "service": "thumbnails"}]
    model.play_steps(
        {
            "Classify": [Answer("check_category", category="memory")],
            "Plan": [Answer("check_plan", plan=plan)],
        }
    )
    assert "repaired" in drive(project, agent, "incident", "incident=INC-1")["text"]


def test_panel(project, model, agent):
    project.write("app", "new\n")
    finding = {"where": "app:1", "problem": "It is too new.", "blocking": True}
    model.play_steps(
        {
            "Correctness": [Answer("done", correctness=[finding])],
            "Security": [Answer("done", security=[])],
            "Maintainability": [Answer("done", maintainability=[])],
            "Merge": [Answer("finish", report="One finding.")],
        }
    )
    run = drive(project, agent, "panel", "tests=true", "--jobs", "3")
    assert run["outputs"] == {"verdict": "revise", "report": "One finding."}
    assert re.search("too new", model.turns[-1].prompt)
