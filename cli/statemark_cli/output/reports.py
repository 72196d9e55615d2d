"""Print a run's log and transcripts, a value's lineage, and the tables of `report`."""

import json
import math
from collections import Counter
from datetime import datetime
from typing import Any

from statemark.engine.render import printable
from statemark.engine.sentences import sentence
from statemark.engine.state import Event
from statemark.errors import count, listing

from .runs import branch_name
from .terminal import print_table
from .times import date_and_time, span

_BAR = 40
_MAX_ADVICE = 3


def print_log(events: list[Event]) -> None:
    has_branches = any("branch" in event for event in events)
    times = [
        datetime.fromtimestamp(each["at"]).astimezone() if "at" in each else None
        for each in events
    ]
    rows = [
        (
            at.strftime("%Y-%m-%d %H:%M:%S") if at else "",
            event["clock"],
            *[event.get("branch", "")] * has_branches,
            f"{event['workflow']} › {event['step']}",
            _what_happened(event),
        )
        for at, event in zip(times, events, strict=True)
    ]
    print_table(
        ("time", "#", *["branch"] * has_branches, "step", "what happened"), rows
    )


def _what_happened(event: Event) -> str:
    """Describe an event, with times in the local zone."""
    if event["event"] == "sleeping" and event["until"]:
        return f"sleeping until {date_and_time(event['until'])}"
    return sentence(event)


def describe_attempt(attempt: dict[str, Any]) -> str:
    seconds, cost, branch = attempt["seconds"], attempt["cost_usd"], attempt["branch"]
    facts = [
        f"{attempt['workflow']} › {attempt['step']}",
        branch and f"in {branch_name(branch)}",
        f"step {attempt['clock']}",
        f"attempt {attempt['number']}",
        attempt["agent"],
        date_and_time(attempt["began"]),
        "not ended" if seconds is None else f"{seconds:.1f}s",
        "" if cost is None else f"${cost:.4f}",
    ]
    parts = [
        f"=== {', '.join(filter(None, facts))}",
        f"--- Prompt\n{attempt['prompt']}",
        f"--- Transcript\n{attempt['transcript']}",
        attempt["failure"] and f"--- No answer\n{attempt['failure']}",
    ]
    return "\n".join(filter(None, parts))


def describe_origin(node: dict[str, Any]) -> str:
    """Say where a value of `why` came from."""
    workflow, step, by = node["workflow"], node["set_by"], node["given_by"]
    if not step:
        return f"an input of {workflow}" + (f", corrected by {by}" if by else "")
    verb = f"given by {by} for" if by else "set by"
    return f"{verb} {workflow} › {step} at step {node['clock']}"


def print_lineage(nodes: list[dict[str, Any]]) -> None:
    pending, seen = [(0, 0)], set()
    while pending:
        position, depth = pending.pop()
        node = nodes[position]
        value = json.dumps(node["value"], ensure_ascii=False)
        line = f"{node['name']} = {value}, {describe_origin(node)}"
        prefix = "  " * min(depth, 20) + ("from " if depth else "")
        if position in seen:
            line += " (as above)"
        else:
            pending += [(source, depth + 1) for source in reversed(node["sources"])]
        seen.add(position)
        print(printable(prefix + line))


def _percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1%}"


def print_report(figures: dict[str, Any]) -> None:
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
                (
                    f"{each['set_in']} › {each['set_by']}"
                    if each["set_by"]
                    else "(unknown)"
                ),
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
        most = max(lags.values())
        for lag, times in sorted(lags.items()):
            bar = "█" * math.ceil(times * min(_BAR, 4 * most) / most)
            print(f"{lag:3}  {bar} {times}")
    if figures["came_back"]:
        print()
        _print_came_back(figures["came_back"])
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
        print(f"\nTheir product is {_percent(figures['expected_rate'])}.", end="")
        if (rate := figures["observed_rate"]) is None:
            print(" No run has ended.")
        else:
            flaw = "mistake or rework" if figures["came_back"] else "mistake"
            print(f" Of the runs that ended, {_percent(rate)} finished with no {flaw}.")
    if figures["effort"]:
        print()
        _print_effort(figures["effort"])
    if figures["checks"]:
        print()
        print(printable("\n".join(map(_advice, figures["checks"][:_MAX_ADVICE]))))
    if figures["spending"]:
        print()
        _print_spending(figures["spending"])


def _print_effort(steps: list[dict[str, Any]]) -> None:
    """Print each step's totals, the slowest first. A step that took nothing and never came round is left out."""

    def time(seconds: float) -> str | None:
        return span(seconds) if seconds >= 0.5 else None

    rows = [
        (
            f"{each['workflow']} › {each['step']}",
            each["rounds"],
            each["max_rounds"],
            time(each["seconds"]),
            time(each["waited_seconds"]),
            _dollars(each["cost_usd"]),
        )
        for each in sorted(steps, key=lambda s: -s["seconds"] - s["waited_seconds"])
    ]
    rows = [row for row in rows if row[2] > 1 or any(row[3:])] or rows
    headers = (
        "step",
        "rounds",
        "most in a run",
        "time",
        "waiting for a person",
        "cost",
    )
    print_table(headers, rows)


def _advice(check: dict[str, Any]) -> str:
    values = f" of {listing(check['values'])}" if check["values"] else ""
    saved = [
        count(check["steps"], "step"),
        span(check["seconds"]) if check["seconds"] >= 0.5 else None,
        _dollars(check["cost_usd"]),
    ]
    return (
        f"A check{values} right after {check['workflow']} › {check['after']} would have"
        f" saved {', '.join(filter(None, saved))}, over {count(check['mistakes'], 'mistake')}."
    )


def _print_came_back(reworks: list[dict[str, Any]]) -> None:
    times = Counter(
        (f"{step['workflow']} › {step['step']}", each["sent_by"] or "", each["why"])
        for each in reworks
        for step in each["steps"]
    )
    rows = [(*row, count) for row, count in times.most_common()]
    print_table(("work that came back", "from", "why", "times"), rows)


def _print_spending(steps: list[dict[str, Any]]) -> None:
    rows = [
        (
            f"{each['workflow']} › {each['step']}",
            each["attempts"],
            _tokens(each["input_tokens"]),
            _tokens(each["output_tokens"]),
            _dollars(each["cost_usd"]),
            _waste(each["thrown_away"]),
        )
        for each in steps
    ]
    headers = ("step", "attempts", "tokens in", "tokens out", "cost", "thrown away")
    print_table(headers, rows)
    unpriced = sum(each["unpriced"] for each in steps)
    if any(each["cost_usd"] is not None for each in steps):
        cost = sum(each["cost_usd"] or 0 for each in steps)
        waste = sum(each["thrown_away"]["cost_usd"] or 0 for each in steps)
        rest = f" No cost was reported for {count(unpriced, 'attempt')}." * bool(
            unpriced
        )
        print(
            f"\nAgents reported {_dollars(cost)}, of which {_dollars(waste)}"
            f" went on work that was thrown away.{rest}"
        )


def _tokens(number: int | None) -> str | None:
    return None if number is None else f"{number:,}"


def _dollars(cost: float | None) -> str | None:
    return None if cost is None else f"${cost:,.4f}"


def _waste(sums: dict[str, Any]) -> str | None:
    if not sums["attempts"]:
        return None
    tokens = (sums["input_tokens"] or 0) + (sums["output_tokens"] or 0)
    amount = _dollars(sums["cost_usd"]) or (f"{tokens:,} tokens" if tokens else "")
    return ", ".join(filter(None, [count(sums["attempts"], "attempt"), amount]))
