"""What the engine asks of the outside world.

Only `Execute` and `Ask` change anything there, so only they need the state saved first.
The others may be repeated freely, and fail by raising `Refused`.
"""

from collections.abc import Generator, Mapping
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar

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


class Request(NamedTuple):
    """A step that waits for a handler."""

    run: str | None  # None for a run in memory
    workflow: str
    step: str
    choices: tuple[str, ...]
    values: dict[str, Any]
    prompt: str  # the text, worded for a model with no shell
    schema: dict[str, Any]  # of a JSON answer, which a handler may return as it is
    feedback: str  # from a gate's rejection, a person's note or the last attempt
    attempt: int = 1


class Ask(NamedTuple):
    """Put the waiting step to its handler. Gives an `Answer`."""

    request: Request
    method: str
    outputs: dict[str, str]  # the name of each output, by its name in Python
    delay: float


class Answer(NamedTuple):
    choice: str = ""
    outputs: Mapping[str, Any] = {}
    follows_schema: bool = False
    failure: Literal["malformed", "transient", "raised"] | None = None
    problem: str = ""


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


Query = Match | FindPath | ComparePaths | HashPath | FetchRecord | Link | ListTagged
Effect = Execute | Ask | Query

_Returned = TypeVar("_Returned")
Work = Generator[Effect, Any, _Returned]
