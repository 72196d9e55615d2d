"""mypy and pyright pass the modules and a right application, and catch the same mistakes."""

import json
import os
import re
import subprocess
import sys

import pytest
from kit import END, FAIL, REPOSITORY, Scratch, action, config, section, var, workflow


def record(**fields):
    return {"type": "record", "fields": fields}


NOTE = {"type": "str", "default": ""}
ADDRESS = record(**{"zip-code": "str", "str": "int", "class": NOTE})
LINES = {"type": "list", "items": record(sku="str", note=NOTE)}
SHIP = workflow(
    action(
        "Pack",
        "approve",
        outputs={"parcel": record(grams="int", to=ADDRESS), "lines": LINES},
    ),
    action(
        "Approve",
        "send",
        "fail",
        kind="ask_human",
        text=f"Send {var('parcel')} for {var('order')}?",
        outputs={"speed": ["slow", "fast"]},
    ),
    section(
        "Send",
        "function",
        reads=["order", "parcel"],
        outputs={"label": "str"},
        goto_on_success="tell",
        goto_on_failure="repack",
        save_error_to="why",
    ),
    action("Repack", "pack", "fail", outputs={"lines": LINES}),
    section("Tell", "function", goto_on_success="end"),
    END,
    FAIL,
    inputs={"order": "str", "buyer": record(name="str", note=NOTE)},
    outputs={"label": "str"},
)
OUTER = workflow(
    section("Inner", "call", workflow="typed-dict", goto_on_success="pay"),
    section("Pay", "call", workflow="paid", goto_on_success="end"),
    END,
    outputs={"total": {"type": "int", "default": 0}},
)
# Each of these would hide a type, or be hidden by one.
CLASHES = workflow(
    action(
        "A",
        "Sequence",
        outputs={"a_b": record(x="int"), "a": record(b=record(y="str")), "l": LINES},
    ),
    action("S", "ARequest", id="Sequence", outputs={"ARecord": record(ARecord="int")}),
    action("R", "end", id="ARequest", outputs={"NotRequired": record(), "run": "int"}),
    END,
)
LONG = workflow(
    *(
        action(f"S{n}", f"s{n + 1}", outputs={f"v{n}": "int"}, **more)
        for n in range(40)
        for more in [{"max_visits": 1, "goto_on_exhausted": "s40"} if n == 20 else {}]
    ),
    action("S40", "end"),
    END,
)
# A failed branch unsets even an input.
FORKED = workflow(
    section("Review", "parallel", goto_on_success="merge", goto_on_failure="mend"),
    f"### Style\n\n{config(outputs={'nits': 'int', 'size': 'int'})}\n\nLook.",
    f"### Docs\n\n{config(outputs={'gaps': 'int'}, **{'if': 'jobs > 1'})}\n\nRead.",
    f"### Scan\n\n{config(kind='function', reads=['jobs'], outputs={'hits': 'int'})}",
    action("Merge", "end"),
    action("Mend", "end"),
    END,
    inputs={"jobs": "int", "size": "int"},
)

PAID = workflow(
    section(
        "Pay", "wait", event="paid", outputs={"cents": "int", "memo": NOTE}, next="go"
    ),
    section("Go", "wait", event="sent", outputs={"zip-code": "str"}, next="end"),
    END,
)

