"""The declared type of a value, and that type in words or as JSON."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from ..errors import Refused, count, listing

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
TEXT_KINDS = frozenset({"str", "enum", "path", "ref", "summary", "workflow"})

_NOUNS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "json": "any JSON value",
    "path": "the path of a file or folder in the project",
    "ref": "the id of a record",
}


def describe(declared: Type) -> str:
    """The type in words that fit after "expected"."""
    match declared.kind:
        case "enum":
            words = "one of " + ", ".join(declared.values)
        case "list":
            words = f"a JSON list (each item: {describe(declared.items or STR)})"
        case "record":
            fields = [
                f"{key}: {describe(each)}"
                for key, each in (declared.fields or {}).items()
            ]
            words = "a JSON object" + (f" ({'; '.join(fields)})" if fields else "")
        case "summary":
            words = f"a summary of {declared.of}"
        case "workflow" if declared.tag:
            words = f"the name of a workflow tagged {declared.tag}"
        case "workflow":
            words = "a workflow's name or path"
        case kind:
            words = _NOUNS[kind]
    for bound, size in (("least", declared.min), ("most", declared.max)):
        if size is not None:
            words += f", at {bound} {count(size, 'item') if declared.kind == 'list' else size}"
    if declared.pattern is not None:
        words += f", matching {declared.pattern}"
    return words + ("" if declared.scripts else ", with no scripts")


def declaration(declared: Type) -> dict[str, Any]:
    """The type as JSON, in the keys that a workflow declares it with."""
    data: dict[str, Any] = {"type": declared.kind}
    for key, value in vars(declared).items():
        if key != "kind" and value != getattr(STR, key):
            data[key] = list(value) if isinstance(value, tuple) else value
    if declared.items:
        data["items"] = declaration(declared.items)
    if declared.fields:
        data["fields"] = {
            key: declaration(each) for key, each in declared.fields.items()
        }
    return data


def field_of(name: str, record: Any, field: str) -> Any:
    try:
        record = json.loads(record) if isinstance(record, str) else record
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise Refused(
            "bad-value", f"`{name}` is not a JSON object, so it has no fields."
        )
    if field not in record:
        raise Refused(
            "bad-value", f"`{name}` has no field `{field}`. It has: {listing(record)}."
        )
    return record[field]


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
