"""Each shipped workflow that has agent steps, driven to its end with no extra flags."""

import re
import shutil

import pytest
from kit import END, REPOSITORY, action, workflow
from scripted_model import Answer, Shell, Write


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


def test_polish(project, model, agent):
    model.play_steps({"Fix tests": [Shell("echo new > app"), Answer("format")]})
    drive(project, agent, "polish", "format=", "lint=", "types=", "tests=grep new app")


def test_pdca(project, model, agent):
    project.write("score", "1\n")
    model.play_steps(
        {
            "Plan": [Answer("count_round", experiment="Aim higher")],
            "Do": [Shell("echo 9 > score"), Answer("check")],
        }
    )
    run = drive(project, agent, "pdca", "goal=More", "measure=cat score", "threshold=9")
    assert run["outputs"] == {"best": 9, "rounds": 1}


def test_change(project, model, agent):
    def draft(prompt):
        file = re.search(r"(\S+/rfc\.md)", prompt)[1]
        headings = re.findall(r"`(## .*?)`", prompt)
        text = "".join(f"{each}\n\nSome words.\n\n" for each in headings)
        return [Write(file, text), Answer("check_sections", rfc=file)]

    def plan(prompt):
        file = re.search(r"(\S+/implement\.md)", prompt)[1]
        text = workflow(action("Edit", "end"), END, inputs={"rfc": "path"})
        return [Write(file, text), Answer("implement", implementation=file)]

    checks = {"format": "", "lint": "", "types": "", "tests": "grep new app"}
    model.play_steps(
        {
            "Draft": draft,
            "Review": [Answer("ready")],
            "Plan": plan,
            "Edit": [Shell("echo new > app"), Answer("end")],
            "Choose checks": [Answer("take_commands", **checks)],
            "Write entry": [
                Write("CHANGELOG.md", "- It is new.\n"),
                Answer("check_entry", entry_file="CHANGELOG.md"),
            ],
        }
    )
    run = drive(project, agent, "change", "request=Renew the heron")
    assert "tests: passed" in run["text"]
    # The author remembers the request, and the reviewer comes to the RFC fresh.
    review, last = model.turns[1], model.turns[-1]
    assert last.remembers("heron") and not review.remembers("heron")
