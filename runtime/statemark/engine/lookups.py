"""The queries about the project's files, records and patterns. See `effects` for their rules."""

from typing import NamedTuple

from .effects import Query


class Match(NamedTuple):
    """Whether the pattern matches the whole text."""

    pattern: str
    text: str


class FindPath(NamedTuple):
    """Gives the path relative to the root, if it exists in the project."""

    path: str


class ComparePaths(NamedTuple):
    """Refuses a relative path that names another file from `folder` than from the root."""

    path: str
    folder: str


class HashPath(NamedTuple):
    """Gives a hash of a file's or folder's content."""

    path: str


class MakeRunDir(NamedTuple):
    """Makes the run's folder, unless it is there."""

    path: str


class FetchRecord(NamedTuple):
    """Gives the record behind a `ref`."""

    name: str
    command: tuple[str, ...]
    id: str


class CheckRepository(NamedTuple):
    """Refuses unless git worktrees can be made. Temporal always does."""


class InWorktree(NamedTuple):
    """Gives the answer to the query, with `cwd` in the place of the project's root."""

    cwd: str
    query: Query
