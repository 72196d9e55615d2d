"""What feeds a guard is risky, with a reason on the change that causes it. The rest is not."""

import pytest
from kit import END, FAIL, action, gate, script, section, var, workflow
from test_diff import commit


def branch(name, condition, goto, otherwise):
    arms = [{"if": condition, "goto": goto}]
    return section(name, "branch", when=arms, otherwise=otherwise)


def call(name, following, **keys):
    return section(name, "call", goto_on_success=following, **keys)


def verdicts(project):
    return [
        (each["workflow"], each["change"], *each["risks"])
        for each in project.json("diff")["changes"]
    ]


def risky(project):
    return [each for each in verdicts(project) if len(each) > 2]


PAY = workflow(
    action("Work", "greet", max_visits=3),
    branch("Greet", "mood == 'good'", "smile", "rate"),
    section("Smile", "output", "Hello.", next="rate"),
    call("Rate", "route", workflow="rate", with_={"n": "amount"}, save={"risk": "r"}),
    branch("Route", "risk > 100", "approve", "check"),
    action("Approve", "check", text=f"Pay {var('amount')}?", kind="ask_human"),
    gate("Check", "pay", "amount <= limit"),
    script("Pay", f"echo {var('amount')}", "tell", irreversible=True),
    script("Tell", "echo told"),
    END,
    inputs={
        "amount": {"type": "int", "min": 1},
        "limit": {"type": "int", "default": 900},
        "mood": {"type": "str", "default": "good"},
    },
)
RATE = workflow(
    section("Double", "set", with_={"r": "n * 2", "spare": "n + 1"}, next="end"),
    END,
    inputs={"n": "int"},
    outputs={"r": "int", "spare": "int"},
)
APPROVAL, CHECK = "the approval `approve`", "the gate `check`"


@pytest.fixture
def paying(project):
    project.add("pay", PAY)
    project.add("rate", RATE)
    return project


def replace(project, path, old, new):
    assert old in project.read(path)
    project.write(path, project.read(path).replace(old, new, 1))


@pytest.mark.parametrize(
    ("name", "old", "new", "change", "said"),
    [
        ("pay", "> 100", "> 999", "transition-changed", f"the way to {APPROVAL}"),
        ("pay", "900", "999", "value-changed", f"new default, and it feeds {CHECK}"),
        ("pay", '"min" = 1', '"min" = 0', "value-changed", "`amount` has a looser"),
        ("pay", "visits = 3", "visits = 4", "setting-changed", "limit of visits"),
        ("pay", '"n" = "amount"', '"n" = "0"', "setting-changed", "`n` is given"),
        ("pay", '= "r"', '= "spare"', "setting-changed", "`risk` is saved from"),
        ("rate", "n * 2", "n * 0", "setting-changed", f"feeds {APPROVAL} of `pay`"),
        ("pay", '"min" = 1', '"min" = 2', None, None),
        ("pay", "visits = 3", "visits = 2", None, None),
        ("pay", "risk > 100", "(risk>100)", None, None),
        ("pay", "amount <= limit", "amount<=limit", None, None),
        ("pay", "== 'good'", "== 'bad'", None, None),
        ("pay", '"default" = "good"', '"default" = "bad"', None, None),
        ("pay", "echo told", "echo said", None, None),
        ("pay", "Work.", "Work well.", None, None),
        ("rate", "n + 1", "n + 2", None, None),
    ],
)
def test_diff_and_migrate_agree(paying, name, old, new, change, said):
    commit(paying)
    run = paying.json("start", "pay", "amount=500")
    replace(paying, f"workflows/{name}.md", old, new)
    moved = paying.json("migrate", run["run"], code=int(bool(change)))
    if change:
        ((owner, kind, reason),) = verdicts(paying)
        assert (owner, kind) == (name, change) and said in reason
        assert reason in moved["error"]["message"]
    else:
        assert verdicts(paying) and not risky(paying)


@pytest.mark.parametrize(
    ("step", "said"),
    [
        (gate("Extra", "rate", "amount < 5"), None),
        (action("Extra", "rate", "work"), None),
        (script("Extra", "make test", "rate", "fail") + "\n\n" + FAIL, None),
        (call("Extra", "rate", workflow="rate", with_={"n": 1}), None),
        (section("Extra", "set", with_={"mood": "'bad'"}, next="rate"), None),
        (section("Extra", "set", with_={"limit": 9999}, next="rate"), "new place"),
        (
            call("Extra", "rate", workflow="pay", for_each={"amount": "[1]"}),
            "reaches the irreversible step `pay`",
        ),
    ],
)
def test_a_new_step(paying, step, said):
    commit(paying)
    paying.add("pay", PAY.replace('next = "rate"', 'next = "extra"') + f"\n{step}\n")
    found = risky(paying)
    assert [kind for _, kind, _ in found] == ["step-added"] * bool(said)
    assert all(said in reason for *_, reason in found)


