"""Worktrees for runs and for branches, with the real git."""

import itertools
import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from kit import (
    END,
    FAIL,
    Scratch,
    action,
    branch,
    fork,
    script,
    section,
    undo,
    var,
    verify,
    workflow,
)
from statemark.scripts import git_worktrees
from statemark.testing import assert_covered, paths, replay, simulate

LINES = "".join(f"line {n}\n" for n in range(20))
LEFT, RIGHT = (
    f"sed -i.bak 's/^line 1$/{e}/' a.txt; rm a.txt.bak" for e in ("left", "right")
)
STRIP = (
    "git config filter.s.clean 'sed /^out/d'; echo 'a.txt filter=s' > .gitattributes"
)
MEND = action("Mend", "end")
PLAIN = """# W
```toml statemark
steps = "##"
```
## Both
```toml statemark
kind = "parallel"
worktree = true
```
- success → finish
- conflict → [Mend](#mend)
### One
Work.
## Mend
Mend.
- Then → finish
"""


@pytest.fixture(autouse=True)
def git_with_no_settings(monkeypatch):
    """So there is no `user.name` either."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


def sh(folder, code):
    user = 'git() { command git -c user.name=t -c user.email=t@example.com -c protocol.file.allow=always "$@"; }'
    done = subprocess.run(
        ["bash", "-ec", f"{user}\n{code}"],
        cwd=folder.root if isinstance(folder, Scratch) else folder,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def begin(project, text, before=""):
    project.write("a.txt", LINES)
    project.add("w", text)
    sh(project, f"git init -q -b main\n{before}\ngit add -A; git commit -qm All")


def scripts(*codes, **keys):
    arms = (branch(f"B{n}", "run_script", code=each) for n, each in enumerate(codes))
    more = [MEND] * ("goto_on_conflict" in keys)
    return workflow(fork(*arms, worktree=True, **keys), *more, END, FAIL)


def agents(how_many=1, outputs=None, **keys):
    own = {"outputs": outputs} if outputs else {}
    arms = (branch(f"B{n}", text="Work.", **own) for n in range(how_many))
    return workflow(fork(*arms, worktree=True, **keys), END, FAIL)


def own_state(project):
    """All of a person's that git keeps."""
    listed = sh(
        project, "git symbolic-ref HEAD; git for-each-ref refs/heads refs/stash"
    )
    return (
        listed,
        (project.root / ".git/index").read_bytes(),
        project.read(".git/config"),
    )


def worktrees(project):
    return sh(project, "git worktree list").count("\n") - 1


# A run's worktree


def test_a_run_works_in_its_worktree_and_commits_to_its_branch(project):
    text = 'See {{ path("@/a.txt", mode="absolute") }}.\n\n' + verify(
        f"test -e {var('made')}"
    )
    edit = action("Edit", "end", text=text, outputs={"made": "path"})
    hooks = "for each in pre-commit post-checkout reference-transaction; do printf '#!/bin/sh\\nexit 1\\n' > .git/hooks/$each; chmod +x .git/hooks/$each; done"
    begin(project, workflow(edit, END))
    sh(project, f"echo mine > draft; {hooks}")
    run = project.json("start", "w", "--worktree")
    cwd = Path(run["cwd"])
    assert (
        "left behind: draft" in run["messages"][0]["text"]
        and not (cwd / "draft").exists()
    )
    assert (
        f"Work in the git worktree {cwd}" in run["text"]
        and f"{cwd}/a.txt" in run["text"]
    )
    assert (
        project.answer(run, "end", "made=draft", code=1)["error"]["code"] == "bad-value"
    )
    (cwd / "new").write_text("made")
    done = Scratch(cwd).answer(run, "end", "made=new")
    assert done["status"] == "finished" and done["root"] == str(project.root)
    assert done["git_branch"] == "statemark/r1" and "statemark/r1" in done["text"]
    assert sh(project, "git show statemark/r1:new") == "made"
    assert (
        sh(project, "git status --porcelain") == "?? draft\n"
        and sh(cwd, "git status --porcelain") == ""
    )


@pytest.mark.parametrize("end", ["failed", "aborted"])
def test_a_run_that_ends_badly_commits_too_and_clean_keeps_that(project, end):
    begin(project, workflow(action("Edit", "end", "fail"), END, FAIL, worktree=True))
    sh(project, "git branch statemark/r1")  # an earlier store's
    run = project.json("start", "w")
    Path(run["cwd"], "new").write_text("made")
    ended = (
        project.json("abort", "r1")
        if end == "aborted"
        else project.answer(run, "fail", code=4)
    )
    assert ended["status"] == end and run["git_branch"] in ended["text"]
    assert sh(project, "git diff main statemark/r1") == ""
    Path(run["cwd"], "later").write_text("unsaved")
    assert project.json("clean", "r1", code=1)["error"]["code"] == "busy"
    Path(run["cwd"], "later").unlink()
    project.json("clean", "r1")
    assert worktrees(project) == 0 and not [
        *project.root.glob(".statemark/worktrees/*")
    ]
    assert sh(project, f"git show {run['git_branch']}:new") == "made"


