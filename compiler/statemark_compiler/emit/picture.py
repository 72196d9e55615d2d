"""Decide what a workflow's diagram shows, in no particular format."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from types import MappingProxyType
from typing import Literal, NamedTuple

from statemark.model.workflow import Edge, Step, Workflow
from statemark.steps.call import Call
from statemark.steps.function import Function
from statemark.steps.gate import Gate
from statemark.steps.parallel import Parallel
from statemark.steps.set import Set
from statemark.steps.verified_action import VerifiedAction
from statemark.steps.wait import Wait

from ..model import FAILURE_KINDS
from .labels import calls, in_words, too_late, visits, words_of

Lines = tuple[str, ...]

# No step's key holds a space, so keys with one are free for what is not a step.
START = "the start"

_UNSAFE_IN_TEXT = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_UNSAFE_IN_KEY = re.compile(rf'[\s"\\&<>:%~]|{_UNSAFE_IN_TEXT.pattern}')


def key_of(step_id: str) -> str:
    """The id, with the characters that diagram formats trip over spelled in hex."""
    return _UNSAFE_IN_KEY.sub(lambda found: f"~{ord(found[0]):x}~", step_id)


def join_of(step_id: str) -> str:
    """The key of the place where a `parallel` step's branches meet."""
    return f"{key_of(step_id)} join"


def wrap(text: str, width: int, most: int) -> Lines:
    """At most `most` lines; an ellipsis stands for whatever does not fit."""
    text = _UNSAFE_IN_TEXT.sub("\ufffd", " ".join(text.split()))
    if len(text) <= width:
        return (text,) if text else ()
    lines = textwrap.wrap(text[: (width + 1) * (most + 1)], width)
    if len(lines) > most:
        lines[most - 1 :] = [lines[most - 1] + "…"]
    return tuple(lines)


# From this many arrows into one step, they read better as stubs, and Graphviz needs
# milliseconds instead of minutes. The same goes for an arrow that passes many rows.
CROWD_GOING_BACK = 3
CROWD_GIVING_UP = 4
CROWD_GOING_ON = 5
MOST_ROWS_PASSED = 12

Exits = dict[str, dict[str, list[Edge]]]  # by source, then by target


class Graph:
    """Which transitions loop back, which are the happy path and which are stubs."""

    def __init__(self, workflow: Workflow, *, stubs: bool) -> None:
        drawn = (step for step in workflow.steps.values() if not step.undoes)
        steps = {key_of(step.id): step for step in drawn}
        self.steps = steps
        self.titles = {key: step.title or step.id for key, step in steps.items()}
        uses = Counter(self.titles.values())
        self.namesakes = {key for key, title in self.titles.items() if uses[title] > 1}
        self.exits: Exits = {key: {} for key in steps}
        for step in steps.values():
            for source, target, edge in _arrows(step):
                self.exits.setdefault(source, {}).setdefault(target, []).append(edge)
        # Each step's place in an order where only loops lead to an earlier place.
        order = _reverse_postorder(key_of(workflow.start), self.exits)
        self.place = {name: place for place, name in enumerate(order)}
        self.failed_ends = {key for key, step in steps.items() if step.ends_badly}
        self.happy = set(pairwise(self._happy_path(workflow)))
        self.stubs = set(self._stubs() if stubs else ())

    def loops_back(self, source: str, target: str) -> bool:
        return self.place[target] <= self.place[source]

    def is_in_fork(self, source: str, target: str) -> bool:
        return self.exits[source][target][0].kind == "branch"

    def _onward(self, source: str) -> list[str]:
        return [to for to in self.exits[source] if not self.loops_back(source, to)]

    def _happy_path(self, workflow: Workflow) -> list[str]:
        """The way to a good end with the fewest failures, and then the most steps."""
        score: dict[str, tuple[bool, int, int]] = {}
        best_next: dict[str, str] = {}
        for name in reversed(self.place):
            ways = {}
            for target in self._onward(name):
                ends_well, rating, length = score[target]
                fails = is_failure(self.exits[name][target])
                ways[target] = (ends_well, rating - fails, length + 1)
            if ways:
                best_next[name] = max(ways, key=ways.__getitem__)
                score[name] = ways[best_next[name]]
            else:
                ends = name in self.steps and self.steps[name].ends
                score[name] = (ends and name not in self.failed_ends, 0, 0)
        path = [key_of(workflow.start)]
        while path[-1] in best_next:
            path.append(best_next[path[-1]])
        return path

    def _stubs(self) -> Iterator[tuple[str, str]]:
        row = dict.fromkeys(self.place, 0)
        # The arrow from the lowest row stays, or a step could float free of the rest.
        anchor: dict[str, str] = {}
        for source in self.place:
            for target in self._onward(source):
                if row[source] >= row[target]:
                    row[target], anchor[target] = row[source] + 1, source
        pairs = [(a, b) for a, targets in self.exits.items() for b in targets if a != b]
        crowds = Counter((b, self.loops_back(a, b)) for a, b in pairs)
        for source, target in pairs:
            if (source, target) in self.happy or anchor.get(target) == source:
                continue
            if self.is_in_fork(source, target):
                continue
            back = self.loops_back(source, target)
            onward = CROWD_GIVING_UP if target in self.failed_ends else CROWD_GOING_ON
            crowd = CROWD_GOING_BACK if back else onward
            far = abs(row[target] - row[source]) > MOST_ROWS_PASSED
            if far or crowds[target, back] >= crowd:
                yield source, target


