"""Deleting ended runs."""

import shutil
import subprocess
import sys
from datetime import timedelta

import pytest
import statemark as sm
from kit import END, action, branch, fork, script, var, workflow
from statemark.scripts import jobs

SECRET, COMMON = "private " * 20, "common " * 20


@pytest.fixture
def desk(project):
    keep = script(
        "Keep", f'echo {var("who")} | tee "$STATEMARK_RUN_DIR/who"', "a", "end"
    )
    project.add("w", workflow(keep, action("A", "end"), END, inputs={"who": "str"}))
    return project


def ended(project, who, *more):
    return project.answer(project.json("start", "w", f"who={who}", *more), "end")["run"]


def files_with(project, text):
    files = (
        each for each in (project.root / ".statemark").rglob("*") if each.is_file()
    )
    return [each.name for each in files if text.encode() in each.read_bytes()]


@pytest.mark.parametrize("secret", [SECRET, "short-secret", SECRET * 20_000])
def test_nothing_of_a_run_is_left_while_an_application_has_the_store_open(desk, secret):
    desk.write("who", secret)
    kept = desk.json("start", "w", f"who={COMMON}")
    with sm.Store(desk.root / ".statemark") as store:
        store.runs()
        runs = [ended(desk, COMMON), ended(desk, "@who", "--key", "customer-7")]
        assert files_with(desk, secret[:24])
        assert desk.json("clean", *runs)["runs"] == runs
        assert files_with(desk, secret[:24]) == files_with(desk, "customer-7") == []
    assert desk.json("get", "r1", "who")["value"] == COMMON
    assert desk.answer(kept, "end")["status"] == "finished"
    assert [each.name[:3] for each in desk.root.glob(".statemark/runs/*")] == ["r1-"]


def test_an_id_is_never_used_again_and_a_key_is(desk):
    for number in (1, 2, 3):
        assert ended(desk, "a", "--key", "k") == f"r{number}"
        desk.json("clean", "--older-than", "0s")
    assert desk.json("status", "r3", code=1)["error"]["code"] == "unknown-run"


@pytest.mark.parametrize(("other", "code"), [("r2", "busy"), ("r9", "unknown-run")])
def test_one_run_that_cannot_go_keeps_all(desk, other, code):
    ended(desk, "a")
    desk.json("park", desk.json("start", "w", "who=b")["run"])
    assert desk.json("clean", "r1", other, code=1)["error"]["code"] == code
    assert len(desk.json("runs")["runs"]) == 2


def test_age_counts_from_the_end_and_a_dry_run_deletes_nothing(desk, clock):
    run = ended(desk, "a")
    desk.json("start", "w", "who=open")
    store, week = sm.Store(desk.root / ".statemark"), timedelta(days=7)
    clock.now += 6 * 86_400
    assert store.prune(older_than=week) == []
    clock.now += 2 * 86_400
    assert (
        desk.cli("clean", "--older-than", "7d", "--dry-run").out
        == "Would delete 1 run: r1\n"
    )
    assert store.prune(older_than=week) == [run]
    assert [each.id for each in store.find()] == ["r2"]


def test_a_forked_run_keeps_what_only_its_branches_hold(project):
    arms = [branch(name, outputs={name: "str"}) for name in "ab"]
    project.add("w", workflow(fork(*arms, failed=None), END))
    runs = [
        project.answer(project.json("start", "w"), "done", f"a={COMMON}") for _ in "12"
    ]
    project.answer(runs[0], "done", "b=x")
    project.json("clean", "r1")
    project.answer(runs[1], "done", "b=y")
    assert project.json("get", "r2", "a")["value"] == COMMON


def test_a_folder_stays_while_an_open_run_names_a_file_in_it(desk):
    ended(desk, "a")
    [file] = desk.root.glob(".statemark/runs/r1-*/who")
    user = desk.json("start", "w", f"who={file}")
    assert "r2 names a file" in desk.json("clean", "r1", code=1)["error"]["message"]
    assert desk.json("clean", "--older-than", "0")["runs"] == []
    desk.answer(user, "end")
    assert desk.json("clean", "--older-than", "0")["runs"] == ["r1", "r2"]


def test_a_folder_that_is_a_link_loses_only_the_link(desk):
    ended(desk, "a")
    [folder] = desk.root.glob(".statemark/runs/r1-*")
    folder.symlink_to(folder.rename(desk.root / "kept"))
    desk.json("clean", "r1")
    assert not folder.is_symlink() and desk.read("kept/who") == "a\n"


def test_cleaning_a_copy_of_the_project_spares_the_original(desk, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "link").symlink_to(desk.root)
    with sm.Store(outside / "link/.statemark") as store:
        desk.module("w").MACHINE().start(who="a", store=store).next("end")
    shutil.copytree(desk.root, outside / "copy")
    sm.Store(outside / "copy/.statemark").delete("r1")
    assert list(desk.root.glob(".statemark/runs/*/who"))
    assert not list(outside.glob("copy/.statemark/runs/*"))


