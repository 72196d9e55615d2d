"""`statemark stubs`: a new handlers class, and updates that keep the user's code."""

import subprocess
import sys

import pytest
from kit import END, FAIL, action, section, workflow

FIRST = workflow(action("Draft", "old"), action("Old", "end"), END)
SECOND = workflow(
    action("Draft", "class", "fail"),
    action("Class", "end", outputs={"size": "int"}),
    END,
    FAIL,
)


def stubs(project, code=0):
    return project.json("stubs", "a", "mine.py", code=code)


def assert_passes(project, *commands):
    for command in commands:
        argv = [sys.executable, "-m", *command.split(), "mine.py"]
        done = subprocess.run(
            argv, cwd=project.root, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr


def test_a_new_file_passes_the_tools_and_fits_the_protocol(project):
    project.add("a", SECOND)
    project.json("compile")
    assert stubs(project)["added"] == ["draft", "class_"]
    text = project.read("mine.py")
    assert '-> Literal["class", "fail"]:' in text and "-> ClassToEnd:" in text
    assert_passes(project, "black --check --diff", "ruff check --extend-select I")
    project.write("mine.py", text + "\n\nhandlers: AHandlers = AAgent()\n")
    assert_passes(project, "mypy --strict")
    assert not stubs(project)["written"]


def test_an_update_adds_and_reports(project):
    project.add("a", FIRST)
    stubs(project)
    mine = project.read("mine.py").replace("AAgent", "Renamed")
    project.write("mine.py", mine.replace("def ", "async def "))
    project.add("a", SECOND)
    project.json("compile")
    report = stubs(project)
    assert (report["class"], report["added"]) == ("Renamed", ["class_"])
    assert report["unused"] == ["old"]
    assert report["changed"] == {"draft": 'Literal["class", "fail"]'}
    assert "async def class_(" in project.read("mine.py")
    assert "async def old(" in project.read("mine.py")
    assert_passes(project, "black --check --diff", "ruff check --extend-select I")
    assert not stubs(project)["written"]


@pytest.mark.parametrize(
    "first, encoding", [("# coding: latin-1", "latin-1"), ("# é", "utf-8-sig")]
)
def test_the_users_bytes_are_kept(project, first, encoding):
    lines = [
        first,
        "import os  # é",
        "ClassRequest=1",
        "class Mine:",
        "\tdef draft(s,step):",
    ]
    lines += ["\t\treturn  'fail'", "raise SystemExit( 'imported' )", ""]
    before = "\r\n".join(lines).encode(encoding)
    project.write("mine.py", before)
    project.add("a", SECOND)
    assert stubs(project)["class"] == "Mine"
    after = (project.root / "mine.py").read_bytes()
    remaining = iter(after.splitlines(keepends=True))
    assert all(line in remaining for line in before.splitlines(keepends=True))
    assert after.count(b"\n") == after.count(b"\r\n")
    assert b"\tdef class_(self, step: ClassRequest_" in after
    compile(after, "mine.py", "exec")


@pytest.mark.parametrize(
    "content, words",
    [
        (b"class Mine(:\n", "line 1"),
        (b"x = '\xff'\n", "does not parse"),
        (b"class A(AHandlers): ...\nclass B(AHandlers): ...\n", "--class"),
    ],
)
def test_a_file_that_cannot_be_updated_is_untouched(project, content, words):
    project.add("a", FIRST)
    project.write("mine.py", content)
    assert words in stubs(project, code=1)["error"]["message"]
    assert (project.root / "mine.py").read_bytes() == content


def paying(reads, **keys):
    pay = section("Pay", "function", reads=reads, goto_on_success="end", **keys)
    buyer = {"type": "record", "fields": {"name": "str"}}
    inputs = {"for": buyer, "size": ["s", "m"], "more": "json"}
    return workflow(pay, END, inputs=inputs)


def test_a_function_step_gets_a_method_with_its_reads(project):
    project.add("a", paying(["for", "size", "more"], outputs={"receipt": "str"}))
    project.json("compile")
    assert stubs(project)["added"] == ["pay"]
    text = project.read("mine.py")
    assert "for_: ForRecord" in text and "-> PayResult:" in text
    assert_passes(project, "black --check --diff", "ruff check --extend-select I")
    project.write("mine.py", text + "\n\nhandlers: AHandlers = AAgent()\n")
    assert_passes(project, "mypy --strict")
    report = stubs(project)
    assert not (report["changed_functions"] or report["stale_imports"])

    project.add("a", paying(["more"]))
    report = stubs(project)
    right = "(self, step: PayRequest, /, *, more: Any) -> None"
    assert report["changed_functions"] == {"pay": right}
    assert report["stale_imports"] == ["PayResult"] and not report["changed"]
