"""Waits and deadlines in words, for diagrams, modules and `show` alike."""

from statemark.model.durations import LONG_UNITS
from statemark.model.workflow import Step
from statemark.steps.wait import Wait


def in_words(seconds: float) -> str:
    """Such as "1 hour 30 minutes"."""
    sizes: dict[str, float] = {}
    for unit, size in LONG_UNITS.items():
        sizes[unit], seconds = divmod(seconds, size)
    sizes["second"] = round(seconds, 6)
    parts = (f"{n:.12g} {unit}{'s' * (n != 1)}" for unit, n in sizes.items() if n)
    return " ".join(parts) or "0 seconds"


def waiting(step: Wait) -> str:
    """What follows "waits"."""
    if step.duration is not None:
        return in_words(step.duration)
    every, most = in_words(step.every), in_words(step.deadline or 0)
    return f"until its script succeeds, trying every {every} for up to {most}"


def too_late(step: Step) -> str:
    """When the step's deadline has passed."""
    what = "no answer" if step.waits_for else "no success"
    return f"{what} in {in_words(step.deadline or 0)}"
