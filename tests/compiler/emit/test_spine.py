"""A diagram has the usual way as its spine, and says what its gates, groups and undos are."""

from itertools import pairwise

import pygraphviz
from kit import config, undo
from statemark_compiler.emit.dot import to_dot
from statemark_compiler.emit.mermaid import to_mermaid
from statemark_compiler.emit.picture import picture
from statemark_compiler.read.workflow import read_workflow

SCRIPT = "```bash statemark script\ntrue\n```"
RULE = {"require": "n < 9", "message": "Too <b>many</b>."}
PARTS = [
    "## Plan",
    "### Read\n\n- Clear → Check\n- Unclear → Ask",
    "### Ask\n\n- Then → Check",
    f"### Check\n\n{config(kind='gate', rules=[RULE])}",
    '## Build "it"',
    *(
        f"### Test {n}\n\n{SCRIPT}\n\n- success → Test {m}\n- failure → Fix {n}\n\n### Fix {n}\n\n- Then → Test a"
        for n, m in pairwise("abcd")
    ),
    f"### Test d\n\n{SCRIPT}",
    "## Ship",
    f"### Sign\n\n{config(kind='ask_human')}\n\n- approve → next\n- reject → fail",
    f"### Tag\n\n{config(irreversible=True)}\n\n{SCRIPT}\n\n{undo('true')}",
    f"### Mail\n\n{config(irreversible=True)}\n\n{SCRIPT}",
]
SOURCE = "\n\n".join(["# Ship", config(steps="###", inputs={"n": "int"}), *PARTS])
WAY = ["read", "check", "test_a", "test_b", "test_c", "test_d", "sign", "tag", "mail"]


def read(source=SOURCE):
    return read_workflow("w", "w.md", lambda _: source).workflow


def spine(workflow):
    return [node.key for node, _ in picture(workflow).nodes[1:] if node.is_on_spine]


def test_the_way_that_try_takes_is_straight_down_and_repairs_are_beside_it():
    assert spine(read()) == [*WAY, "finish"]
    graph = pygraphviz.AGraph(string=to_dot(read()))
    graph.layout("dot")
    places = {node: [*map(float, node.attr["pos"].split(","))] for node in graph}
    for above, below in pairwise(places[step] for step in WAY):
        assert abs(above[0] - below[0]) < 2 and above[1] > below[1]
    assert places["fix_b"][1] == places["test_b"][1]
    assert places["tag undo"][1] == places["tag"][1]


def test_an_early_exit_is_not_the_spine():
    early = SOURCE.replace("- Clear →", "- Nothing to do → finish\n- Clear →")
    assert set(spine(read(early))) >= set(WAY)


def test_groups_hold_their_steps_and_are_no_part_of_the_brief(project):
    project.add("w", SOURCE.replace("irreversible = true", "timeout = 9"))
    workflow = project.module("w").MACHINE.workflow
    graph = pygraphviz.AGraph(string=to_dot(workflow))
    frames = {each.graph_attr["label"]: set(each) for each in graph.subgraphs()}
    assert (
        frames["Plan"] == {"read", "ask", "check"} and "fix_c" in frames['Build "it"']
    )
    assert 'subgraph g1 ["Build #34;it#34;"]' in to_mermaid(workflow)
    assert not workflow.brief.lines


def test_rules_choices_and_undos_are_in_plain_words():
    drawn = {node.key: (node.lines, arrows) for node, arrows in picture(read()).nodes}
    assert drawn["check"][0] == ("Check", "× Too <b>many</b>.")
    assert [each.lines for each in drawn["sign"][1]] == [("approve",), ("reject",)]
    assert drawn["tag"][0][-1] == "but its undo can take it back"
    assert drawn["mail"][0][-1] == "it can't be undone"
