"""The checks about paths, against an oracle that tries every state of a small graph."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hypothesis import given, settings
from hypothesis import strategies as st
from kit import END, action, gate, script, section, var, workflow
from statemark.project.root import Project
from statemark_compiler.workspace import Workspace

ANSWERS, LOGS, INPUT = ("plan", "size"), ("build_log", "test_log"), "given"
VALUES = (*ANSWERS, *LOGS, INPUT)
AGENT, PERSON, SCRIPT = "request_action", "ask_human", "run_script"
KINDS = (*[AGENT, SCRIPT, "gate"] * 2, PERSON, "set", "branch", "finish")
COMPUTING = ("gate", "set", "branch")
STEP_CODES = {"unreachable-step", "no-exit", "ungated-irreversible", "stale-output"}
VALUE_CODES = {
    "unset-value",
    "unset-in-expression",
    "late-detection",
    "unchecked-value",
}


class OneFile:
    def __init__(self, text):
        self.data = text.encode()

    def under(self, folder):
        return iter(["workflows/sample.md"] if folder == "workflows" else [])

    def exists(self, name):
        return name == "workflows/sample.md"

    def read(self, name):
        if not self.exists(name):
            raise FileNotFoundError(2, "No such file", name)
        return self.data


def checked(text):
    workspace = Workspace(Project(Path("/project")), OneFile(text))
    return workspace.checked(workspace.find("@/workflows/sample.md"))


class Way(NamedTuple):
    target: str
    kind: str
    sets: frozenset = frozenset()


@dataclass
class Node:
    id: str
    kind: str
    ways: list
    reads: list
    outputs: list
    saved: list
    irreversible: bool

    @property
    def is_guard(self):
        return self.kind in ("gate", PERSON)


def random_node(random, name, ids):
    def some(names):
        return random.sample(names, random.randint(0, 2))

    kind = random.choice(KINDS)
    first, second, third = random.choices(ids, k=3)
    if random.random() < 0.6:  # long paths are rare otherwise
        first = ids[(ids.index(name) + 1) % len(ids)]
    outputs = some(ANSWERS) if kind in (AGENT, PERSON, SCRIPT) else []
    saved = some(LOGS) if kind == SCRIPT else []
    if kind == "set":
        outputs = [random.choice(ANSWERS)]
    ways = [] if kind == "finish" else [Way(first, "first", {*outputs, *saved})]
    if kind in (AGENT, PERSON) and second != first:
        ways.append(Way(second, "second", set(outputs[: random.randint(0, 2)])))
    if kind in (SCRIPT, "branch"):
        ways.append(Way(second, "second", set(saved)))
    if kind == SCRIPT and random.random() < 0.3:
        ways.append(Way(random.choice(ids), "code", set(saved)))
    if ways and random.random() < 0.2:
        ways.append(Way(third, "exhausted"))
    irreversible = kind in (AGENT, SCRIPT) and random.random() < 0.3
    return Node(name, kind, ways, some(VALUES), outputs, saved, irreversible)


def random_graph(random):
    ids = [f"s{number}" for number in range(random.randint(2, 6))]
    nodes = [random_node(random, name, ids) for name in ids]
    known = {INPUT, *(name for node in nodes for name in node.outputs + node.saved)}
    for node in nodes:
        if node.kind in COMPUTING:  # there, a name that nothing sets is another error
            node.reads = [name for name in node.reads if name in known]
    return {node.id: node for node in nodes}


def written(node):
    to = {way.kind: way.target for way in node.ways}
    keys = {"irreversible": True} if node.irreversible else {}
    if "exhausted" in to:
        keys |= {"max_visits": 2, "goto_on_exhausted": to["exhausted"]}
    size = " + ".join([*(f"len({name})" for name in node.reads), "1"])
    shown = "\n".join(f"echo {var(name)}" for name in node.reads) or "true"
    if node.kind == "gate":
        return gate(node.id, to["first"], f"{size} > 1", **keys)
    if node.kind == "set":
        values = {node.outputs[0]: f"str({size})"}
        return section(node.id, "set", with_=values, next=to["first"], **keys)
    if node.kind == "branch":
        when = [{"if": f"{size} > 1", "goto": to["first"]}]
        return section(node.id, "branch", when=when, otherwise=to["second"], **keys)
    if node.outputs:
        keys["outputs"] = dict.fromkeys(node.outputs, "str")
    if node.kind == SCRIPT:
        keys |= zip(("save_stdout_to", "save_stderr_to"), node.saved, strict=False)
        if "code" in to:
            keys["goto_on_code"] = {"3": to["code"]}
        return script(node.id, shown, to["first"], to["second"], **keys)
    choices = [
        f"{{{{ goto({way.target!r}, outputs={sorted(way.sets)}) }}}}"
        for way in node.ways
        if way.kind != "exhausted"
    ]
    return section(node.id, node.kind, "\n".join([shown, *choices]), **keys)


class State(NamedTuple):
    """What one path has done by the time that it enters a step."""

    at: str
    came_by: tuple | None = None  # the step before, and the kind of its way here
    is_set: frozenset = frozenset({INPUT})
    seen: frozenset = frozenset()  # by a gate or a person, since it was last set
    raw: frozenset = frozenset()  # set by the agent, and read by no gate since


def following(graph, state):
    node = graph[state.at]
    for way in node.ways:
        _, _, is_set, seen, raw = state
        if way.kind != "exhausted":
            lost = set(node.outputs if node.kind == SCRIPT else ()) - way.sets
            is_set, seen, raw = is_set - lost | way.sets, seen - lost, raw - lost
            seen = seen | {*node.reads, *way.sets} if node.is_guard else seen - way.sets
            raw = raw | way.sets if node.kind == AGENT else raw - way.sets
            raw -= set(node.reads if node.kind == "gate" else ())
        yield State(way.target, (node.id, way.kind), is_set, seen, raw)


def states_from(graph, step):
    states, pending = set(), [State(step)]
    while pending:
        state = pending.pop()
        if state not in states:
            states.add(state)
            pending += following(graph, state)
    return states


def continues_row(node, way):
    """No `finish` here fails, so each choice of an agent is a success."""
    successes = ("first", "second") if node and node.kind == AGENT else ("first",)
    return node and node.irreversible and way in successes


def circles(graph, name):
    """Whether a row comes back to the step."""
    row = [name]
    for node in map(graph.get, row):
        for way in node.ways:
            if continues_row(node, way.kind) and way.target not in row[1:]:
                row.append(way.target)
    return name in row[1:]


def problems(graph, state):
    """The code, step and value of each problem that a run in this state meets."""
    node = graph[state.at]
    before, way = (
        (graph[state.came_by[0]], state.came_by[1]) if state.came_by else (None, None)
    )
    has_gates = any(each.kind == "gate" for each in graph.values())
    for name in node.reads:
        if name not in state.is_set:
            code = "unset-in-expression" if node.kind in COMPUTING else "unset-value"
            yield code, node.id, name
        if node.irreversible and name not in state.seen:
            yield "unchecked-value", node.id, name
        is_own = node.kind == AGENT and name in node.outputs
        if (
            has_gates
            and node.kind in (AGENT, SCRIPT)
            and name in state.raw
            and not is_own
        ):
            yield "late-detection", node.id, name
    is_guarded = before and before.is_guard and way != "exhausted"
    if node.irreversible and not (is_guarded or continues_row(before, way)):
        yield "ungated-irreversible", node.id, None
    if before and before.kind == SCRIPT and way in ("second", "code"):
        logs = {name for each in graph.values() for name in each.saved}
        shown = logs & set(node.reads if node.kind in (AGENT, PERSON, "finish") else ())
        if shown and not shown & set(before.saved) and before.ways[0].target != node.id:
            yield "stale-output", node.id, None


def endless_loops(graph):
    """The first step of each loop that no path leaves for a finish."""
    after = {
        name: {state.at for state in states_from(graph, name) if state.came_by}
        for name in graph
    }
    return {
        min(other for other in after[name] if name in after[other])
        for name in {"s0", *after["s0"]}
        if name in after[name]
        and all(graph[each].kind != "finish" for each in after[name])
    }


def excusable(graph):
    """Text that shows what a step of its loop sets. Which of those come later has tests of its own."""
    after = {
        name: {state.at for state in states_from(graph, name) if state.came_by}
        for name in graph
    }
    return {
        ("unset-value", node.id, name)
        for node in graph.values()
        if node.kind in (AGENT, PERSON) and not node.irreversible
        for other in after[node.id]
        if node.id in after[other]
        for way in graph[other].ways
        for name in way.sets
    }


def expected(graph):
    states = states_from(graph, "s0")
    found = {problem for state in states for problem in problems(graph, state)}
    unreached = graph.keys() - {state.at for state in states}
    found |= {("unreachable-step", name, None) for name in unreached}
    found |= {("no-exit", name, None) for name in endless_loops(graph)}
    # A finding is left out where a graver one already stands.
    found -= {
        ("unchecked-value", step, name)
        for code, step, _ in found
        if code == "ungated-irreversible"
        for name in VALUES
    }
    return found - {
        ("late-detection", step, name)
        for code, step, name in found
        if code == "unchecked-value"
    }


def states_after(graph, path):
    states = {State("s0")} if path[:1] == ("s0",) else set()
    for step in path[1:]:
        states = {
            new for old in states for new in following(graph, old) if new.at == step
        }
    return states


def reported(text):
    """Each diagnostic as its code, step and value, with its path."""
    for each in checked(text).diagnostics:
        above = "\n".join(text.split("\n")[: each.place.line])
        step = re.findall("^## (.*)", above, re.MULTILINE)[-1]
        named = (name for name in VALUES if f"`{name}`" in each.message)
        value = next(named) if each.code in VALUE_CODES else None
        yield (each.code, step, value), each.path


def test_findings_and_their_paths_agree_with_the_oracle():
    codes = set()

    @settings(max_examples=250)
    @given(st.randoms(use_true_random=True))
    def agree(random):
        graph = random_graph(random)
        text = workflow(
            *map(written, graph.values()),
            inputs={INPUT: "str"},
            # The oracle knows nothing of these, and its gates only mention values.
            allow=["constant-rule", "idle-value"],
        )
        # Which step of such a row is blamed has tests of its own.
        reached = {state.at for state in states_from(graph, "s0")}
        if any(circles(graph, name) for name in reached):
            assert "ungated-irreversible" in [each[0] for each, _ in reported(text)]
            return
        findings = list(reported(text))
        found = [each for each, _ in findings]
        excused = excusable(graph).difference(found)
        assert sorted(found) == sorted(expected(graph) - excused), text
        for finding, path in findings:
            code, step, _ = finding
            codes.add(code)
            if code == "unreachable-step":
                continue
            states = states_after(graph, path)
            assert states and path[-1] == step, (finding, path, text)
            met = {problem for state in states for problem in problems(graph, state)}
            assert code == "no-exit" or finding in met, (finding, path, text)

    agree()
    assert codes == STEP_CODES | VALUE_CODES


def test_a_path_does_not_circle_in_the_loop_that_sets_the_value():
    text = workflow(
        action("Draft", "use", outputs={"plan": "str"}),
        action("Use", "draft", "check", text=var("plan")),
        gate("Check", "end", "len(plan) > 0"),
        END,
    )
    assert [(each.code, each.path) for each in checked(text).diagnostics] == [
        ("late-detection", ("draft", "use"))
    ]