_OF_A_JOIN = ("success", "failure", "conflict")


def _arrows(step: Step) -> Iterator[tuple[str, str, Edge]]:
    """Branches lead to their join, and the routes of a `parallel` step begin there."""
    if step.branch_of:
        yield key_of(step.id), join_of(step.branch_of), Edge(step.branch_of, "branch")
    for edge in step.edges():
        is_joined = isinstance(step, Parallel) and edge.kind in _OF_A_JOIN
        yield (join_of if is_joined else key_of)(step.id), key_of(edge.target), edge


def _reverse_postorder(start: str, exits: Exits) -> list[str]:
    """Reverse postorder, without recursion: workflows can be very long."""
    seen: set[str] = set()
    done: list[str] = []
    for root in (start, *exits):
        if root in seen:
            continue
        seen.add(root)
        stack = [(root, iter(exits[root]))]
        while stack:
            target = next((to for to in stack[-1][1] if to not in seen), None)
            if target is None:
                done.append(stack.pop()[0])
            else:
                seen.add(target)
                stack.append((target, iter(exits[target])))
    return done[::-1]


def is_failure(edges: list[Edge]) -> bool:
    return all(edge.kind in FAILURE_KINDS for edge in edges)


# A step's look is its kind, except for a verified one and a failed finish. In the legend's order.
CAPTIONS = {
    "request_action": "agent",
    "verified": "agent, verified",
    "ask_human": "person",
    "run_script": "script",
    "function": "function",
    "parallel": "fork",
    "join": "join",
    "wait": "wait",
    "output": "message",
    "branch": "branch",
    "set": "set",
    "gate": "gate",
    "call": "call",
    "finish": "end",
    "failed": "failed",
}
# Said once, in the legend, for all the steps of a look.
NOTES = {
    "verified": "A failed check repeats its step, and then stops for a person.",
    "gate": "A gate sends a malformed value back, or stops for a person.",
    "parallel": "The branches of a fork run side by side. Each ends as done or fail.",
}
HAS_UNDO = "HAS AN UNDO"
UNDO_NOTE = "If the run fails or is aborted, the undos of its steps run, newest first."
NO_RETURN_NOTE = "Nothing is undone past an irreversible step that has no undo."

Tone = Literal["main", "plain", "failure", "back", "fork"]


class Standing(NamedTuple):
    """How a branch of a run stands, or a step that sleeps or was undone."""

    lines: Lines
    is_open: bool = False
    has_begun: bool = True


Standings = Mapping[str, Standing]  # by step
NO_STANDINGS: Standings = MappingProxyType({})


@dataclass(frozen=True, slots=True)
class Node:
    key: str
    look: str  # one of CAPTIONS, "start" or "stub"
    lines: Lines
    irreversible: bool = False
    callee: str | None = None
    visited: bool = False
    current: bool = False


@dataclass(frozen=True, slots=True)
class Arrow:
    """All the transitions from one step to another, or to a stub that names it."""

    target: str
    tone: Tone  # "main" is the happy path
    lines: Lines = ()
    taken: bool = False
    stub: Node | None = None
    occasions: Lines = ()  # when it is taken, whatever the author's words for that


@dataclass(frozen=True, slots=True)
class Picture:
    title: Lines
    nodes: list[tuple[Node, list[Arrow]]]  # each with the arrows that leave it
    legend: list[Node]
    notes: Lines


