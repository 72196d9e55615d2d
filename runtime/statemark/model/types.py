"""The declared type of a value."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

NO_DEFAULT: Any = ...


@dataclass
class Type:
    """The declaration of a value."""

    kind: str
    _: KW_ONLY
    values: tuple[str, ...] = ()
    items: "Type | None" = None
    fields: Mapping[str, "Type"] | None = None
    min: float | None = None
    max: float | None = None
    pattern: str | None = None
    fetch: tuple[str, ...] = ()
    of: str | None = None
    tag: str | None = None
    scripts: bool = True
    default: Any = NO_DEFAULT
    help: str = ""

    @property
    def required(self) -> bool:
        return self.default is NO_DEFAULT

    def walk(self) -> Iterator["Type"]:
        """This type and all the types inside it."""
        yield self
        for inner in (self.items, *(self.fields or {}).values()):
            if inner:
                yield from inner.walk()

    def holds(self, kind: str) -> bool:
        return any(each.kind == kind for each in self.walk())


STR = Type("str")
JSON = Type("json")
