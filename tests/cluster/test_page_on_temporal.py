"""The page shows and answers the runs on Temporal."""

import re

from kit import END, FAIL, action, branch, eventually, fork, script, workflow
from statemark_cli.service.settings import Settings
from statemark_cli.ui.app import create_app


def test_a_question_is_shown_and_answered(project, deploy, monkeypatch):
    steps = (
        fork(branch("Build", "run_script", code="true"), ok="approve"),
        action("Approve", "apply", kind="ask_human", text="Ship it?"),
        script("Apply", "touch applied"),
    )
    project.add("w", workflow(*steps, END, FAIL))
    deploy()
    run = project.json("start", "w", code=3)
    monkeypatch.chdir(project.root)
    client = create_app(Settings(), 80, "secret", "dana").test_client()
    assert "Ship it?" in client.get("/?key=secret", follow_redirects=True).text
    for path in ("/runs", f"/runs/{run['run']}?step=approve", "/workflows/w", "/pulse"):
        assert client.get(path).status_code == 200, path
    path = f"/stops/{run['ticket']}"
    seen = re.search(r'"seen" value="(\w+)', client.get(path).text)[1]
    form, own = {"choice": "apply", "seen": seen}, {"Origin": "http://localhost"}
    assert client.post(path, data=form, headers=own).status_code == 303
    eventually(lambda: (project.root / "applied").exists())
    assert "dana (on the page) answered apply" in client.get(path).text


def test_the_branches_of_an_open_fork_are_labelled(project, deploy, monkeypatch):
    arms = (branch(name, text="Work.") for name in "ABC")
    project.add("w", workflow(fork(*arms, limit=1), END, FAIL))
    deploy()
    run = project.answer(project.json("start", "w"), "done")
    monkeypatch.chdir(project.root)
    client = create_app(Settings(), 80, "secret", "dana").test_client()
    client.get("/?key=secret")
    page = client.get(f"/runs/{run['run']}").text
    assert re.findall("DONE|WAITING|not begun", page) == [
        "DONE",
        "WAITING",
        "not begun",
    ]