def test_clean_deletes_a_branch_that_is_merged(project):
    begin(
        project,
        workflow(
            script("Make", "mkdir __pycache__; touch new __pycache__/a.pyc"),
            END,
            worktree=True,
        ),
    )
    project.json("start", "w")
    sh(project, "git merge -q statemark/r1")
    project.json("clean", "r1")
    assert sh(project, "git branch") == "* main\n"


def test_copy_and_setup_prepare_a_worktree(project):
    project.write(
        "statemark.toml",
        '[worktree]\ncopy = [".env*"]\nsetup = "echo set >> log; cat ../../../ready"',
    )
    begin(
        project,
        workflow(
            script("Use", "cat .env .env.local", failed="fail"),
            END,
            FAIL,
            worktree=True,
        ),
        "echo .env > .gitignore",
    )
    sh(project, "echo secret | tee .env .env.local")
    stopped = project.json("start", "w", code=3)
    assert "exited with 1" in stopped["text"] and "No such file" in stopped["text"]
    project.write("ready", "")
    assert project.resolve(stopped, "retry")["status"] == "finished"
    assert sh(project, "git diff --name-only main statemark/r1") == "log\n"


def test_copy_brings_the_ignored_files_of_a_tracked_folder(project):
    project.write("statemark.toml", '[worktree]\ncopy = ["config"]')
    before = "mkdir -p config/own; touch config/a config/own/key; echo own > .gitignore"
    begin(project, scripts("test -e config/own/key"), before)
    assert project.json("start", "w")["status"] == "finished"


def test_an_input_comes_along_and_the_runs_folder_is_shared(project):
    note = 'cat spec > "$STATEMARK_RUN_DIR/n"; echo "note=$STATEMARK_RUN_DIR/n" > "$STATEMARK_OUTPUT"'
    steps = script("Note", note, "use", "fail", outputs={"note": "path"}), script(
        "Use", f"grep mine {var('note')} {var('spec')}", failed="fail"
    )
    begin(project, workflow(*steps, END, FAIL, worktree=True, inputs={"spec": "path"}))
    project.write("spec", "mine")
    assert project.json("start", "w", "spec=spec")["status"] == "finished"


def test_a_run_in_memory_has_worktrees_too(project):
    arms = branch("One", "run_script", code="touch one"), branch(
        "Two", "run_script", code="touch two"
    )
    begin(project, workflow(fork(*arms, worktree=True), END, FAIL, worktree=True))
    run = project.module("w").MACHINE().start()
    assert sh(project, "git status --porcelain") == "?? generated/\n"
    assert run.status == "finished" and (run.cwd / "one").exists()
    assert sh(project, f"git diff --name-only main {run.git_branch}") == "one\ntwo\n"
    assert project.json("clean", "--older-than=1d")["runs"] == []
    (run.cwd / "later").touch()
    (name,) = project.json("clean", "--older-than=0s", code=1)["kept"]
    assert project.json("clean", name, code=1)["error"]["code"] == "busy"
    (run.cwd / "later").unlink()
    assert project.json("clean", "--older-than=0s")["runs"] == [name]
    assert worktrees(project) == 0 and sh(project, f"git ls-tree {run.git_branch} one")


def test_clean_leaves_an_open_run_in_memory(project):
    begin(project, workflow(action("Edit", "end"), END, worktree=True))
    run = project.module("w").MACHINE().start()
    assert project.json("clean", "--older-than=0s", "--force")["runs"] == []
    assert run.cwd.exists()


def test_work_in_a_new_submodule_is_named_and_not_cleaned(project, tmp_path):
    sh(tmp_path, "git init -q lib; cd lib; git commit -qm Lib --allow-empty")
    begin(project, workflow(action("Edit", "end"), END, worktree=True))
    run = project.json("start", "w")
    add = f"git submodule -q add {tmp_path}/lib sub"
    sh(run["cwd"], f"{add}; cd sub; git commit -qm Work --allow-empty")
    assert "repositories of their own: sub" in project.answer(run, "end")["text"]
    assert project.json("clean", "r1", code=1)["error"]["code"] == "busy"


