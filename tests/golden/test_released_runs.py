"""What a release generated and stored still opens, shows the same, and goes on."""

import shutil
import subprocess
import sys

import pytest
from golden_cases import STORED
from golden_kit import (
    HERE,
    RELEASES,
    Desk,
    assert_holds,
    generated,
    play,
    play_all,
    read_json,
    unpack,
)
from statemark import Refused

every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda at: at.name)
COMPILED = pytest.mark.parametrize("compiled", ["as released", "compiled again"])
STORED_RUNS = [
    pytest.param(release, case, id=f"{release.name}-{name}")
    for release in RELEASES
    for name, case in read_json(release / "runs.json").items()
]
VENDORED_PROGRAM = """
import json, sys
from generated.order import Order, sm

with open(sys.argv[1], encoding="utf-8") as file:
    restored = Order.restore(json.load(file)["snapshot"])
for run in restored, Order.open(sm.Store(), sys.argv[2]):
    run.next("end", cost=2).next("check", buyer={"name": "A", "limit": 3})
    print(run.resolve("pay", by="tester").next("paid").outputs)
"""


@pytest.fixture(scope="module")
def compiled_again(tmp_path_factory):
    """The same workflows, as today's compiler writes them."""
    folders = {}
    for release in RELEASES:
        project = unpack(release, tmp_path_factory.mktemp("compiled"))
        project.json("compile")
        folders[release] = project.root / "generated"
    return folders


@pytest.fixture
def project(release, compiled, compiled_again, tmp_path, monkeypatch):
    monkeypatch.setenv("LOGNAME", "tester")
    project = unpack(release, tmp_path)
    if compiled == "compiled again":
        shutil.copytree(
            compiled_again[release], tmp_path / "generated", dirs_exist_ok=True
        )
    return project


@COMPILED
@pytest.mark.parametrize(("release", "case"), STORED_RUNS)
def test_a_stored_run_shows_the_same_and_goes_on(project, case):
    run = case["status"]
    assert_holds(play(project, "status RUN", run), run)
    assert_holds(play(project, "log RUN", run), case["log"])
    assert_holds(play_all(project, case["moves"], run)[0], case["printed"])
    assert project.read("effects") == case["effects"]


@every_release
@pytest.mark.parametrize("compiled", ["as released"])
def test_a_released_store_lists_and_cleans(project, release):
    cases = {
        each["status"]["run"]: each
        for each in read_json(release / "runs.json").values()
    }
    listed = {row["run"]: row for row in project.json("runs")["runs"]}
    assert listed.keys() == cases.keys()
    for name, case in cases.items():
        status, step = case["status"]["status"], case["status"]["step"]
        step = (case["status"].get("fork") or {"step": step})["step"]
        assert (listed[name]["status"], listed[name]["step"]) == (status, step)
        assert listed[name] in project.json("runs", "--status", status)["runs"]
    ends = ("finished", "failed", "aborted")
    ended = {name for name, row in listed.items() if row["status"] in ends}
    assert set(project.json("clean", "--older-than", "0s")["runs"]) == ended != set()
    for case in (each for name, each in cases.items() if name not in ended):
        assert_holds(play(project, "log RUN", case["status"]), case["log"])
        assert_holds(play(project, "status RUN", case["status"]), case["status"])


@every_release
@COMPILED
def test_migrating_to_the_same_workflows_needs_no_person(project, release):
    runs = [case["status"] for case in read_json(release / "runs.json").values()]
    waiting = [run for run in runs if run["status"] in ("waiting", "needs_person")]
    assert {run["workflow"] for run in waiting} >= {"order", "quoting", "send", "pick"}
    for run in waiting:
        if run.get("fork") or run["step"].startswith("undo_"):  # too busy to migrate
            continue
        migrated = play(project, "migrate RUN", run)
        assert "error" not in migrated
        assert (migrated["status"], migrated["step"]) == (run["status"], run["step"])


def restore(project, release, name):
    saved = read_json(release / "snapshots" / f"{name}.json")
    machine = generated(project, saved["snapshot"]["workflow"])
    run = machine.restore(saved["snapshot"])
    assert_holds(run.to_json(), saved["shown"])
    return run


@every_release
@COMPILED
def test_snapshots_are_restored_and_go_on(project, release):
    def restored(name):
        return restore(project, release, name)

    buyer = {"name": "A", "limit": 3}
    project.write("plan.txt", "approved")
    assert restored("approved").next("check").status == "finished"
    assert project.read("effects") == "approved"
    for run in (
        restored("looping").next("end", cost=2).next("check", buyer=buyer),
        restored("rejected").resolve("correct", buyer=buyer, by="tester"),
    ):
        assert run.resolve("pay", by="tester").next("paid").outputs == {"total": 3}
    assert restored("quoting").next("shell").outputs == {"answer": 42}
    assert restored("choosing").next("go", chosen="item", gist="x").step == "price"


@pytest.mark.parametrize("release", [HERE / "releases/52e110b"], ids=["52e110b"])
@COMPILED
def test_snapshots_of_forks_sleeps_and_undos_go_on(project, release):
    def restored(name):
        return restore(project, release, name)

    run = restored("forked")
    write, hold = (run.at(place.ticket) for place in run.open)
    write.next("done", words=1)
    hold.next("finish")
    assert run.next("finish").outputs == {"codes": ["H-a"]}
    assert restored("sleeping").resume().step == "awake"
    assert restored("undo-failed").resolve("retry", by="tester").status == "failed"
    assert project.read("effects") == "unbooked\n"
    run = restored("function")
    with pytest.raises(Refused, match="`leave`"):
        run.run(Desk(project.root))
    assert run.abort().run(Desk(project.root)).status == "aborted"
    undone = project.read("effects").split()[1:]
    assert undone == ["refunded", "unpacked", "unbooked"]


@every_release
@COMPILED
def test_a_new_run_quotes_values_as_the_release_did(project, release):
    case = read_json(release / "runs.json")["quoting"]
    play_all(project, [*STORED["quoting"][0], *case["moves"]], {"run": ""})
    assert project.read("effects") == case["effects"]
    text = project.json("get", case["status"]["run"], "text")["value"]
    project.write("effects", "")
    machine = generated(project, "quoting")()
    machine.start(text=text, words=["a b", "", "$c"], n=2).next("shell")
    assert project.read("effects") == case["effects"]


@every_release
@pytest.mark.parametrize("again", [False, True], ids=["as released", "vendored again"])
def test_vendored_modules_need_nothing_installed(release, again, tmp_path):
    project = unpack(release, tmp_path)
    shutil.rmtree(tmp_path / "generated")
    shutil.unpack_archive(release / "vendored.zip", tmp_path)
    if again:
        project.json("compile", "--vendor-runtime")
    run = read_json(release / "runs.json")["looping"]["status"]["run"]
    arguments = [release / "snapshots/looping.json", run]
    done = subprocess.run(
        [sys.executable, "-E", "-S", "-c", VENDORED_PROGRAM, *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.stdout == "{'total': 3}\n" * 2, done.stderr
    assert project.json("status", run)["status"] == "finished"


@every_release
@pytest.mark.parametrize("compiled", ["compiled again"])
@pytest.mark.parametrize("removed", ["workflows", "generated"])
def test_the_sources_or_the_replaced_module_show_that_nothing_changed(
    project, release, removed
):
    shutil.rmtree(project.root / removed)
    if removed == "generated":
        project.json("compile")
    run = restore(project, release, "quoting")
    assert run.next("shell").outputs == {"answer": 42}
