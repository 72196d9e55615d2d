"""What is damaged in a store is refused or made again."""

import sqlite3
from contextlib import closing

import pytest
from kit import END, action, var, workflow

SIMPLE = workflow(action("Work", "end", text="Mind the gap."), END)


def damage(project, sql):
    with closing(sqlite3.connect(project.root / ".statemark/runs.db")) as store, store:
        assert store.execute(sql).rowcount


@pytest.mark.parametrize("junk", ["'zz'", "x'ffff'"])
def test_a_damaged_value_is_never_shown(project, junk):
    project.add(
        "w", workflow(action("Work", "end", text=var("v")), END, inputs={"v": "str"})
    )
    project.json("start", "w", "v=" + "qq" * 50)
    damage(project, f"UPDATE blobs SET text = replace(text, 'qq', {junk})")
    for command in (["get", "r1", "v"], ["status", "r1"]):
        assert project.json(*command, code=1)["error"]["code"] == "store-damaged"


def test_damaged_bytecode_is_made_again(project):
    project.add("w", SIMPLE)
    project.spawn("start", "w").communicate()
    project.spawn("status", "r1").communicate()
    damage(
        project, "UPDATE bytecode SET code = CAST(replace(code, 'gap', 'cat') AS BLOB)"
    )
    assert "Mind the gap." in project.spawn("status", "r1").communicate()[0]
