"""What making the data and testing against it share. It uses only the public interface."""

import json
import shlex
import shutil
import sqlite3
import sys
import time
from contextlib import closing
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from unittest import mock

from kit import Scratch, eventually
from statemark import Failed, Refused, Store, Transient

HERE = Path(__file__).parent
RELEASES = sorted((HERE / "releases").glob("*"))
_WORDING = ("message", "hint")
FIXED_TIME = 1_700_000_000.0


class Sender:
    """The handlers of `send`."""

    def __init__(self, root):
        self.root = root

    def draft(self, step):
        answer = {"choice": "approve", "outputs": {"subject": "Hi"}}
        return "nowhere" if step.attempt == 1 else answer

    def send(self, step):
        if (self.root / step.values["file"]).read_text() == "raise":
            raise ConnectionError("The line went dead.")
        return "note"


class Desk:
    """The handlers of `trip`."""

    def __init__(self, root):
        self.root = root

    def charge(self, step, *, how):
        if how == "hanging":
            (self.root / "begun").touch()
            time.sleep(10)
        errors = {"declined": Failed, "busy": Transient, "raising": ConnectionError}
        if how in errors:
            raise errors[how]("The bank says no.")
        return {"receipt": [] if how == "odd" else "R-1"}

    def undo_charge(self, step, **values):
        with (self.root / "effects").open("a") as effects:
            print("refunded", file=effects)


HANDLERS = {"send": Sender, "trip": Desk}


def words_of(project, move, run):
    def filled(word):
        if word.startswith("TICKET:"):
            places = project.json("status", run["run"])["open"]
            return {each["path"]: each["ticket"] for each in places}[word[7:]]
        return word.replace("TICKET", run.get("ticket") or "").replace(
            "RUN", run["run"]
        )

    return [filled(word) for word in shlex.split(move)]


def play(project, move, run):
    """Make one move on a run, given as its JSON. Gives what the move printed."""
    if move.startswith("@"):
        seconds, rest = move[1:].split(" ", 1)
        with mock.patch("time.time", return_value=FIXED_TIME + int(seconds)):
            return play(project, rest, run)
    words = words_of(project, move, run)
    if words[0] == "write":
        project.write(*words[1:])
        return {}
    if words[0] == "remove":
        (project.root / words[1]).unlink()
        return {}
    if words[0] == "kill":  # the command, once a script or a function has begun
        command = project.spawn(*words[1:])
        eventually((project.root / "begun").exists)
        command.kill()
        command.communicate()
        return {}
    if words[0] == "serve":
        with Store(project.root / ".statemark") as store:
            opened = generated(project, run["workflow"]).open(store, run["run"])
            try:
                opened.run(HANDLERS[run["workflow"]](project.root))
            except Refused as refusal:  # at the next of the agent's steps
                assert refusal.code == "no-handler"
            return opened.to_json()
    return project.json(*words, code=None, person=words[0] == "resolve")


def play_all(project, moves, run):
    """What each move printed, and where the run then stands."""
    printed = []
    for move in moves:
        printed.append(play(project, move, run))
        run = printed[-1] if "status" in printed[-1] else run
    return printed, run


def summary(printed):
    """For whoever records, to see that a case went as it was meant to."""
    if "error" in printed:
        return f"[refused: {printed['error']['code']}]"
    return f"[{printed['status']} at {printed['step']}]" if "status" in printed else "."


def generated(project, name):
    """A machine from the modules as they lie in the project, with no compiling."""
    spec = ModuleSpec(f"golden_{abs(hash(project.root))}", None, is_package=True)
    spec.submodule_search_locations = [str(project.root / "generated")]
    sys.modules.setdefault(spec.name, module_from_spec(spec))
    return import_module(f"{spec.name}.{name}").MACHINE


def unpack(release, root):
    """The project as the release left it."""
    shutil.copytree(release / "generated", root / "generated")
    (root / "workflows").mkdir()
    for source in HERE.glob("workflows/*.md"):
        if (release / "generated" / f"{source.stem}.py").exists():
            shutil.copy(source, root / "workflows")
    shutil.unpack_archive(release / "jobs.zip", root / ".statemark")
    with closing(sqlite3.connect(root / ".statemark/runs.db")) as database:
        database.executescript((release / "store.sql").read_text(encoding="utf-8"))
    return Scratch(root)


def read_json(file):
    return json.loads(file.read_text(encoding="utf-8"))


def assert_holds(now, before, where="$"):
    """Keys may be added, and statemark's own sentences reworded."""
    if isinstance(before, dict):
        # At a stop, the text is the stop's message.
        is_stop = (before.get("stop") or {}).get("reason", "question") != "question"
        for key in before:
            assert key in now, f"{where}.{key} is gone"
            if key not in _WORDING and not (is_stop and key == "text"):
                assert_holds(now[key], before[key], f"{where}.{key}")
    elif isinstance(before, list):
        assert len(now) == len(before), f"{where}: {now} was {before}"
        for index, pair in enumerate(zip(now, before, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    else:
        assert now == before, f"{where}: {now!r} was {before!r}"
