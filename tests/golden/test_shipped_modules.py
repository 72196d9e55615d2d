"""The shipped workflows' modules as earlier compilers wrote them, and as today's does."""

import shutil
import subprocess
from dataclasses import fields

import pytest
from golden_kit import HERE
from statemark.migration.risk import program_risks, substance
from statemark.model.text import Text
from statemark.project.loaders import GeneratedLoader
from statemark.project.modules import load_text

ARCHIVES = sorted((HERE / "shipped").glob("*.zip"))
# With these, each comes to wait for the agent.
INPUTS = {
    "change": {"request": "Add export"},
    "change/changelog": {"rfc": "notes/rfc.md"},
    "change/rfc": {"request": "Add export", "folder": "notes"},
    "incident": {"incident": "INC-1"},
    "pdca": {"goal": "More", "measure": "echo 1", "threshold": 5},
    "polish": {"format": "false"},
    "review": {},
}


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.stem)
def project(project, request):
    shutil.unpack_archive(request.param, project.root)
    project.write("notes/rfc.md", "An RFC.\n")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    commit = ["commit", "-q", "--no-gpg-sign", "-m", "Start"]
    for command in (["init", "-q"], ["add", "."], commit):
        subprocess.run(["git", *identity, *command], cwd=project.root, check=True)
    return project


def program(project):
    texts = GeneratedLoader(project.root / "generated").texts()
    return {each.name: each for each in map(load_text, texts)}


def texts_of(part):
    values = {each.name: getattr(part, each.name) for each in fields(part)}
    return {key: each.lines for key, each in values.items() if isinstance(each, Text)}


def test_compiling_again_gives_the_same_machines(project):
    before = program(project)
    was = {each["was"] for each in project.json("compile")["changed"]}
    assert was == {"stale", "missing"}  # the archive has no diagrams
    after = program(project)
    assert before.keys() == after.keys() >= INPUTS.keys()
    assert not list(program_risks(before, after, {}))
    for name, old in before.items():
        new = after[name]
        assert new is not old and substance(new) == substance(old)
        assert texts_of(new) == texts_of(old)
        for step in old.steps.values():
            assert texts_of(new.steps[step.id]) == texts_of(step)
    assert project.json("diff")["changes"] == []


def test_runs_of_the_old_modules_are_restored_and_migrated(project):
    def machine(name):
        return project.imported(name.replace("/", ".")).MACHINE

    held, stored = {}, {}
    for name, inputs in INPUTS.items():
        held[name] = machine(name)().start(**inputs)
        given = (f"{key}={value}" for key, value in inputs.items())
        stored[name] = project.json("start", name, *given)
        assert held[name].status == stored[name]["status"] == "waiting"
    released = project.read("generated/review.py")

    project.json("compile")
    assert project.read("generated/review.py") != released
    for name, run in held.items():
        restored = machine(name).restore(run.snapshot())
        assert (restored.step, restored.text) == (run.step, run.text)
        moved = project.json(
            "migrate", stored[name]["run"]
        )  # a risk would need a person
        assert (moved["status"], moved["step"]) == ("waiting", stored[name]["step"])
