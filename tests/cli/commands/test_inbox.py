"""`inbox`, a bare `resolve`, and what a question shows."""

import os
import subprocess
import time

from kit import END, FAIL, Scratch, action, branch, fork, gate, section, var, workflow

ASK = workflow(action("Approve", "end", "fail", kind="ask_human"), END, FAIL)
ABOUT_FILES = workflow(
    action("Work", "approve", outputs={"plan": "path"}),
    action("Approve", "end", kind="ask_human", text=f"Use {var('plan')}?"),
    END,
)


def git(project, *arguments):
    who = ("-c", "user.name=t", "-c", "user.email=t@example.com")
    subprocess.run(
        ["git", *who, *arguments], cwd=project.root, check=True, capture_output=True
    )


def commit(project):
    git(project, "add", "--all")
    git(project, "commit", "--no-gpg-sign", "-m", "Work")


def tickets(project):
    return [stop["ticket"] for stop in project.json("inbox")["stops"]]


def test_the_longest_wait_comes_first(project):
    project.add("ask", ASK)
    project.add("late", ABOUT_FILES)
    project.write("plan", "")
    assert project.cli("inbox").out == "Nothing waits for a person.\n"
    late = project.json("start", "late")
    asked = project.json("start", "ask", code=3)
    project.answer(late, "approve", "plan=plan", code=3)
    assert tickets(project) == ["r2.1", "r1.2"]
    project.json("park", "r1")
    project.resolve(asked, "end")
    assert tickets(project) == []
    project.json("resume", "r1", code=3)
    assert len(tickets(project)) == 1


def test_a_branch_is_listed_while_its_sibling_waits_for_the_agent(project):
    branches = (
        branch("Write", text="Write."),
        branch("Sign", "call", workflow="ask"),
    )
    project.add("ask", ASK)
    project.add("w", workflow(fork(*branches), END, FAIL))
    assert project.json("start", "w")["status"] == "waiting"
    [stop] = project.json("inbox")["stops"]
    assert (stop["workflow"], stop["step"]) == ("ask", "approve")
    assert 0 <= time.time() - stop["since"] < 60


def test_a_bare_resolve_goes_through_all_worktrees(project, tmp_path_factory):
    project.add("w", ASK)
    git(project, "init")
    commit(project)
    folder = tmp_path_factory.mktemp("linked") / "other"
    git(project, "worktree", "add", str(folder))
    other = Scratch(folder)
    project.json("start", "w", code=3)
    far = other.json("start", "w", code=3)
    assert project.json("resolve", code=1)["error"]["code"] == "needs-person"
    assert project.cli("resolve", person=True, stdin="\nend\nFine\n").code == 0
    assert tickets(project) == ["r1.1"]
    assert other.json("status", far["run"])["status"] == "finished"


def test_a_question_shows_its_files_and_the_runs_changes(project):
    project.add("w", ABOUT_FILES)
    for name in ("committed", "edited", "deleted", "mine"):
        project.write(f"{name}.py", f"old {name}\n")
    git(project, "init")
    commit(project)
    project.write("mine.py", "from before the run\n")
    time.sleep(0.1)
    run = project.json("start", "w")
    project.write("committed.py", "new committed\n")
    git(project, "commit", "--no-gpg-sign", "-m", "More", "committed.py")
    project.write("edited.py", "new edited\n")
    (project.root / "deleted.py").unlink()
    project.write("plan", "replicas: 3\x1b[2A\n")
    project.write("logo", b"\0\1")
    run = project.answer(run, "approve", "plan=plan", code=3)
    shown = project.cli("resolve", run["ticket"], person=True, stdin="end\n\n").err
    for line in (
        "+new committed",
        "-old edited",
        "-old deleted",
        r"replicas: 3\x1b[2A",
    ):
        assert f"│ {line}\n" in shown
    assert "A binary file of 2 bytes" in shown and "mine" not in shown


def test_no_kind_of_change_is_hidden(tmp_path):
    top, project = Scratch(tmp_path), Scratch(tmp_path / "app")
    project.add("w", ABOUT_FILES)
    for name in ("../lib/a", "old/a", "a.lock", "run.sh", "local", "vendor/a"):
        project.write(name, "old\n")
    project.write(".gitattributes", "*.lock -diff\n")
    project.write(".gitignore", ".env\n")
    project.write(".env", "hunter2\n")
    for each in (Scratch(project.root / "vendor"), top):
        git(each, "init")
        commit(each)
    git(project, "update-index", "--assume-unchanged", "local")
    project.write("mine", "")
    time.sleep(0.1)
    run = project.json("start", "w")
    (project.root / "old").rename(project.root / "moved")
    (project.root / "link").symlink_to(".env")
    (project.root / "run.sh").chmod(0o755)
    edited = ("../lib/a", "a.lock", "run.sh", "vendor/a")
    for name in (*edited, "local"):
        project.write(name, f"new {name}\n")
    run = project.answer(run, "approve", "plan=run.sh", code=3)
    shown = project.cli("resolve", run["ticket"], person=True, stdin="end\n\n").err
    for part in (*(f"+new {each}" for each in edited), "'moved/a'", "'local'", "+.env"):
        assert part in shown
    assert "new mode 100755" in shown and "changed before the run began" in shown
    assert "hunter2" not in shown


