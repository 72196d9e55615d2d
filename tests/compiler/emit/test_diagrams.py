"""Diagrams: what they show, how they escape text, and how they cope with size."""

import hashlib
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from xml.etree import ElementTree

import pytest
from statemark.model.expressions import Expr, Rule
from statemark.model.script import Script
from statemark.model.text import Goto, Text
from statemark.model.workflow import Workflow
from statemark.steps.ask_human import AskHuman
from statemark.steps.branch import Branch, When
from statemark.steps.call import Call
from statemark.steps.finish import Finish
from statemark.steps.function import Function
from statemark.steps.gate import Gate
from statemark.steps.output import Output
from statemark.steps.parallel import Arm, Parallel
from statemark.steps.request_action import RequestAction
from statemark.steps.run_script import RunScript
from statemark.steps.set import Set
from statemark.steps.verified_action import VerifiedAction
from statemark.steps.wait import Wait
from statemark_compiler.emit import svg
from statemark_compiler.emit.dot import to_dot
from statemark_compiler.emit.looks import LOOKS
from statemark_compiler.emit.picture import CAPTIONS, START, picture

SVG = "{http://www.w3.org/2000/svg}"


def workflow(*steps, title="A workflow"):
    by_id = {step.id: step for step in steps}
    return Workflow(name="w", title=title, start=steps[0].id, steps=by_id)


def named(id):
    return {"id": id, "title": id.replace("_", " ").capitalize()}


def ask(id, *targets, kind=RequestAction, **keys):
    return kind(**named(id) | keys, text=Text(*map(Goto, targets)))


def script(id, success, failure, **keys):
    ways = {"goto_on_success": success, "goto_on_failure": failure}
    return RunScript(**named(id), script=Script("true"), **ways, **keys)


def end(id="done", **keys):
    return Finish(**named(id) | keys)


def every_kind():
    small = Rule(Expr("len(plan) <= 3", ("plan",)), "Too wide.")
    risky = When(Expr("severity > 3 and category == 'database'"), "approve_the_repair")
    return workflow(
        ask(
            "classify", "count", "dismissed", max_visits=3, goto_on_exhausted="gave_up"
        ),
        Set(**named("count"), values={"tries": Expr("tries + 1")}, next="is_it_risky"),
        Branch(**named("is_it_risky"), when=(risky,), otherwise="check_plan"),
        ask("approve_the_repair", "check_plan", "classify", kind=AskHuman),
        Gate(**named("check_plan"), rules=(small,), next="restart"),
        script(
            "restart",
            "verify",
            "gave_up",
            goto_on_code={2: "gave_up", 3: "gave_up"},
            irreversible=True,
        ),
        Call(
            **named("verify"),
            workflow="ops/verify",
            for_each={"host": Expr("hosts")},
            goto_on_success="report",
            goto_on_failure="gave_up",
        ),
        Output(**named("report"), next="rest"),
        Wait(**named("rest"), duration=60, next="refund"),
        Function(**named("refund"), takes=("plan",), goto_on_success="tidy"),
        Parallel(**named("tidy"), branches=(Arm("sweep"),), goto_on_success="write_up"),
        ask("sweep", "done", "fail", branch_of="tidy"),
        ask("write_up", "done", kind=VerifiedAction, script=Script("true")),
        end(),
        end("dismissed"),
        end("gave_up", outcome="failed"),
        title="Handle an incident",
    )


def looping(count):
    """Every step goes back to the first when it fails."""
    ids = [f"step-{number}" for number in range(count)] + ["done"]
    return workflow(*(script(ids[n], ids[n + 1], ids[0]) for n in range(count)), end())


def arrows(flow, taken=()):
    nodes = picture(flow, taken).nodes
    return {(node.key, arrow.target): arrow for node, out in nodes for arrow in out}


def texts(svg_text, tag="text"):
    found = ElementTree.fromstring(svg_text).iter(SVG + tag)
    return [(each.text or "").replace("\xa0", " ").strip() for each in found]


def is_listing(svg_text):
    return "too large to draw" in svg_text


def test_each_look_has_its_own_shape():
    drawn = (LOOKS[look].dot for look in CAPTIONS)
    shapes = {(each["shape"], each.get("style")) for each in drawn}
    assert len(shapes) == len(CAPTIONS)


