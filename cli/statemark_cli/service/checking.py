"""Finding the mistakes in workflows."""

from pathlib import Path
from typing import Any

from statemark import Refused
from statemark_compiler.workspace import Workspace

from .settings import Settings


def diagnose(
    settings: Settings, names: tuple[str, ...], with_session: bool = False
) -> tuple[list[dict[str, Any]], int]:
    """The diagnostics of the named workflows, or of all; and how many were looked at."""
    try:
        workspace = Workspace(settings.project)
        entries = (
            list(dict.fromkeys(workspace.find(name, settings.folder) for name in names))
            or workspace.entries()
        )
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
