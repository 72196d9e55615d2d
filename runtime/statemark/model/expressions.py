"""Expressions and constants, as a compiled workflow holds them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .types import Type


@dataclass(repr=False)
class Expr:
    """An expression. A bare name needs no `method`.

    `method` takes the values in `reads`, and then whether each in `tests` is set.
    """

    source: str
    reads: tuple[str, ...] = ()
    method: Callable[..., object] | None = field(
        default=None, compare=False, repr=False
    )
    # Kept only where the callee is chosen at run time, to see whether it fits.
    type: Type | None = None
    tests: tuple[str, ...] = ()  # the values that it gives to `is_set`

    @property
    def names(self) -> tuple[str, ...]:
        """The values that its result depends on."""
        return tuple(dict.fromkeys(self.reads + self.tests))

    @property
    def is_name(self) -> bool:
        return self.reads == (self.source,)


class Constant(NamedTuple):
    value: Any


Computed = Expr | Constant


def reads_of(computed: Mapping[str, Computed]) -> list[str]:
    return [
        name
        for each in computed.values()
        if isinstance(each, Expr)
        for name in each.names
    ]


class Rule(NamedTuple):
    require: Expr
    message: str
    layer: Literal["validation", "business"] = "business"
    blame: str | None = None
