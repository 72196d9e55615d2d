"""Runs in a list, each with enough to tell it from the others."""

import time
from typing import Any

from statemark.engine.render import printable

from .runs import list_entry, value_as_text
from .tables import print_table
from .waiting import span

_MAIN_INPUTS, _LONGEST = 3, 40


def print_runs(runs: list[dict[str, Any]]) -> None:
    has_keys = any(run["key"] for run in runs)
    rows = [
        (
            *(run[name] for name in ("run", "workflow", "status", "step")),
            *[run["key"]] * has_keys,
            _ago(run["started"]),
            _ago(run["updated"]),
            _main_inputs(run["inputs"]),
        )
        for run in runs
    ]
    first = ("run", "workflow", "status", "step", *["key"] * has_keys)
    print_table((*first, "started", "changed", "inputs"), rows)


def describe_all(runs: list[dict[str, Any]]) -> str:
    entries = (f"{list_entry(run)}\n    {_details(run)}" for run in runs)
    return "\n".join(entries) or "No run is open."


def _details(run: dict[str, Any]) -> str:
    parts = (
        f"started {_ago(run['started'])}",
        run["key"] and f"key {run['key']}",
        _main_inputs(run["inputs"]),
        run.get("park_reason") and f"parked: {_line(run['park_reason'], 200)}",
    )
    return printable("; ".join(filter(None, parts)))


def _ago(at: float) -> str:
    return f"{span(max(time.time() - at, 0))} ago"


def _main_inputs(inputs: dict[str, Any]) -> str:
    """The first that the workflow declares, of those that hold anything."""
    held = [(name, each) for name, each in inputs.items() if each not in ("", [], None)]
    shown = [f"{name}={_line(value_as_text(each), _LONGEST)}" for name, each in held]
    return ", ".join(shown[:_MAIN_INPUTS]) + ", …" * (len(shown) > _MAIN_INPUTS)


def _line(text: str, longest: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= longest else f"{text[: longest - 1]}…"
