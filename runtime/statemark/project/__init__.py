"""A project on this machine: its settings, files and generated modules."""

from .root import Project, find_project, project_at

__all__ = ["Project", "find_project", "project_at"]
