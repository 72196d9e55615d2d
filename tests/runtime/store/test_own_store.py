"""A store is its owner's alone, and an answer reaches only the run that it was meant for."""

import os
import shutil
import subprocess

import pytest
from kit import END, Scratch, action, script, workflow
from statemark import Refused, Store

ASK = workflow(action("Ask", "end"), END)


def git(project, *arguments):
    settings = ["user.name=t", "user.email=t@example.com", "protocol.file.allow=always"]
    options = [word for each in settings for word in ("-c", each)]
    subprocess.run(
        ["git", *options, *arguments], cwd=project.root, check=True, capture_output=True
    )


def commit(project):
    git(project, "init")
    git(project, "add", ".")
    git(project, "commit", "-m", "All")


def worktree(project, name):
    git(project, "worktree", "add", f"../{name}")
    return Scratch(project.root.parent / name)


def test_a_ticket_is_good_only_in_its_worktree(project):
    project.add("w", ASK)
    commit(project)
    trees = [project, worktree(project, "one"), worktree(project, "two")]
    runs = [tree.json("start", "w") for tree in trees]
    assert runs[0]["ticket"] == "r1.1"
    for tree, own in zip(trees, runs, strict=True):
        for other in (run for run in runs if run is not own):
            assert tree.answer(other, "end", code=1)["error"]["code"] == "unknown-run"
        assert tree.answer(own, "end")["status"] == "finished"
        assert tree.json("start", "w")["run"] == f"r{int(own['run'][1:]) + 1}"


def test_the_runs_of_all_worktrees_are_listed_and_a_refusal_says_where_to_go(project):
    inner = Scratch(project.root / "app")
    inner.add("w", ASK)
    commit(project)
    worktree(project, "unused")
    linked = Scratch(worktree(project, "linked").root / "app")
    broken = Scratch(worktree(project, "broken").root / "app")
    broken.write(".statemark/runs.db", "This is no database.")
    far, near = linked.json("start", "w"), inner.json("start", "w")
    assert (near["root"], near["cwd"]) == (str(inner.root), str(inner.root))

    def listed(tree, *command):
        return [(run["run"], run["root"]) for run in tree.json(*command)["runs"]]

    both = [(run["run"], run["root"]) for run in (near, far)]
    assert listed(inner, "status") == listed(linked, "runs") == both
    assert listed(linked, "runs", "--limit", "1") == both[:1]
    printed = inner.cli("status")
    assert str(linked.root) in printed.out and str(broken.root) in printed.err
    assert f"cd {linked.root}" in inner.answer(far, "end", code=1)["error"]["message"]


def test_a_store_that_is_in_use_keeps_its_numbers_in_a_worktree(project):
    project.add("w", ASK)
    commit(project)
    run, linked = project.json("start", "w"), worktree(project, "linked")
    shutil.move(project.root / ".statemark", linked.root)
    assert linked.answer(run, "end")["status"] == "finished"
    assert linked.json("start", "w")["run"] == "r2"


def test_a_submodule_goes_by_its_superproject(project, tmp_path):
    library = Scratch(tmp_path / "library")
    library.add("w", ASK)
    commit(library)
    git(project, "init")
    git(project, "submodule", "add", str(library.root), "sub")
    commit(project)
    linked = worktree(project, "linked")
    git(linked, "submodule", "update", "--init")
    assert Scratch(project.root / "sub").json("start", "w")["run"] == "r1"
    assert Scratch(linked.root / "sub").json("start", "w")["run"] != "r1"


@pytest.mark.parametrize(
    "code",
    [
        "rm -r .statemark",
        "echo before; sleep 0.1; rm -r .statemark; echo after",
        "cp -R .statemark copy; rm -r .statemark; mv copy .statemark",
    ],
)
def test_a_command_says_that_its_store_is_gone(project, code):
    steps = script("Clean", code, "ask", "ask"), action("Ask", "end"), END
    project.add("w", workflow(*steps))
    printed = project.cli("start", "w")
    assert printed.code == 1 and "was removed or replaced" in printed.err
    assert "r1.1" not in printed.out


@pytest.mark.parametrize("is_closed", [False, True])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_python_says_that_its_store_is_gone(project, is_closed, is_replaced):
    project.add("w", ASK)
    machine = project.module("w").MACHINE()
    with Store(project.root / ".statemark") as store:
        run = machine.start(store=store)
        if is_closed:
            store.close()
        shutil.rmtree(project.root / ".statemark")
        if is_replaced:
            assert machine.start(store=store).id == run.id
        for _ in range(2):
            with pytest.raises(Refused, match="was removed or replaced"):
                run.next("end")
    waiting = [each["run"] for each in project.json("status")["runs"]]
    assert waiting == (["r1"] if is_replaced else [])


@pytest.fixture
def open_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize("first", ["compile", "start"])
def test_a_new_store_is_private(project, open_umask, first):
    code = "echo out; sleep 0.1; cp -Rp .statemark seen"
    project.add("w", workflow(script("Look", code), END))
    if first == "compile":
        project.json("compile")
    project.json("start", "w")
    seen = project.root / "seen"
    files = [seen, *seen.glob("runs.db*"), *seen.glob("runs.db-jobs/**/*")]
    assert {"runs.db", "runs.db-wal", "1.sh", "1.outputs"} <= {f.name for f in files}
    assert [file for file in files if file.stat().st_mode & 0o077] == []


def test_an_existing_store_keeps_its_permissions(project):
    project.add("w", ASK)
    project.json("start", "w")
    modes = {
        project.root / ".statemark": 0o775,
        project.root / ".statemark/runs.db": 0o664,
    }
    for path, mode in modes.items():
        path.chmod(mode)
    project.json("compile")
    project.json("start", "w")
    assert {path: path.stat().st_mode & 0o777 for path in modes} == modes


def test_commits_are_flushed_to_the_drive(project):
    project.add("w", ASK)
    project.json("start", "w")
    with Store(project.root / ".statemark") as store:
        assert store.database.query("PRAGMA fullfsync") == [(1,)]
