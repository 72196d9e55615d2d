"""`report` as bar charts."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from statemark.errors import count

from .text import dollars, duration

_MOST_BARS = 8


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
    return {name: sizes[name] for name in names[:_MOST_BARS]}


def _chart(
    title: str, sizes: Mapping[str, float], say: Callable[[float], str]
) -> Chart:
    most = max(sizes.values(), default=1)
    bars = [(name, round(100 * n / most, 1), say(n)) for name, n in sizes.items()]
    return Chart(title, bars)