def picture(
    workflow: Workflow,
    taken: Sequence[str] = (),
    *,
    branches: Standings = NO_STANDINGS,
    stubs: bool = True,
) -> Picture:
    """Build the diagram's nodes, arrows and legend.

    `taken` is the path of a run, which ends at its current step.

    `branches` says how that run's branches stand, and the items of a call that it is in.
    An undo is drawn as a mark on its step.
    """
    graph, owners = Graph(workflow, stubs=stubs), owners_of_undos(workflow)
    here = owners.get(taken[-1], taken[-1]) if taken else None
    taken = [name for name in taken if name not in owners]
    moves = set(_moves(workflow, taken, branches))
    visited = {target for _, target in moves} | set(map(key_of, taken))
    named_by_stubs = {target for _, target in graph.stubs} & graph.namesakes

    start = Node(START, "start", ("start",))
    nodes = [(start, [Arrow(key_of(workflow.start), "main", taken=bool(taken))])]
    for key, step in graph.steps.items():
        node = _node(step, show_id=key in named_by_stubs)
        if standing := branches.get(step.id):
            lines = (*node.lines, *standing.lines)
            node = replace(node, lines=lines, current=standing.is_open)
        if step.id == here:
            node = replace(node, lines=(*node.lines, "▶ NOW HERE"), current=True)
        for each in [node, _join(step)] if isinstance(step, Parallel) else [node]:
            arrows = [
                _arrow(graph, step, each.key, target, taken=(each.key, target) in moves)
                for target in graph.exits[each.key]
            ]
            nodes.append((replace(each, visited=each.key in visited), arrows))

    looks = {node.look for node, _ in nodes}
    legend = [
        Node(f"legend {look}", look, (caption,))
        for look, caption in CAPTIONS.items()
        if look in looks
    ]
    notes = tuple(note for look, note in NOTES.items() if look in looks)
    notes += undo_notes(workflow)
    return Picture(wrap(workflow.title, width=44, most=3), nodes, legend, notes)


def owners_of_undos(workflow: Workflow) -> dict[str, str]:
    return {name: step.undoes for name, step in workflow.steps.items() if step.undoes}


def undo_notes(workflow: Workflow) -> Lines:
    steps = workflow.steps.values()
    if not any(step.undo for step in steps):
        return ()
    has_no_return = any(step.irreversible and not step.undo for step in steps)
    return (UNDO_NOTE, NO_RETURN_NOTE) if has_no_return else (UNDO_NOTE,)


def _moves(
    workflow: Workflow, taken: Sequence[str], branches: Standings
) -> Iterator[tuple[str, str]]:
    """The arrows that a run has followed."""
    for source, target in pairwise(taken):
        yield key_of(source), key_of(target)
        if isinstance(workflow.steps.get(source), Parallel):
            yield join_of(source), key_of(target)
    for name, standing in branches.items():
        if (fork := workflow.steps[name].branch_of) and standing.has_begun:
            yield key_of(fork), key_of(name)
            if not standing.is_open:
                yield key_of(name), join_of(fork)


def _join(step: Parallel) -> Node:
    if step.need:
        needed = f"{step.need} of {len(step.branches)}"
    else:
        needed = "all that ran" if step.conditions() else "all"
    lines = ("JOIN: waits for every branch", f"(needs {needed} to succeed)")
    return Node(join_of(step.id), "join", lines)


def _look(step: Step) -> str:
    if step.kind not in CAPTIONS:
        raise NotImplementedError(f"The kind `{step.kind}` has no look in diagrams.")
    if isinstance(step, VerifiedAction):
        return "verified"
    return "failed" if step.ends_badly else step.kind


def _node(step: Step, *, show_id: bool) -> Node:
    # Graphviz fits a slanted shape around the text's box, so wide text bloats it.
    width = 16 if step.kind in ("branch", "ask_human", "set") else 26
    lines = list(wrap(step.title, width, most=5) or wrap(step.id, width, most=5))
    if isinstance(step, Parallel):
        lines.append("FORK: side by side")
    if isinstance(step, Wait):
        lines += _waiting(step)
    details = list(_details(step))
    if show_id:
        details.insert(0, step.id)
    for detail in details:
        lines += wrap(f"({detail})", width=32, most=3)
    if step.irreversible:
        lines.append("IRREVERSIBLE")
    if isinstance(step, VerifiedAction):
        lines.append("VERIFIED")
    if step.undo:
        lines.append(HAS_UNDO)
    look = _look(step)
    return Node(key_of(step.id), look, tuple(lines), step.irreversible, step.callee)


def _waiting(step: Wait) -> Lines:
    if step.duration is not None:
        return (f"WAITS {in_words(step.duration)}",)
    if step.event:
        return wrap(f"WAITS for the event {step.event}", width=32, most=3)
    return (
        "WAITS until its script succeeds",
        f"(tries every {in_words(step.every)},",
        f"for up to {in_words(step.deadline or 0)})",
    )


