"""The words for durations, deadlines and choices, shared by diagrams, modules and `show`."""

import re
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from markdown_it.token import Token
from statemark.errors import count
from statemark.model.durations import LONG_UNITS
from statemark.model.text import (
    EndIf,
    Goto,
    If,
    Text,
    Value,
    Var,
)
from statemark.model.workflow import Step
from statemark.steps.call import Call
from statemark.steps.parallel import Parallel
from statemark.steps.wait import Wait

from ..model import TO_APPROVE, WHEN_DONE
from ..read.markdown import inline_tokens


def in_words(seconds: float) -> str:
    """Spell out a duration, such as "1 hour 30 minutes"."""
    sizes: dict[str, float] = {}
    for unit, size in LONG_UNITS.items():
        sizes[unit], seconds = divmod(seconds, size)
    sizes["second"] = round(seconds, 6)
    parts = (f"{n:.12g} {unit}{'s' * (n != 1)}" for unit, n in sizes.items() if n)
    return " ".join(parts) or "0 seconds"


def waiting(step: Wait) -> str:
    """Describe a `wait` step, in words that follow "waits"."""
    if step.duration is not None:
        return in_words(step.duration)
    if step.event:
        most = f" for up to {in_words(step.deadline)}" if step.deadline else ""
        return f"for the event `{step.event}`{',' * bool(most)}{most}"
    every, most = in_words(step.every), in_words(step.deadline or 0)
    return f"until its script succeeds, trying every {every} for up to {most}"


def visits(step: Step) -> str:
    return count(step.max_visits or 0, "visit")


def calls(step: Call) -> str:
    return f"calls {step.workflow or f'the one in {step.workflow_from}'}"


def too_late(step: Step) -> str:
    """Describe a missed deadline, such as "no answer in 1 hour"."""
    what = "no answer" if step.waits_for else "no success"
    what = "no event" if step.awaited_event else what
    return f"{what} in {in_words(step.deadline or 0)}"


# Without an arrow, more than this is an instruction and not the name of a choice.
LONGEST_WITHOUT_ARROW = 100

# No file can hold a surrogate, so none can imitate this stand-in for a `goto`.
_GOTO = re.compile("\ud802([0-9]+)\ud801")
_ARROW_AT_END = re.compile(r"(?:→|->)\s*\Z")
_SENTENCE_THEN_LINE = re.compile(r"(?<=[.!?])\n(?=.*\w)")
_LEAD_IN = re.compile(
    r"(?:\A| )(?:(?:and|then|do|run|use|call|(?:go|proceed|return)(?: back)? to) ?){1,3}\Z",
    re.IGNORECASE,
)
_PUNCTUATION = " ,;:.–—"
_known: WeakKeyDictionary[Step, dict[str, list[str]]] = WeakKeyDictionary()


def words_of(step: Step) -> dict[str, list[str]]:
    """The step's `choice_words`, cached because parsing Markdown is slow."""
    if step not in _known:
        _known[step] = choice_words(step.text)
    return _known[step]


def choice_words(text: Text) -> dict[str, list[str]]:
    """The author's words for each choice, by target. They are left out where it is unclear whose they are."""
    targets = [piece.target for piece in text if isinstance(piece, Goto)]
    found: dict[str, list[str]] = {}
    for inline in inline_tokens(_marked(text)) if targets else ():
        for number, words in _choices_in(_as_read(inline)):
            if words:
                found.setdefault(targets[number], []).append(words)
    return found


def _marked(text: Text) -> str:
    parts, gotos = [], 0
    for piece in text:
        match piece:
            case str():
                parts.append(piece)
            case Goto():
                parts.append(f"\ud802{gotos}\ud801")
                gotos += 1
            case Var(name):
                parts.append(f"‹{name}›")
            case Value(expr):
                parts.append(f"‹{expr.source}›")
            case If() | EndIf():
                continue
            case _:
                parts.append("…")
    return "".join(parts)


def _as_read(inline: Token) -> str:
    """A paragraph's text without emphasis, backticks and the addresses of links."""
    return "".join(
        "\n" if child.type.endswith("break") else child.content
        for child in inline.children or ()
    )


def _choices_in(paragraph: str) -> Iterator[tuple[int, str]]:
    before = ""
    for line in paragraph.split("\n"):
        first, *rest = _GOTO.split(line)
        before += first
        if len(rest) == 2:  # two choices on a line may have their words on either side
            yield int(rest[0]), _words(before, after=rest[1])
        before = "" if rest else f"{before}\n"


def _words(before: str, after: str) -> str:
    if arrow := _ARROW_AT_END.search(before):
        return " ".join(before[: arrow.start()].split()).rstrip(",:")
    before = " ".join(_SENTENCE_THEN_LINE.split(before)[-1].split())
    after = after.strip(_PUNCTUATION)
    if max(len(before), len(after)) > LONGEST_WITHOUT_ARROW:
        return ""
    is_set_off = before.endswith((":", ","))
    if not is_set_off:
        before = _LEAD_IN.sub("", before)
        is_set_off = before.endswith((":", ","))
    before = before.strip(_PUNCTUATION)
    if before in (WHEN_DONE, TO_APPROVE) or (before and after and not is_set_off):
        return ""
    return before or after


def enough(step: Parallel) -> str:
    """Words for when a `parallel` step's join succeeds."""
    if step.need:
        return f"at least {step.need} of {len(step.branches)} succeeded"
    return "all that ran succeeded" if step.conditions() else "all succeeded"
