"""What the engine asks of the outside world.

`Execute` and `HandlerCall` change something there, so they happen between two commands, once
the state is saved. A `Query` is yielded within one: it may be repeated freely, and fails by
raising `Refused`. The queries' names and the order of all fields are Temporal's wire format.
"""

from collections.abc import Generator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict, TypeVar

from .heap import Key, LongText

GIT_JOB = "(git)"  # in place of an `Execute`'s step: see `worktrees`


class Execute(NamedTuple):
    """Run a step's script. Gives a `Result`."""

    module: Key
    workflow: str
    step: str
    values: dict[str, Any]
    delay: float
    timeout: float | None = None  # if it is to be shorter than the step's


class Result(NamedTuple):
    """How a script ended. `code` is negative for a signal, and None if it was lost."""

    code: int | None
    stdout: str | LongText = ""
    stderr: str | LongText = ""
    outputs: str = ""
    timed_out: bool = False
    cut: Mapping[str, str] = {}  # why `stdout`, `stderr` or `outputs` is not whole


class Request(NamedTuple):
    """A step that waits for a handler."""

    run: str | None  # None for a run in memory
    workflow: str
    step: str
    choices: tuple[str, ...]
    values: dict[str, Any]
    prompt: str  # the text, worded for a model with no shell
    schema: dict[str, Any]  # of a JSON answer, which a handler may return as it is
    feedback: str  # from a gate's rejection, an answer's note or the last attempt
    attempt: int = 1
    branch: str = ""  # in a fork, its path, such as "style" or "style/3"
    agent: Mapping[str, Any] = {}  # the step's `model`, `tools`, `role` and the like
    cwd: str = ""  # the folder to work in: the project's root, or a worktree


class Link(NamedTuple):
    """Gives the `Linked` modules for a workflow's name or path."""

    reference: str


class Linked(TypedDict):
    name: str
    file: str
    modules: dict[str, str]  # the module text of the workflow and of all its callees
    steps: NotRequired[str]  # only for ordinary Markdown: how it was cut into steps


class ListTagged(NamedTuple):
    """Gives a `Listed` for each workflow that has a tag."""


class Listed(TypedDict):
    name: str
    file: str
    tags: list[str]
    summary: str


Query = tuple[Any, ...]  # one of the classes here or in `lookups`

_Returned = TypeVar("_Returned")
Work = Generator[Query, Any, _Returned]


class HashSources(NamedTuple):
    """Gives the `source_hashes` of these files, or none if one can't be read."""

    files: tuple[str, ...]


class Now(NamedTuple):
    """Gives the time, in seconds since 1970."""


class HandlerCall(NamedTuple):
    """Put the waiting step to its handler. Gives a `HandlerResult`."""

    request: Request
    method: str
    outputs: dict[str, str]  # the name of each output, by its name in Python
    delay: float
    keywords: dict[str, str] | None = (
        None  # for a function: each value's name in Python
    )

    def again(self, problem: str, delay: float, attempt: int) -> "HandlerCall":
        notice, first = f"The last attempt failed: {problem}\n\n", self.request
        request = first._replace(
            feedback=(notice + first.feedback).strip(),
            prompt=notice + first.prompt,
            attempt=attempt,
        )
        return self._replace(request=request, delay=delay)


def backoff(first: float, retry: int) -> float:
    """The pause before a retry. It doubles up to five minutes, unless the first is longer."""
    return min(first * 2.0 ** min(retry - 1, 30), max(first, 300))


class HandlerResult(NamedTuple):
    choice: str = ""
    outputs: Mapping[str, Any] = {}
    follows_schema: bool = False
    failure: Literal["malformed", "transient", "raised", "failed"] | None = None
    problem: str = ""
    note: str = ""
    error: Sequence[str] = ()  # the type and the message of what was raised
