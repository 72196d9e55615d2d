"""`compile --check` names what is wrong in the output folder; `--watch` keeps it right."""

import re
import signal
from hashlib import sha256

import pytest
from kit import END, action, eventually, workflow

FILES = ["one.py", "one.dot", "one.svg", "README.md"]
FIRST = workflow(action("Work", "end"), END)
SECOND = workflow(action("Plan", "work"), action("Work", "end"), END).replace(
    "Sample", "Other"
)


@pytest.fixture
def built(project):
    project.add("one", FIRST)
    project.add("two", FIRST)
    project.json("compile")
    return project


def drift(project):
    printed = project.json("compile", "--check", code=None)
    assert not printed["diagnostics"]
    return {
        each["file"].removeprefix("generated/"): each["was"]
        for each in printed["changed"]
    }


def append(project, file):
    project.write(f"generated/{file}", project.read(f"generated/{file}") + "# mine\n")


@pytest.mark.parametrize("file", FILES)
def test_an_edited_or_missing_file_is_named_and_restored(built, file):
    written = built.read(f"generated/{file}")
    append(built, file)
    assert drift(built) == {file: "hand-edited"}
    built.write(f"generated/{file}", written.partition("\n")[2])
    assert drift(built) == {file: "hand-edited"}
    (built.root / "generated" / file).unlink()
    printed = built.cli("compile", "--check")
    assert printed.code == 1 and f"missing: generated/{file}" in printed.out
    built.json("compile")
    assert built.read(f"generated/{file}") == written


@pytest.mark.parametrize("file", FILES[:3])
def test_stale_and_edited_files_are_told_apart(built, file):
    built.add("two", SECOND)
    append(built, file)
    stale = dict.fromkeys(["two.py", "two.dot", "two.svg", "README.md"], "stale")
    assert drift(built) == stale | {file: "hand-edited"}


def test_an_edited_module_does_not_make_its_stale_diagrams_look_edited(built):
    built.add("one", SECOND)
    append(built, "one.py")
    assert drift(built) == dict.fromkeys(FILES, "stale") | {"one.py": "hand-edited"}


def test_a_new_workflow_makes_the_index_stale(built):
    built.add("three", FIRST)
    missing = dict.fromkeys(["three.py", "three.dot", "three.svg"], "missing")
    assert drift(built) == missing | {"README.md": "stale"}


def test_only_our_own_left_overs_are_removed(built):
    theirs = [f"generated/{name}" for name in ("a.py", "a.svg", "b/c.md", "one.txt")]
    for file in theirs:
        built.write(file, "mine\n")
    (built.root / "workflows/one.md").unlink()
    assert drift(built) == dict.fromkeys(FILES, "left-over") | {"README.md": "stale"}
    built.json("compile")
    assert [built.read(file) for file in theirs] == ["mine\n"] * 4
    assert not built.read("generated/one.py") and drift(built) == {}


def test_an_adapted_copy_of_a_module_is_not_removed(built):
    copy = built.read("generated/one.py") + "MINE = 1\n"
    built.write("generated/copy.py", copy)
    assert "won't remove it" in built.cli("compile").out
    assert built.read("generated/copy.py") == copy


def test_a_crlf_checkout_is_not_drift(built):
    for folder in ("workflows", "generated"):
        for file in (built.root / folder).glob("*.*"):
            file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert drift(built) == {}
    assert built.json("compile")["changed"] == []


def test_a_picture_from_another_graphviz_is_kept(built):
    stamp, _, body = built.read("generated/one.svg").partition("\n")
    body = body.replace("<svg ", '<svg version="1.1" ')
    stamp = re.sub(r"body=\w+", f"body={sha256(body.encode()).hexdigest()}", stamp)
    built.write("generated/one.svg", f"{stamp}\n{body}")
    assert drift(built) == {}
    assert built.json("compile")["changed"] == []


def test_watch_follows_changes_through_errors(built):
    def save(path, text):  # in one move, so that no half-written file is seen
        built.write("draft", text)
        (built.root / "draft").replace(built.root / path)

    def after(path, text, words):
        seen = len(built.read("log"))
        save(path, text)
        eventually(lambda: words in built.read("log")[seen:])

    with open(built.root / "log", "w") as log:
        watcher = built.spawn(
            "compile",
            "--watch",
            stdout=log,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        eventually(lambda: "Up to date" in built.read("log"))
        including = FIRST.replace("Work.", '{% include "part.txt" %}')
        after("workflows/one.md", including, "Nothing was written")
        after("workflows/part.txt", "Apples.", "Compiled")
        after("workflows/part.txt", "Pears.", "Compiled")
        assert "Pears." in built.read("generated/one.py")
        after("statemark.toml", "output_dir = ", "statemark.toml")
        after("statemark.toml", 'output_dir = "out"', "into out/")
        watcher.send_signal(signal.SIGINT)
        assert (watcher.communicate(timeout=20)[1], watcher.returncode) == ("", 0)
    finally:
        watcher.kill()
    counts = [
        built.read("log").count(each) for each in ("Up to", "Nothing", "Compiled")
    ]
    assert counts == [1, 2, 3]