# A line with a remark is a mistake.
APPLICATION = """\
import asyncio
from typing import Any, Literal

import statemark as sm
from generated import forked
from generated.long import S35Request, S40Request
from generated.outer import Outer
from generated.paid import Paid
from generated.ship import (
    ApproveToSend,
    PackRequest,
    PackToApprove,
    ParcelRecord,
    RepackRequest,
    RepackToPack,
    SendRequest,
    SendResult,
    Ship,
    ShipRun,
    ShipStep,
    TellRequest,
)
from generated.typed_dict import AToSequence

class Desk:
    def pack(self, step: PackRequest) -> PackToApprove:
        assert step.values["buyer"]["note"] == "" and step.values.get("why") is None
        print(step.values["ordre"])  # a misspelt value
        print(step.values["label"])  # a value that no path has set yet
        print(step.values["order"] + 1)  # a value of another type
        return PackToApprove(
            parcel={"grams": 1, "to": {"zip-code": "1", "str": 2}},
            lines=[{"sku": "a"}, {"sku": "b", "note": "c"}],
        )

    def repack(self, step: sm.Request) -> RepackToPack:
        return RepackToPack(lines=step.values["lines"])

    async def send(
        self, step: SendRequest, *, order: str, parcel: ParcelRecord
    ) -> SendResult:
        print(step.values["speed"])  # a value that the function does not read
        print(parcel["to"]["zip"])  # a misspelt field of an inner record
        SendResult(lable="")  # a misspelt output
        SendResult(label=1)  # an output of another type
        return SendResult(label=step.values["order"] + parcel["to"]["class"])

    def tell(self, step: TellRequest) -> None:
        assert step.attempt == 1

class Asked:
    def pack(self, step: sm.Request) -> Any: ...
    def repack(self, step: sm.Request) -> Any: ...
class WrongArgument(Asked):
    def send(self, step: SendRequest, *, order: int, parcel: Any) -> Any: ...
    def tell(self, step: sm.Request) -> None: ...
class Plain(Asked):
    def send(self, step: sm.Request, **reads: object) -> Any: ...
class Whole(Plain):
    def tell(self, step: sm.Request) -> None: ...
class WrongRequest(Plain):
    def tell(self, step: PackRequest) -> None: ...
class WrongKeyword(Plain):
    def tell(self, step: TellRequest, *, order: str) -> None: ...
class WrongResult(Plain):
    def tell(self, step: TellRequest) -> str: return ""

def again(step: RepackRequest) -> RepackToPack:
    return RepackToPack(lines=step.values["lines"])

def late(step: S35Request, last: S40Request) -> int:
    print(step.values["v35"])  # one of many values, not set yet
    maybe: int = last.values.get("v20")  # a value that some path leaves unset
    return step.values["v0"] + step.values["v34"] + last.values["v19"]

class Panel:
    def style(self, step: forked.StyleRequest) -> forked.StyleToDone:
        print(step.values["hits"])  # a sibling's value
        return forked.StyleToDone(nits=step.values["size"], size=0)

    def docs(self, step: forked.DocsRequest) -> Literal["fail"]:
        return "fail"

    def scan(self, step: forked.ScanRequest, *, jobs: int) -> forked.ScanResult:
        return forked.ScanResult(hits=jobs)

    def merge(self, step: forked.MergeRequest) -> Literal["end"]:
        gaps: int = step.values.get("gaps")  # a value of a branch that may be skipped
        assert step.values["nits"] + step.values["hits"] == 6
        return "end"

    def mend(self, step: forked.MendRequest) -> Literal["end"]:
        size: int = step.values.get("size")  # an input that a failed branch unsets
        assert step.values.get("hits") == 2
        return "end"

def fork() -> None:
    assert forked.Forked().run(Panel(), jobs=1, size=5, jobs_=2).status == "finished"
    run = forked.Forked().start(jobs=2, size=5)
    size: int = run.values.get("size")  # the same of the run
    place = run.at(run.open[0].ticket)
    print(place.step == "stlye")  # a misspelt branch
    print(run.open[0].tikcet)  # a misspelt key of a place
    place.next(forked.ScanResult(hits=1))  # what no branch chooses
    run.run(Panel(), jobs="2")  # jobs that are no number
    run = place.next(forked.StyleToDone(nits=1, size=1)).run(Panel(), jobs=1)
    assert run.values["jobs"] == 2 and run.values.get("gaps") is None

def general(run: sm.Run[ShipStep, Any]) -> str:
    return run.step

def serve(run: ShipRun, store: sm.Store) -> None:
    run.run(Whole())
    run.run(Desk())  # a handler that only `arun` can wait for
    run.next("approve", parcel=None).next(run.choices[0]).resolve("retry", by="me")
    run.next("aprove")  # a misspelt choice
    run.resolve("sned", by="me")  # and a person's
    store.find(status="finshed")  # a status that no run has
    run.run(Plain())  # a missing function
    run.run(WrongArgument())  # an argument of another type
    run.run(WrongRequest())  # another step's request
    run.run(WrongKeyword())  # an argument that is not given
    run.run(WrongResult())  # a result where there are no outputs
    print(Ship().open(store, "r1").values["order"], Ship.restore({}).outputs["label"])
    print(Ship.open(store, "r1").values["ordre"])  # the same after open
    print(Ship().restore({}).outputs["lable"])  # and after restore

async def main() -> None:
    Ship().start(order="o", buyer={"nmae": "n"})  # a misspelt field of an input
    run = await Ship().arun(Desk(), order="o", buyer={"name": "n"})
    print(run.status == "finshed")  # a misspelt status
    print(run.step == "aprove")  # a misspelt step
    print(run.values["ordre"])  # a misspelt value of the run
    RepackToPack(lines=[{"note": ""}])  # a missing field
    RepackToPack(lines=[{"sku": 1}])  # a field of another type
    run.next(SendResult(label=""))  # what is no choice
    run.next(AToSequence(a_b={"x": 1}, a={"b": {"y": ""}}, l=[]))  # another machine's
    await run.anext(ApproveToSend(speed="slow"))  # a person's choice
    run.resolve(RepackToPack(lines=[]), by="me")  # the agent's choice
    run.resolve(ApproveToSend(speed="slow"))  # nobody's answer
    await run.aresolve(ApproveToSend(speed="slwo"), by="me")  # a misspelt enum
    await run.aresolve(ApproveToSend(speed="slow"), by="me")
    status: str = (await run.arun(Desk())).status
    count: int = run.outputs["label"]  # an output of the run, of another type
    assert (status, run.outputs["label"], general(run)) == ("finished", "o", "end")

    paid = await Paid().astart()
    paid.send("piad", cents=1)  # a misspelt event
    paid.send("paid", cents="1")  # an event's value of another type
    await paid.asend("paid")  # a missing one
    await paid.send("paid", cents=1, event_id="a").asend("sent", {"zip-code": "1"})
    assert paid.status == "finished"

    outer = Outer().start()
    assert outer.step == "a" and "a" not in outer.values
    outer.next(AToSequence(a_b={"x": 1}, a={"b": {"y": ""}}, l=[]))
    assert outer.values["a_b"] == {"x": 1}
    outer.next("ARequst")  # a misspelt choice of a callee
    outer.next("ARequest", ARecord={"ARecord": 1}).send("paid", cents=1)
    outer.send("paid", cents="1")  # a callee's event, with a value of another type
    print(outer.outputs["totl"])  # a misspelt output of a machine with calls

asyncio.run(main())
fork()
"""
LINES_OF_APPLICATION = APPLICATION.splitlines()
MISTAKES = {n: line for n, line in enumerate(LINES_OF_APPLICATION, 1) if "  # " in line}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Scratch(tmp_path_factory.mktemp("checked"))
    sources = {"ship": SHIP, "outer": OUTER, "typed-dict": CLASHES, "long": LONG}
    sources |= {"forked": FORKED, "paid": PAID}
    for name, source in sources.items():
        project.add(name, source)
    project.json("compile")
    project.write("wrong.py", APPLICATION)
    right = (line for line in LINES_OF_APPLICATION if "  # " not in line)
    project.write("right.py", "\n".join(right))
    return project


