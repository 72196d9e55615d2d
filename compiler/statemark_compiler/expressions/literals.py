"""Data and types as Python source."""

import re

from statemark.model.names import TYPE_NAMES
from statemark.model.types import STR, Type

# Names that generated code uses, and that a workflow's names must therefore not hide.
RESERVED_IN_METHODS = TYPE_NAMES | {
    "len",
    "all",
    "any",
    "min",
    "max",
    "sum",
    "abs",
    "zip",
}
RESERVED_INPUTS = TYPE_NAMES | {"self", "store", "root", "handlers", "callees"}
RESERVED_STEPS = TYPE_NAMES | {
    "workflow",
    "start",
    "restore",
    "open",
    "run",
    "arun",
    "astart",
    "staticmethod",
}
RESERVED_CLASSES = frozenset({"Any", "Literal", "Protocol", "MACHINE"})

# A fixed list, because what `repr` escapes depends on the Python's Unicode tables.
_UNSAFE = re.compile(
    "[\\\\\x00-\x1f\x7f-\xa0\xad\u061c\u200b-\u200f\u2028-\u202f\u2060-\u206f\ud800-\udfff\ufeff\ufffe\uffff]"
)
_SHORT_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def escaped(text: str) -> str:
    return _UNSAFE.sub(
        lambda match: _SHORT_ESCAPES.get(match[0]) or f"\\u{ord(match[0]):04x}", text
    )


def literal(value: object) -> str:
    """Python source for a JSON value, or for a tuple of them."""
    match value:
        case str():
            quote = "'" if value.count('"') > value.count("'") else '"'
            return quote + escaped(value).replace(quote, "\\" + quote) + quote
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case tuple():
            return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
        case dict():
            return (
                "{"
                + ", ".join(
                    f"{literal(key)}: {literal(item)}" for key, item in value.items()
                )
                + "}"
            )
    return repr(value)


def docstring(text: str) -> str:
    return '"""' + escaped(text.strip()).replace('"', '\\"') + '"""'


def annotation(of: Type, typing_names: set[str], *, exact_enums: bool = True) -> str:
    """A type's annotation. What it uses from `typing` is added to `typing_names`."""
    match of.kind:
        case "int" | "float" | "bool":
            return of.kind
        case "enum" if exact_enums:
            typing_names.add("Literal")
            return f"Literal[{', '.join(map(literal, of.values))}]"
        case "list":
            return f"list[{annotation(of.items or STR, typing_names, exact_enums=exact_enums)}]"
        case "record" | "json":
            typing_names.add("Any")
            return "Any" if of.kind == "json" else "dict[str, Any]"
    return "str"
