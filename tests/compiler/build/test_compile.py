"""What `compile` writes, and when `start` uses it."""

import os
import shutil
import subprocess
import sys
from unittest import mock

import pytest
from kit import END, FAIL, Scratch, action, script, section, var, workflow

SIMPLE = workflow(action("Work", "end"), END)
TEXT = "Quotes: \"\"\" ''' \\N{x} {braces} %s \u2028 \x1b😀 and a last \\"
STEP_IDS = [
    *("start", "list", "sm", "class", "001_a-b", "a.b", "a-b", "a_b", "workflow"),
    *("restore", "_host", "__init__", "l", "None", "Steps", "StepsStep", "шаг", "步骤"),
    "a_b_d44362",  # what `a-b` would become
]
INPUTS = ["store", "root", "self", "class", "list", "sm", "größe"]
NAMES = ["class", "001_a-b", "rfc", "rfc/plan", "any", "literal", "проверка", "计划/一"]


def fill(project):
    for name in NAMES:
        project.add(name, SIMPLE)
    targets = [*STEP_IDS[1:], "end"]
    steps = [
        action(f"Step {id}", target, id=id) for id, target in zip(STEP_IDS, targets)
    ]
    project.add("steps", workflow(*steps, END))
    inputs = dict.fromkeys(INPUTS, "str") | {
        "size": {"type": "enum", "values": ["s", 'x"l'], "default": "s"},
        "files": {"type": "list", "default": ["a"]},
        "ratio": {"type": "float", "default": 1},
    }
    project.add(
        "inputs",
        workflow(
            section("Say", "output", " ".join(map(var, INPUTS)), next="run"),
            script("Run", f"echo {var('store')}", ok="work", failed="fail"),
            action("Work", "end", text=TEXT),
            END,
            FAIL,
            inputs=inputs,
        ).replace("# Sample", '# A "title" \\ "'),
    )
    return project


def generated(project):
    folder = project.root / "generated"
    return {
        file.relative_to(folder).as_posix(): file.read_bytes()
        for file in folder.rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }


