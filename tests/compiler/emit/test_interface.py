"""A module asks for the oldest runtime that can run it."""

import pytest
from kit import END, action, script, workflow

CHECK = "\n\n```bash statemark verify\ntrue\n```"


@pytest.mark.parametrize(
    "interface, step, head",
    [
        (1, action("A", "end", text="Mind $STATEMARK_RUN_DIR."), {}),
        (1, script("A", 'echo a=1 > "$STATEMARK_OUTPUT"'), {}),
        (2, script("A", 'rm -r "$STATEMARK_RUN_DIR/build"'), {}),
        (2, script("A", "ls {{ run_dir() }}"), {}),
        (2, action("A", "end") + CHECK, {}),
        (2, action("A", "end"), {"brief": True}),
    ],
)
def test_only_new_features_raise_the_interface(project, interface, step, head):
    project.add("w", workflow(step, END, **head))
    project.json("compile")
    assert f"interface={interface})" in project.read("generated/w.py")
