"""What agents spent on each step, as text."""

from typing import Any

from statemark.errors import count

from .tables import print_table


def print_spending(steps: list[dict[str, Any]]) -> None:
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