def test_a_workflow_value_is_the_worktrees_file(project):
    plan = action("Plan", "run", outputs={"plan": "workflow"})
    call = section("Run", "call", workflow_from="plan", goto_on_success="end")
    project.write("plan.md", workflow(action("Stale", "end"), END))
    begin(project, workflow(plan, call, END, worktree=True))
    run = project.json("start", "w")
    Path(run["cwd"], "plan.md").write_text(workflow(action("Fresh", "end"), END))
    assert project.answer(run, "run", "plan=plan.md")["step"] == "fresh"
    project.add("w", project.read("workflows/w.md").replace("The end.", "New end."))
    assert project.answer(project.json("migrate", "r1"), "end")["text"].startswith(
        "New"
    )


def test_a_copy_of_the_project_has_its_own_worktrees(project, tmp_path):
    begin(project, workflow(action("Edit", "end"), END, worktree=True))
    run, copy = project.json("start", "w"), tmp_path / "copy"
    sh(project, f"cp -a . {copy}")
    cwd = copy / Path(run["cwd"]).relative_to(project.root)
    sh(cwd, "touch new; git add new; git commit -qm New")
    Scratch(cwd).answer(run, "end")
    assert sh(project, "git diff main statemark/r1") == ""
    assert project.json("status", "r1")["status"] == "waiting"


@pytest.mark.parametrize(
    "code",
    [
        "",
        "git init -q",
        "cd ..; git init -q; echo '*' > .gitignore; git commit -qm None --allow-empty",
    ],
)
@pytest.mark.parametrize("text", [scripts("true"), workflow(END, worktree=True)])
def test_with_no_commit_there_is_no_run(project, code, text):
    project = Scratch(project.root / "app")
    project.add("w", text)
    sh(project, code)
    assert project.json("start", "w", code=1)["error"]["code"] == "no-git"
    assert project.json("runs")["runs"] == []


# Branches


def test_every_kind_of_change_is_merged_and_the_persons_git_is_left_alone(project):
    before = """seq 50 > moved; touch gone tool file private; printf '\\0a' > binary; ln -s gone link
        mkdir folder old; touch folder/inner old/last; echo '*.crlf text eol=crlf' > .gitattributes"""
    one = """test -e draft; mv moved 'new näme'; rm gone; chmod +x tool; printf '\\0b' > binary; ln -sfn tool link
        rm -r old; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm Own"""
    two = f"""echo 51 >> moved; rm -r folder file; mkdir file; touch folder file/inner; {RIGHT}
        echo more >> private; printf 'a\\r\\n' > w.crlf; echo more >> draft"""
    begin(project, scripts(one, two), before)
    sh(
        project,
        "echo x >> a.txt; git stash -q; echo staged >> a.txt; git add a.txt; echo mine > draft; chmod 600 private",
    )
    sh(
        project,
        "printf '#!/bin/sh\\nexit 1\\n' > .git/hooks/post-checkout; chmod +x .git/hooks/*",
    )
    theirs = own_state(project)
    assert project.json("start", "w")["status"] == "finished"
    assert own_state(project) == theirs and worktrees(project) == 0
    sh(
        project,
        """test ! -e moved -a ! -e gone -a ! -e old -a -x tool -a -f folder -a -f file/inner""",
    )
    root = project.root
    assert (
        project.read("new näme").endswith("50\n51\n")
        and project.read("draft") == "mine\nmore\n"
    )
    assert project.read("a.txt") == LINES.replace("line 1\n", "right\n") + "staged\n"
    assert (root / "binary").read_bytes() == b"\0b" and os.readlink(
        root / "link"
    ) == "tool"
    assert (root / "w.crlf").read_bytes() == b"a\r\n" and (
        root / "private"
    ).stat().st_mode & 0o777 == 0o600


def test_a_project_in_a_subfolder_forks_into_the_same_subfolder(project):
    app = Scratch(project.root / "my app")
    app.add("w", agents())
    begin(project, workflow(END))
    (place,) = app.json("start", "w")["open"]
    assert place["cwd"].endswith("/my app")
    sh(place["cwd"], f"touch inner; cd ..; {LEFT}")
    assert Scratch(place["cwd"]).answer(place, "done")["cwd"] == str(app.root)
    assert (app.root / "inner").exists() and "left" in project.read("a.txt")


def test_items_are_merged_in_their_order_and_a_conflict_is_a_route(project):
    code = (
        f"echo {var('n')} > own{var('n')}; [ {var('n')} = 2 ] || echo {var('n')} > same"
    )
    project.add("part", workflow(script("Do", code), END, inputs={"n": "int"}))
    keys = {
        "for_each": {"n": [1, 2, 3]},
        "parallel": 3,
        "worktree": True,
        "goto_on_conflict": "mend",
    }
    begin(
        project,
        workflow(
            section("All", "call", workflow="part", goto_on_success="end", **keys),
            MEND,
            END,
        ),
    )
    run = project.json("start", "w")
    assert (
        run["step"] == "mend"
        and "Item 3 was not merged. It conflicts in: same." in run["text"]
    )
    assert [project.read(each) for each in ("same", "own1", "own2", "own3")] == [
        "1\n",
        "1\n",
        "2\n",
        "",
    ]
    ref = run["text"].split("git ref ")[1].split()[0]
    assert sh(project, f"git show {ref}:own3") == "3\n"


