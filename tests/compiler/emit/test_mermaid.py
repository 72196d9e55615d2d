"""Mermaid flowcharts, and the commands that print diagrams."""

import re
import subprocess
import sys

import kit
import pytest
from statemark.model.expressions import Expr
from statemark.steps.branch import Branch, When
from statemark_compiler.emit.mermaid import changed_part, to_mermaid
from test_diagrams import AWKWARD, ask, end, every_kind, looping, texts, workflow

SYNTAX = ["end", "```", "`a`", "%%{init: {}}%%", "#35; |x|", "- a", "1. _a_ *b*"]
SYNTAX += ["$$x$$", "fa:fa-car", "direction LR"]


def chain(*ids):
    return workflow(*map(ask, ids, [*ids[1:], "done"]), end())


@pytest.mark.parametrize("text", AWKWARD + SYNTAX)
def test_text_stays_text(text):
    branch = Branch(id=text, title=text, when=(When(Expr(text), text),), otherwise="z")
    chart = to_mermaid(workflow(branch, end("z")))
    assert not re.search(r"[`&$*]|%%|fa:|direction LR", chart)
    labels = re.findall(r'"([^"]*)"', chart)
    shown = [re.sub(r"#(\d+);", lambda m: chr(int(m[1])), each) for each in labels]
    assert shown == ["start", text, "Z", text, "otherwise"]


def test_a_change_shows_its_steps_and_their_neighbours():
    old, new = chain("a", "b", "old", "c", "d"), chain("a", "b", "new", "c", "d")
    chart = changed_part(old, new, {"b", "old", "new"}, {"b"})
    nodes = dict(re.findall(r'(n\d+)\("(.*)"\)', chart))
    assert set(nodes.values()) == {"A", "(changed) B", "(−) Old", "(+) New", "C"}
    links = re.findall(r"(n\d+) (\S+) (n\d+)", chart)
    assert {f"{nodes[a]} {line} {nodes[b]}" for a, line, b in links} == {
        "A --> (changed) B",
        '(changed) B -.->|"(−)"| (−) Old',
        '(−) Old -.->|"(−)"| C',
        '(changed) B -->|"(+)"| (+) New',
        '(+) New -->|"(+)"| C',
    }


def test_a_new_or_removed_workflow_is_drawn_whole():
    flow = chain("a")
    assert changed_part(None, flow, set(), set()).count("(+)") == 5
    assert changed_part(flow, None, set(), set()).count("(−)") == 5
    assert changed_part(flow, flow, set(), set()) is None
    assert changed_part(None, None, {"a"}, set()) is None


def test_a_large_chart_is_cut_down_and_says_so():
    flow = looping(2_000)
    whole = to_mermaid(flow, ["step-1999"])
    assert "NOW HERE" in whole and "left out" not in to_mermaid(every_kind())
    for chart in whole, changed_part(None, flow, set(), set()):
        assert 50 < chart.count("->") < 500 and len(chart) < 50_000
        assert "Steps left out" in chart


@pytest.mark.parametrize(
    "form, mark", [("mermaid", "flowchart"), ("dot", "digraph"), ("svg", "<svg")]
)
def test_show_and_status_print_diagrams(project, form, mark):
    project.add("w", kit.workflow(kit.action("Work", "end"), kit.END))
    run = project.json("start", "w")["run"]
    for command in ("show", "w"), ("status", run):
        printed = project.cli(*command, "--format", form).out
        assert mark in printed and ("NOW HERE" in printed) == ("status" in command)
        assert project.json(*command, "--format", form)["diagram"] == printed
    assert "Give its id" in project.cli("status", "--format", form).err


def test_status_draws_the_top_call_as_the_run_pinned_it(project):
    call = kit.section("Sub", "call", workflow="inner", goto_on_success="last")
    last = kit.action("Last", "last", "end", max_visits=1, goto_on_exhausted="extra")
    steps = kit.action("First", "sub"), call, last, kit.action("Extra", "end")
    project.add("w", kit.workflow(*steps, kit.END))
    project.add("inner", kit.workflow(kit.action("Inside", "end"), kit.END))
    run = project.answer(project.json("start", "w"), "sub")

    def drawn():
        return project.json("status", run["run"], "--format", "svg")

    assert drawn()["path"] == ["inside"]
    run = project.answer(project.answer(run, "end"), "last")
    assert drawn()["path"] == ["first", "sub", "last", "last", "extra"]
    project.json("rewind", run["run"], "first")
    project.add("w", kit.workflow(kit.END))
    assert drawn()["path"] == ["first"] and "Extra" in texts(drawn()["diagram"])


def test_status_as_text_needs_no_compiler(project):
    project.add("w", kit.workflow(kit.action("Work", "end"), kit.END))
    run = project.json("start", "w")["run"]
    code = (
        f"import sys; from statemark_cli.main import run; run(['status', '{run}']);"
        "sys.exit('statemark_compiler' in sys.modules)"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", code], cwd=project.root, check=False
        ).returncode
        == 0
    )
