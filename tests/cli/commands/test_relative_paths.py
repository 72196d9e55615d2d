"""A path that is typed in a subfolder names the file that was meant, or is refused."""

import pytest
from kit import END, Scratch, script, workflow


@pytest.fixture
def inside(project):
    write = 'echo found=a > "$STATEMARK_OUTPUT"'
    inputs = {"files": {"type": "list", "items": "path"}}
    step = script("S", write, outputs={"found": "path"})
    project.add("w", workflow(step, END, inputs=inputs, outputs=inputs))
    for file in ("statemark.toml", "a", "sub/a", "top", "sub/own"):
        project.write(file, "")
    return Scratch(project.root / "sub")


@pytest.mark.parametrize(
    "path, named",
    [("a", ["@/a", "@/sub/a"]), (".", ["@/.", "@/sub"]), ("own", ["@/sub/own"])],
)
def test_one_that_means_something_else_here_is_refused(inside, path, named):
    error = inside.json("start", "w", f'files=["{path}"]', code=1)["error"]
    assert [
        word.rstrip("?") for word in error["message"].split() if "@/" in word
    ] == named


def test_any_other_starts_at_the_root_as_a_scripts_does(inside):
    run = inside.json("start", "w", 'files=["top", "@/a", "@/sub/a"]')
    assert (run["outputs"], run["messages"]) == ({"files": ["top", "a", "sub/a"]}, [])