@pytest.mark.parametrize(
    "work", ["Write it.", f"```bash statemark script\necho {var('n')} > same\n```"]
)
def test_the_items_of_one_step_have_worktrees(project, work):
    keys = 'for_each = { n = "[1, 2]" }\nparallel = 2'
    text = PLAIN.replace('kind = "parallel"', keys).replace("### One\nWork.\n", "")
    begin(project, text.replace("- success", f"{work}\n\n- success"))
    run = project.json("start", "w")
    for n, place in enumerate(run["open"] if "fork" in run else (), 1):
        Path(place["cwd"], "same").write_text(f"{n}\n")
        run = project.answer(place, "done")
    assert run["step"] == "mend" and project.read("same") == "1\n"
    machine = project.module("w").MACHINE
    assert_covered(machine, [replay(machine, each) for each in paths(machine)])


@pytest.mark.parametrize("mark", ["", "--assume-unchanged", "--skip-worktree"])
def test_a_persons_edit_is_never_overwritten(project, mark):
    begin(project, agents())
    (place,) = project.json("start", "w")["open"]
    sh(place["cwd"], f"{LEFT}; touch half")
    sh(project, f"git update-index {mark} a.txt; {RIGHT}")
    stopped = project.answer(place, "done", code=3)
    assert stopped["stop"]["reason"] == "conflict" and "right" in project.read("a.txt")
    assert not (project.root / "half").exists() and worktrees(project) == 0
    stopped = project.resolve(stopped, "retry", code=3)
    project.write("a.txt", LINES + "mine\n")
    assert project.resolve(stopped, "retry")["status"] == "finished"
    assert project.read("a.txt") == LINES.replace("line 1\n", "left\n") + "mine\n"


@pytest.mark.parametrize(
    "work",
    [
        "git checkout -qb feature main",
        "git reset -q --hard main",
        "git commit -q --amend -m Own",
        "printf 'draft\\na.txt\\n' > .gitignore; git rm -q --cached draft a.txt",
    ],
)
def test_what_a_branch_does_in_git_deletes_no_uncommitted_work(project, work):
    begin(project, agents())
    sh(project, "echo mine | tee draft >> a.txt")
    (place,) = project.json("start", "w")["open"]
    sh(place["cwd"], f"{work}; echo made > new")
    project.answer(place, "done")
    assert project.read("a.txt") == LINES + "mine\n"
    assert project.read("draft") == "mine\n" and project.read("new") == "made\n"


@pytest.mark.parametrize("move", ["checkout -q", "reset -q --hard"])
def test_a_commit_that_a_branch_only_looks_at_is_not_merged(project, move):
    begin(project, agents())
    other = "git rm -q a.txt; touch theirs; git add .; git commit -qm Other"
    sh(project, f"git checkout -qb other; {other}; git checkout -q main")
    (place,) = project.json("start", "w")["open"]
    own = "touch one; git add .; git commit -qm Own; git checkout -qb own; touch two"
    sh(place["cwd"], f"git {move} other; {own}")
    project.answer(place, "done")
    assert sh(project, "git status --porcelain") == "?? one\n?? two\n"


@pytest.mark.parametrize(
    "back", ["", "git checkout -q -; git commit -q --amend -m Two"]
)
def test_a_commit_that_a_branch_leaves_behind_is_not_dropped(project, back):
    begin(project, agents())
    (place,) = project.json("start", "w")["open"]
    own = "touch new; git add .; git commit -qm Own"
    sh(place["cwd"], f"{own}; git checkout -q --detach main; {back}")
    run = project.answer(place, "done", code=0 if back else 3)
    assert (project.root / "new").exists() if back else "left its commit" in run["text"]


