"""Small things that meet a user: ids, hints, closed streams and killed commands."""

import json
import re
import subprocess

import pytest
from kit import END, FAIL, STATEMARK, action, eventually, script, section, workflow
from statemark.scripts.locks import is_locked

TYPED, DOTTED = "işi_bitir", "i\u0307şi_bitir"


def turkish(target):
    return workflow(
        action("Work", target, "ask", "run"),
        action("Ask", target, kind="ask_human"),
        script("Run", "true", "pick", target, goto_on_code={"2": target}),
        section(
            "Pick", "branch", when=[{"if": "1 > 2", "goto": target}], otherwise=target
        ),
        action("İşi Bitir", "end"),
        END,
    )


def test_both_spellings_of_a_turkish_id_make_one_machine(project):
    project.add("w", turkish(DOTTED))
    project.json("compile")
    body = project.read("generated/w.py").partition("import ")[2]
    project.add("w", turkish(TYPED))
    project.json("compile")
    assert project.read("generated/w.py").partition("import ")[2] == body
    assert DOTTED in body


@pytest.mark.parametrize("word", [TYPED, DOTTED])
def test_both_spellings_can_be_given_to_commands(project, word):
    project.add("w", turkish(TYPED))
    run = project.answer(project.json("start", "w"), word)
    assert run["step"] == project.json("rewind", "r1", f"w:{word}")["step"] == DOTTED
    asked = project.answer(project.json("start", "w"), "ask", code=3)
    assert project.resolve(asked, word)["step"] == DOTTED
    asked = project.answer(project.json("start", "w"), "ask", code=3)
    printed = project.cli("resolve", asked["ticket"], stdin=f"{word}\n\n", person=True)
    assert printed.code == 0 and "İşi Bitir" in printed.out


@pytest.mark.parametrize(
    "steps",
    [
        [section("A", "output", afterwards="end")],
        [section("A", "output", next="end", goto_on_timeout="end")],
        [
            action("A", "b", gives={"n": "int"}),
            section("B", "set", with_={"m": "n"}, next="end"),
        ],
        [section("A", "gate", next="end", tests=[{"require": "1 < 2"}])],
        [script("A", "true", goto_on_crash="fail"), FAIL],
    ],
)
def test_an_unknown_key_is_one_error(project, steps):
    project.add("w", workflow(*steps, END))
    assert [code for code, _ in project.findings()] == ["unknown-key"]


def test_an_unknown_key_names_what_is_missing_and_hides_nothing_else(project):
    wrong = section("B", "set", with_={"m": "absent"}, next="end")
    project.add("w", workflow(section("A", "output", afterwards="end"), END))
    assert "needs `next`" in project.json("check", code=1)["diagnostics"][0]["hint"]
    stray = section("A", "output", next="b", colour="red")
    project.add("w", workflow(stray, wrong, END))
    assert [code for code, _ in project.findings()] == ["unknown-key", "bad-expression"]


VALUES = {"text": "xax", "items": ["x", "y"], "record": {"a": "b"}}


@pytest.mark.parametrize(
    "source, right",
    [
        ("text.count('x')", 2),
        ("items.count('x')", 1),
        ("text.length", 3),
        ("items.size()", 2),
        ("text.startswith('xa')", True),
        ("text.endswith('a' + 'x')", True),
        ("text.contains('a')", True),
        ("items.includes('z')", False),
        ("items.append('z')", ["x", "y", "z"]),
        ("items.extend(items)", ["x", "y", "x", "y"]),
        ("record.a", "b"),
        ("record.get('a')", "b"),
        ("record.get('a', 'c')", "b"),
        ("record.keys()", ["a"]),
        ("record.values()", ["b"]),
        ("inputs.text", "xax"),
    ],
)
def test_the_hint_for_a_method_gives_its_value(project, source, right):
    def add(expression):
        types = {"text": "str", "items": "list"}
        types["record"] = {"type": "record", "fields": {"a": "str"}}
        compute = section("A", "set", with_={"got": expression}, next="wait")
        project.add("w", workflow(compute, action("Wait", "end"), END, inputs=types))

    add(source)
    [error] = project.json("check", code=1)["diagnostics"]
    add(re.search("`(.*?)`", error["hint"])[1])
    given = [f"{k}={v if k == 'text' else json.dumps(v)}" for k, v in VALUES.items()]
    project.json("start", "w", *given)
    assert project.json("get", "r1", "got")["value"] == right


@pytest.mark.parametrize(
    "command, code, said",
    [
        ("start w text=a >&-", 1, "Can't write the output"),
        ("check >&-", 1, "Can't write the output"),
        ("compile 2>&-", 0, "Compiled"),
        ("start absent 2>&-", 1, ""),
        ("start w text=a <&-", 0, "Work"),
        ("start w text=@- <&-", 1, "can't read"),
    ],
)
def test_a_closed_stream(project, command, code, said):
    project.add("w", workflow(action("Work", "end"), END, inputs={"text": "str"}))
    done = subprocess.run(
        ["sh", "-c", f'"$@" {command}', "sh", *STATEMARK],
        cwd=project.root,
        capture_output=True,
        text=True,
        check=False,
    )
    printed = done.stdout + done.stderr
    assert done.returncode == code and said in printed and "Traceback" not in printed
    assert "Refused" not in done.stdout


@pytest.mark.parametrize(
    "command",
    ["start {}", "{}", "start w {}", "next r1.1 {}", "check --{}", "start {} --json"],
)
def test_a_refusal_spells_out_terminal_escapes(project, command):
    project.add("w", workflow(action("Work", "end"), END))
    project.json("start", "w")
    printed = project.cli(*command.format("\x1b]0;title\x07\x9b2J").split())
    text = printed.out + printed.err
    assert printed.code and "title" in text and not {*"\x1b\x07\x9b"} & {*text}


def test_validate_all_takes_in_the_session_folder(project):
    project.write("donna.toml", 'version = 1\nsession_dir = ".session/donna"\n')
    project.write(".session/donna/plan.donna.md", workflow(action("A", "absent"), END))
    [error] = project.json("validate", "--all", code=1)["diagnostics"]
    assert error["file"] == ".session/donna/plan.donna.md"
    assert project.findings() == []


def test_the_drafts_of_a_killed_compile_are_removed(project):
    project.add("w", workflow(END))
    project.json("compile")
    for name in ("rfc/.statemark-0123456789ab", ".statemark-notes"):
        project.write(f"generated/{name}", "text")
    project.json("compile")
    left = (project.root / "generated").rglob(".statemark-*")
    assert [each.name for each in left] == [".statemark-notes"]


# Its workers inherit the lock, so that is free only once they have all ended.
KILLED_MIDWAY = """
import fcntl, os, signal
from statemark_compiler import artifacts
lock = open("lock", "w")
fcntl.flock(lock, fcntl.LOCK_EX)
os.cpu_count = lambda: 2
jobs = [artifacts.Job(f"{n}.py", "x = 1\\n" * 1000, {"w.md": ""}) for n in range(4)]
artifacts.finish_all(jobs, lambda done, *_: done and os.kill(os.getpid(), signal.SIGKILL))
"""


def test_the_workers_of_a_killed_compile_end(project):
    done = subprocess.run(
        [STATEMARK[0], "-c", KILLED_MIDWAY], cwd=project.root, check=False
    )
    assert done.returncode == -9
    eventually(lambda: not is_locked(project.root / "lock"))
