"""Parse command-line arguments: the command's name, NAME=VALUE and durations."""

import os
import shlex
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from unicodedata import normalize

import click
from statemark.engine.render import placeholder
from statemark.model.durations import WANTED, seconds_in
from statemark.model.values import MAX_SIZE, Typed, bad_value
from statemark.project.files import text_from
from statemark.project.root import Project

from .service.ownership import agent_variable
from .service.settings import Settings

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


def parse_inputs(settings: Settings, arguments: Sequence[str]) -> dict[str, Typed]:
    """Parse a workflow's inputs. No placeholder is printed for these, so none is refused."""
    return parse_values(
        settings, arguments, [each.partition("=")[2] for each in arguments]
    )


def parse_values(
    settings: Settings, arguments: Sequence[str], literal_words: Sequence[str] = ()
) -> dict[str, Typed]:
    """Parse NAME=VALUE arguments, and read the files that they name.

    `literal_words` are meant as they are even if they look like a placeholder.
    """
    values = {}
    for argument in arguments:
        name, equals, text = argument.partition("=")
        name = normalize("NFC", name)
        if not equals or not name:
            raise click.UsageError(
                f"`{argument}` has no name. Write each value as NAME=VALUE."
            )
        if name in values:
            raise bad_value(name, "given twice.")
        if text == placeholder(name) and text not in literal_words:
            raise bad_value(
                name, f"{text} is only a placeholder. Put the value in its place."
            )
        values[name] = Typed(_read(settings.project, name, text))
        values[name].folder = settings.folder
    return values


def _read(project: Project, name: str, text: str) -> str:
    if not text.startswith("@"):
        return text
    path = text[1:]
    if path.startswith("@"):
        return path
    advice = f"To give its text, write {name}=@- < {shlex.quote(path)}"
    if path.startswith("/"):
        if os.path.isfile(path) and not os.path.lexists(f"{project.root}{path}"):
            why = f"{text} is a path from the project's root, so the file {path} is not read."
            raise bad_value(name, f"{why} {advice}")
        return text
    # An agent may run `next` unasked. Its own rules for reading files see a `<`, and not an `@`.
    if path != "-" and agent_variable() and _is_private(project, path):
        why = "in an agent's shell, `@` reads no file that is hidden or outside the project."
        raise bad_value(name, f"{why} {advice}")
    try:
        with click.open_file(path, "rb") as file:
            data = file.read(MAX_SIZE + 1)
        if len(data) > MAX_SIZE:
            raise bad_value(name, f"larger than the limit of {MAX_SIZE >> 20} MB.")
        return text_from(data)
    except OSError as error:
        raise bad_value(
            name,
            f"can't read {path!r}: {error.strerror}. For a literal @ write @@.",
        ) from None
    except UnicodeDecodeError:
        raise bad_value(name, f"{path!r} is not UTF-8 text.") from None


def _is_private(project: Project, path: str) -> bool:
    """Whether a file is outside the project, or hidden in it or in the runs' folder."""
    real = os.path.realpath
    ways = (
        Path(os.path.relpath(real(path), real(top)))
        for top in (project.root, project.root / project.state_dir)
    )
    return all(any(part.startswith(".") for part in way.parts) for way in ways)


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
