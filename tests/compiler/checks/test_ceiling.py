"""The ceiling is the worst case for everyday shapes, and no run of the real engine exceeds it."""

import random

import pytest
from kit import END, FAIL, action, branch, fork, gate, script, section, verify, workflow
from statemark.project.root import project_at
from statemark_compiler.diff.comment import as_markdown
from statemark_compiler.diff.compare import compare
from statemark_compiler.workspace import Workspace

N = {"n": "int"}
VALID = {"require": "n > 0", "layer": "validation"}
TWO = workflow(action("A", "b"), action("B", "end"), END, inputs={"x": "json"})


def ask(heading, *targets, **keys):
    return action(heading, *targets, kind="ask_human", **keys)


def call(heading, name, ok="end", **keys):
    return section(heading, "call", workflow=name, goto_on_success=ok, **keys)


def limited(most):
    return {"xs": {"type": "list", "max": most}}


SHAPES = {
    "no agent": (0, [script("S", "true", failed="s")]),
    "the longer way": (
        3,
        [action("A", "b", "end"), action("B", "c"), action("C", "end")],
    ),
    "repairs": (
        5,
        [
            script("S", "true", "t", "a"),
            action("A", "s", max_visits=2),
            script("T", "true", failed="b"),
            action("B", "t", max_visits=3),
        ],
    ),
    "a review loop": (7, [action("A", "b"), action("B", "a", "end", max_visits=3)]),
    "the lower of two limits": (
        6,
        [action("A", "b", max_visits=3), action("B", "a", "end", max_visits=9)],
    ),
    "a loop in a loop": (
        8,
        [action("A", "b", max_visits=2), action("B", "b", "a", "end", max_visits=3)],
    ),
    "a way on when used up": (
        3,
        [
            action("A", "a", "end", max_visits=2, goto_on_exhausted="b"),
            action("B", "end"),
        ],
    ),
    "a verify": (3, [action("A", "end", text=verify("true"))]),
    "a validation gate": (
        6,
        [action("A", "b", outputs=N), action("B", "g"), gate("G", "end", VALID)],
    ),
    "a business gate": (1, [action("A", "g", outputs=N), gate("G", "end", "n > 0")]),
    "a rule that may raise": (
        3,
        [action("A", "g", outputs=N), gate("G", "end", "9 / n > 1")],
    ),
    "a person in the loop": (
        2,
        [action("A", "p"), ask("P", "b", "end"), action("B", "a")],
    ),
    "a fork": (4, [fork(branch("A"), branch("B", text=verify("true")), failed="end")]),
    "a call": (3, [action("A", "c"), call("C", "two", with_={"x": 1})]),
    "a written list": (6, [call("C", "two", for_each={"x": "[1, 2, 3]"})]),
    "a list with a max": (
        9,
        [action("A", "c", outputs=limited(4)), call("C", "two", for_each={"x": "xs"})],
    ),
    "any list, if each item asks": (
        2,
        [
            action("A", "c", outputs={"xs": "list"}),
            call("C", "asks", for_each={"x": "xs"}),
        ],
    ),
    "loop": (None, [action("A", "a", "end")]),
    "list": (
        None,
        [
            action("Z", "a", outputs={"xs": "list"}),
            call("A", "two", for_each={"x": "xs"}),
        ],
    ),
    "recursion": (None, [action("Z", "a", "end"), call("A", "w")]),
    "chosen-workflow": (
        None,
        [
            action("Z", "a", outputs={"f": "workflow"}),
            section("A", "call", workflow_from="f", goto_on_success="end"),
        ],
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_everyday_shapes(project, name):
    most, steps = SHAPES[name]
    project.add("two", TWO)
    project.add(
        "asks", workflow(action("A", "p"), ask("P", "end"), END, inputs={"x": "json"})
    )
    project.add("w", workflow(*steps, END))
    why = {"unbounded_at": [{"workflow": "w", "step": "a", "reason": name}]}
    expected = {"agent_steps": most} | (why if most is None else {})
    assert project.json("show", "w")["ceiling"] == expected


def random_workflow(rng, callee):
    names = [f"s{index}" for index in range(rng.randint(1, 4))]
    steps = []
    for name, onward in zip(names, [*names[1:], "end"], strict=True):
        aside = rng.choice([*names, "fail"])
        keys = {"max_visits": rng.randint(1, 2)} if rng.random() < 0.6 else {}
        if keys and rng.random() < 0.3:
            keys["goto_on_exhausted"] = rng.choice([onward, aside])
        ways = sorted({onward, aside})
        each = rng.choice([{}, {"for_each": {"n": "[1, 1]"}}])
        each |= {"parallel": 2} if each and rng.random() < 0.5 else {}
        side = [branch(f"{name}a"), branch(f"{name}b", outputs=N)]
        kinds = [
            action(name, *ways, **keys),
            action(name, *ways, outputs=N, **keys),
            action(
                name, *ways, text=verify("true"), retries=1, verify_on=[onward], **keys
            ),
            gate(name, onward, VALID, retries=1, **keys),
            script(name, "true", onward, aside, **keys),
            ask(name, *ways, **keys),
            fork(*side, heading=name, ok=onward, failed=aside, **keys),
        ]
        if callee:
            calling = call(name, callee, onward, goto_on_failure=aside, **each, **keys)
            kinds += [calling, calling]
        steps.append(rng.choice(kinds))
    inputs = {"n": {"type": "int", "default": 1}}
    return workflow(*steps, END, FAIL, inputs=inputs)


def worst_run(project, budget):
    """The most agent steps in any run of the real engine, of so many with different answers."""
    machines = [project.imported(name).MACHINE for name in ("inner", "w")]
    steps = {each.workflow.name: each.workflow.steps for each in machines}
    scripts = [
        f"{name}:{step.id}"
        for name in steps
        for step in steps[name].values()
        if step.has_script
    ]
    worst, pending = 0, [[]]
    while pending and (budget := budget - 1):
        plan, made = pending.pop(), []

        def pick(options, plan=plan, made=made):
            if len(made) >= len(plan):
                pending.extend([*made, other] for other in range(1, len(options)))
            made.append(plan[len(made)] if len(made) < len(plan) else 0)
            return options[made[-1]]

        fakes = dict.fromkeys(scripts, lambda _, pick=pick: pick([1, 0]))
        run, streak, people = machines[1](scripts=fakes).start(), 0, 0
        while len(made) < 60 and people < 3 and run.open:
            place = run.open[0]
            at = run.at(place.ticket)
            if place.status == "waiting":
                streak += 1
                worst = max(worst, streak)
                choice = pick(sorted(at.choices, reverse=True))
                sets = steps[place.workflow][place.step].choices[choice]
                at.next(choice, **{name: pick([0, 1]) for name in sets})
            elif at.stop["reason"] == "question":
                streak, people = 0, people + 1
                at.resolve(pick(at.choices), by="tester")
            else:
                break
    return worst


@pytest.mark.parametrize("seed", range(6))
def test_no_run_exceeds_it(project, seed):
    rng = random.Random(seed)
    project.write("statemark.toml", 'emit = ["python"]\nmax_automatic_steps = 30\n')
    most = None
    while not most:
        project.add("inner", random_workflow(rng, None))
        project.add("w", random_workflow(rng, "inner"))
        if project.cli("compile").code == 0:
            most = project.json("show", "w")["ceiling"]["agent_steps"]
    worst = worst_run(project, budget=60)
    assert 0 < worst <= most


def test_a_change_to_a_callee_changes_its_callers_ceilings(project):
    def program(text):
        project.add("two", text)
        workspace = Workspace(project_at(project.root))
        return {e.name: workspace.valid(e).workflow for e in workspace.entries()}

    project.add("w", workflow(call("C", "two", for_each={"x": "[1, 2]"}), END))
    before = program(TWO)
    after = program(TWO.replace("Work.", verify("true"), 1))
    said = "- Ceiling changed: at most 8 agent steps (was 4)"
    assert said in as_markdown(compare(before, after), "HEAD")
    after = program(TWO.replace('goto("end")', 'goto("end") }} {{ goto("a")'))
    said = "no bound on agent steps (was 4), because the loop through `two:a`"
    assert said in as_markdown(compare(before, after), "HEAD")
