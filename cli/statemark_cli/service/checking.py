"""Finding the mistakes in workflows."""

from pathlib import Path
from typing import Any

from statemark import Refused
from statemark_compiler.workspace import Workspace

from .ordinary import find_entry, notes_on, passed_over, settle_root
from .settings import Settings


def diagnose(
    settings: Settings,
    names: tuple[str, ...],
    with_session: bool = False,
    steps: str | None = None,
) -> tuple[list[dict[str, Any]], int]:
    """The diagnostics of the named workflows, or of all; and how many were looked at."""
    if steps and not names:
        raise Refused("usage", "`--steps` needs the path of a Markdown file.")
    try:
        if names:
            settle_root(settings, names[0])
        workspace = Workspace(settings.project)
        named = (find_entry(workspace, name, settings.folder, steps) for name in names)
        entries = list(dict.fromkeys(named)) or workspace.entries()
        if with_session and (folder := settings.project.session_dir):
            entries += [
                each
                for each in workspace.entries(scratch=True)
                if each.file.startswith(f"{folder}/")
            ]
    except Refused as refusal:
        if not refusal.diagnostics:
            raise
        return refusal.diagnostics, 0
    notes = [note for entry in entries for note in notes_on(workspace, entry)]
    for note in notes if names else passed_over(workspace):
        settings.note(note)
    return [each.to_json() for each in workspace.diagnostics(entries)], len(entries)


def root_of_diagnostics(settings: Settings) -> Path:
    """The folder from which diagnostics name their files."""
    try:
        return settings.project.root
    except Refused as refusal:  # the settings themselves are at fault
        folders = (
            [settings.config.absolute().parent]
            if settings.config
            else [Path.cwd(), *Path.cwd().parents]
        )
        return next(
            (
                each
                for each in folders
                if (each / refusal.diagnostics[0]["file"]).exists()
            ),
            folders[0],
        )
