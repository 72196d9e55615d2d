"""What the engine asks of the outside world.

`Execute` and `dialogue.Ask` change something there, so they happen between two operations, once
the state is saved. A `Query` is yielded within one: it may be repeated freely, and fails
by raising `Refused`. Their names and the order of their fields are Temporal's wire format.
"""

from collections.abc import Generator, Mapping
from typing import Any, NamedTuple, NotRequired, TypedDict, TypeVar

from .heap import Key, LongText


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
    feedback: str  # from a gate's rejection, a person's note or the last attempt
    attempt: int = 1
    branch: str = ""  # in a fork, its path, such as "style" or "style/3"
    agent: Mapping[str, Any] = {}  # the step's `model`, `tools` and `timeout`, or None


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


Query = tuple[Any, ...]  # a `Link`, a `ListTagged`, or one of those in `queries`

_Returned = TypeVar("_Returned")
Work = Generator[Query, Any, _Returned]
