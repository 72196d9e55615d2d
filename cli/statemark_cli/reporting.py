"""The commands about mistakes: where a value came from, whose fault it was, and how often."""

import json
from collections import Counter
from typing import Any

import click
from statemark.engine.render import printable
from statemark.engine.state import Event

from . import provenance
from .common import Settings, command, print_json
from .reliability import summarise
from .tables import print_table

_BAR = 40


@command("why")
@click.argument("run")
@click.argument("name")
def why(settings: Settings, run: str, name: str) -> None:
    """Show where a value came from, back to the inputs."""
    settings.require_local("why")
    opened, settings.run = settings.open(run), None
    nodes = provenance.lineage(opened.driver.context, opened.driver.history(), name)
    if settings.as_json:
        print_json({"run": opened.id, "name": name, "values": nodes})
        return
    pending, seen = [(0, 0)], set()
    while pending:
        position, depth = pending.pop()
        node = nodes[position]
        origin = (
            f"set by {node['workflow']} › {node['set_by']} at step {node['clock']}"
            if node["set_by"]
            else f"an input of {node['workflow']}"
        )
        line = f"{node['name']} = {json.dumps(node['value'], ensure_ascii=False)}, {origin}"
        print(
            printable(
                "  " * min(depth, 20)
                + ("from " if depth else "")
                + line
                + (" (as above)" if position in seen else "")
            )
        )
        pending += (
            []
            if position in seen
            else [(source, depth + 1) for source in reversed(node["sources"])]
        )
        seen.add(position)


@command("blame")
@click.argument("run")
@click.argument("name")
@click.option("--reason", required=True, metavar="TEXT", help="What is wrong with it.")
def blame(settings: Settings, run: str, name: str, reason: str) -> None:
    """Record that a value was wrong, for `report`.

    If it explains a gate's rejection, it becomes that rejection's cause. Otherwise it
    counts as a mistake that escaped. The run itself does not move.
    """
    settings.require_local("blame")
    opened, settings.run = settings.open(run), None
    event = provenance.accusation(
        opened.driver.context, opened.driver.history(), name, reason
    )
    opened.driver.remark(event)
    if settings.as_json:
        print_json(
            {
                "run": opened.id,
                **{key: event[key] for key in ("value", "set_by", "lag")},
                "escaped": event["amends"] is None,
            }
        )
        return
    origin = (
        f"set by `{event['set_by']}`, lag {event['lag']}"
        if event["set_by"]
        else "an input"
    )
    print(
        f"Recorded `{name}` ({origin}) as {'the cause of the rejection' if event['amends'] else 'a mistake that escaped'}."
    )


@command("report")
@click.argument("name", required=False)
def report(settings: Settings, name: str | None) -> None:
    """Show how reliable the runs of a workflow, or all runs, have been.

    The lag of a mistake is how many steps after it a gate noticed.
    """
    logs = settings.logs()
    if name is not None:
        logs = _of_workflow(settings, logs, name)
    figures = summarise(logs)
    if settings.as_json:
        print_json(figures)
    else:
        _print_report(figures)


def _of_workflow(
    settings: Settings, logs: dict[str, list[Event]], name: str
) -> dict[str, list[Event]]:
    """The runs that started or called the workflow."""

    def runs_of(wanted: str) -> dict[str, list[Event]]:
        return {
            run: log
            for run, log in logs.items()
            if any(
                each["event"] == "called" and each["workflow"] == wanted for each in log
            )
        }

    # With none, it may be a path or a slip of the pen.
    return runs_of(name) or runs_of(settings.host().loader.link(name)["name"])


def _percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1%}"


def _print_report(figures: dict[str, Any]) -> None:
    print(
        "Runs: {runs} ({finished} finished, {failed} failed, {aborted} aborted).".format(
            **figures
        )
    )
    mistakes = [each for each in figures["errors"] if not each["overridden"]]
    overridden = len(figures["errors"]) - len(mistakes)
    print(
        f"Mistakes: {len(mistakes) - figures['escaped']} caught, {figures['escaped']} escaped."
        f" Rejections overridden: {overridden}. Steps thrown away: {figures['thrown_away']}."
    )
    if figures["lags"]:
        print()
        rows = [
            (
                each["set_by"] or "(unknown)",
                each["found_by"] or "(escaped)",
                each["count"],
                each["mean"] and f"{each['mean']:.1f}",
                each["max"],
            )
            for each in figures["lags"]
        ]
        print_table(
            ("step that erred", "caught by", "times", "mean lag", "max lag"), rows
        )
    if lags := Counter(each["lag"] for each in mistakes if each["lag"] is not None):
        print("\nlag  mistakes")
        for lag, times in sorted(lags.items()):
            print(
                f"{lag:3}  {'█' * -(-times * min(_BAR, 4 * max(lags.values())) // max(lags.values()))} {times}"
            )
    if figures["steps"]:
        print()
        steps = [
            (
                f"{each['workflow']} › {each['step']}",
                each["runs"],
                _percent(each["first_try_rate"]),
            )
            for each in figures["steps"]
        ]
        print_table(("step", "runs", "right first time"), steps)
        print(
            f"\nTheir product is {_percent(figures['expected_rate'])}."
            f" Of the runs that ended, {_percent(figures['observed_rate'])} finished with no mistake."
        )
