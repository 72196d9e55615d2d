"""The part of `make.py` that runs on the release's own code."""

import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from golden_cases import STORED
from golden_kit import HERE, Sender, generated, play, play_all, unpack
from kit import Scratch, eventually
from record_histories import record_histories
from statemark import Store
from statemark.engine.state import State


def overflow(project, run):
    """Reach the limit on depth, without filling the store with a thousand calls."""
    with Store(project.root / ".statemark") as store:
        opened = generated(project, "limits").open(store, run["run"])
        opened.driver.context.state.max_depth = 1
        opened.next("deeper", n=1)


def interrupt(project, run):
    """Kill the command during a script's second try, and let the script end."""
    command = project.spawn("next", run["ticket"], "slow", "n=1")
    eventually((project.root / "begun").exists)
    command.kill()
    command.communicate()
    project.write("go", "")
    eventually(lambda: project.json("status", run["run"])["status"] == "interrupted")


def die_in_handler(project, run):
    handlers = Sender(project.root)
    handlers.send = lambda step: sys.exit()
    with Store(project.root / ".statemark") as store, suppress(SystemExit):
        generated(project, "send").open(store, run["run"]).run(handlers)


SPECIAL_MOVES = {
    "overflow": overflow,
    "interrupt": interrupt,
    "die-in-handler": die_in_handler,
}


def write_json(file, document):
    text = json.dumps(document, ensure_ascii=False, indent=1)
    file.write_text(text + "\n", encoding="utf-8")


def compiled(root, *options):
    shutil.copytree(HERE / "workflows", root / "workflows")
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
        runs[name] = run
    with closing(sqlite3.connect(project.root / ".statemark/runs.db")) as database:
        heads = database.execute(
            "SELECT state, max(revision) FROM commits GROUP BY run"
        )
        used = {field for state, _ in heads for field in json.loads(state)}
        assert used == set(vars(State())), set(vars(State())) - used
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