def python(project, *arguments):
    quiet = {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # or it asks PyPI for its newest
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=project.root,
        env=os.environ | quiet,
        capture_output=True,
        text=True,
        check=False,
    )


def mypy(project):
    report = python(project, "-m", "mypy", "--strict", ".").stdout
    found = re.findall(r"^(.*\.py):(\d+): error", report, re.MULTILINE)
    return {(file, int(line)) for file, line in found}, report


def pyright(project):
    settings = {
        "reportUnnecessaryComparison": True,
        "extraPaths": [str(REPOSITORY / "runtime")],
    }
    project.write("pyrightconfig.json", json.dumps(settings))
    arguments = ["--outputjson", "--pythonpath", sys.executable]
    report = python(project, "-m", "pyright", *arguments).stdout
    found = [
        (
            os.path.relpath(each["file"], project.root),
            each["range"]["start"]["line"] + 1,
            each["message"],
        )
        for each in json.loads(report)["generalDiagnostics"]
    ]
    return {each[:2] for each in found}, "\n".join(map(str, found))


@pytest.mark.parametrize("checker", [mypy, pyright])
def test_a_checker_reports_each_mistake_and_nothing_else(project, checker):
    found, report = checker(project)
    missed = [line for n, line in MISTAKES.items() if ("wrong.py", n) not in found]
    assert missed == []
    assert found == {("wrong.py", n) for n in MISTAKES}, report


def test_the_right_application_runs(project):
    done = python(project, "right.py")
    assert done.returncode == 0, done.stderr


def test_stubs_answer_the_branches(project, tmp_path):
    project.json("stubs", "forked", str(tmp_path / "mine.py"))
    written = (tmp_path / "mine.py").read_text()
    assert 'step: StyleRequest, /) -> StyleToDone | Literal["fail"]:' in written
    assert "step: ScanRequest, /, *, jobs: int) -> ScanResult:" in written


def test_the_modules_have_no_unused_or_unknown_name(project):
    arguments = ["--isolated", "--ignore-noqa", "--select", "F", "generated"]
    done = python(project, "-m", "ruff", "check", *arguments)
    assert done.returncode == 0, done.stdout


def test_the_types_of_values_grow_in_step_with_the_workflow(tmp_path):
    def size(steps):
        project = Scratch(tmp_path / str(steps))
        chain = (
            action(f"S{n}", f"s{n + 1}", "s0", outputs={f"v{n}": "int"})
            for n in range(steps)
        )
        project.add("w", workflow(*chain, section(f"S{steps}", "finish")))
        project.write("statemark.toml", 'emit = ["python"]\n')
        assert project.module("w").MACHINE().start().step == "s0"
        return len(project.read("generated/w.py"))

    assert size(240) < 5 * size(60)
