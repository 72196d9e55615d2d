"""Waits, deadlines and undos in diagrams, in the pictures of runs and changes, and in `show`."""

import pygraphviz
import pytest
from kit import END, FAIL, action, branch, fork, script, section, undo, workflow
from statemark_compiler.emit.dot import BLUE
from statemark_compiler.emit.labels import in_words
from statemark_compiler.emit.mermaid import changed_part
from statemark_compiler.emit.picture import NO_RETURN_NOTE, UNDO_NOTE


def order(taking_back="test -e can_undo", deadline="48h"):
    poll = {"every": "1m", "deadline": "2h", "next": "approve"}
    timed = {"kind": "ask_human", "deadline": deadline, "goto_on_deadline": "fail"}
    return workflow(
        script("Hold", "true", "nap", "fail", text=taking_back and undo(taking_back)),
        section("Nap", "wait", duration="1h30m", next="ci"),
        section("CI", "wait", code="true", **poll),
        action("Approve", "end", **timed),
        END,
        FAIL,
    )


def drawn(project, *command):
    diagram = project.json(*command, "--format", "dot")["diagram"]
    return pygraphviz.AGraph(string=diagram)


def lines(graph, name):
    return graph.get_node(name).attr["label"].split("\\n")[1:]


def followed(graph):
    return {tuple(edge) for edge in graph.edges() if edge.attr["color"] == BLUE}


@pytest.mark.parametrize(
    ("seconds", "words"),
    [
        (0, "0 seconds"),
        (0.25, "0.25 seconds"),
        (60.1, "1 minute 0.1 seconds"),
        (5400, "1 hour 30 minutes"),
        (14 * 86_400, "14 days"),
    ],
)
def test_a_duration_in_words(seconds, words):
    assert in_words(seconds) == words


def test_a_wait_says_how_long_how_often_and_until_when(project):
    project.add("w", order())
    graph = drawn(project, "show", "w")
    assert lines(graph, "nap") == ["WAITS 1 hour 30 minutes"]
    assert " ".join(lines(graph, "ci")) == (
        "WAITS until its script succeeds (tries every 1 minute, for up to 2 hours)"
        " (if late, it stops for a person)"
    )
    late = graph.get_edge("approve", "fail").attr
    assert (late["label"].strip(), late["style"]) == ("no answer in 2 days", "dashed")


def test_an_undo_is_a_mark_on_its_step_and_a_stub_beside_it(project):
    project.add("w", order())
    graph = drawn(project, "show", "w")
    assert lines(graph, "hold") == ["(can be undone)"]
    assert [name for name in graph.nodes() if "undo" in name] == ["hold undo"]
    assert UNDO_NOTE in graph.string() and NO_RETURN_NOTE not in graph.string()
    chart = project.cli("show", "w", "--format", "mermaid").out
    assert chart.lower().count("undo") == 1


def test_a_run_shows_until_when_it_sleeps_or_may_be_answered(project, clock):
    project.add("w", order())
    clock.now = 1_000_000_000
    project.json("start", "w")
    graph = drawn(project, "status", "r1")
    assert lines(graph, "nap")[1] == "SLEEPING until 2001-09-09 03:16:40 UTC"
    clock.now += 5400
    project.cli("resume", "r1")
    graph = drawn(project, "status", "r1")
    assert lines(graph, "nap") == ["WAITS 1 hour 30 minutes"]
    assert lines(graph, "approve")[1] == "DUE by 2001-09-11 03:16:40 UTC"


def test_a_run_shows_what_it_undoes(project):
    project.add("w", order())
    project.json("start", "w")
    project.cli("abort", "r1")
    way = {("the start", "hold"), ("hold", "nap")}
    graph = drawn(project, "status", "r1")
    assert lines(graph, "hold")[1:] == ["UNDO FAILED", "▶ NOW HERE"]
    assert followed(graph) == way
    project.write("can_undo", "")
    project.resolve(project.json("status", "r1"), "retry", code=4)
    graph = drawn(project, "status", "r1")
    assert lines(graph, "hold")[1:] == ["UNDONE"]
    assert lines(graph, "nap")[-1] == "▶ NOW HERE"
    assert followed(graph) == way


def test_a_failed_fork_shows_the_branch_that_it_undid(project):
    held = branch("Hold", "run_script", undo("true"), code="true")
    both = fork(held, branch("Ask", text="Work."), heading="Both", failed="mend")
    project.add("w", workflow(both, action("Mend", "end"), END))
    project.json("start", "w")
    project.answer(project.json("resume", "r1", "--wait"), "fail")
    graph = drawn(project, "status", "r1")
    assert lines(graph, "hold") == ["(can be undone)", "DONE", "UNDONE"]
    assert ("both join", "mend") in followed(graph)


def test_a_change_to_an_undo_or_a_deadline_is_marked(project):
    versions = {"old": order(), "bare": order(""), "soon": order(deadline="1h")}
    for name, source in versions.items():
        project.add(name, source)
    old, bare, soon = (project.module(name).MACHINE.workflow for name in versions)
    for new in (old, bare):
        chart = changed_part(old, new, {"undo_hold"}, set(), {("undo_hold", None)})
        assert "(changed) RISKY Hold" in chart
    chart = changed_part(old, soon, {"approve"}, {"approve"})
    assert "(−) no answer in 2 days" in chart and "(+) no answer in 1 hour" in chart


def test_show_tells_waits_deadlines_and_undos(project):
    project.add("w", order())
    text = project.cli("show", "w").out
    for said in (
        "It waits 1 hour 30 minutes.",
        "trying every 1 minute for up to 2 hours. With no success in 2 hours, the run stops",
        "deadline (no answer in 2 days) → fail",
        "(hold, run_script, start, has an undo)",
        "### Undo: Hold",
    ):
        assert said in text
    steps = project.json("show", "w")["steps"]
    assert (steps["nap"]["duration"], steps["ci"]["every"]) == (5400, 60)
    assert (steps["approve"]["deadline"], steps["hold"]["undo"]) == (
        172_800,
        "undo_hold",
    )
