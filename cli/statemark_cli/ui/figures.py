"""The page's figures: a workflow's diagram, and `report` as bar charts."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import graphviz
from markupsafe import Markup
from statemark import Workflow
from statemark.errors import count
from statemark_compiler.emit.dot import FONT, label_of
from statemark_compiler.emit.picture import (
    CAPTIONS,
    NO_STANDINGS,
    Node,
    Standings,
    picture,
)
from statemark_compiler.emit.spine import key_of
from statemark_compiler.emit.svg import to_svg

from .text import dollars, duration

_GRAPH = {"bgcolor": "transparent", "nodesep": "0.4", "ranksep": "0.28", "pad": "0.15"}
_NODE = {"shape": "box", "style": "rounded", "fontsize": "11", "margin": "0.18,0.09"}
_EDGE = {"arrowsize": "0.6", "fontsize": "9"}
_SIZES = {
    "start": {"shape": "point", "width": "0.12", "height": "0.12"},
    "stub": {"fontsize": "9", "height": "0.25", "margin": "0.1,0.03"},
}
_MAX_POINTS_FITTED = 850
_WEIGHTS = {"main": "100", "fork": "10"}

_draw = lru_cache(maxsize=64)(to_svg)


def diagram(
    workflow: Workflow,
    taken: Sequence[str] = (),
    standings: Standings = NO_STANDINGS,
    link: Callable[[str], str] | None = None,
) -> Markup:
    """Draw a workflow as SVG, with classes that the style sheet colours. `link` gives a step's address."""
    font = {"fontname": FONT}
    graph = graphviz.Digraph(
        "workflow", graph_attr=_GRAPH, node_attr=_NODE | font, edge_attr=_EDGE | font
    )
    links = {key_of(name): link(name) for name in workflow.steps} if link else {}

    def add(node: Node) -> None:
        marks = [m for m in ("visited", "current", "irreversible") if getattr(node, m)]
        marks += ["needs_person"] * ("▶ NEEDS PERSON" in node.lines)
        attributes = {"class": " ".join([node.look, *marks])}
        attributes |= _SIZES.get(node.look, {"width": "1.7"})
        if href := links.get(node.key):
            attributes |= {
                "href": href.replace("&", "&amp;"),
                "tooltip": "Open this step",
            }
        caption = [CAPTIONS[node.look].upper()] if node.look in CAPTIONS else []
        # Colour marks the present step, so that the layout holds still while a run moves.
        lines = [each for each in node.lines if "NOW HERE" not in each]
        lines = [each for each in lines if each != "VERIFIED"]  # the caption says so
        lines = [each.removeprefix(f"{''.join(caption)}: ") for each in lines]
        graph.node(node.key, label_of((*caption, *lines)), **attributes)

    for node, arrows in picture(workflow, taken, branches=standings).nodes:
        add(node)
        for arrow in arrows:
            if arrow.stub:
                add(arrow.stub)
            attributes = {"class": arrow.tone + " taken" * arrow.taken}
            if arrow.lines:
                attributes["label"] = label_of(tuple(f"  {e} " for e in arrow.lines))
            weight = _WEIGHTS.get(arrow.tone, "1")
            graph.edge(node.key, arrow.target, weight=weight, **attributes)
    svg = _draw(graph.source).partition("\n")[2]
    width = re.search(r'width="(\d+)', svg)
    # Shrunk to fit, a broad one could not be read, so it scrolls.
    look = "broad" if width and int(width[1]) > _MAX_POINTS_FITTED else "fitted"
    return Markup(svg.replace("<svg", f'<svg class="{look}"', 1))


_MAX_BARS = 8


class Chart(NamedTuple):
    title: str
    bars: list[tuple[str, float, str]]  # a label, its length out of 100, and its figure


def charts_of(name: str, figures: dict[str, Any]) -> list[Chart]:
    """Chart the `report` of some runs of a workflow, less what has nothing to show."""

    def label(step: Mapping[str, Any]) -> str:
        callee = "" if step["workflow"] == name else f"{step['workflow']} › "
        return f"{callee}{step['step']}"

    def effort(figure: str) -> dict[str, float]:
        return _largest({label(each): each[figure] or 0 for each in figures["effort"]})

    returns = Counter(label(s) for each in figures["came_back"] for s in each["steps"])
    mistakes = (each for each in figures["errors"] if not each["overridden"])
    lags = sorted(each["lag"] for each in mistakes if each["lag"] is not None)
    late = Counter(f"after {count(lag, 'step')}" for lag in lags)
    charts = [
        _chart("Where the time goes", effort("seconds"), duration),
        _chart("Where runs wait for a person", effort("waited_seconds"), duration),
        _chart("Where the money goes", effort("cost_usd"), dollars),
        _chart("Work that came back", _largest(returns), "{}×".format),
        _chart("When mistakes were noticed", late, "{}×".format),
    ]
    return [each for each in charts if each.bars]


def _largest(sizes: Mapping[str, float]) -> dict[str, float]:
    names = sorted((name for name in sizes if sizes[name] > 0), key=lambda n: -sizes[n])
    return {name: sizes[name] for name in names[:_MAX_BARS]}


def _chart(
    title: str, sizes: Mapping[str, float], say: Callable[[float], str]
) -> Chart:
    most = max(sizes.values(), default=1)
    bars = [(name, round(100 * n / most, 1), say(n)) for name, n in sizes.items()]
    return Chart(title, bars)