@pytest.mark.parametrize("use", [lambda run: run.rewind("a"), lambda run: run.values])
def test_a_run_that_is_held_in_python_knows_that_it_is_gone(desk, use):
    store = sm.Store(desk.root / ".statemark")
    run = desk.module("w").MACHINE().start(who=SECRET * 200, store=store).next("end")
    store.delete(run.id)
    with pytest.raises(sm.Refused) as refusal:
        use(run)
    assert refusal.value.code == "unknown-run" and store.find() == []


KILLED = """
import os, sys, statemark
from statemark.store import cleanup
real = getattr(cleanup, sys.argv[1])
def die(*arguments):
    if sys.argv[2] == "after":
        real(*arguments)
    os.kill(os.getpid(), 9)
setattr(cleanup, sys.argv[1], die)
statemark.Store().delete("r2")
"""


@pytest.mark.parametrize(
    "moment",
    [
        "_delete_rows after",
        "_wipe before",
        "_remove_folder before",
        "_remove_folder after",
    ],
)
def test_the_next_cleaning_finishes_one_that_was_killed(desk, moment):
    kept = desk.json("start", "w", f"who={COMMON}")
    ended(desk, SECRET)
    command = [sys.executable, "-c", KILLED, *moment.split()]
    assert subprocess.run(command, cwd=desk.root, check=False).returncode == -9
    desk.json("clean", "--older-than", "0s")
    assert files_with(desk, SECRET[:24]) == []
    assert desk.answer(kept, "end")["status"] == "finished"


CHURN = """
import statemark
from generated.w import MACHINE
for _ in range(40):
    run = MACHINE().start(who="common " * 20, store=statemark.Store()).next("end")
"""


def test_cleaning_beside_runs_that_share_its_values(project):
    project.add("w", workflow(action("A", "end"), END, inputs={"who": "str"}))
    machine, store = project.module("w").MACHINE(), sm.Store(
        project.root / ".statemark"
    )
    churn = subprocess.Popen([sys.executable, "-c", CHURN], cwd=project.root)
    while churn.poll() is None:
        run = machine.start(who=COMMON, store=store)
        store.prune(older_than=timedelta())
        assert machine.open(store, run.id).next("end").status == "finished"
    assert churn.returncode == 0


GIT = "git -c user.name=n -c user.email=e@example.com"
COMMIT = f"{GIT} commit -q --allow-empty -m work"
WORKTREE, CLONE = 'git worktree add -q "$tree"', 'git clone -q . "$tree"'
HUB = "git init -q --bare ../tree.git; git remote add hub ../tree.git"


def with_checkout(project, code):
    setup = f'set -e; git init -q; {COMMIT}; tree="$STATEMARK_RUN_DIR/deep/tree"'
    project.add("w", workflow(script("Do", f"{setup}\n{code}"), END))
    assert project.json("start", "w")["failures"] == []


@pytest.mark.parametrize(
    "code",
    [
        f'{WORKTREE}; touch "$tree/new"',
        f'{WORKTREE} --detach; cd "$tree"; {COMMIT}',
        f'{CLONE}; cd "$tree"; git switch -qc side; {COMMIT}; git switch -q -',
        f'{CLONE}; cd "$tree"; touch new; {GIT} stash -qu',
        f"{WORKTREE}; rm -rf .git",
        f'{CLONE}; cd "$tree"; git switch -qd; {COMMIT}; git tag v1; git switch -q -',
        f'{CLONE}; cd "$tree"; {COMMIT}; {HUB}; git push -q hub HEAD',
        f'{CLONE}; cd "$tree"; {COMMIT}; {HUB}; git push -q hub HEAD; rm -rf .git',
    ],
)
def test_git_work_that_is_saved_nowhere_else_takes_force(project, code):
    with_checkout(project, code)
    assert "deep/tree" in project.json("clean", "r1", code=1)["error"]["message"]
    cleaned = project.json("clean", "--older-than", "0s", code=1)
    assert (cleaned["runs"], cleaned["kept"]) == ([], ["r1"])
    assert project.json("clean", "r1", "--force")["runs"] == ["r1"]
    assert not list(project.root.glob(".statemark/runs/*"))


@pytest.mark.parametrize(
    "code",
    [
        CLONE,
        f"git switch -qd; {COMMIT}; git tag v1; git switch -q -; {CLONE}",
        f"{CLONE} --mirror",
        f'{WORKTREE}; cd "$tree"; {COMMIT}',
        'git init -q "$tree"',
        'mkdir -p "$tree"; touch "$tree/.git" "$tree/cached"; chmod -R a-w "$tree"; chmod 0 "$tree"',
    ],
)
def test_saved_work_and_read_only_folders_go(project, code):
    with_checkout(project, code)
    assert project.json("clean", "r1")["runs"] == ["r1"]
    assert not list(project.root.glob(".statemark/runs/*"))


def test_the_files_of_a_job_that_was_just_killed_are_wiped(desk):
    ended(desk, "a")
    session = jobs.Session(desk.root / ".statemark/runs.db-jobs")
    (session.folder / "1.values").write_text(SECRET)
    session.close(keep_files=True)
    desk.json("clean", "r1")
    assert files_with(desk, SECRET) == []
