"""A project on this machine: its settings, files and generated modules.

`root` finds the project and has `settings` read its settings file. `loaders` finds a
workflow's generated module by name, and `modules` runs a module's text without importing it,
which is how a run keeps its own version. `paths` checks and hashes the files of `path` values.
"""

from ..lazy import defer
from .root import Project, find_project, project_at

__all__ = ["Project", "find_project", "project_at"]

defer(globals(), "files loaders")