def python(project, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=project.root,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    project = fill(Scratch(tmp_path_factory.mktemp("awkward")))
    project.json("compile")
    return project


@pytest.mark.parametrize(
    "tool", ["ruff check --ignore-noqa --ignore N999", "mypy --strict"]
)
def test_modules_pass_tools_at_their_default_settings(awkward, tool):
    python(awkward, "-m", *tool.split(), "generated")


def test_every_awkward_workflow_runs_under_its_own_name(awkward):
    for name in NAMES:
        run = awkward.json("start", name)
        assert (run["workflow"], run["step"]) == (name, "work")


def test_awkward_steps_stay_apart_and_in_order(awkward):
    run, seen = awkward.module("steps").MACHINE().start(), []
    while run.status == "waiting":
        seen.append(run.step)
        run.next(*run.choices)
    assert seen == STEP_IDS


def test_awkward_inputs_arrive_and_text_stays_text(awkward):
    machine = awkward.module("inputs").Inputs()
    taken = {f"{name}_": name for name in INPUTS[:-1]}
    run = machine.start(**taken, größe="größe")
    assert run.messages[0]["text"] == " ".join(INPUTS)
    assert run.values["files"] == ["a"]
    assert next(iter(machine.workflow.steps["work"].text)).startswith(TEXT)


def test_a_workflow_can_share_its_name_with_a_folder(awkward):
    assert awkward.module("rfc").Rfc.workflow.name == "rfc"
    assert awkward.module("rfc.plan").Plan().start().workflow == "rfc/plan"


def test_bytes_depend_on_neither_hash_seed_nor_folder(awkward, tmp_path):
    copies = {seed: fill(Scratch(tmp_path / seed)) for seed in ("1", "2")}
    processes = [
        copy.spawn("compile", env=os.environ | {"PYTHONHASHSEED": seed})
        for seed, copy in copies.items()
    ]
    for process, copy in zip(processes, copies.values()):
        printed = process.communicate()
        assert process.returncode == 0, printed
        assert generated(copy) == generated(awkward)


@pytest.mark.parametrize("names", [("a.b", "a-b"), ("Plan", "plan.donna")])
def test_workflows_never_overwrite_each_others_module(project, names):
    for name in names:
        project.add(name, SIMPLE)
    assert "name-clash" in str(project.json("compile", code=1))
    assert generated(project) == {}


def test_one_error_keeps_every_file_as_it_was(project):
    project.add("good", SIMPLE)
    project.add("gone", SIMPLE)
    project.json("compile")
    before = generated(project)
    project.add("good", SIMPLE.replace("Work.", "Rest."))
    project.add("wrong", workflow(action("Work", "nowhere"), END))
    (project.root / "workflows/gone.md").unlink()
    assert project.json("compile", code=1)["diagnostics"]
    assert generated(project) == before


def test_a_file_that_cannot_be_written_keeps_the_others_as_they_were(project):
    project.add("a", SIMPLE)
    project.json("compile")
    (project.root / "generated/z.py").mkdir()
    before = generated(project)
    project.add("a", SIMPLE.replace("Work.", "Rest."))
    project.add("z", SIMPLE)
    project.json("compile", code=1)
    assert generated(project) == before


def test_only_its_own_files_are_removed(project):
    project.add("kept", SIMPLE)
    project.add("old/gone", SIMPLE)
    project.json("compile")
    project.write("generated/mine.py", "x = 1\n")
    shutil.rmtree(project.root / "workflows/old")
    project.json("compile")
    own = {"kept.py", "kept.dot", "kept.svg", "README.md", "__init__.py"}
    assert set(generated(project)) == own | {"mine.py"}


def test_check_reports_drift_and_writes_nothing(project):
    project.add("a", SIMPLE)
    project.json("compile", "--check", code=1)
    assert generated(project) == {}
    project.json("compile")
    project.json("compile", "--check")
    edited = project.read("generated/a.py").replace("Work.", "Rest.")
    project.write("generated/a.py", edited)
    project.json("compile", "--check", code=1)
    assert project.read("generated/a.py") == edited


def test_a_change_to_one_step_changes_its_line_and_the_hash(project):
    project.add("a", SIMPLE)
    project.json("compile")
    before = project.read("generated/a.py").splitlines()
    project.add("a", SIMPLE.replace("Work.", "Rest.").replace("## Work", "\n\n## Work"))
    project.json("compile")
    after = project.read("generated/a.py").splitlines()
    changed = [new for old, new in zip(before, after, strict=True) if old != new]
    assert [line.strip() for line in changed if line[0] != "#"] == ["Rest."]


def test_vendored_modules_run_with_nothing_installed(project):
    source = workflow(
        script("Run", "pwd -P", ok="work", save_stdout_to="where"),
        action("Work", "end"),
        END,
    )
    for name in ("top", "rfc", "rfc/deep/plan"):
        project.add(name, source)
    project.json("compile", "--vendor-runtime")
    shutil.rmtree(project.root / "workflows")
    program = """
import importlib.util
from generated import rfc, top
from generated.rfc.deep import plan
assert importlib.util.find_spec("statemark") is None
for module in (top, rfc, plan):
    run = module.MACHINE.restore(module.MACHINE().start().snapshot())
    print(run.next("end").status, run.values["where"], end="")
"""
    printed = python(project, "-S", "-E", "-c", program)
    assert printed == f"finished {project.root.resolve()}\n" * 3


def test_start_takes_a_current_module_without_compiling(project):
    project.add("a", SIMPLE)
    project.json("compile")
    with mock.patch("statemark_compiler.loader._compiled") as compiled:
        assert project.json("start", "a")["step"] == "work"
    compiled.assert_not_called()


def test_start_takes_the_module_when_the_sources_are_absent(project):
    project.add("rfc/plan", SIMPLE)
    project.json("compile")
    shutil.rmtree(project.root / "workflows")
    assert project.answer(project.json("start", "rfc/plan"), "end")["step"] == "end"


@pytest.mark.parametrize(
    "edited", ["workflows/a.md", "workflows/_part.md", "generated/a.py"]
)
def test_start_follows_the_sources_and_leaves_a_stale_module_alone(project, edited):
    text = 'Old. {{ include("@/workflows/_part.md") }}'
    project.add("_part", "Old.")
    project.add("a", workflow(action("Work", "end", text=text), END))
    project.json("compile")
    project.write(edited, project.read(edited).replace("Old.", "New."))
    before = generated(project)
    shown = project.json("start", "a")["text"]
    assert ("New." in shown) == edited.startswith("workflows")
    assert generated(project) == before
