"""What the engine asks of the outside world.

Only `Execute` changes anything there, so only it needs the state saved first. The
others may be repeated freely, and fail by raising `Refused`.
"""

from collections.abc import Generator
from typing import Any, NamedTuple, TypedDict, TypeVar

from ..heap import Key, LongText


class Execute(NamedTuple):
    """Run a step's script, or take up the one named by `State.job`. Gives a `Result`."""

    module: Key
    workflow: str
    step: str
    values: dict[str, Any]
    delay: float


class Result(NamedTuple):
    """How a script ended. `code` is negative for a signal, and None if it was lost."""

    code: int | None
    stdout: str | LongText = ""
    stderr: str | LongText = ""
    outputs: str = ""
    timed_out: bool = False


class Match(NamedTuple):
    """Whether the pattern matches the whole text."""

    pattern: str
    text: str


class FindPath(NamedTuple):
    """Gives the path relative to the root, if it exists in the project."""

    path: str


class HashPath(NamedTuple):
    """Gives a hash of a file's or folder's content."""

    path: str


class FetchRecord(NamedTuple):
    """Gives the record behind a `ref`."""

    name: str
    command: tuple[str, ...]
    id: str


class Link(NamedTuple):
    """Gives the `Linked` modules for a workflow's name or path."""

    reference: str


class Linked(TypedDict):
    name: str
    file: str
    modules: dict[str, str]  # the module text of the workflow and of all its callees


class ListTagged(NamedTuple):
    """Gives a `Listed` for each workflow that has a tag."""


class Listed(TypedDict):
    name: str
    file: str
    tags: list[str]
    summary: str


Query = Match | FindPath | HashPath | FetchRecord | Link | ListTagged
Effect = Execute | Query

_Returned = TypeVar("_Returned")
Work = Generator[Effect, Any, _Returned]
