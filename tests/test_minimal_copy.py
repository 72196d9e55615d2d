"""`vendor_runtime = "minimal"`: it is small, and does with its workflows what the whole runtime does."""

import ast
import inspect
import subprocess
import sys

import pytest
import statemark
from kit import (
    END,
    FAIL,
    REPOSITORY,
    action,
    branch,
    fork,
    gate,
    script,
    section,
    toml,
    undo,
    var,
    workflow,
)
from statemark_compiler.build import minimal


def python(project, program, *options):
    command = [sys.executable, *options, "-c", program]
    done = subprocess.run(
        command, cwd=project.root, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


SMALL = workflow(
    action("Work", "pick", text=var("what"), outputs={"n": "int"}),
    section(
        "Pick", "branch", when=[{"if": "9 // n > 1", "goto": "end"}], otherwise="work"
    ),
    END,
    inputs={"what": {"type": "str", "default": "sheep"}},
)


@pytest.fixture
def small(project):
    settings = 'vendor_runtime = "minimal"\nmax_automatic_steps = 77'
    project.write("statemark.toml", settings)
    project.add("a", SMALL)
    project.json("compile")
    return project


def test_agent_steps_and_branches_take_at_most_6000_lines(small):
    files = (small.root / "generated/_statemark").rglob("*.py")
    assert 0 < sum(file.read_text().count("\n") for file in files) <= 6000


def test_it_keeps_the_settings_and_refuses_what_it_lacks(small):
    program = """
from generated import a, statemark_runtime as sm
run = a.MACHINE().start()
assert run.runner.host.project.max_automatic_steps == 77
for more in (
    lambda: sm.Store,
    lambda: sm.Worker,
    lambda: __import__("generated.statemark_runtime.testing"),
    lambda: sm.Gate,
    lambda: run.send("paid"),
    lambda: run.rewind("work"),
    run.migrate,
):
    try:
        more()
    except sm.Refused as refusal:
        print(refusal.code, "vendor_runtime" in refusal.message)
assert run.next("pick", n=1).status == "finished"
"""
    assert python(small, program, "-S") == "not-vendored True\n" * 7


def test_each_module_that_may_be_left_out_exists():
    tree = ast.parse(inspect.getsource(minimal))
    texts = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    runtime = REPOSITORY / "runtime/statemark"
    packages = tuple(f"{each.name}/" for each in runtime.iterdir() if each.is_dir())
    named = {e for e in texts if str(e).startswith(packages) and e not in packages}
    paths = [runtime / f"{each.removesuffix('.py')}.py" for each in named]
    assert len(paths) > 20 and [each for each in paths if not each.exists()] == []


def test_type_checkers_are_told_of_each_public_name():
    tree = ast.parse((REPOSITORY / "runtime/statemark/__init__.pyi").read_text())
    assert sorted(ast.literal_eval(tree.body[-1].value)) == sorted(statemark.__all__)
    assert all(hasattr(statemark, name) for name in statemark.__all__)


FILE = {"f": {"type": "path", "pattern": "s.*", "default": "statemark.toml"}}
ROUTES = {"goto_on_success": "end", "goto_on_failure": "end"}
MANY = {f"v{n}": {"type": "int", "default": n} for n in range(20)}
WORKFLOWS = {
    "a branch": SMALL,
    "a failed end": workflow(action("Work", "fail"), FAIL),
    "visits": workflow(action("Work", "work", "end", max_visits=2), END),
    "a deadline": workflow(action("Work", "end", deadline="1h"), END),
    "live text": workflow(action("Work", "end", text='{{ value("[1]") }}'), END),
    "the run's folder": workflow(action("Work", "end", text="{{ run_dir() }}"), END),
    "a brief": workflow(
        "## Rules\n\nBe brief.", action("Work", "end"), END, brief=True
    ),
    "tags in a brief": workflow(
        '## Rules\n\n{{ workflows("fix") }}',
        action("Work", "end"),
        END,
        tags=["fix"],
        brief=True,
    ),
    "a path": SMALL.replace("inputs = {", f"inputs = {{ f = {toml(FILE['f'])},"),
    "many values": workflow(
        action("Work", "end", outputs={"n": "int"}), END, inputs=MANY
    ),
    "a set and an output": workflow(
        section("Set", "set", with_={"v": "f + f"}, next="tell"),
        section("Tell", "output", var("v"), next="work"),
        action("Work", "end"),
        END,
        inputs={"f": {"type": "str", "default": "a"}},
    ),
    "outputs": workflow(
        action("Work", "give"),
        section("Give", "finish", with_={"v": "f + f"}),
        inputs={"f": {"type": "str", "default": "a"}},
        outputs={"v": "str"},
    ),
    "a step for each item": workflow(
        action("Work", for_each={"item": "[1, 2]"}, parallel=2, **ROUTES),
        END,
    ),
    "a fork": workflow(fork(branch("Work")), END, FAIL),
    "a script": workflow(
        script("Test", "true", ok="work"), action("Work", "end", text=undo("true")), END
    ),
    "a gate": workflow(
        gate("Check", "work", code="true"),
        action("Work", "end", irreversible=True),
        END,
    ),
    "a call": workflow(
        section("Call", "call", workflow="b", goto_on_success="end"), END
    ),
}
# It prints what each use of the run comes to.
EXERCISE = """
import asyncio, logging, re, time, types
from generated.a import MACHINE, sm
logging.basicConfig(level=logging.INFO)

def show(use):
    heard = []
    run = MACHINE(on_event=lambda event: heard.append(event["event"])).start()
    try:
        use(run)
    except Exception as error:
        heard.append(repr(error))
    shown = run.to_json() | {"wake_at": None}, run.prompt, run.values, run.choices
    print(re.sub(r"runs/\\w+", "RUN", repr([run.status, shown, sorted(heard)])))

def answer(step, n=1):
    outputs = {"n": n} if "outputs" in step.schema["properties"] else {}
    return {"choice": step.choices[0], "outputs": outputs, "note": "Noted."}

def served(work):
    return lambda run: run.run(types.SimpleNamespace(work=work), retry_delay=0, jobs=1)

def flaky(step):
    if step.attempt == 1:
        raise sm.Transient
    return answer(step)

async def later(step):
    return answer(step)

def aborted_between_tries(run):
    def work(step):
        print("asked")
        time.sleep = abort
        raise sm.Transient

    def abort(seconds):
        time.sleep = sleep
        run.abort()

    sleep = time.sleep
    if not run.ticket:  # in a fork, the pause is in another thread
        run.run(types.SimpleNamespace(work=work))
    time.sleep = sleep

def at_a_stop(choice, **values):
    return lambda run: served(lambda step: answer(step, 0))(run).resolve(choice, by="me", **values)

for work in (answer, flaky, later, lambda step: "nowhere", lambda step: 1 / 0):
    show(served(work))
show(lambda run: asyncio.run(run.arun(types.SimpleNamespace(work=later), jobs=1)))
show(lambda run: served(lambda step: run.park() and answer(step))(run) if not run.ticket else 0)
show(lambda run: served(answer)(run.park()))
show(lambda run: run.run(object()))
show(lambda run: print(served(answer)(MACHINE.restore(run.snapshot())).status))
show(lambda run: run.park("why").resume().abort())
show(aborted_between_tries)
for use in (at_a_stop("retry"), at_a_stop("retry", n=9, f="statemark.toml"), at_a_stop("retry", n=9), at_a_stop("fail"), at_a_stop("abort")):
    show(use)
"""


@pytest.mark.parametrize("name", WORKFLOWS)
def test_it_does_what_the_whole_runtime_does(project, name):
    project.write("statemark.toml", "")
    project.add("a", WORKFLOWS[name])
    project.add("b", workflow(action("Work", "end"), END))
    project.json("compile")
    expected = python(project, EXERCISE)
    assert expected.startswith(("['finished'", "['failed'", "['needs_person'"))
    project.json("compile", "--vendor-runtime-minimal")
    assert python(project, EXERCISE, "-S") == expected
