"""Find the workflow that a command names, which may be ordinary Markdown, and read its NAME=VALUE arguments.

`start` comes through here, so the compiler is imported only once a file needs it.
"""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

import click
from statemark import Refused
from statemark.engine.render import placeholder
from statemark.model.values import MAX_SIZE, Typed, bad_value
from statemark.project.files import text_from
from statemark.project.root import Project

from .ownership import agent_variable
from .settings import Settings

if TYPE_CHECKING:
    from statemark_compiler.discovery import Entry
    from statemark_compiler.workspace import Workspace


def reference_for(settings: Settings, name: str, steps: str | None) -> str:
    """Turn a command's NAME and `--steps` into a reference that a loader takes."""
    if steps is None and not name.lower().endswith(".md"):
        return name
    from statemark_compiler.workspace import Workspace

    workspace = Workspace(settings.project)
    try:
        entry = find_entry(workspace, name, settings.folder, steps)
    except Refused:
        if steps:
            raise
        return name  # the loader has other places to look
    for note in notes_on(workspace, entry):
        settings.note(note)
    return f"@/{entry.file}#steps={steps}" if steps else name


def find_entry(
    workspace: "Workspace", name: str, folder: str, steps: str | None
) -> "Entry":
    if steps is None:
        return workspace.find_any(name, folder)
    if not re.fullmatch(r"#{2,3}|numbered|[0-9]{1,3}", steps):
        message = f"`--steps` takes '##', '###', numbered or a sequence's number, and not `{steps}`."
        raise Refused("usage", message)
    file = workspace.find(name, folder).file
    entry = workspace.find_any(f"@/{file}#steps={steps}")
    if entry.steps is None:
        if not workspace.read(entry).sources:
            workspace.valid(entry)  # one that can't be read passes for a workflow
        message = (
            f"`--steps` is for ordinary Markdown, and {file} is a workflow:"
            " its config blocks say what its steps are. Leave `--steps` out."
        )
        raise Refused("usage", message)
    return entry


def inputs_for(settings: Settings, name: str, words: Sequence[str]) -> dict[str, Any]:
    """Parse a workflow's NAME=VALUE inputs or, for ordinary Markdown, the words for its $ARGUMENTS."""
    if not (words and name.lower().endswith(".md")):
        return parse_inputs(settings, words)
    from statemark_compiler.discovery import ARGUMENTS
    from statemark_compiler.workspace import Workspace

    workspace = Workspace(settings.project)
    entry = None
    with suppress(Refused):  # the loader has other places to look
        entry = workspace.find_any(name, settings.folder)
    if entry is None or entry.steps is None:
        return parse_inputs(settings, words)
    if not workspace.read(entry).workflow.inputs:
        message = f"{entry.file} has no $ARGUMENTS, so `{words[0]}` has no place in it."
        raise Refused("usage", message)
    return {ARGUMENTS: " ".join(words)}


def choose_root(settings: Settings, name: str) -> None:
    """Make the current folder the root, where scripts run, for a workflow in no project."""
    if not settings.has_guessed_root:
        return
    from statemark_compiler.workspace import Workspace

    here = Project(Path.cwd())
    with suppress(Refused):
        if Workspace(here).find_any(name).steps is None:
            settings.project = here


def notes_on(workspace: "Workspace", entry: "Entry") -> list[str]:
    """Return notes on what may surprise someone who runs this file."""
    if entry.steps is None or workspace.read(entry).diagnostics:
        return []
    from statemark_compiler.read.ordinary import remarks

    text = workspace.read(entry).sources[entry.file]
    return [f"Note: {entry.file} {each}" for each in remarks(text, entry.steps)]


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
