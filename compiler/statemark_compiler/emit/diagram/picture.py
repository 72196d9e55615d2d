"""What a workflow's diagram shows, in no particular format.

Text here is wrapped and free of control characters, but each format must escape it.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from statemark.kinds.call import Call
from statemark.kinds.finish import Finish
from statemark.kinds.function import Function
from statemark.kinds.gate import Gate
from statemark.kinds.set import Set
from statemark.kinds.verified_action import VerifiedAction
from statemark.model.workflow import Edge, Step, Workflow

from .choice_words import words_of

# From this many arrows into one step, they read better as stubs, and Graphviz needs
# milliseconds instead of minutes. The same goes for an arrow that passes many rows.
CROWD_GOING_BACK = 3
CROWD_GIVING_UP = 4
CROWD_GOING_ON = 5
MOST_ROWS_PASSED = 12

# A step's look is its kind, except for a verified one and a failed finish. In the legend's order.
CAPTIONS = {
    "request_action": "agent",
    "verified": "agent, verified",
    "ask_human": "person",
    "run_script": "script",
    "function": "function",
    "parallel": "parallel",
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
}

# No step's key holds a space, so keys with one are free for what is not a step.
START = "the start"

_UNSAFE_IN_TEXT = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_UNSAFE_IN_KEY = re.compile(rf'[\s"\\&<>:%~]|{_UNSAFE_IN_TEXT.pattern}')

Tone = Literal["main", "plain", "failure", "back"]
Lines = tuple[str, ...]
Exits = dict[str, dict[str, list[Edge]]]  # by source, then by target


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
    workflow: Workflow, taken: Sequence[str] = (), *, stubs: bool = True
) -> Picture:
    """`taken` is the path of a run, which ends at its current step."""
    flow = _Flow(workflow, stubs=stubs)
    visited, moves = set(taken), set(pairwise(taken))
    named_by_stubs = {target for _, target in flow.stubs}

    start = Node(START, "start", ("start",))
    nodes = [(start, [Arrow(key_of(workflow.start), "main", taken=bool(taken))])]
    for step in workflow.steps.values():
        node = _node(step, show_id=step.id in named_by_stubs & flow.namesakes)
        if taken and step.id == taken[-1]:
            node = replace(node, lines=(*node.lines, "▶ NOW HERE"), current=True)
        words = words_of(step)
        arrows = [
            _arrow(
                flow,
                step,
                target,
                words.get(target, []),
                taken=(step.id, target) in moves,
            )
            for target in flow.exits[step.id]
        ]
        nodes.append((replace(node, visited=step.id in visited), arrows))

    looks = {node.look for node, _ in nodes}
    legend = [
        Node(f"legend {look}", look, (caption,))
        for look, caption in CAPTIONS.items()
        if look in looks
    ]
    notes = tuple(note for look, note in NOTES.items() if look in looks)
    return Picture(_wrap(workflow.title, width=44, most=3), nodes, legend, notes)


class _Flow:
    """Which transitions loop back, which are the happy path and which are stubs."""

    def __init__(self, workflow: Workflow, *, stubs: bool) -> None:
        self.titles = {
            name: each.title or name for name, each in workflow.steps.items()
        }
        uses = Counter(self.titles.values())
        self.namesakes = {
            name for name, title in self.titles.items() if uses[title] > 1
        }
        self.exits: Exits = {name: {} for name in workflow.steps}
        for step in workflow.steps.values():
            for edge in step.edges():
                self.exits[step.id].setdefault(edge.target, []).append(edge)
        # Each step's place in an order where only loops lead to an earlier place.
        order = _flow_order(workflow.start, self.exits)
        self.place = {name: place for place, name in enumerate(order)}
        self.failed_ends = {
            step.id for step in workflow.steps.values() if _look(step) == "failed"
        }
        self.happy = set(pairwise(self._happy_path(workflow)))
        self.stubs = set(self._stubs() if stubs else ())

    def loops_back(self, source: str, target: str) -> bool:
        return self.place[target] <= self.place[source]

    def _onward(self, source: str) -> list[str]:
        return [to for to in self.exits[source] if not self.loops_back(source, to)]

    def _happy_path(self, workflow: Workflow) -> list[str]:
        """The way to a good end with the fewest failures, and then the most steps."""
        score: dict[str, tuple[bool, int, int]] = {}
        best_next: dict[str, str] = {}
        for name in reversed(self.place):
            ways = {}
            for target in self._onward(name):
                ends_well, luck, length = score[target]
                fails = _is_failure(self.exits[name][target])
                ways[target] = (ends_well, luck - fails, length + 1)
            if ways:
                best_next[name] = max(ways, key=ways.__getitem__)
                score[name] = ways[best_next[name]]
            else:
                score[name] = (_look(workflow.steps[name]) == "finish", 0, 0)
        path = [workflow.start]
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
            back = self.loops_back(source, target)
            onward = CROWD_GIVING_UP if target in self.failed_ends else CROWD_GOING_ON
            crowd = CROWD_GOING_BACK if back else onward
            far = abs(row[target] - row[source]) > MOST_ROWS_PASSED
            if far or crowds[target, back] >= crowd:
                yield source, target


def _flow_order(start: str, exits: Exits) -> list[str]:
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


def _look(step: Step) -> str:
    if step.kind not in CAPTIONS:
        raise NotImplementedError(f"The kind `{step.kind}` has no look in diagrams.")
    if isinstance(step, VerifiedAction):
        return "verified"
    failed = isinstance(step, Finish) and step.outcome == "failed"
    return "failed" if failed else step.kind


def _node(step: Step, *, show_id: bool) -> Node:
    # Graphviz fits a slanted shape around the text's box, so wide text bloats it.
    width = 16 if step.kind in ("branch", "ask_human", "set") else 26
    lines = list(_wrap(step.title, width, most=5) or _wrap(step.id, width, most=5))
    details = list(_details(step))
    if show_id:
        details.insert(0, step.id)
    for detail in details:
        lines += _wrap(f"({detail})", width=32, most=3)
    if step.irreversible:
        lines.append("IRREVERSIBLE")
    if isinstance(step, VerifiedAction):
        lines.append("VERIFIED")
    look = _look(step)
    return Node(key_of(step.id), look, tuple(lines), step.irreversible, step.callee)


def _has_own_retries(step: Gate | VerifiedAction) -> bool:
    can_retry = step.has_script or (
        isinstance(step, Gate)
        and any(rule.layer == "validation" for rule in step.rules)
    )
    return can_retry and step.retries != type(step).retries


def _details(step: Step) -> Iterator[str]:
    match step:
        case Call():
            yield f"calls {step.workflow or f'the one in {step.workflow_from}'}"
            yield from (f"for each {item}" for item in step.for_each)
        case Gate() if step.reads():
            yield f"checks {', '.join(step.reads())}"
        case Function() if step.takes:
            yield f"reads {', '.join(step.takes)}"
        case Set() if step.values:
            yield f"sets {', '.join(step.values)}"
    if isinstance(step, Gate | VerifiedAction) and _has_own_retries(step):
        yield f"retries up to {step.retries}×" if step.retries else "no retry"
    if step.max_visits is not None and step.goto_on_exhausted is None:
        yield f"at most {_visits(step)}"


def _arrow(
    flow: _Flow, step: Step, target: str, words: list[str], *, taken: bool
) -> Arrow:
    edges = flow.exits[step.id][target]
    back = flow.loops_back(step.id, target)
    tone: Tone = "plain"
    if (step.id, target) in flow.happy:
        tone = "main"
    elif back:
        tone = "back"
    elif _is_failure(edges) or target in flow.failed_ends:
        tone = "failure"
    lines = _label(_reasons(step, edges, words))
    if isinstance(step, VerifiedAction) and target in step.choices:
        lines += ("(verified)" if target in step.verify_on else "(not verified)",)
    occasions = tuple(_reasons(step, edges, []))
    arrow = Arrow(key_of(target), tone, lines, taken, occasions=occasions)
    if (step.id, target) not in flow.stubs:
        return arrow
    text = _wrap(_way_to(flow, target, back), width=36, most=3)
    stub = Node(f"{key_of(step.id)} to {key_of(target)}", "stub", text, visited=taken)
    return replace(arrow, target=stub.key, stub=stub)


def _way_to(flow: _Flow, target: str, back: bool) -> str:
    way = "fail at" if target in flow.failed_ends else "back to" if back else "go to"
    title = flow.titles[target]
    if target in flow.namesakes:
        return f"{way} “{title}” ({target})"
    return "fail" if (way, title) == ("fail at", "Fail") else f"{way} “{title}”"


def _is_failure(edges: list[Edge]) -> bool:
    return all(edge.kind in ("failure", "code", "exhausted") for edge in edges)


def _reasons(step: Step, edges: list[Edge], words: list[str]) -> list[str]:
    """`words` are the author's, for the choice among these edges."""
    codes = ", ".join(edge.label for edge in edges if edge.kind == "code")
    reasons: list[str] = []
    for edge in edges:
        match edge.kind:
            case "choice" if words:
                reasons += words
                continue
            case "choice" | "next" if len(edges) == 1:
                continue  # alone it needs no words; beside another it must not vanish
            case "choice":
                reason = "if chosen"
            case "next" if edge.vouches:
                reason = "passed"
            case "code":
                reason = f"exit {codes}"
            case "when":
                reason = edge.label
            case "exhausted":
                reason = f"after {_visits(step)}"
            case _:
                reason = edge.kind
        reasons.append(reason)
    return list(dict.fromkeys(reasons))


def _label(reasons: list[str]) -> Lines:
    shown = list(reasons)
    if len(shown) > 4:
        shown[3:] = [f"{len(shown) - 3} more"]
    shown[1:] = [f"or {reason}" for reason in shown[1:]]
    return tuple(line for reason in shown for line in _wrap(reason, width=26, most=4))


def _visits(step: Step) -> str:
    return "1 visit" if step.max_visits == 1 else f"{step.max_visits} visits"


def key_of(step_id: str) -> str:
    """The id, with the characters that diagram formats trip over spelled in hex."""
    return _UNSAFE_IN_KEY.sub(lambda found: f"~{ord(found[0]):x}~", step_id)


def _wrap(text: str, width: int, most: int) -> Lines:
    """At most `most` lines; an ellipsis stands for whatever does not fit."""
    text = _UNSAFE_IN_TEXT.sub("\ufffd", " ".join(text.split()))
    if len(text) <= width:
        return (text,) if text else ()
    lines = textwrap.wrap(text[: (width + 1) * (most + 1)], width)
    if len(lines) > most:
        lines[most - 1 :] = [lines[most - 1] + "…"]
    return tuple(lines)
