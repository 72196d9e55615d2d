"""The page's views and its guard, without a browser. `make test-page` has the rest."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from kit import (
    END,
    FAIL,
    Scratch,
    action,
    branch,
    eventually,
    fork,
    gate,
    section,
    var,
    workflow,
)
from statemark_cli.service.settings import Settings
from statemark_cli.ui.app import create_app
from statemark_cli.ui.polling import Logs
from statemark_cli.ui.text import markdown, quoted

ADDRESS = "http://localhost"
ASK = workflow(
    action("Approve", "end", "fail", kind="ask_human", text=var("plan")),
    END,
    FAIL,
    inputs={"plan": "path"},
)
PATHS = (
    *("/", "/runs", "/runs/r1", "/runs/r1?step=approve", "/runs/r1?step=end"),
    *("/runs/r1/why?name=plan", "/runs/r1/value?name=plan", "/stops/r1.1"),
    *("/stops/r1.9", "/workflows", "/workflows/w", "/pulse", "/static/page.js"),
)


@pytest.fixture
def stranger(project, monkeypatch):
    project.add("w", ASK)
    project.write("plan", "replicas: 3")
    project.json("start", "w", "plan=plan", code=3)
    monkeypatch.chdir(project.root)
    return create_app(Settings(), 80, "secret", "dana").test_client()


@pytest.fixture
def client(stranger):
    assert stranger.get("/?key=secret").location == "/"
    return stranger


def answer(client, path, choice, typed=()):
    seen = re.search(r'"seen" value="(\w+)', client.get(path).text)[1]
    form = {"choice": choice, "seen": seen, **dict(typed)}
    return client.post(path, data=form, headers={"Origin": ADDRESS})


def commit_all():
    who = ("-c", "user.name=t", "-c", "user.email=t@example.com")
    for words in (["init"], ["add", "."], [*who, "commit", "--no-gpg-sign", "-m", "A"]):
        subprocess.run(["git", *words], check=True, capture_output=True)


def test_without_the_key_no_path_answers(stranger):
    for path in (*PATHS, "/nothing", "/?key=", "/?key=sécret"):
        assert stranger.get(path).status_code == 401, path
    assert (
        stranger.post("/runs/r1/park", headers={"Origin": ADDRESS}).status_code == 401
    )


def test_a_foreign_host_or_origin_is_refused(client):
    for headers in ({"Host": "example.com"}, {"Origin": f"{ADDRESS}:81"}):
        assert client.get("/?key=secret", headers=headers).status_code == 403
    for headers in ({}, {"Origin": "null"}):
        assert client.post("/runs/r1/park", headers=headers).status_code == 403
    assert client.post("/runs/r1/park", headers={"Origin": ADDRESS}).status_code == 303


def test_looking_changes_nothing(project, client):
    project.write("plan", "replicas: 300")
    before = project.json("log", "r1")
    for path in PATHS:
        with client.get(path) as reply:
            assert reply.status_code == 200, path
            assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
    assert client.get("/runs/r1/abort").status_code == 405
    assert project.json("log", "r1") == before


def test_no_file_is_served_but_those_that_a_run_shows(project, client):
    outside = project.root.parent / "outside.md"
    outside.write_text("# A secret\n\n## One\n")
    for path in ("/static/../app.py", "/workflows/../outside.md", "/workflows/plan"):
        assert client.get(path).status_code == 404
    (project.root / "plan").unlink()
    (project.root / "plan").symlink_to(outside)
    page = client.get("/stops/r1.1").text
    assert "leads outside the project" in page and "A secret" not in page


def test_runs_are_filtered_and_paged(project, client):
    for _ in range(20):
        project.json("start", "w", "plan=plan", code=3)
    project.json("park", "r7")

    def listed(query):
        return re.findall(r'href="/runs/(r\d+)', client.get(f"/runs?{query}").text)

    assert listed("status=parked&since=1d&workflow=w") == ["r7"]
    assert len(listed("")) == 20 and listed("page=2") == ["r1"]
    assert client.get("/runs?since=ever").status_code == 400


def test_a_branchs_question_is_shown_and_answered(project, client):
    sign = branch("Sign", "call", workflow="w", with_={"plan": "plan"})
    steps = fork(branch("Write", text="Write."), sign), END, FAIL
    project.add("forked", workflow(*steps, inputs={"plan": "path"}))
    project.json("start", "forked", "plan=plan")
    [path] = re.findall(r"/stops/r2\.\d", client.get("/runs/r2").text)
    page = client.get(path).text
    assert client.get(re.search(r'href="(\S+why\S+)"', page)[1]).status_code == 200
    assert answer(client, path, "end").location == "/runs/r2"
    assert [each["run"] for each in project.json("inbox")["stops"]] == ["r1"]


def test_a_step_opens_to_its_transcript_and_cost(project, client):
    project.add("driven", workflow(action("Work", "end"), END))
    reply = json.dumps({"choice": "end", "usage": {"cost_usd": 0.25}})
    project.write("agent.sh", f"cat >/dev/null; echo Pondering >&2; echo '{reply}'")
    project.json("drive", "driven", "--agent", "sh agent.sh")
    page = client.get("/runs/r2?step=work").text
    assert "Pondering" in page and "fits this schema" in page
    for path in ("/runs", "/runs/r2", "/workflows/driven"):
        assert "$0.25" in client.get(path).text, path


def test_another_worktrees_stop_is_answered_there(project, client, tmp_path):
    commit_all()
    subprocess.run(["git", "worktree", "add", "--quiet", "../other"], check=True)
    other = Scratch(tmp_path / "other")
    other.write("plan", "replicas: 7")
    run = other.json("start", "w", "plan=plan", code=3)["run"]
    [path] = re.findall(rf'"(/stops/{run}\S+)"', client.get("/").text)
    assert "replicas: 7" in client.get(path).text
    assert client.get(answer(client, path, "end").location).status_code == 200
    eventually(lambda: other.json("status", run, code=None)["status"] == "finished")


def test_a_run_with_a_worktree_shows_its_own_files(project, client):
    edit = action("Edit", "ask", outputs={"plan": "path"})
    ask = action("Ask", "end", kind="ask_human", text=var("plan"))
    project.add("own", workflow(edit, ask, END, worktree=True))
    commit_all()
    run = project.json("start", "own")
    Path(run["cwd"], "plan").write_text("replicas: 9")
    path = f"/stops/{project.answer(run, 'ask', 'plan=plan', code=3)['ticket']}"
    page = client.get(path).text
    assert "-replicas: 3" in page and "\nreplicas: 9" in page
    assert "changed after" not in page
    assert answer(client, path, "end").location == "/runs/r2"


def test_code_that_changes_under_a_question_is_not_approved(project, client):
    commit_all()
    seen = re.search(r'"seen" value="(\w+)', client.get("/stops/r1.1").text)[1]
    project.write("app.py", "unseen")
    form = {"choice": "end", "seen": seen}
    reply = client.post("/stops/r1.1", data=form, headers={"Origin": ADDRESS})
    assert reply.location == "/stops/r1.1?changed=1"
    assert answer(client, "/stops/r1.1", "end").location == "/runs/r1"


def test_the_pulse_changes_with_a_run_or_a_shown_file(
    project, client, clock, monkeypatch
):
    monkeypatch.setattr("statemark_cli.ui.polling.time", clock)

    def pulse():
        client.get("/stops/r1.1")
        return client.get("/pulse?view=/stops/r1.1").text

    first = pulse()
    assert pulse() == first
    project.write("plan", "replicas: 300")
    second = pulse()
    project.json("start", "w", "plan=plan", code=3)
    assert len({first, second, pulse()}) == 3


@pytest.mark.parametrize(
    "value",
    ["rm *.a *.b", "ls | cat | rm x", "- 5", "a\n``` drop\n[a](b) \\*\n1. <i>\n7. b"],
)
def test_markdown_leaves_a_value_as_it_is(project, client, value):
    forms = "**Run** {}", "`{}`", "{}", "| a | b |\n|---|---|\n| {} | me |"
    text = "\n\n".join(each.format(var("said")) for each in forms)
    ask = action("Ask", "end", kind="ask_human", text=text)
    project.add("said", workflow(ask, END, inputs={"said": "str"}))
    project.json("start", "said", f"said={value}", code=3)
    for path in ("/", "/stops/r2.1", "/runs/r2?step=ask"):
        page = client.get(path).text
        spans = re.findall("<span class=verbatim>(.*?)</span>", page, re.DOTALL)
        assert list(map(html.unescape, spans)).count(value) == len(forms), path
        assert "<strong>Run</strong>" in page and "<td>me</td>" in page


def test_a_value_may_be_the_address_of_a_link_but_not_a_script():
    assert 'href="https://a.test/1"' in markdown(f"[a]({quoted('https://a.test/1')})")
    assert "href" not in markdown(f"[a]({quoted('javascript:alert(1)')})")


def test_markdown_hides_nothing():
    assert "[x]: wipe" in markdown("Fine.\n\n[x]: wipe")
    assert "&amp;#x202e;" in markdown("&#x202e;")


def test_it_takes_a_terminal_and_the_extra(project, monkeypatch):
    assert project.json("ui", code=1)["error"]["code"] == "needs-person"
    monkeypatch.setattr("statemark_cli.commands.people.find_spec", lambda name: None)
    assert project.json("ui", code=1, person=True)["error"]["code"] == "missing-extra"


def test_a_question_says_why_its_diff_could_not_be_read(project, client):
    commit_all()
    project.write(".git/index", "corrupt")
    page = client.get("/stops/r1.1").text
    assert re.search('role="alert">[^<]*could not be read[^<]*index file', page)
    answer(client, "/stops/r1.1", "end")
    assert project.json("inbox")["stops"] == []


def test_a_log_that_is_read_bit_by_bit_is_the_whole_log(project, monkeypatch):
    project.add("w", workflow(action("Work", "work", "end"), END))
    run, logs, settings = project.json("start", "w"), Logs(), Settings()
    monkeypatch.chdir(project.root)
    behind = settings.open("r1")
    remark = behind.history()[-1] | {"event": "spent", "cost_usd": 0.25}

    def read():
        log = logs.read(settings, now := settings.open("r1"))
        assert log.events == now.history()
        return log

    first = read()
    for _ in range(2):
        settings.open("r1").remark(remark)
        assert read() is first
        run = project.answer(project.answer(run, "work"), "work")
        assert read() is first
    behind.remark(remark)  # it belongs before what has been read
    assert (len(read().visits), read().cost_usd) == (5, 0.75)
    settings.close()


def test_a_poll_that_succeeds_has_not_failed(project, client, clock):
    code = "test -e again || { touch again; exit 1; }"
    poll = section("Poll", "wait", code=code, deadline="1h", next="end")
    project.add("poll", workflow(poll, END))
    project.json("start", "poll")
    assert project.json("resume", "r2", "--wait")["status"] == "finished"
    page = client.get("/runs/r2").text
    assert "Poll" in page and ", failed" not in page


def test_a_choice_never_drops_a_value_that_was_typed(project, client):
    check = gate("Check", "end", {"require": "amount < 500"})
    project.add("pay", workflow(check, END, inputs={"amount": "int"}))
    project.json("start", "pay", "amount=900", code=3)
    reply = answer(client, "/stops/r2.1", "override", {"0.amount": "90"})
    assert reply.status_code == 409 and "would ignore what you have typed" in reply.text
    reply = answer(client, "/stops/r2.1", "override", {"0.amount": "900"})
    assert reply.location == "/runs/r2"


def test_a_replaced_store_is_not_the_one_that_was_shown(project, client):
    seen = re.search(r'"seen" value="(\w+)', client.get("/stops/r1.1").text)[1]
    shutil.rmtree(project.root / ".statemark")
    project.json("start", "w", "plan=plan", code=3)
    reply = answer(client, "/stops/r1.1", "end", {"seen": seen})
    assert reply.location == "/stops/r1.1?changed=1"


def test_the_timeline_tells_items_and_rewound_work(project, client):
    keys = {"for_each": {"n": "[1, 2]"}, "parallel": 2}
    each = section("Each", "request_action", "Do.", **keys)
    project.add("items", workflow(action("Plan", "each"), each, steps="##"))
    project.answer(project.json("start", "items"), "each")
    assert re.findall(r'"tag">(.*?)<', client.get("/runs/r2").text) == [
        "item 2",
        "item 1",
    ]
    project.add("plain", workflow(action("A", "b"), action("B", "end"), END))
    run = project.answer(project.json("start", "plain"), "b")
    project.json("rewind", run["run"], "a")
    assert client.get("/runs/r3").text.count(", taken back") == 2
