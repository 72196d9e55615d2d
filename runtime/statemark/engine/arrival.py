"""How a value enters a run: checked against its type, and put in the heap."""

from collections.abc import Mapping
from typing import Any

from ..errors import Refused
from ..model.types import Type
from ..model.values import MAX_SIZE, Typed, bad_value, complete, conform
from ..model.workflow import Workflow
from .context import Context
from .effects import Work
from .heap import length
from .state import Binding, Pin

_OF_THE_WORLD = ("path", "ref", "workflow")


def admit_all(
    context: Context,
    declared: Mapping[str, Type],
    given: Mapping[str, Any],
    owner: str,
    into: Workflow | None = None,
    from_python: bool = True,
) -> Work[dict[str, Binding]]:
    """Every declared value, or a refusal. `into` is the workflow that will hold them."""
    admitted = {}
    for name, value in complete(declared, given, owner).items():
        admitted[name] = yield from admit(
            context, name, declared[name], value, {}, into, from_python
        )
    return admitted


def admit(
    context: Context,
    name: str,
    declared: Type,
    value: object,
    known: Mapping[str, Pin],
    into: Workflow | None = None,
    from_python: bool = False,
) -> Work[Binding]:
    """`known` are the `workflow` values that were accepted before, and keep their text."""
    try:
        box = [conform(declared, value, name)]
    except Refused:
        if not from_python:
            raise
        from ..model.objects import plain, with_defaults

        box = [conform(declared, with_defaults(declared, plain(value)), name)]
        if not context.is_in_force("none-is-the-default"):
            raise
    pins: dict[str, Pin] = {}
    if any(
        each.kind in _OF_THE_WORLD or each.pattern is not None
        for each in declared.walk()
    ):
        from .verifying import verify

        folder = value.folder if isinstance(value, Typed) else "."
        pins = yield from verify(context, name, declared, box, folder, known, into)
    key = context.heap.put(box[0])
    if length(key) > MAX_SIZE:
        del context.heap.entries[key]
        raise bad_value(name, f"larger than the limit of {MAX_SIZE >> 20} MB.")
    return {"value": key, "pins": pins} if pins else {"value": key}