def test_the_legend_has_only_the_kinds_present():
    assert [node.look for node in picture(every_kind()).legend] == list(CAPTIONS)
    assert [node.look for node in picture(looping(2)).legend] == [
        "run_script",
        "finish",
    ]


def test_a_drawing_names_what_matters_and_links_callees():
    drawn = svg.to_svg(to_dot(every_kind(), links={"ops/verify": "ops/a%20b.svg"}))
    expected = {"Handle an incident", "IRREVERSIBLE", "(calls ops/verify)", "otherwise"}
    assert expected | {"after 3 visits"} <= set(texts(drawn))
    assert 'href="ops/a%20b.svg"' in drawn


def test_parallel_edges_merge():
    merged = arrows(every_kind())["restart", "gave_up"]
    assert (merged.lines, merged.tone) == (("exit 2, 3", "or failure"), "failure")


def test_every_way_into_a_failed_end_is_quiet():
    fix = ask("fix", "done", "lost", max_visits=8, goto_on_exhausted="lost")
    arrow = arrows(workflow(fix, end(), end("lost", outcome="failed")))["fix", "lost"]
    assert (arrow.tone, arrow.lines) == ("failure", ("if chosen", "or after 8 visits"))


@pytest.mark.parametrize(
    "layer, retries, own",
    [
        ("validation", 2, []),
        ("validation", 5, ["(retries up to 5×)"]),
        ("validation", 0, ["(no retry)"]),
        ("business", 5, []),
    ],
)
def test_a_gate_says_only_what_sets_it_apart(layer, retries, own):
    rules = (Rule(Expr("x"), "No.", layer=layer),)
    first = Gate(**named("one"), rules=rules, retries=retries, next="two")
    flow = workflow(first, Gate(**named("two"), rules=rules, next="done"), end())
    shown = texts(svg.to_svg(to_dot(flow)))
    legend = ["Legend", LOOKS["gate"].note, "gate", "end"]
    steps = ["start", "One", *own, "× No.", "Two", "× No.", "Done"]
    assert sorted(shown) == sorted([flow.title, *legend, *steps])


def test_long_text_wraps_and_is_cut_short():
    arm = When(Expr("x > 1 and " * 500 + "y"), "done")
    flow = workflow(
        Branch(id="b", title="word " * 500, when=(arm,), otherwise="b"), end()
    )
    for lines in picture(flow).nodes[1][0].lines, arrows(flow)["b", "done"].lines:
        assert 1 < len(lines) <= 5 and lines[-1].endswith("…")


def test_the_happy_path_avoids_repairs_and_failed_ends():
    flow = workflow(
        ask("review", "fix", "quit", "ship"),
        ask("fix", "review"),
        script("ship", "done", "tidy"),
        ask("tidy", "done"),
        end("quit", outcome="failed"),
        end(),
    )
    main = [pair for pair, arrow in arrows(flow).items() if arrow.tone == "main"]
    assert main == [(START, "review"), ("review", "ship"), ("ship", "done")]
    assert arrows(flow)["fix", "review"].tone == "back"


def stubs(flow):
    return [arrow.stub.lines[0] for arrow in arrows(flow).values() if arrow.stub]


def test_crowds_of_arrows_become_stubs():
    assert stubs(looping(3)) == []
    assert stubs(looping(6)) == ["back to “Step-0”"] * 5
    ids = [*"abcdef", "done"]
    steps = [script(ids[n], ids[n + 1], "lost") for n in range(6)]
    flow = workflow(*steps, end(), end("lost", outcome="failed"))
    assert stubs(flow) == ["fail at “Lost”"] * 5
    assert ("f", "lost") in arrows(flow)


def test_a_stub_gives_the_id_only_where_a_title_is_shared():
    flow = looping(6)
    flow.steps["step-0"].title = flow.steps["step-2"].title = "Build"
    assert stubs(flow) == ["back to “Build” (step-0)"] * 5
    lines = {node.key: node.lines for node, _ in picture(flow).nodes}
    assert (lines["step-0"], lines["step-2"]) == (("Build", "(step-0)"), ("Build",))


def test_a_run_is_highlighted():
    taken = ["classify", "count", "is_it_risky"]
    nodes = [node for node, _ in picture(every_kind(), taken).nodes]
    assert [node.key for node in nodes if node.visited] == taken
    assert [node.key for node in nodes if node.current] == ["is_it_risky"]
    assert sum(arrow.taken for arrow in arrows(every_kind(), taken).values()) == 3
    assert "▶ NOW HERE" in texts(svg.to_svg(to_dot(every_kind(), taken=taken)))


