"""Reading the types in `[inputs]` and `[outputs]`."""

import re
import shlex
import warnings
from collections.abc import Collection
from typing import Any

from statemark.engine.references import scalars
from statemark.errors import Refused, listing
from statemark.model.types import JSON, Type
from statemark.model.values import conform
from statemark.runner.patterns import matches

from ..diagnostics import suggestion
from ..model import KeyPath
from .keys import Keys, is_name, is_number, normal

_OPTIONS = {
    "str": ("pattern",),
    "int": ("min", "max"),
    "float": ("min", "max"),
    "bool": (),
    "enum": ("values",),
    "list": ("items", "min", "max"),
    "record": ("fields",),
    "json": (),
    "path": ("pattern",),
    "ref": ("fetch", "pattern"),
    "summary": ("of", "pattern"),
    "workflow": ("tag", "scripts"),
}
_NEEDED = {"enum": "values", "ref": "fetch", "summary": "of"}
_OTHER_NAMES = {
    "string": "str",
    "text": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "record",
    "dict": "record",
    "file": "path",
}
_DEEPEST = 30


def read_declarations(
    keys: Keys, key: str, step_keys: Collection[str] = ()
) -> dict[str, Type]:
    """A declaration that is wrong is reported and stands as `json`, which fits anything."""
    declared = {}
    for name, data in keys.table(key).items():
        path = keys.path(key, name)
        if name in step_keys and not _is_declaration(data):
            hint = f"In TOML, every key below [{key}] belongs to it. Move `{name}` above that line."
            _report(keys, path, f"`{name}` is read as a value's name here.", hint)
            keys.data.setdefault(name, data)
        elif not is_name(name):
            _report(
                keys,
                path,
                f"`{name}` can't name a value.",
                "Use letters, digits, `_`, `-` and `.`.",
            )
        else:
            declared[name] = _read(keys, data, path, name)
    return declared


def _is_declaration(data: Any) -> bool:
    return isinstance(data, list | dict) or (
        isinstance(data, str) and data in (*_OPTIONS, *_OTHER_NAMES)
    )


def _report(keys: Keys, path: KeyPath, message: str, hint: str | None = None) -> Type:
    keys.document.report("bad-config", keys.origin, path, message, hint)
    return JSON


def _read(outer: Keys, data: Any, path: KeyPath, name: str) -> Type:
    if len(path) > _DEEPEST:
        return _report(outer, path, f"The type of `{name}` is nested too deeply.")
    if not isinstance(data, dict):
        data = {"values": data} if isinstance(data, list) else {"type": data}
    kind = data.get("type", "enum" if "values" in data else None)
    if kind is None:
        outer.document.report(
            "missing-key",
            outer.origin,
            path,
            f"The declaration of `{name}` needs `type`.",
        )
        return JSON
    if not isinstance(kind, str) or kind not in _OPTIONS:
        meant = _OTHER_NAMES.get(str(kind).lower(), str(kind))
        hint = suggestion(meant, _OPTIONS, f"The types: {listing(_OPTIONS)}.")
        if generic := re.fullmatch(
            r"(?:list|array)[\[<](\w+)[\]>]|(\w+)\[\]", meant, re.IGNORECASE
        ):
            item = generic[1] or generic[2]
            hint = (
                f'Write {{ type = "list", items = "{_OTHER_NAMES.get(item, item)}" }}.'
            )
        elif " " in meant:
            hint = (
                f'A description goes in `help`: {{ type = "str", help = "…" }}. {hint}'
            )
        return _report(outer, (*path, "type"), f"`{kind}` is not a type.", hint)

    keys = outer.inner(
        data,
        ("type", "default", "help", *_OPTIONS[kind]),
        f"A value of type `{kind}`",
        path,
    )
    if keys.unread:
        return JSON
    if kind in _NEEDED and _NEEDED[kind] not in keys.data:
        message = f"`{name}` is of type `{kind}`, which needs `{_NEEDED[kind]}`."
        outer.document.report("missing-key", outer.origin, path, message)
        return JSON
    declared = Type(
        kind,
        values=tuple(dict.fromkeys(keys.texts("values"))),
        min=keys.get("min", is_number, "a number", None),
        max=keys.get("max", is_number, "a number", None),
        pattern=_pattern(keys),
        fetch=_command(keys),
        of=(of := keys.text("of")) and normal(of),
        tag=keys.name("tag"),
        scripts=keys.flag("scripts", True),
        help=keys.text("help") or "",
    )
    if "items" in keys.data:
        declared.items = _read(keys, keys.data["items"], keys.path("items"), name)
    if "fields" in keys.data:
        fields = keys.table("fields").items()
        declared.fields = {
            key: _read(keys, each, keys.path("fields", key), key)
            for key, each in fields
        }
    if kind == "enum" and not declared.values and keys.is_whole:
        keys.wrong("values", "a list of at least one text")
    if (
        declared.min is not None
        and declared.max is not None
        and declared.min > declared.max
    ):
        keys.wrong("min", "no more than `max`")
    if "default" in keys.data and keys.is_whole:
        _set_default(keys, declared, name)
    return declared if keys.is_whole else JSON


def _pattern(keys: Keys) -> str | None:
    pattern = keys.text("pattern")
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern or "")
    except (re.error, RecursionError, OverflowError, ValueError) as error:
        keys.wrong("pattern", f"a regular expression ({error})")
    return pattern


def _command(keys: Keys) -> tuple[str, ...]:
    if isinstance(keys.data.get("fetch"), list) and keys.data["fetch"]:
        return keys.texts("fetch")
    try:
        return tuple(shlex.split(keys.text("fetch") or ""))
    except ValueError:
        keys.wrong("fetch", "a command with its quotes closed")
        return ()


def _set_default(keys: Keys, declared: Type, name: str) -> None:
    try:
        declared.default = conform(declared, keys.data["default"], name)
        for leaf, holder, slot in scalars(declared, [declared.default], 0):
            if leaf.pattern is not None and not matches(leaf.pattern, holder[slot]):
                raise Refused("bad-value", f"`{name}` must match {leaf.pattern}.")
    except Refused as refusal:
        _report(keys, keys.path("default"), f"The default does not fit. {refusal}")
