"""A project: finding its root, and making its state folder."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from . import settings

Vendoring = bool | Literal["minimal"]
SETTINGS_FILES = ("statemark.toml", "pyproject.toml", "donna.toml")


@dataclass
class Project:
    """A project's root and settings. Folders are relative to `root`, with forward slashes."""

    root: Path
    settings_file: str | None = None
    workflow_dirs: tuple[str, ...] = ("workflows",)
    output_dir: str = "generated"
    state_dir: str = ".statemark"
    session_dir: str | None = None
    emit: tuple[str, ...] = ("python", "diagrams")
    vendor_runtime: Vendoring = False
    allow: tuple[str, ...] = ()
    max_shown: int = 8000
    max_automatic_steps: int = 10_000
    notify: tuple[str, ...] = ()
    models: dict[str, dict[str, str]] = field(default_factory=dict)
    roles: dict[str, tuple[str, ...]] = field(default_factory=dict)
    worktree_copy: tuple[str, ...] = ()
    worktree_setup: str = ""
    journal_cmd: tuple[str, ...] = ()
    defaults_tail_section_kind: str | None = None
    temporal_address: str | None = None
    temporal_namespace: str = "default"
    temporal_task_queue: str = "statemark"
    temporal_tls: bool = False
    temporal_tls_ca: str | None = None
    temporal_tls_cert: str | None = None
    temporal_tls_key: str | None = None
    temporal_shared_dir: str | None = None

    @property
    def scratch_dirs(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.state_dir, self.session_dir)))


def find_project(start: Path | None = None, fallback: Path | None = None) -> Project:
    """The project that holds a folder, by default the current one."""
    start = (start or Path.cwd()).absolute()
    folders = [start, *start.parents]
    for folder in folders:
        if project := _configured(folder):
            return project
    with_workflows = (folder for folder in folders if _has_workflows(folder))
    return Project(next(with_workflows, fallback or start))


def project_at(root: Path) -> Project:
    return _configured(root.absolute()) or Project(root.absolute())


def _has_workflows(folder: Path) -> bool:
    return folder.name != ".github" and os.path.isdir(folder / "workflows")


def _configured(folder: Path) -> Project | None:
    for name in SETTINGS_FILES:
        if os.path.isfile(folder / name) and (project := read_settings(folder / name)):
            return project
    return None


def read_settings(path: Path) -> Project | None:
    """The project of a settings file. None for a pyproject.toml that says nothing about statemark."""
    found = settings.settings_in(path)
    return None if found is None else Project(path.parent, path.name, **found)