@pytest.mark.parametrize("who", ["script", "agent"])
def test_a_git_hooks_variables_do_not_lead_out_of_a_worktree(project, monkeypatch, who):
    code = "touch new; git add new; git reset -q --hard"
    begin(project, scripts(code) if who == "script" else agents())
    sh(project, "echo mine >> a.txt; git add a.txt")
    before = own_state(project)
    monkeypatch.setenv("GIT_DIR", str(project.root / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(project.root / ".git/index"))
    drive(project, code)
    assert own_state(project) == before and project.read("a.txt") == LINES + "mine\n"


def test_a_git_hooks_variables_do_not_reach_a_fetch(project, monkeypatch):
    fetch = ["sh", "-c", 'test -z "$GIT_DIR" && echo $0']
    begin(project, agents(outputs={"made": {"type": "ref", "fetch": fetch}}))
    first = project.json("start", "w")["open"][0]
    monkeypatch.setenv("GIT_DIR", str(project.root / ".git"))
    assert project.answer(first, "done", "made=a")["status"] == "finished"


@pytest.mark.parametrize(
    ("work", "path"),
    [
        ("echo out 1 >> a.txt", "a.txt"),
        ("mkdir dist; echo out 1 > dist/app; ln -s dist/app latest", "latest"),
        ('echo out 1 > new; ln -s "$PWD/new" latest', "latest"),
        ("echo out 1 > .statemark/report", ".statemark/report"),
    ],
)
def test_a_path_value_has_after_the_join_what_it_had_before(project, work, path):
    begin(project, agents(outputs={"made": "path"}), f"{STRIP}; echo dist > .gitignore")
    (place,) = project.json("start", "w")["open"]
    sh(place["cwd"], work)
    project.answer(place, "done", f"made={path}")
    assert project.read(path).endswith("out 1\n")


@pytest.mark.parametrize(
    ("work", "path"),
    [
        ("git init -q dist; echo out 1 > dist/app", "dist"),
        (f"{LEFT}; echo out 1 >> a.txt", "a.txt"),
    ],
)
def test_a_worktree_stays_if_no_ref_can_hold_its_work(project, work, path):
    begin(project, agents(outputs={"made": "path"}), f"{STRIP}; echo dist > .gitignore")
    (place,) = project.json("start", "w")["open"]
    sh(place["cwd"], work)
    sh(project, RIGHT)
    stopped = project.answer(place, "done", f"made={path}", code=3)
    assert "Its worktree stays" in stopped["text"] and Path(place["cwd"], path).exists()


def test_links_that_are_brought_along_lead_somewhere(project, tmp_path):
    (tmp_path / "secrets").touch()
    project.write("statemark.toml", '[worktree]\ncopy = [".env"]')
    uses = branch("Use", "run_script", code=f"cat .env {var('data')}")
    text = workflow(fork(uses, worktree=True), END, FAIL, inputs={"data": "path"})
    links = "ln -s ../secrets .env; touch big; ln -s big latest"
    begin(project, text, f"printf '.env\\nbig\\n' > .gitignore; {links}")
    assert project.json("start", "w", "data=latest")["status"] == "finished"


def test_what_setup_writes_in_a_branch_is_not_merged(project):
    project.write("statemark.toml", '[worktree]\nsetup = "pwd | tee where > stamp"')
    begin(project, scripts(LEFT, "test -s stamp; touch new"), "echo mine > where")
    assert project.json("start", "w")["status"] == "finished"
    assert sh(project, "git status --porcelain") == " M a.txt\n?? new\n"


@pytest.mark.parametrize(
    "before", ["git config core.autocrlf true", "echo '* text=auto' > .gitattributes"]
)
def test_line_ends_stay_as_they_were_written(project, before):
    work = r"echo more >> a.txt; printf 'a\r\n' > dos; printf 'a\n' > unix"
    begin(project, scripts(work, "cp a.txt seen"), before)
    project.json("start", "w")
    names = "a.txt", "seen", "dos", "unix"
    found = [(project.root / each).read_bytes().decode() for each in names]
    assert found == [LINES + "more\n", LINES, "a\r\n", "a\n"]


def test_what_a_filter_strips_is_not_lost(project):
    begin(project, agents(), f"{STRIP}; echo out 1 >> a.txt")
    (place,) = project.json("start", "w")["open"]
    sh(place["cwd"], LEFT)
    sh(project, "echo out 2 >> a.txt")
    told = project.answer(place, "done")["messages"][0]["text"]
    assert project.read("a.txt") == LINES.replace("line 1\n", "left\n") + "out 1\n"
    assert Path(told.rpartition(": ")[2]).read_text() == LINES + "out 1\nout 2\n"


def test_a_branch_that_begins_late_has_the_files_of_the_fork(project):
    begin(project, agents(2, limit=1))
    (first,) = project.json("start", "w")["open"]
    project.write("a.txt", "mine")
    (second,) = project.answer(first, "done")["open"]
    assert sh(second["cwd"], "git status --porcelain; cat a.txt") == LINES


def test_an_edit_to_an_ignored_input_and_an_empty_folder_come_along(project):
    arm = branch("One", text="Work.", outputs={"out": "path"})
    text = workflow(fork(arm, worktree=True), END, FAIL, inputs={"plan": "path"})
    begin(project, text, "echo plan | tee plan > .gitignore")
    (place,) = project.json("start", "w", "plan=plan")["open"]
    sh(place["cwd"], "echo more >> plan; mkdir empty")
    project.answer(place, "done", "out=empty")
    assert project.read("plan") == "plan\nmore\n" and (project.root / "empty").is_dir()


def test_a_person_may_go_on_without_a_branch_and_a_failed_ones_work_is_kept(project):
    begin(project, scripts(LEFT, RIGHT, "touch lost; false", need=2))
    stopped = project.json("start", "w", code=3)
    assert "`b2` failed, and was not merged" in stopped["messages"][0]["text"]
    assert project.resolve(stopped, "done")["status"] == "finished"
    assert "left" in project.read("a.txt") and "lost" in sh(
        project, "git log --all --stat"
    )


def writes(project, name):
    """A branch whose undo logs the `out.txt` that it finds, and removes it."""
    back = undo(f"cat out.txt >> '{project.root}/.git/undone'; rm -f out.txt")
    return branch(name, "run_script", back, f"echo {name} > out.txt")


@pytest.mark.parametrize("ending", ["abort", "done", "retry"])
def test_an_undo_runs_where_its_branchs_files_are(project, ending):
    arms = branch("First", "run_script", code="echo First > out.txt")
    forked = fork(arms, writes(project, "Second"), worktree=True, ok="fail")
    begin(project, workflow(forked, FAIL))
    stopped = project.json("start", "w", code=3)
    if ending == "retry":
        (project.root / "out.txt").unlink()
    told = json.dumps(project.resolve(stopped, ending, code=None))
    assert ("merged by hand stays: `second`" in told) == (ending != "retry")
    assert project.read("out.txt") == ("" if ending == "retry" else "First\n")
    assert project.read(".git/undone") == "Second\n" and worktrees(project) == 0
    project.json("clean", "r1", "--dry-run", "--force")
    assert ("+Second" in sh(project, "git log -p --all")) == (ending != "retry")
    project.json("clean", "r1", *["--force"] * (ending == "done"))
    assert bool(sh(project, "git for-each-ref refs/statemark")) == (ending == "abort")


@pytest.mark.parametrize("options", [[], ["--worktree"]])
def test_a_failed_fork_undoes_merged_and_unmerged_branches_apart(project, options):
    arms = writes(project, "First"), writes(project, "Second"), branch("Third")
    begin(project, workflow(fork(*arms, worktree=True, limit=1, failed="end"), END))
    run = project.answer(project.json("start", "w", *options), "fail")
    assert run["status"] == "finished" and worktrees(project) == len(options)
    assert project.read(".git/undone") == "Second\nFirst\n"
    assert not Path(run["cwd"], "out.txt").exists()


def test_an_abort_before_the_join_undoes_in_the_branchs_worktree(project):
    arms = writes(project, "First"), branch("Second")
    begin(project, workflow(fork(*arms, worktree=True, limit=1), END, FAIL))
    run = project.json("start", "w")
    project.write("out.txt", "mine")
    project.json("abort", run["run"])
    assert (project.read("out.txt"), project.read(".git/undone")) == ("mine", "First\n")


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [("x", "touch x"), ("x/inner", "touch x"), ("x", "mkdir x; touch x/inner")],
)
def test_an_ignored_file_in_the_way_is_a_conflict(project, mine, theirs):
    begin(project, scripts(f"rm .gitignore; {theirs}"), "echo /x > .gitignore")
    project.write(mine, "precious")
    assert project.json("start", "w", code=3)["stop"]["reason"] == "conflict"
    assert project.read(mine) == "precious" and project.read(".gitignore")


