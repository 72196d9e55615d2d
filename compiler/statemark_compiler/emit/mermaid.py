"""A workflow's picture as a Mermaid flowchart, or the part of it that has changed."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from statemark.model.workflow import Workflow

from .looks import LOOKS
from .picture import (
    NO_STANDINGS,
    START,
    Arrow,
    Lines,
    Node,
    Standings,
    owners_of_undos,
    picture,
    wrap,
)
from .spine import join_of, key_of

# GitHub draws nothing beyond 500 edges or 50,000 characters. A review needs far less.
WHOLE_LIMITS = (450, 45_000)
PART_LIMITS = (120, 12_000)

# A fill comes with a text colour, since the page may be light or dark.
NODE_STYLES = {
    "gate": "fill:#ffe680,stroke:#1f2328,color:#1f2328",
    "verified": "fill:#ffe680,stroke:#1f2328,stroke-width:2px,color:#1f2328",
    "failed": "fill:#b42318,stroke:#1f2328,color:#ffffff",
    "parallel": "fill:#0f6b63,stroke:#1f2328,color:#ffffff",
    "join": "fill:#0f6b63,stroke:#1f2328,color:#ffffff",
    "wait": "fill:#e6e6fa,stroke:#1f2328,color:#1f2328",
    "irreversible": "stroke:#d1242f,stroke-width:4px",
    "visited": "stroke:#218bff,stroke-width:4px",
    "current": "fill:#0550ae,color:#ffffff",
    "added": "fill:#dafbe1,stroke:#1a7f37,stroke-width:2px,color:#1f2328",
    "removed": "fill:#ffebe9,stroke:#d1242f,stroke-dasharray:5 4,color:#1f2328",
    "altered": "fill:#ffdf9e,stroke:#bf8700,stroke-width:2px,color:#1f2328",
    "risky": "fill:#b42318,stroke:#82071e,stroke-width:3px,color:#ffffff",
}
LINK_STYLES = {
    "spine": "stroke-width:3px",
    "taken": "stroke:#218bff,stroke-width:4px",
    "added": "stroke:#2da44e,stroke-width:3px",
    "removed": "stroke:#d1242f,stroke-width:2px",
    "risky": "stroke:#d1242f,stroke-width:6px",
}
# In brackets, or Mermaid would read a Markdown list.
MARKS = {"added": "(+)", "removed": "(−)", "altered": "(changed)", "risky": "RISKY"}

# Labels pass through Mermaid's directives, Markdown, HTML, icons and maths, so only
# what is harmless to all stays. Its lexer finds "direction LR" even within quotes.
_SPECIAL = re.compile(r"[^\w ,()'?=/…▶−-]|(?<![^\W_])[_-]|_(?![^\W_])|(?<=direction) ")


@dataclass(frozen=True, slots=True)
class _Box:
    node: Node
    styles: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class _Link:
    source: str
    arrow: Arrow
    styles: tuple[str, ...] = ()

    @property
    def ends(self) -> set[str]:
        return {self.source, self.arrow.target}


_Links = dict[tuple[str, str, Lines], _Link]


def to_mermaid(
    workflow: Workflow, taken: Sequence[str] = (), branches: Standings = NO_STANDINGS
) -> str:
    """The whole flowchart. `taken` is the path of a run, which ends at its current step."""
    nodes, links = _parts(workflow, taken, branches)
    headings = [wrap(heading, width=60, most=1) for heading, _ in workflow.groups]
    boxes = [_Box(node, _styles(node)) for node in nodes.values()]
    if taken:  # Should it be cut down, where the run is matters most.
        boxes.sort(key=lambda box: (not box.node.current, not box.node.visited))
    # In a run's picture, a thick line means that the run took it.
    arrows = [
        (
            replace(link, styles=("spine",))
            if link.arrow.tone == "main" and not taken
            else link
        )
        for link in links.values()
    ]
    return _within(WHOLE_LIMITS, boxes, arrows, headings)


def changed_part(
    old: Workflow | None,
    new: Workflow | None,
    touched: set[str],
    altered: set[str],
    risky: Collection[tuple[str | None, str | None]] = (),
) -> str | None:
    """The `touched` steps and their neighbours in both versions, with what differs.

    `risky` has the step and target of each risky change. A target alone is the start's.
    """
    (old_nodes, old_links), (new_nodes, new_links) = _parts(old), _parts(new)
    nodes = old_nodes | new_nodes
    # A change to an undo is shown at its step.
    for version in filter(None, (old, new)):
        for undo, step in owners_of_undos(version).items():
            if undo in touched:
                touched, altered = touched | {step}, altered | {step}
            if (undo, None) in risky:
                risky = [*risky, (step, None)]
    risks = {(key_of(a) if a else START, key_of(b) if b else None) for a, b in risky}
    # What leaves a `parallel` step is drawn from its join.
    risks |= {(join_of(a), key_of(b)) for a, b in risky if a and b}
    kept = {ends[:2] for ends in new_links}
    links = []
    for ends, link in (old_links | new_links).items():
        change = _change(ends, old_links, new_links)
        # Of a changed transition's two arrows, the new one is the risk.
        is_replaced = change == "removed" and ends[:2] in kept
        is_risky = ends[:2] in risks and not is_replaced
        links.append(replace(link, styles=_marks(change, is_risky)))
    centre = set(map(key_of, touched) if old and new else nodes)
    joins = nodes.keys() & map(join_of, touched)
    centre |= joins
    links = [link for link in links if link.ends & centre]
    shown = centre.union(*(link.ends for link in links))
    amber = set(map(key_of, altered))
    amber |= {key for key in joins if old_nodes.get(key) != new_nodes.get(key)}
    at_risk = {source for source, _ in risks}.union(
        target for _, target in risks if target
    )

    boxes = []
    # Should it be cut down, the risks matter most.
    for key in sorted(nodes, key=lambda key: (key not in at_risk, key not in centre)):
        if key in shown:
            change = _change(key, old_nodes, new_nodes)
            change = change or ("altered" if key in amber else "")
            # Here colour means change and nothing else.
            boxes.append(_Box(nodes[key], _marks(change, (key, None) in risks)))
    return _within(PART_LIMITS, boxes, links) if boxes else None


def _marks(change: str, is_risky: bool) -> tuple[str, ...]:
    return tuple(filter(None, (change, "risky" * is_risky)))


def _parts(
    workflow: Workflow | None,
    taken: Sequence[str] = (),
    branches: Standings = NO_STANDINGS,
) -> tuple[dict[str, Node], _Links]:
    drawn = (
        picture(workflow, taken, branches=branches, stubs=False).nodes
        if workflow
        else []
    )
    links = {
        (node.key, arrow.target, arrow.occasions): _Link(
            node.key, arrow, ("taken",) if arrow.taken else ()
        )
        for node, arrows in drawn
        for arrow in arrows
    }
    return {node.key: node for node, _ in drawn}, links


def _change(key: object, old: Collection[object], new: Collection[object]) -> str:
    return "added" if key not in old else "removed" if key not in new else ""


def _styles(node: Node) -> tuple[str, ...]:
    applies = {
        node.look: node.look in NODE_STYLES,
        "irreversible": node.irreversible,
        "visited": node.visited,
        "current": node.current,
    }
    return tuple(style for style in applies if applies[style])


def _within(
    limits: tuple[int, int],
    boxes: list[_Box],
    links: list[_Link],
    headings: Sequence[Lines] = (),
) -> str:
    """The flowchart of as many of the first boxes as fit."""
    most_links, most_characters = limits
    count = min(len(boxes), most_links)
    while True:
        keys = {box.node.key for box in boxes[:count]}
        kept = [link for link in links if link.ends <= keys]
        text = _flowchart(boxes[:count], kept, headings, left_out=len(boxes) - count)
        # Bytes, since JavaScript counts some characters twice.
        if len(kept) <= most_links and len(text.encode()) <= most_characters:
            return text
        count = count * 9 // 10


def _flowchart(
    boxes: list[_Box], links: list[_Link], headings: Sequence[Lines], left_out: int
) -> str:
    # Numbered, because a step's id may be one of Mermaid's keywords.
    names = {box.node.key: f"n{number}" for number, box in enumerate(boxes)}
    rows = []
    for box in boxes:
        opening, closing = LOOKS[box.node.look].mermaid.split()
        lines = box.node.lines
        if box.node.look == "failed":  # Its shape is that of any end.
            lines += ("(failed)",)
        label = _label(lines, *box.styles)
        rows.append(f"{names[box.node.key]}{opening}{label}{closing}")
    for number, heading in enumerate(headings):
        if members := [
            names[box.node.key] for box in boxes if box.node.group == number
        ]:
            rows += [f"subgraph g{number} [{_label(heading)}]", *members, "end"]
    for link in links:
        quiet = link.arrow.tone in ("failure", "back") or "removed" in link.styles
        label = _label(link.arrow.lines, *link.styles)
        line = ("-.->" if quiet else "-->") + (f"|{label}|" if label else "")
        rows.append(f"{names[link.source]} {line} {names[link.arrow.target]}")
    if left_out:
        rows.append(f'cut["Too large to draw in full. Steps left out: {left_out}"]')
    for style, rules in NODE_STYLES.items():
        if members := [
            names[box.node.key] for box in boxes if style in _painted(box.styles)
        ]:
            rows += [f"classDef {style} {rules}", f"class {','.join(members)} {style}"]
    for style, rules in LINK_STYLES.items():
        if members := [
            str(n) for n, link in enumerate(links) if style in _painted(link.styles)
        ]:
            rows.append(f"linkStyle {','.join(members)} {rules}")
    return "flowchart TD\n" + "".join(f"  {row}\n" for row in rows)


def _painted(styles: tuple[str, ...]) -> tuple[str, ...]:
    """The styles that give a box its colour: `removed` wins, and then `risky`."""
    if "risky" not in styles:
        return styles
    return ("removed",) if "removed" in styles else ("risky",)


def _label(lines: Lines, *styles: str) -> str:
    text = "<br>".join(
        _SPECIAL.sub(lambda found: f"#{ord(found[0])};", line) for line in lines
    )
    marks = [MARKS[style] for style in styles if style in MARKS]
    text = " ".join([*marks, text]).strip()
    return f'"{text}"' if text else ""
