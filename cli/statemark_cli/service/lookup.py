"""Find the workflow that a command names, which may be ordinary Markdown, and read its inputs.

`start` comes through here, so the compiler is imported only once a file needs it.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from statemark import Refused
from statemark.project.root import Project

from ..arguments import parse_inputs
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
