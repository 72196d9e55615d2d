"""Parse command-line arguments: the command's name and durations."""

from datetime import timedelta

import click
from statemark.model.durations import WANTED, seconds_in

_OPTIONS_WITH_VALUES = (
    "--config",
    "-p",
    "--protocol",
    "--temporal",
    "--namespace",
    "--task-queue",
)


VALUES_HELP = (
    "In NAME=VALUE, write lists and records as JSON. NAME=@file reads the value from a file, and"
    " NAME=@- from standard input. NAME=@/src/a.py is a path from the project's root, and is not"
    " read. For any other text that begins with @, write @@."
)


def command_name(arguments: list[str]) -> str:
    """Find the command among statemark's arguments, even if its options are wrong."""
    words = iter(arguments)
    for word in words:
        if word in _OPTIONS_WITH_VALUES:
            next(words, None)
        elif not word.startswith("-"):
            return word
    return ""


def duration(text: str) -> timedelta:
    seconds = seconds_in(text if text[-1:].isalpha() else f"{text}s")
    if seconds is None or seconds > timedelta.max.days * 86_400:
        raise click.BadParameter(f"{text!r} is no duration. Give {WANTED}.")
    return timedelta(seconds=seconds)


def duration_with_unit(text: str) -> timedelta:
    """Parse a duration that must have its unit: 14 seconds for 14 days would delete nearly all."""
    length = duration(text)
    if length and not text[-1].isalpha():
        raise click.BadParameter(
            f'Give the unit, as in "{text}d", "{text}h" or "{text}s".'
        )
    return length
