"""Changes as text for a terminal, and as a pull-request comment."""

import re

from ..emit.index import markdown_text
from ..emit.mermaid import changed_part
from .changes import Change, Comparison

MARK = "<!-- statemark diff -->"
# GitHub's limit is 65,536 characters. It is held in bytes, in case that is how they are counted.
_ROOM = 60_000
_LONGEST_LINE = 400


def sentence(change: Change) -> str:
    """Describe a change in one line, with names and code between backticks."""
    if change.change == "ceiling-changed":
        return f"ceiling changed: {change.detail}"
    subject = " → ".join(f"`{each}`" for each in (change.step, change.target) if each)
    what = " ".join(
        filter(None, (change.change.replace("-", " ") + ":" * bool(subject), subject))
    )
    return " ".join((f"{what} ({change.detail})" if change.detail else what).split())


def _sign(change: Change) -> str:
    return {"added": "+", "removed": "-"}.get(change.change.rpartition("-")[2], "~")


def summary(comparisons: list[Comparison], revision: str) -> str:
    changes = [change for each in comparisons for change in each.changes]
    if not changes:
        return f"No machine has changed since {revision}."
    risky = sum(bool(change.risks) for change in changes)
    return f"{len(changes)} change{'s' * (len(changes) > 1)} since {revision}, {risky or 'none'} risky."


def as_text(comparisons: list[Comparison], revision: str) -> str:
    lines = []
    for comparison in comparisons:
        lines.append(comparison.name)
        for change in comparison.changes:
            lines.append(f"  {_sign(change)} {sentence(change)}")
            lines += [f"      RISKY: {reason}" for reason in change.risks]
        lines.append("")
    return "\n".join([*lines, summary(comparisons, revision)])


def _inline(text: str) -> str:
    """Escape a line for Markdown, keeping only its code spans."""
    text = text if len(text) <= _LONGEST_LINE else text[:_LONGEST_LINE] + "…"
    parts = re.split(r"`([^`]+)`", text)
    return "".join(
        f"`{part}`" if index % 2 else _plain(part) for index, part in enumerate(parts)
    )


def _plain(text: str) -> str:
    return (
        " " * text.startswith(" ")
        + markdown_text(text)
        + " " * (text.endswith(" ") and bool(text.strip()))
    )


def as_markdown(comparisons: list[Comparison], revision: str) -> str:
    """Write a comment that fits GitHub's limit. Risks get room first, then other changes, then diagrams."""
    head = f"{MARK}\n## Workflow changes\n\n{markdown_text(summary(comparisons, revision))}\n"
    titles = [f"\n### {markdown_text(each.name)}\n\n" for each in comparisons]
    wanted: list[tuple[int, int, str]] = []
    for index, comparison in enumerate(comparisons):
        for change in comparison.changes:
            warning = (
                f"**Risky:** {_inline('; '.join(change.risks))}. "
                if change.risks
                else ""
            )
            line = _inline(sentence(change))
            wanted.append(
                (not change.risks, index, f"- {warning}{line[0].upper()}{line[1:]}\n")
            )
        touched = {
            name
            for change in comparison.changes
            for name in (change.step, change.target)
            if name
        }
        altered = {
            change.step
            for change in comparison.changes
            if change.step and not change.target
        }
        risky = {
            (each.step, each.target)
            for each in comparison.changes
            if each.risks and (each.step or each.target)
        }
        if diagram := changed_part(
            comparison.old, comparison.new, touched, altered, risky
        ):
            wanted.append((2, index, f"\n```mermaid\n{diagram.rstrip()}\n```\n"))

    room, left_out = _ROOM - len(head.encode()), 0
    bodies = [""] * len(comparisons)
    for _, index, text in sorted(wanted, key=lambda each: each[0]):
        text = text if bodies[index] else titles[index] + text
        if len(text.encode(errors="replace")) > room:
            left_out += 1
        else:
            room -= len(text.encode(errors="replace"))
            bodies[index] += text
    tail = (
        f"\n{left_out} more changes or diagrams did not fit. `statemark diff` lists every change.\n"
        if left_out
        else ""
    )
    return head + "".join(bodies) + tail
