"""How each kind of step looks in a diagram, in all formats."""

from typing import NamedTuple

from statemark.model.workflow import Step
from statemark.steps.verified_action import VerifiedAction

Attributes = dict[str, str]

INK = "#1f2328"
GREY = "#656d76"
RED = "#b42318"
BLUE = "#0550ae"
TEAL = "#0f6b63"

SMALL = {"fontsize": "10", "height": "0.25", "margin": "0.06,0.02", "width": "0.5"}
DARK = {"fontcolor": "white"}
_SLANTED = {"margin": "0.02,0.03"}
_FORKED = {"fillcolor": TEAL, **DARK, **_SLANTED}


class Look(NamedTuple):
    caption: str  # in the legend
    mermaid: str  # the brackets around a label, with a space between them
    dot: Attributes
    note: str = ""  # said once, in the legend, for all the steps of this look


# By kind, in the legend's order. Shape and line alone tell them apart; colour only repeats it.
LOOKS = {
    "request_action": Look(
        "agent",
        "( )",
        {"shape": "box", "style": "filled,rounded", "fillcolor": "#ddf4ff"},
    ),
    # An agent's shape, in a gate's colour and line.
    "verified": Look(
        "agent, verified",
        "( )",
        {"shape": "box", "style": "filled,rounded,bold", "fillcolor": "#ffe680"},
        "A failed check repeats its step, and then stops for a person.",
    ),
    "ask_human": Look(
        "person",
        "[\\ /]",
        {"shape": "invtrapezium", "fillcolor": "#ffe2c7", **_SLANTED},
    ),
    "run_script": Look("script", "[ ]", {"shape": "box", "fillcolor": "#eaeef2"}),
    "function": Look("function", "[ ]", {"shape": "component", "fillcolor": "#eaeef2"}),
    "parallel": Look(
        "fork",
        "[/ \\]",
        {"shape": "house", "ordering": "out", **_FORKED},
        "The branches of a fork run side by side. Each ends as done or fail.",
    ),
    "join": Look("join", "[\\ /]", {"shape": "invhouse", **_FORKED}),
    "wait": Look(
        "wait",
        "([ ])",
        {
            "shape": "box",
            "style": "filled,diagonals",
            "fillcolor": "#e6e6fa",
            "margin": "0.22,0.09",
        },
    ),
    "output": Look("message", "> ]", {"shape": "note", "fillcolor": "white"}),
    "branch": Look(
        "branch",
        "{ }",
        {"shape": "diamond", "fillcolor": "#f3e8ff", "margin": "0.06,0.04"},
    ),
    "set": Look(
        "set", "[/ /]", {"shape": "parallelogram", "fillcolor": "#eaeef2", **_SLANTED}
    ),
    "gate": Look(
        "gate",
        "{{ }}",
        {"shape": "hexagon", "fillcolor": "#ffe680", "penwidth": "2", **_SLANTED},
        "A gate sends a malformed value back, or stops for a person.",
    ),
    "call": Look(
        "call",
        "[[ ]]",
        {"shape": "box3d", "fillcolor": "#d5f5f0", "margin": "0.16,0.1"},
    ),
    "finish": Look(
        "end", "([ ])", {"shape": "ellipse", "fillcolor": "#c6f0cf", **_SLANTED}
    ),
    "failed": Look(
        "failed", "([ ])", {"shape": "octagon", "fillcolor": RED, **DARK, **_SLANTED}
    ),
    # These two are no steps.
    "start": Look(
        "",
        "(( ))",
        {"shape": "circle", "fillcolor": INK, **DARK, **SMALL, "margin": "0"},
    ),
    "stub": Look(
        "",
        "( )",
        {
            "shape": "box",
            "style": "dashed,rounded",
            "color": GREY,
            "fontcolor": GREY,
            **SMALL,
            "margin": "0.1,0.03",
        },
    ),
}


def look_of(step: Step) -> str:
    if isinstance(step, VerifiedAction):
        return "verified"
    return "failed" if step.ends_badly else step.kind