def test_a_chosen_callee_feeds_the_guard_of_its_caller(project):
    judge = workflow(
        action("Look", "end"),
        section("End", "finish", "Judged.", with_={"ok": "1 > 2"}),
        outputs={"ok": "bool"},
    )
    ask = call(
        "Ask", "check", workflow_from="how", save={"ok": "ok"}, outputs={"ok": "bool"}
    )
    project.add("judge", judge)
    project.add(
        "w",
        workflow(ask, gate("Check", "end", "ok"), END, inputs={"how": "workflow"}),
    )
    commit(project)
    called, alone = project.json("start", "w", "how=judge"), project.json(
        "start", "judge"
    )
    project.add("judge", judge.replace("1 > 2", "1 < 2"))
    reason = f"`ok` is computed differently, and it feeds {CHECK} of `w`"
    assert verdicts(project) == [("judge", "setting-changed", reason)]
    assert reason in project.json("migrate", called["run"], code=1)["error"]["message"]
    project.json("migrate", alone["run"])


FILES = {
    "check.sh": '. "$(dirname "$0")/lib/base.sh"\n',
    "lib/base.sh": "true\n",
    "tools/x": "#!/usr/bin/env python3\nimport near\nopen('log.txt', 'a')\n",
    "tools/near.py": "from pkg import rules\n",
    "pkg/__init__.py": "",
    "pkg/mod.py": "from .rules import LIMIT\n",
    "pkg/rules.py": "LIMIT = 1\n",
    "my list.txt": "a\n",
    "log.txt": "",
    "CHANGELOG.md": "1.0\n",
    "Makefile": "test:\n\ttrue\n",
}


def checking(project, code, language="bash", **keys):
    check = gate("Check", "tell", code=code, language=language)
    project.add("w", workflow(check, script("Tell", "cat log.txt"), END, **keys))
    for path, text in FILES.items():
        project.write(path, text)
    commit(project)


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("bash check.sh >> log.txt  # or tools/x", ["check.sh", "lib/base.sh"]),
        ("./tools/x", ["pkg/__init__.py", "pkg/rules.py", "tools/near.py", "tools/x"]),
        ("python -m pkg.mod", ["pkg/__init__.py", "pkg/mod.py", "pkg/rules.py"]),
        ("python -c 'import pkg'", ["pkg/__init__.py"]),
        ("cd lib && sh base.sh", ["lib/base.sh"]),
        ('sh {{ path("../lib/base.sh", mode="absolute") }}', ["lib/base.sh"]),
        ('grep -q a "my list.txt" CHANGELOG.md | tee log.txt', ["my list.txt"]),
        ('echo "$(sh lib/base.sh)"; echo see check.sh', ["lib/base.sh"]),
        ('DIR=lib; sh "$DIR/base.sh"', ["lib/base.sh"]),
        ("for each in lib/*.sh; do sh $each || exit; done", ["lib/base.sh"]),
        ("import os; open(os.path.join('lib', 'base.sh'))", ["lib/base.sh"]),
        ("import pathlib; (pathlib.Path('lib') / 'base.sh').stat()", ["lib/base.sh"]),
        ("make test", ["Makefile"]),
        ("import pkg.rules", ["pkg/__init__.py", "pkg/rules.py"]),
    ],
)
def test_files_that_a_script_names(project, code, named):
    checking(project, code, "python" if code.startswith("import") else "bash")
    for path, text in FILES.items():
        project.write(path, text.replace("\n", "\r\n"))
    assert verdicts(project) == []
    for path, text in FILES.items():
        project.write(path, text + "# more\n")
    found = project.json("diff")["changes"]
    assert sorted(each["detail"].strip("`") for each in found) == named
    assert all(each["change"] == "file-changed" and each["risky"] for each in found)


def test_a_removed_file_of_a_fetch_command(project):
    ticket = {"type": "ref", "fetch": ["bash", "check.sh"]}
    checking(project, f"test {var('ticket')}", inputs={"ticket": ticket})
    (project.root / "lib/base.sh").unlink()
    reason = f"the `fetch` of `ticket` uses it through `check.sh`, and feeds {CHECK}"
    assert verdicts(project) == [("w", "file-removed", reason)]
    for style in ("text", "markdown"):
        printed = project.cli("diff", "--format", style, "--fail-on-risky")
        assert printed.code == 1 and reason in printed.out
        assert "removed (`lib/base.sh`" in printed.out
