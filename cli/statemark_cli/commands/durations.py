"""An option that takes a length of time."""

from datetime import timedelta

import click
from statemark.model.durations import WANTED, seconds_in


def duration(text: str) -> timedelta:
    seconds = seconds_in(text if text[-1:].isalpha() else f"{text}s")
    if seconds is None or seconds > timedelta.max.days * 86_400:
        raise click.BadParameter(f"{text!r} is no duration. Give {WANTED}.")
    return timedelta(seconds=seconds)


def duration_with_unit(text: str) -> timedelta:
    """For deleting, where 14 seconds in place of 14 days would take nearly all."""
    length = duration(text)
    if length and not text[-1].isalpha():
        raise click.BadParameter(
            f'Give the unit, as in "{text}d", "{text}h" or "{text}s".'
        )
    return length
