"""What the engine asks about patterns, files, records and the time. See `effects`."""

from typing import NamedTuple

from .effects import Link, ListTagged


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


class Now(NamedTuple):
    """Gives the time, in seconds since 1970."""


QUERIES = (
    Now,
    Match,
    FindPath,
    ComparePaths,
    HashPath,
    MakeRunDir,
    FetchRecord,
    Link,
    ListTagged,
)