def _has_own_retries(step: Gate | VerifiedAction) -> bool:
    can_retry = step.has_script or (
        isinstance(step, Gate)
        and any(rule.layer == "validation" for rule in step.rules)
    )
    return can_retry and step.retries != type(step).retries


def _details(step: Step) -> Iterator[str]:
    match step:
        case Call():
            yield calls(step)
        case Parallel() if step.limit:
            yield f"at most {step.limit} at once"
        case Gate() if step.reads():
            yield f"checks {', '.join(step.reads())}"
        case Function() if step.takes:
            yield f"reads {', '.join(step.takes)}"
        case Set() if step.values:
            yield f"sets {', '.join(step.values)}"
    if isinstance(items := step.running, Call):
        yield from (f"for each {item}" for item in items.for_each)
        if items.parallel:
            yield f"{items.parallel} at once"
    if step.worktree:
        yield "a worktree each"
    if isinstance(step, Gate | VerifiedAction) and _has_own_retries(step):
        yield f"retries up to {step.retries}×" if step.retries else "no retry"
    if step.max_visits is not None and step.goto_on_exhausted is None:
        yield f"at most {visits(step)}"
    for key in ("role", "session", "model", "effort"):
        if setting := getattr(step, key):
            yield f"{key}: {setting}"
    if step.tools is not None:
        yield f"tools: {', '.join(step.tools) or 'none'}"
    if step.agent_timeout:
        yield f"{in_words(step.agent_timeout)} for a try"
    if step.deadline and (step.waits_for or step.awaited_event):
        yield f"deadline: {in_words(step.deadline)}"
    if step.deadline and step.goto_on_deadline is None:
        yield "if late, it stops for a person"


def _arrow(graph: Graph, step: Step, source: str, target: str, *, taken: bool) -> Arrow:
    """The arrow to a target. `source` is the step's key, or that of its join."""
    edges = graph.exits[source][target]
    following, back = edges[0].target, graph.loops_back(source, target)
    tone: Tone = "plain"
    if graph.is_in_fork(source, target):
        tone = "fork"
    elif (source, target) in graph.happy:
        tone = "main"
    elif back:
        tone = "back"
    elif is_failure(edges) or target in graph.failed_ends:
        tone = "failure"
    lines = _label(_reasons(step, edges, words_of(step).get(following, [])))
    if isinstance(step, VerifiedAction) and following in step.choices:
        lines += ("(verified)" if following in step.verify_on else "(not verified)",)
    occasions = tuple(_reasons(step, edges, []))
    arrow = Arrow(target, tone, lines, taken, occasions=occasions)
    if (source, target) not in graph.stubs:
        return arrow
    text = wrap(_way_to(graph, target, back), width=36, most=3)
    stub = Node(f"{source} to {target}", "stub", text, visited=taken)
    return replace(arrow, target=stub.key, stub=stub)


def _way_to(graph: Graph, target: str, back: bool) -> str:
    way = "fail at" if target in graph.failed_ends else "back to" if back else "go to"
    title = graph.titles[target]
    if target in graph.namesakes:
        return f"{way} “{title}” ({graph.steps[target].id})"
    return "fail" if (way, title) == ("fail at", "Fail") else f"{way} “{title}”"


def _reasons(step: Step, edges: list[Edge], words: list[str]) -> list[str]:
    """Words for when these edges are taken. `words` are the author's, for a choice among them."""
    codes = ", ".join(edge.label for edge in edges if edge.kind == "code")
    reasons: list[str] = []
    for edge in edges:
        match edge.kind:
            case "choice" if words:
                reasons += words
                continue
            case "next" if isinstance(step, Wait) and step.has_script:
                reason = "success"
            case "choice" | "next" if len(edges) == 1:
                continue  # alone it needs no words; beside another it must not vanish
            case "choice":
                reason = "if chosen"
            case "next" if edge.is_checked:
                reason = "passed"
            case "code":
                reason = f"exit {codes}"
            case "branch" if not edge.label:
                continue
            case "branch":
                reason = f"if {edge.label}"
            case "when":
                reason = edge.label
            case "exhausted":
                reason = f"after {visits(step)}"
            case "deadline":
                reason = too_late(step)
            case _:
                reason = edge.kind
        reasons.append(reason)
    return list(dict.fromkeys(reasons))


def _label(reasons: list[str]) -> Lines:
    shown = list(reasons)
    if len(shown) > 4:
        shown[3:] = [f"{len(shown) - 3} more"]
    shown[1:] = [f"or {reason}" for reason in shown[1:]]
    return tuple(line for reason in shown for line in wrap(reason, width=26, most=4))
