"""Decide what a workflow's diagram shows, in no particular format."""

import textwrap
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

from .labels import calls, in_words, too_late, visits, words_of
from .looks import LOOKS, look_of
from .spine import UNSAFE_IN_TEXT, Graph, is_failure, join_of, key_of

Lines = tuple[str, ...]

# No step's key holds a space, so keys with one are free for what is not a step.
START = "the start"


def wrap(text: str, width: int, most: int) -> Lines:
    """At most `most` lines; an ellipsis stands for whatever does not fit."""
    text = UNSAFE_IN_TEXT.sub("\ufffd", " ".join(text.split()))
    if len(text) <= width:
        return (text,) if text else ()
    lines = textwrap.wrap(text[: (width + 1) * (most + 1)], width)
    if len(lines) > most:
        lines[most - 1 :] = [lines[most - 1] + "…"]
    return tuple(lines)


CAPTIONS = {name: look.caption for name, look in LOOKS.items() if look.caption}
MOST_RULES = 6
UNDO_NOTE = "If the run fails or is aborted, the undos of its steps run, newest first."
NO_RETURN_NOTE = "Nothing is undone past an irreversible step that has no undo."

Tone = Literal["main", "plain", "failure", "back", "fork", "undo"]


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
    look: str  # one of LOOKS
    lines: Lines
    irreversible: bool = False
    callee: str | None = None
    visited: bool = False
    current: bool = False
    is_on_spine: bool = False
    group: int | None = None  # its place among the picture's groups


@dataclass(frozen=True, slots=True)
class Arrow:
    """All the transitions from one step to another, or to a stub that names it."""

    target: str
    tone: Tone  # "main" is the spine
    lines: Lines = ()
    taken: bool = False
    stub: Node | None = None
    is_level: bool = False  # its target stands beside its step
    occasions: Lines = ()  # when it is taken, whatever the author's words for that


@dataclass(frozen=True, slots=True)
class Picture:
    title: Lines
    nodes: list[tuple[Node, list[Arrow]]]  # each with the arrows that leave it
    legend: list[Node]
    notes: Lines
    groups: list[Lines]  # their headings
    below: dict[str, str]  # for a step of a group, the first step of the next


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
    An undo is drawn as a mark on its step, and as a stub beside it.
    """
    graph, owners = Graph(workflow, stubs=stubs), owners_of_undos(workflow)
    here = owners.get(taken[-1], taken[-1]) if taken else None
    taken = [name for name in taken if name not in owners]
    moves = set(_moves(workflow, taken, branches))
    visited = {target for _, target in moves} | set(map(key_of, set(taken)))
    named_by_stubs = {target for _, target in graph.stubs} & graph.namesakes

    spine = set(graph.spine)
    start = Node(START, "start", ("start",), is_on_spine=True)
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
            if stubs and step.undo and each is node:
                undo = Node(f"{key} undo", "stub", ("its undo",))
                arrows.append(Arrow(undo.key, "undo", stub=undo, is_level=True))
            placed = replace(
                each,
                visited=each.key in visited,
                is_on_spine=each.key in spine,
                group=graph.groups.get(each.key),
            )
            nodes.append((placed, arrows))

    looks = {node.look for node, _ in nodes}
    legend = [
        Node(f"legend {look}", look, (caption,))
        for look, caption in CAPTIONS.items()
        if look in looks
    ]
    notes = notes_on(workflow)
    groups = [wrap(heading, width=32, most=2) for heading, _ in workflow.groups]
    title = wrap(workflow.title, width=44, most=3)
    return Picture(title, nodes, legend, notes, groups, dict(graph.stacking()))


def owners_of_undos(workflow: Workflow) -> dict[str, str]:
    return {name: step.undoes for name, step in workflow.steps.items() if step.undoes}


def notes_on(workflow: Workflow) -> Lines:
    """What its steps do besides their transitions."""
    steps = [step for step in workflow.steps.values() if not step.undoes]
    notes = sorted({LOOKS[look_of(step)].note for step in steps} - {""})
    if any(step.undo for step in steps):
        has_no_return = any(step.irreversible and not step.undo for step in steps)
        notes += [UNDO_NOTE, NO_RETURN_NOTE] if has_no_return else [UNDO_NOTE]
    return tuple(notes)


def _moves(
    workflow: Workflow, taken: Sequence[str], branches: Standings
) -> Iterator[tuple[str, str]]:
    """The arrows that a run has followed."""
    for source, target in set(pairwise(taken)):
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
    if isinstance(step, Gate):
        lines += _rejections(step)
    if isinstance(step, VerifiedAction):
        lines.append("VERIFIED")
    if step.irreversible:
        lines.append("IRREVERSIBLE")
        lines.append(
            "but its undo can take it back" if step.undo else "it can't be undone"
        )
    elif step.undo:
        lines.append("(can be undone)")
    look = look_of(step)
    return Node(key_of(step.id), look, tuple(lines), step.irreversible, step.callee)


def _rejections(gate: Gate) -> Iterator[str]:
    """Its rules' messages, which say what it stops."""
    shown = (
        gate.rules if len(gate.rules) <= MOST_RULES else gate.rules[: MOST_RULES - 1]
    )
    for rule in shown:
        yield from wrap(f"× {rule.message.replace('`', '')}", width=36, most=3)
    if more := len(gate.rules) - len(shown):
        yield f"and {more} more rules"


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
        case Gate() if step.has_script:
            reads = ", ".join(dict.fromkeys(step.script_reads()))
            yield f"a script checks {reads}" if reads else "a script checks"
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
    elif (source, target) in graph.main:
        tone = "main"
    elif back:
        tone = "back"
    elif is_failure(edges) or target in graph.failed_ends:
        tone = "failure"
    lines = _label(_reasons(step, edges, _choice_labels(step, following)))
    if isinstance(step, VerifiedAction) and following in step.choices:
        lines += ("(verified)" if following in step.verify_on else "(not verified)",)
    occasions = tuple(_reasons(step, edges, []))
    is_level = (source, target) in graph.beside
    arrow = Arrow(target, tone, lines, taken, is_level=is_level, occasions=occasions)
    if (source, target) not in graph.stubs:
        return arrow
    text = wrap(_way_to(graph, target, back), width=36, most=3)
    stub = Node(f"{source} to {target}", "stub", text, visited=taken)
    return replace(arrow, target=stub.key, stub=stub)


def _choice_labels(step: Step, target: str) -> list[str]:
    """The author's words for the choices of this target, and any names that are not among them."""
    words = words_of(step).get(target, [])
    names = [name for name, to in step.choice_names.items() if to == target != name]
    unsaid = [name for name in names if name not in words]
    if len(words) == len(unsaid):
        return [f"{name}: {each}" for name, each in zip(unsaid, words, strict=True)]
    return words + unsaid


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