@pytest.mark.parametrize("is_edited", [False, True])
def test_an_ignored_file_comes_along_if_a_path_names_it(project, is_edited):
    begin(
        project,
        agents(outputs={"built": "path"}),
        "printf 'dist\\n*.log\\n' > .gitignore",
    )
    project.write("dist/app", "old")
    (place,) = project.json("start", "w")["open"]
    sh(place["cwd"], "mkdir dist; echo new > dist/app; touch other.log")
    if is_edited:
        project.write("dist/app", "mine")
    run = project.answer(place, "done", "built=dist", code=3 * is_edited)
    assert project.read("dist/app") == ("mine" if is_edited else "new\n")
    assert not (project.root / "other.log").exists()
    if is_edited:
        assert "dist/app" in sh(project, "git log --all --stat")
    else:
        assert Path(run["messages"][0]["text"].rpartition(": ")[2]).read_text() == "old"


@pytest.mark.parametrize(
    "work", ["", "echo more >> sub/lib", "git init -q own; touch own/x"]
)
def test_submodules_are_there_and_work_in_one_is_never_dropped(project, tmp_path, work):
    sh(
        tmp_path,
        "git init -q library; cd library; echo 1 > lib; git add .; git commit -qm Lib",
    )
    begin(
        project,
        scripts(f"test -s sub/lib; touch new\n{work}"),
        f"git submodule -q add {tmp_path}/library sub",
    )
    run = project.json("start", "w", code=3 if work else 0)
    assert (project.root / "new").exists() != bool(work) and project.read(
        "sub/lib"
    ) == "1\n"
    assert worktrees(project) == bool(work) == ("Its worktree stays" in run["text"])


