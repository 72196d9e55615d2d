"""The everyday commands: what they print, how they exit and what they refuse."""

import json
import shlex

import pytest
from kit import END, FAIL, action, script, section, var, workflow

SAMPLE = workflow(
    section("Greet", "output", f"Hello {var('who')}.", next="probe"),
    script("Probe", "echo ran >> probes", ok="work", failed="fail"),
    action("Work", "review", outputs={"count": "int", "note": "str"}),
    action("Review", "end", "fail", text=f"Count: {var('count')}."),
    END,
    FAIL,
    tags=["demo"],
    inputs={"who": {"type": "str", "default": "you"}},
)
ANSWER = ("review", "count=2", "note=fine")
COMMANDS = [
    "list",
    "show a",
    "start a",
    "next r1.1 review count=2 note=fine",
    "status",
    "status r1",
    "get r1 who",
    "log r1",
    "abort r1",
]


@pytest.fixture
def run(project):
    project.add("a", SAMPLE)
    return project.json("start", "a")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_text_and_json(project, run, command):
    name = command.split()[0]
    assert f"  {name} " in project.cli("--help").out
    helped = project.cli(name, "--help")
    assert helped.code == 0 and "--json" in helped.out
    assert "error" not in project.json(*command.split())
    project.json("start", "a")
    printed = project.cli(*command.replace("r1", "r2").split())
    assert printed.code == 0 and printed.out.strip()


def test_list_and_show(project):
    project.add("a", SAMPLE)
    project.add("b", workflow(END))
    listed = project.json("list", "--tag", "demo")["workflows"]
    assert [each["name"] for each in listed] == ["a"]
    shown = project.json("show", "a")
    assert (shown["name"], shown["start"]) == ("a", "greet")
    assert shown["steps"]["review"]["kind"] == "request_action"
    assert shown["steps"]["review"]["targets"] == ["end", "fail"]
    assert not project.read("probes")


def test_the_document_of_a_waiting_run(project, run):
    expected = {
        "run": "r1",
        "workflow": "a",
        "stack": ["a"],
        "status": "waiting",
        "step": "work",
        "ticket": "r1.1",
        "messages": [{"step": "greet", "text": "Hello you."}],
        "outputs": {},
        "stop": None,
    }
    assert {key: run[key] for key in expected} == expected
    command = run["choices"][0]["command"]
    assert command == "statemark next r1.1 review count=COUNT note=NOTE"
    assert command in run["text"]


def test_status_prints_again_what_start_printed(project):
    project.add("a", SAMPLE)
    started = project.cli("start", "a", "who=me")
    assert "Hello me." in started.out and "a › Work   (r1.1)" in started.out
    assert len(started.err.splitlines()) == 1
    assert project.cli("status", "r1").out == started.out
    assert project.read("probes") == "ran\n"


@pytest.mark.parametrize("choice, code, status", [(0, 0, "finished"), (1, 4, "failed")])
def test_a_pasted_command_ends_the_run(project, run, choice, code, status):
    command = project.answer(run, *ANSWER)["choices"][choice]["command"]
    ended = project.json(*shlex.split(command)[1:], code=code)
    assert (ended["status"], ended["ticket"], ended["choices"]) == (status, None, [])
    assert project.json("status", "r1")["status"] == status
    assert project.json("status")["runs"] == []
    assert project.json("get", "r1", "count")["value"] == 2
    steps = [event["step"] for event in project.json("log", "r1")["events"]]
    assert list(dict.fromkeys(steps))[:4] == ["greet", "probe", "work", "review"]


@pytest.mark.parametrize(
    "command, code",
    [
        ("next r1.1 end", "bad-target"),
        ("next r1.1 review note=x", "bad-value"),
        ("next r1.1 review count=two note=x", "bad-value"),
        ("next r1.1 review count=2 note=NOTE", "bad-value"),
        ("next r1.1 review count=2 note=x extra=1", "bad-value"),
        ("next r1.1 review count=2 note=@absent", "bad-value"),
        ("next r1.2 review count=2 note=x", "stale-ticket"),
        ("next r9.1 review", "unknown-run"),
        ("status r99999999999999999999999", "unknown-run"),
        ("log r²", "unknown-run"),
        ("abort nonsense", "unknown-run"),
        ("get r1 count", "unknown-value"),
        ("start b", "unknown-workflow"),
        ("show b", "unknown-workflow"),
        ("start a whom=me", "bad-value"),
    ],
)
def test_a_refusal_changes_nothing(project, run, command, code):
    before = project.json("status")
    assert project.json(*command.split(), code=1)["error"]["code"] == code
    assert project.json("status") == before
    assert project.read("probes") == "ran\n"
    assert project.answer(run, *ANSWER)["step"] == "review"


def test_a_used_ticket_shows_where_the_run_stands(project, run):
    now = project.answer(run, *ANSWER)
    refused = project.answer(run, "end", code=1)
    assert refused["error"]["code"] == "stale-ticket"
    assert (refused["ticket"], refused["text"]) == (now["ticket"], now["text"])


@pytest.mark.parametrize("command", ["strat", "start", "next r1.1", "list --colour"])
def test_wrong_usage_exits_2(project, command):
    printed = project.cli(*command.split())
    assert (printed.code, printed.out) == (2, "") and "Usage" in printed.err
    assert project.json(*command.split(), code=2)["error"]["message"]


@pytest.mark.parametrize(
    "typed, value",
    [("@n.txt", "a file"), ("@-", "piped"), ("@@x", "@x"), ("@/n.txt", "@/n.txt")]
    + [("a=b", "a=b"), ("", ""), ("{{ 1 }}", "{{ 1 }}")],
)
def test_ways_to_give_a_value(project, run, typed, value):
    project.write("n.txt", "a file")
    project.json("next", "r1.1", "review", "count=2", f"note={typed}", stdin="piped")
    assert project.json("get", "r1", "note")["value"] == value


def test_abort_ends_only_its_own_run(project, run):
    project.json("start", "a")
    assert project.json("abort", "r1")["status"] == "aborted"
    assert project.answer(run, *ANSWER, code=1)["status"] == "aborted"
    assert project.json("abort", "r1")["status"] == "aborted"
    assert [each["run"] for each in project.json("status")["runs"]] == ["r2"]


def test_a_run_keeps_the_version_that_it_started_with(project, run):
    project.add("a", SAMPLE.replace("Count:", "Total:"))
    assert "changed" in "".join(project.cli("status", "r1")[1:])
    assert project.answer(run, *ANSWER)["text"].startswith("Count: 2.")


def test_a_script_cannot_print_into_the_json(project):
    project.add("a", workflow(script("Run", "echo noise; echo noise >&2"), END))
    out, _ = project.spawn("start", "a", "--json").communicate()
    assert json.loads(out)["status"] == "finished"
