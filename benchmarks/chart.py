"""Bar charts side by side, as one SVG picture."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

MARGIN, LABEL_WIDTH, PANEL_WIDTH, LONGEST_BAR = 16, 170, 160, 100
TOP, ROW_HEIGHT, BAR_HEIGHT = 96, 28, 18


class Panel(NamedTuple):
    title: str
    figures: Sequence[float | None]  # one for each label


def _text(x: float, y: float, words: str, size: int = 13, bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return (
        f'<text x="{x:g}" y="{y:g}" font-size="{size}"{weight}>{escape(words)}</text>'
    )


def draw(title: str, note: str, labels: Sequence[str], panels: Sequence[Panel]) -> str:
    """Each panel has its own scale, from zero."""
    width = MARGIN + LABEL_WIDTH + PANEL_WIDTH * len(panels)
    height = TOP + ROW_HEIGHT * len(labels) + MARGIN
    parts = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
            f' viewBox="0 0 {width} {height}" font-family="sans-serif" fill="#1f2328">'
        ),
        f"<title>{escape(title)}</title>",
        # Its own background keeps it readable on a dark page.
        f'<rect width="{width}" height="{height}" fill="#ffffff"/>',
        _text(MARGIN, 28, title, 15, bold=True),
        _text(MARGIN, 48, note, 12),
    ]
    for row, label in enumerate(labels):
        parts.append(_text(MARGIN, TOP + row * ROW_HEIGHT + 14, label))
    for column, panel in enumerate(panels):
        x = MARGIN + LABEL_WIDTH + column * PANEL_WIDTH
        largest = max(figure or 0 for figure in panel.figures) or 1
        parts.append(_text(x, TOP - 12, panel.title, bold=True))
        for row, figure in enumerate(panel.figures):
            y = TOP + row * ROW_HEIGHT
            length = round(LONGEST_BAR * (figure or 0) / largest, 1)
            if length:
                parts.append(
                    f'<rect x="{x}" y="{y}" width="{length:g}"'
                    f' height="{BAR_HEIGHT}" fill="#3572a5"/>'
                )
            words = "nothing caught" if figure is None else f"{figure:.1f}"
            parts.append(_text(x + length + 5, y + 14, words))
    return "\n".join([*parts, "</svg>", ""])