@pytest.mark.parametrize("ignored", ["", "__pycache__", "*.pyc"])
def test_bytecode_is_no_conflict(project, ignored):
    codes = (
        f"mkdir -p __pycache__; echo {n} | tee {n} > __pycache__/a.pyc" for n in "12"
    )
    begin(project, scripts(*codes), f"echo '{ignored}' > .gitignore")
    assert project.json("start", "w")["status"] == "finished" and project.read("2")


def test_a_sparse_checkout_stays_sparse(project):
    begin(project, scripts(LEFT), "mkdir far; touch far/away")
    sh(project, "git sparse-checkout set --sparse-index workflows")
    project.json("start", "w")
    assert (
        sh(project, "git status --porcelain") == " M a.txt\n"
        and not (project.root / "far").exists()
    )


@pytest.mark.parametrize("damage", ['rm -rf "$PWD"', "rm .git; touch new"])
def test_a_damaged_worktree_is_not_taken_for_deleted_files(project, damage):
    begin(project, agents())
    (place,) = project.json("start", "w")["open"]
    sh(place["cwd"], damage)
    project.answer(place, "done", code=0 if "new" in damage else 3)
    assert project.read("a.txt") == LINES and (project.root / "new").exists() == (
        "new" in damage
    )


def test_forks_nest_and_may_be_visited_again(project):
    project.add("inner", scripts("echo 1 >> one", "echo 2 >> two"))
    arms = branch("Inner", "call", workflow="inner"), branch(
        "Own", "run_script", code="echo 3 >> three"
    )
    begin(
        project,
        workflow(
            fork(*arms, worktree=True, ok="look"), action("Look", "end"), END, FAIL
        ),
    )
    project.json("start", "w")
    project.json("rewind", "r1", "fork")
    assert [project.read(each) for each in ("one", "two", "three")] == [
        "1\n1\n",
        "2\n2\n",
        "3\n3\n",
    ]
    assert worktrees(project) == 0


def test_an_abort_leaves_the_branches_work(project):
    begin(project, agents(2))
    place = project.json("start", "w")["open"][0]
    sh(place["cwd"], "touch new")
    assert place["cwd"] in project.json("abort", "r1")["messages"][-1]["text"]
    assert project.json("clean", "r1", code=1)["error"]["code"] == "busy"
    project.json("clean", "r1", "--force")
    assert worktrees(project) == 0


@pytest.mark.parametrize("work", ["", "git commit -q --amend --no-edit"])
def test_clean_takes_the_commit_of_a_fork_for_no_ones_work(project, work):
    begin(project, agents())
    project.write("draft", "mine")
    sh(project.json("start", "w")["open"][0]["cwd"], work)
    project.json("abort", "r1")
    project.json("clean", "r1", code=int(bool(work)))


# drive


def drive(project, code, *more):
    agent = shlex.join(["sh", "-ec", f"""{code}; echo '{{"choice": "done"}}'"""])
    options = "--agent", agent, "--jobs=2", "--attempts=1", "--timeout=20"
    printed = project.cli("drive", "w", *options, *more)
    assert printed.code == 0, printed
    return printed.err


def test_agents_that_share_files_take_turns(project):
    begin(project, agents(3).replace("worktree = true", ""))
    code = "mkdir busy; sleep 0.2; echo $STATEMARK_STEP >> order; rmdir busy"
    assert drive(project, code, "--worktree").count("take turns") == 1
    assert sh(project, "git show statemark/r1:order") == "b0\nb1\nb2\n"


def test_agents_with_worktrees_overlap(project):
    begin(project, agents(2))
    code = "touch $STATEMARK_STEP; until [ $(ls ../*/b? | wc -l) = 2 ]; do sleep 0.05; done"
    assert "take turns" not in drive(project, code)
    assert sh(project, "git status --porcelain") == "?? b0\n?? b1\n"


# A merge that is cut off. The job runs in this process, and stops dead at each of its writes.


class Killed(BaseException):
    pass


