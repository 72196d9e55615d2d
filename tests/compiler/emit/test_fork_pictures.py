"""Forks in diagrams, in the pictures of runs and of changes, and in `show`."""

import pygraphviz
import pytest
from kit import END, FAIL, action, config, gate, section, workflow
from statemark_compiler.emit.dot import BLUE
from statemark_compiler.emit.mermaid import changed_part


def panel(*after, more=0, **keys):
    keys = {"goto_on_success": "end", "goto_on_failure": "fail"} | keys
    return workflow(
        section("Review", "parallel", **keys),
        f"### Style\n\n{config(outputs={'nits': 'int'})}\n\nLook.",
        f"### Deep\n\n{config(kind='call', workflow='item')}",
        f"### Docs\n\n{config(**{'if': 'size > 1'})}\n\nRead.",
        "### Last\n\nRead.",
        *(f"### More {n}\n\nRead." for n in range(more)),
        *after,
        END,
        FAIL,
        inputs={"size": {"type": "int", "default": 0}},
    )


@pytest.fixture(autouse=True)
def callee(project):
    inputs = {"name": {"type": "str", "default": ""}}
    project.add("item", workflow(action("Work", "end"), END, inputs=inputs))


def drawn(project, *command):
    return pygraphviz.AGraph(
        string=project.json(*command, "--format", "dot")["diagram"]
    )


def last_lines(graph, *names):
    return [graph.get_node(name).attr["label"].split("\\n")[-1] for name in names]


def test_branches_lie_between_a_fork_and_a_join(project):
    project.add("w", panel(more=6, limit=2, need=3))
    graph = drawn(project, "show", "w")
    branches = graph.successors("review")
    assert len(branches) == 10
    assert graph.predecessors("review join") == branches
    assert set(graph.successors("review join")) == {"end", "fail"}
    assert graph.get_edge("review", "docs").attr["label"].strip() == "if size > 1"
    assert last_lines(graph, "review", "review join") == [
        "(at most 2 at once)",
        "(needs 3 of 10 to succeed)",
    ]


def test_a_run_shows_how_each_branch_stands(project):
    project.add("w", panel(limit=1, need=1))
    project.answer(project.json("start", "w"), "fail")
    for name in ("r1", project.json("status", "r1")["ticket"]):
        graph = drawn(project, "status", name)
        assert last_lines(graph, "review", "style", "deep", "docs", "last") == [
            *("▶ NOW HERE", "FAILED", "▶ WAITING", "not run", "not begun")
        ]
    assert {tuple(edge) for edge in graph.edges() if edge.attr["color"] == BLUE} == {
        ("the start", "review"),
        ("review", "style"),
        ("style", "review join"),
        ("review", "deep"),
    }
    assert "▶ WAITING" in project.cli("status", "r1", "--format", "mermaid").out


def test_siblings_stay_done_while_a_gate_asks_one_branch_again(project):
    rule = {"require": "nits >= 0", "layer": "validation"}
    project.add("w", panel(gate("Check", "end", rule), goto_on_success="check"))
    run = project.answer(project.json("start", "w"), "done", "nits=-1")
    run = project.answer(project.answer(run, "end"), "done")
    graph = drawn(project, "status", "r1")
    assert last_lines(graph, "style", "deep", "last") == ["▶ WAITING", "DONE", "DONE"]
    project.answer(run, "done", "nits=0")
    graph = drawn(project, "status", "r1")
    assert last_lines(graph, "style", "deep") == ["DONE", "DONE"]
    assert graph.get_edge("review join", "check").attr["color"] == BLUE


def test_a_call_shows_its_width_and_a_run_its_items(project):
    call = {"workflow": "item", "for_each": {"name": "['a', 'b', 'c', 'd']"}}
    each = section("Each", "call", parallel=2, goto_on_success="end", **call)
    project.add("w", workflow(each, END))
    project.answer(project.json("start", "w"), "end")
    graph = drawn(project, "status", "r1")
    label = graph.get_node("each").attr["label"]
    assert "(2 at once)\\n1 of 4 ended, 2 open" in label
    assert "side by side, 2 at once" in project.cli("show", "w").out


def test_a_change_of_need_or_route_is_marked_at_the_join(project):
    project.add("old", panel())
    project.add("new", panel(need=2))
    old, new = (project.module(name).MACHINE.workflow for name in ("old", "new"))
    chart = changed_part(old, new, {"review"}, {"review"}, {("review", "end")})
    assert "(changed) JOIN" in chart
    assert '|"RISKY success"|' in chart


def test_show_says_how_the_step_forks(project):
    project.add("w", panel(limit=2, need=3, save_failed_to="left"))
    text = project.cli("show", "w").out
    assert "at most 2 at once" in text and "if at least 3 of 4 succeeded" in text
    assert "branch if size > 1 → docs" in text
    assert "### Style   (style, request_action, branch of review)" in text
    steps = project.json("show", "w")["steps"]
    assert steps["review"]["branches"][2] == {"step": "docs", "if": "size > 1"}
    assert steps["docs"]["branch_of"] == "review"