def test_a_change_to_one_step_stays_in_its_lines():
    flow = looping(8)
    before = to_dot(flow).splitlines()
    assert before[0] == "// Generated by statemark. Do not edit."
    flow.steps["step-1"].title = "Renamed"
    flow.steps["step-3"].goto_on_success = "added"
    flow.steps["added"] = script("added", "step-4", "step-0")
    changed = set(before) ^ set(to_dot(flow).splitlines())
    owners = {line.split()[0].strip('"') for line in changed}
    assert owners == {"step-1", "step-3", "added"}


AWKWARD = [
    'a "b" \\"',
    "end\\",
    r"\N \G \n \l",
    "<b>x</b>",
    "&amp; &x; &#1;",
    "--> ]]>",
]


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("text", [*AWKWARD, "é\x00\x1b\ud800\uffff"])
def test_text_stays_text(text, listed, monkeypatch):
    if listed:
        monkeypatch.setattr(svg, "_drawing", lambda dot: None)
    flow = workflow(
        Branch(id="b", title=text, when=(When(Expr(text), "c"),), otherwise="done"),
        Call(id="c", title=text, workflow="x", goto_on_success="done"),
        end(),
        title=text,
    )
    shown = texts(svg.to_svg(to_dot(flow, links={"x": "x.svg"})))
    expected = text if text in AWKWARD else "é" + "\ufffd" * 4
    assert sum(expected in line for line in shown) == 4


def test_any_id_is_one_node():
    ordinary = ["node", "Graph", "a.b-c", "1.5", "2x", "--", "шаг", "कदम", "start"]
    ids = [*ordinary, *AWKWARD, "a:b", "%1", START, "legend finish", "done"]
    steps = [ask(ids[n], ids[n + 1]) for n in range(len(ids) - 1)]
    drawn = svg.to_svg(to_dot(workflow(*steps, end())))
    assert set(ordinary) <= set(texts(drawn, "title"))
    assert drawn.count('class="node ') == len(ids) + 3  # the start and the legend


def test_the_stamp_notices_new_sources_and_edits():
    dot = to_dot(every_kind())
    drawn = svg.to_svg(dot)
    assert f"dot={hashlib.sha256(dot.encode()).hexdigest()} body=" in drawn[:300]
    assert svg.is_current(drawn, dot)
    assert svg.is_current(drawn.replace("\n", "\r\n"), dot)
    assert not svg.is_current(drawn, to_dot(looping(2)))
    for edited in drawn.replace("Restart", "Reboot"), " " + drawn, drawn[:-3], "":
        assert not svg.is_current(edited, dot)


def test_graphviz_loads_only_to_draw_and_says_nothing():
    code = (
        "import sys; from statemark_compiler.emit import svg; svg.is_current('', '');"
        "assert 'pygraphviz' not in sys.modules; svg.to_svg('digraph { a [shape=no] }');"
        "sys.stderr.write('restored')"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert done.stderr == b"restored"


def test_small_graphs_start_no_process(monkeypatch):
    monkeypatch.delattr(subprocess, "run")
    assert not is_listing(svg.to_svg(to_dot(looping(20))))


def test_a_worker_process_draws_a_large_graph():
    flow = looping(300)
    with ProcessPoolExecutor(1) as pool:
        drawn = pool.submit(svg.to_svg, to_dot(flow)).result()
    assert set(flow.steps) <= set(texts(drawn, "title"))


def test_a_layout_that_fails_gives_way_to_a_cheaper_one(monkeypatch):
    monkeypatch.setattr(svg, "FINE", "-Kmissing")
    assert not is_listing(svg.to_svg(to_dot(looping(3))))


def test_steps_are_listed_when_time_runs_out(monkeypatch):
    monkeypatch.setattr(svg, "SECONDS_PER_LAYOUT", 0)
    dot = to_dot(looping(50))
    drawn = svg.to_svg(dot)
    assert is_listing(drawn) and svg.is_current(drawn, dot)
    assert "step-49 [run_script] Step-49" in texts(drawn)
    assert "→ back to “Step-0” (failure)" in texts(drawn)


def test_long_workflows_need_no_recursion():
    assert len(picture(looping(3_000)).nodes) == 3_002