def test_a_repositorys_first_commit_is_shown(project, monkeypatch):
    project.add("w", ABOUT_FILES)
    run = project.json("start", "w")
    project.write("plan", "")
    project.write("app.py", "first\n")
    monkeypatch.setenv("GIT_COMMITTER_DATE", f"{int(time.time()) + 5} +0000")
    git(project, "init")
    commit(project)
    run = project.answer(run, "approve", "plan=plan", code=3)
    shown = project.cli("resolve", run["ticket"], person=True, stdin="end\n\n").err
    assert "│ +first\n" in shown


def test_a_change_while_the_person_reads_is_shown_first(project, monkeypatch):
    project.add("w", ASK)
    git(project, "init")
    run = project.json("start", "w", code=3)

    def edit_once():
        if not project.read("app.py"):
            project.write("app.py", "unseen")
        return ""

    monkeypatch.setattr("statemark_cli.commands.people._ask_note", edit_once)
    done = project.cli("resolve", run["ticket"], person=True, stdin="end\n\nfail\n")
    assert "+unseen" in done.err.partition("was not taken")[2]
    assert project.json("status", "r1", code=None)["status"] == "failed"


def test_a_branchs_worktree_shows_the_changes_from_before_the_fork(project):
    own = fork(
        branch("Sign", "call", workflow="ask"), branch("B", text="Work."), worktree=True
    )
    project.add("ask", ASK)
    project.add("w", workflow(action("Work", "fork"), own, END, FAIL))
    git(project, "init")
    commit(project)
    run = project.json("start", "w")
    project.write("app.py", "early\n")
    project.answer(run, "fork")
    assert "│ +early\n" in project.cli("resolve", person=True, stdin="\n").err


def test_a_rejected_folder_is_listed(project):
    rule = {"require": "len(site) > 9", "layer": "business"}
    project.add("w", workflow(gate("Check", "end", rule), END, inputs={"site": "path"}))
    project.write("site/css/main.css", "")
    run = project.json("start", "w", "site=site", code=3)
    shown = project.cli("resolve", run["ticket"], person=True, stdin="abort\n\n").err
    assert "│ css/\n│ css/main.css\n" in shown


def test_a_diff_that_git_cannot_give_is_not_shown_as_empty(project, monkeypatch):
    def shown():
        return project.cli("resolve", "r1.1", person=True, stdin="").err

    project.add("w", ASK)
    project.json("start", "w", code=3)
    assert "Approve" in shown() and "could not be read" not in shown()
    git(project, "init")
    commit(project)
    project.write(".git/index", "corrupt")
    assert "could not be read" in shown() and "index file" in shown()
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    assert "could not be read" in shown() and "dubious ownership" in shown()


def test_what_only_a_commit_or_the_index_holds_is_shown(project):
    project.add("w", ASK)
    for name in ("pushed.py", "staged.py", "plain.py"):
        project.write(name, "old\n")
    git(project, "init")
    commit(project)
    project.json("start", "w", code=3)
    project.write("pushed.py", "debugging\n")
    project.write("plain.py", "once\n")
    project.write("keys", "hunter2\n")
    commit(project)
    project.write("staged.py", "draft\n")
    git(project, "add", "staged.py")
    for name in ("pushed.py", "staged.py"):
        project.write(name, "old\n")
    (project.root / "keys").unlink()
    shown = project.cli("resolve", person=True, stdin="\n").err
    for line in ("+debugging", "+hunter2", "+draft", "+once"):
        assert shown.count(f"│ {line}\n") == 1
    assert "keys (as committed)" in shown and "staged.py (as staged)" in shown


def test_what_one_commit_adds_and_a_later_one_removes_is_shown(project):
    project.add("w", ASK)
    project.write("app.py", "old\n")
    git(project, "init")
    commit(project)
    project.json("start", "w", code=3)
    project.write("app.py", "old\ntoken = 1\nkept\n")
    project.write("keys", "hunter2\n")
    project.write("grows.py", "first\n")
    commit(project)
    project.write("app.py", "old\nkept\n")
    project.write("grows.py", "first\nsecond\n")
    (project.root / "keys").unlink()
    commit(project)

    def shown():
        return project.cli("resolve", person=True, stdin="\n").err

    text = shown()
    for line in ("+token = 1", "+hunter2", "+kept", "+first"):
        assert text.count(f"│ {line}\n") == 1
    assert "keys (in earlier commits)" in text and "grows.py (in" not in text
    git(project, "update-ref", "refs/remotes/origin/main", "HEAD")
    assert "earlier commits" not in shown()


def test_a_person_is_told_who_gave_each_value_and_each_choice_once(project):
    choices = "- approve → End\n- If it is too much → fail"
    steps = (
        action("Read", "check", outputs={"amount": "int", "payee": "str"}),
        gate("Check", "ask", {"require": "amount < 500"}),
        section("Ask", "ask_human", choices),
    )
    project.add("w", workflow(*steps, END, steps="##"))
    run = project.json("start", "w")
    run = project.answer(run, "check", "amount=900", "payee=Ada", code=3)
    project.resolve(run, "correct", "amount=90", code=3)
    shown = project.cli("resolve", person=True, stdin="\n").err
    assert "amount (given by " in shown and "payee (set by read" in shown
    assert "\n- `approve`\n- If it is too much → `fail`\n" in shown
