"""The part of `make.py` that runs on the release's own code."""

import json
import os
import shutil
import sqlite3
import sys
import time
from contextlib import closing, suppress
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from golden_cases import STORED
from golden_kit import (
    FIXED_TIME,
    HERE,
    Sender,
    generated,
    play,
    play_all,
    summary,
    unpack,
)
from kit import Scratch, eventually
from record_histories import record_histories
from statemark import Store
from statemark.engine.state import Cursor, State


def overflow(project, run):
    """Reach the limit on depth, without filling the store with a thousand calls."""
    with Store(project.root / ".statemark") as store:
        opened = generated(project, "limits").open(store, run["run"])
        runner = (
            getattr(opened, "runner", None) or opened.driver
        )  # as it was once called
        runner.context.state.max_depth = 1
        opened.next("deeper", n=1)


def let_the_script_end(project, run):
    """After its command was killed."""
    project.write("go", "")
    eventually(lambda: project.json("status", run["run"])["status"] == "interrupted")
    for name in ("go", "begun"):
        (project.root / name).unlink()


def settle(project, run):
    """Take up the branches' scripts, until each item waits."""
    while len(project.json("resume", run["run"])["open"]) < 3:
        time.sleep(0.1)


def die_in_handler(project, run):
    handlers = Sender(project.root)
    handlers.send = lambda step: sys.exit()
    with Store(project.root / ".statemark") as store, suppress(SystemExit):
        generated(project, "send").open(store, run["run"]).run(handlers)


SPECIAL_MOVES = {
    "overflow": overflow,
    "settle": settle,
    "die-in-handler": die_in_handler,
}


def write_json(file, document):
    text = json.dumps(document, ensure_ascii=False, indent=1)
    file.write_text(text + "\n", encoding="utf-8")


def compiled(root, *options):
    shutil.copytree(HERE / "workflows", root / "workflows")
    if root.name != "cluster":  # later releases refuse to compile it again
        (root / "workflows/tasks.md").unlink()
    project = Scratch(root)
    project.json("compile", *options)
    for picture in [*root.glob("generated/*.svg"), *root.glob("generated/*.dot")]:
        picture.unlink()
    return project


def record_store(project, release):
    """Gives each case's run."""
    runs = {}
    for name, (moves, _) in STORED.items():
        run = {"run": ""}
        for move in moves:
            if move in SPECIAL_MOVES:
                SPECIAL_MOVES[move](project, run)
            else:
                run = play(project, move, run) or run
                assert "error" not in run, run
            if move.startswith("kill"):
                let_the_script_end(project, run)
        runs[name] = run
    with closing(sqlite3.connect(project.root / ".statemark/runs.db")) as database:
        heads = database.execute(
            "SELECT state, max(revision) FROM commits GROUP BY run"
        )
        used = {field for state, _ in heads for field in json.loads(state)}
        stored = {each.metadata.get("name") for each in fields(State) + fields(Cursor)}
        # Only a branch's cursor has `branch`, and that lies in the heap.
        # Only a branch's cursor has `branch`, and `losses` lasts only while a script runs.
        assert not (unused := stored - used - {None, "branch", "losses"}), unused
        database.execute("DELETE FROM bytecode")  # a cache, for one version of Python
        database.execute("UPDATE runs SET owner = NULL")
        pragmas = [
            f"PRAGMA {name} = {database.execute(f'PRAGMA {name}').fetchone()[0]};"
            for name in ("application_id", "user_version", "journal_mode")
        ]
        dump = "\n".join([*pragmas, *database.iterdump(), ""])
    (release / "store.sql").write_text(dump, encoding="utf-8")
    shutil.make_archive(
        release / "jobs", "zip", project.root / ".statemark", "runs.db-jobs"
    )
    return runs


def record_going_on(release, runs, scratch):
    shown = {}
    for name, run in runs.items():
        project, moves = unpack(release, scratch / name), STORED[name][1]
        status = play(project, "status RUN", run)
        shown[name] = {
            "status": status,
            "log": play(project, "log RUN", run),
            "moves": moves,
            "printed": play_all(project, moves, status)[0],
            "effects": project.read("effects"),
        }
        print(name, *map(summary, shown[name]["printed"]))
    write_json(release / "runs.json", shown)


def record_snapshots(project, release):
    def order():
        return generated(project, "order")().start(names=["a", "b"]).next("end", cost=1)

    project.write("plan.txt", "approved")
    files = generated(project, "files")().start(file="plan.txt")
    runs = {
        "looping": order(),
        "rejected": order()
        .next("end", cost=2)
        .next("check", buyer={"name": "Zoë", "limit": 0}),
        "approved": files.resolve("work", by="tester"),
        "quoting": generated(project, "quoting")().start(text="a'b", words=[], n=1),
        "choosing": generated(project, "pick")().start(note="plan.txt"),
    }
    trip = generated(project, "trip")()
    runs["forked"] = generated(project, "fan")().start(names=["a"])
    while len(runs["forked"].open) < 2:
        runs["forked"].resume()
    runs["function"] = trip.start(how="well").next("charge", bags=1)
    project.write("stuck", "")
    runs["undo-failed"] = trip.start(how="well").next("fail")
    with mock.patch("time.time", return_value=FIXED_TIME):
        runs["sleeping"] = generated(project, "nap")().start().next("doze")
    (release / "snapshots").mkdir()
    for name, run in runs.items():
        document = {"shown": run.to_json(), "snapshot": run.snapshot()}
        write_json(release / "snapshots" / f"{name}.json", document)


def record(release, scratch):
    project = compiled(scratch / "project")
    shutil.copytree(project.root / "generated", release / "generated")
    vendored = compiled(scratch / "vendored", "--vendor-runtime")
    shutil.make_archive(release / "vendored", "zip", vendored.root, "generated")
    record_going_on(release, record_store(project, release), scratch / "going-on")
    record_snapshots(project, release)
    record_histories(compiled(scratch / "cluster"), release)


if __name__ == "__main__":
    os.environ["LOGNAME"] = "tester"  # who the log says has answered
    with TemporaryDirectory() as folder:
        record(Path(sys.argv[1]), Path(folder).resolve())
