"""The failures that a run has gone on past. The next question shows them to the person.

A failure is forgotten when its step is tried again, so a test that was repaired is not listed.
"""

from collections.abc import Callable, Collection
from textwrap import indent
from typing import Any, TypedDict

from ..errors import count
from .context import Context
from .heap import Key

_MOST_LINES, _MOST_OUTPUTS, _LONGEST_OUTPUT = 50, 3, 2000


class Tolerated(TypedDict):
    call: int
    clock: int
    step: str | None  # None if a later visit does not make up for it
    summary: str
    output: str


def record(
    context: Context, summary: str, output: str = "", is_final: bool = False
) -> None:
    """Remember a failure of the present step."""
    cursor = context.cursor
    if context.call["caller"]:
        summary = f"In `{context.workflow.name}`: {summary}"
    entry = Tolerated(
        call=context.call["id"],
        clock=cursor.clock,
        step=None if is_final else cursor.step,
        summary=summary,
        output=output[-_LONGEST_OUTPUT:].strip("\n"),
    )
    cursor.tolerated = context.write_list([entry], cursor.tolerated)


def unset_outputs(context: Context, kept: Collection[str] = ()) -> None:
    """The present step has failed, so older values must not pass for its outputs."""
    lost = {name for edge in context.step.exits() for name in edge.unsets} - {*kept}
    if context.workflow.unsets_on_failure and not lost.isdisjoint(context.bindings):
        context.bindings = {n: b for n, b in context.bindings.items() if n not in lost}
        context.cursor.values = context.heap.put(context.bindings)


def forget_step(context: Context) -> None:
    """The present step is being tried again."""
    place = context.call["id"], context.cursor.step
    _forget(context, lambda entry: (entry["call"], entry["step"]) == place)


def forget_call(context: Context) -> None:
    """The present call has failed, and that one failure stands for all within it."""
    _forget(context, lambda _: True)


def _forget(context: Context, is_over: Callable[[Tolerated], bool]) -> None:
    cursor = context.cursor
    own, older = split(context, cursor.tolerated, after=context.call["id"])
    cursor.tolerated = context.write_list((e for e in own if not is_over(e)), older)


def split(
    context: Context, key: Key | None, after: int
) -> tuple[list[Any], Key | None]:
    """Take off a linked list's items whose `clock` is past that one. Also gives the rest."""
    items = []
    while key is not None and (link := context.heap.get(key))[0]["clock"] > after:
        items.append(link[0])
        key = link[1]
    return items[::-1], key


def hand_up(branch: Context, parent: Context, label: str | int) -> None:
    """Give the parent what a branch that has ended went past, or else the branch's own failure."""
    own: list[Tolerated] = branch.read_list(branch.cursor.tolerated)
    if branch.cursor.status == "finished":
        parent.cursor.tolerated = parent.write_list(own, parent.cursor.tolerated)
        return
    why = branch.cursor.feedback or "\n".join(each["output"] for each in own)
    what = f"Item {label + 1}" if isinstance(label, int) else f"The branch `{label}`"
    record(parent, f"{what} of `{parent.cursor.step}` failed.", why)


def unseen(context: Context) -> list[Tolerated]:
    """Those of every cursor, since a sibling's failure bears on what a person approves."""
    cursors = context.all_cursors()
    return [
        entry for each in cursors for entry in each.read_list(each.cursor.tolerated)
    ]


def listed(context: Context, shown: str) -> str:
    """The list for a question. An output that is in `shown` already is not repeated."""
    entries = unseen(context)
    if not entries:
        return ""
    lines = ["The run has gone on past these failures:", ""]
    if earlier := entries[:-_MOST_LINES]:
        lines.append(f"- {count(len(earlier), 'earlier failure')}, which the log has.")
    for age, entry in reversed(list(enumerate(entries[::-1][:_MOST_LINES]))):
        lines.append(f"- {entry['summary']}")
        if age < _MOST_OUTPUTS and _words(entry["output"]) not in _words(shown):
            lines += ["", indent(entry["output"], " " * 6), ""]
    return "\n".join(lines).rstrip()


def of_scripts(failures: list[dict[str, Any]]) -> str:
    """The last few that printed something. A silent one is most often a mere test."""
    told = [each for each in failures if each["output"]]
    parts = [
        f"`{each['step']}` "
        + ("timed out" if each["timed_out"] else f"failed with exit {each['code']}")
        + f". The end of its output:\n\n{indent(each['output'], '    ')}"
        for each in told[-_MOST_OUTPUTS:]
    ]
    if earlier := told[:-_MOST_OUTPUTS]:
        parts.insert(0, f"The log has {count(len(earlier), 'earlier failure')}.")
    return "\n\n".join(parts)


def _words(text: str) -> str:
    return " ".join(text.split())