def merge_job(project):
    begin(project, agents(), "seq 9 > moved; mkdir folder; touch folder/inner")
    (place,) = project.json("start", "w")["open"]
    sh(place["cwd"], "echo branch >> a.txt; mv moved new; rm -r folder; touch folder")
    name = Path(place["cwd"]).name
    branches = [{"name": name, "label": "b0", "succeeded": True, "paths": []}]
    run_dir = project.root / ".statemark/runs" / name.removesuffix("-1-0")
    request = {
        "root": str(project.root),
        "run_dir": str(run_dir),
        "state_dir": ".statemark",
        "run": "r1",
    }
    return request | {"fork": 1, "attempt": 1, "target": None, "branches": branches}


def is_killed(request, at):
    """From that rename or removal on, every one fails, so nothing can be tidied up."""
    turns = itertools.count()

    def guard(real):
        def call(path, *arguments, **options):
            if next(turns) >= at:
                raise Killed
            return real(path, *arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "rename", "unlink", "rmdir"):
            patch.setattr(Path, name, guard(getattr(Path, name)))
        try:
            git_worktrees.Job(request).merge()
        except Killed:
            return True
    return False


@pytest.mark.parametrize("then", ["resume", "edit", "abort"])
def test_a_merge_that_is_killed_is_finished_once_or_taken_back(
    project, tmp_path_factory, then
):
    request, saved = merge_job(project), tmp_path_factory.mktemp("saved")
    sh(project, f"cp -a . {saved}")
    seen = set()
    for at in itertools.count(4):
        sh(project, f"find . -mindepth 1 -delete; cp -a {saved}/. .")
        if not is_killed(request, at):
            break
        seen.add(sh(project, "git status --porcelain"))
        if then == "edit":
            project.write("a.txt", "mine\n" + project.read("a.txt"))
        job = git_worktrees.Job(request)
        assert (job.close() if then == "abort" else job.merge()).get(
            "conflicts", {}
        ) == {}
        status = sh(project, "git status --porcelain")
        if then == "abort" and not status:
            assert sh(job.folder / request["branches"][0]["name"], "cat new")
            continue
        assert status == " M a.txt\n D folder/inner\n D moved\n?? folder\n?? new\n"
        assert project.read("a.txt") == "mine\n" * (then == "edit") + LINES + "branch\n"
        assert (project.root / "folder").is_file() and (
            then == "abort" or worktrees(project) == 0
        )
    assert len(seen) > 4  # so some kills fell amid the edits


def test_work_done_in_a_merged_worktree_before_it_goes_is_kept(project, monkeypatch):
    request = merge_job(project)
    with monkeypatch.context() as patch:
        patch.setattr(git_worktrees.Job, "remove", lambda *_: None)
        git_worktrees.Job(request).merge()
    sh(project, "cd .statemark/worktrees/*-1-0; touch late")
    (kept,) = git_worktrees.Job(request).merge()["kept"].values()
    assert Path(kept, "late").exists()


# The keys


def test_a_simulation_touches_no_git_and_covers_a_conflict(project):
    text = scripts("exit 9", "exit 9", goto_on_conflict="mend")
    project.add(
        "w", text.replace("A sample.", "```toml statemark\nworktree = true\n```")
    )
    machine = project.module("w").MACHINE
    trial = simulate(machine, scripts={"b0": 0, "b1": 0}, conflicts={"fork": True})
    assert "`b1` was not merged" in trial.assert_status("waiting", at="mend").run.text
    assert_covered(machine, [replay(machine, each) for each in paths(machine)])
    assert project.json("try", "w")["status"] == "finished"
    assert not (project.root / ".statemark/worktrees").exists()
    assert "a worktree each" in project.read("generated/w.dot")


@pytest.mark.parametrize(
    ("old", "new", "codes"),
    [
        ("", "", []),
        ("worktree = true\n", "", ["missing-key"]),
        ("worktree = true", 'worktree = "yes"', ["bad-config"]),
        ("- success → finish\n", "", ["falls-into"]),
    ],
)
def test_the_conflict_arrow_is_checked(project, old, new, codes):
    project.add("w", PLAIN.replace(old, new))
    assert [code for code, _ in project.findings()] == codes


def test_items_in_a_row_have_no_worktrees(project):
    project.add("part", workflow(END, inputs={"n": "int"}))
    keys = {"for_each": {"n": [1]}, "worktree": True, "goto_on_success": "end"}
    project.add("w", workflow(section("All", "call", workflow="part", **keys), END))
    assert [code for code, _ in project.findings("w")] == ["missing-key"]


def test_the_keys_are_diffed(project):
    begin(project, PLAIN)
    project.add(
        "w",
        PLAIN.replace("- conflict → [Mend](#mend)", "- failure → [Mend](#mend)")
        .replace("worktree = true\n", "")
        .replace('"##"', '"##"\nworktree = true'),
    )
    details = json.dumps(project.json("diff", code=None), ensure_ascii=False)
    assert (
        "false → true" in details
        and "true → false" in details
        and "on a conflict" in details
    )
