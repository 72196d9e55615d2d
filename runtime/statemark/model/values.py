"""Values against their declared types: parsing and checking them."""

import json
import math
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

from ..errors import Refused, did_you_mean, listing
from .types import JSON, STR, TEXT_KINDS, Type, describe

MAX_SIZE = 64 * 1024 * 1024
MAX_DEPTH = 100

_WORDS = {"true": True, "yes": True, "false": False, "no": False}


class Typed(str):
    """Text from a command line or a script, still to be parsed as its declared type."""

    folder = "."  # where it was typed, from the project's root


def conform(declared: Type, value: object, name: str) -> Any:
    """The value as plain JSON data of its type, or a `bad-value` refusal."""
    if isinstance(value, Typed):
        value = _parse(declared, str(value), name)
    return _conform(declared, value, name, 0)


def complete(
    declared: Mapping[str, Type], given: Mapping[str, Any], owner: str
) -> dict[str, Any]:
    """A value for each declared name, with defaults filled in."""
    problems = [
        f"{owner} takes no `{name}`."
        + (did_you_mean(name, declared) or f" It takes: {listing(declared)}.")
        for name in given
        if name not in declared
    ] + [
        f"`{name}` is missing: expected {describe(each)}."
        for name, each in declared.items()
        if each.required and name not in given
    ]
    if problems:
        raise Refused("bad-value", "\n".join(problems))
    return {name: given.get(name, each.default) for name, each in declared.items()}


def bad_value(name: str, problem: str) -> Refused:
    return Refused("bad-value", f"`{name}`: {problem}")


def _mismatch(declared: Type, value: object, name: str) -> Refused:
    shown = ascii(value) if not isinstance(value, str) else repr(value[:200])
    shown = shown if len(shown) <= 80 else shown[:79] + "…"
    return bad_value(name, f"expected {describe(declared)}, got {shown}.")


def _parse(declared: Type, text: str, name: str) -> object:
    if declared.kind in ("str", "summary"):
        return text
    if declared.kind in TEXT_KINDS:
        return text.rstrip("\r\n")  # as `k=@file` and `echo` leave it
    try:
        match declared.kind:
            case "int":
                return int(text)
            case "float":
                return float(text)
            case "bool":
                return _WORDS[text.strip().lower()]
        return json.loads(text)
    except json.JSONDecodeError as error:
        problem = f"expected {describe(declared)}, but this is not JSON ({error})."
        raise bad_value(name, problem) from None
    except RecursionError:
        raise bad_value(name, f"nested more than {MAX_DEPTH} levels deep.") from None
    except (ValueError, KeyError):
        raise _mismatch(declared, text, name) from None


def _conform(declared: Type, value: object, name: str, depth: int) -> Any:
    kind = declared.kind
    if depth >= MAX_DEPTH and isinstance(value, list | tuple | Mapping):
        raise bad_value(
            name.partition("[")[0], f"nested more than {MAX_DEPTH} levels deep."
        )
    match value:
        case os.PathLike() if kind == "path":
            return _conform(declared, os.fspath(value), name, depth)
        case str() if kind in TEXT_KINDS or kind == "json":
            if not _is_unicode(value):
                raise bad_value(name, "holds bytes that are not valid UTF-8 text.")
            if kind != "enum" or value in declared.values:
                return str.__str__(value)
        case bool():
            if kind in ("bool", "json"):
                return value
        case None if kind == "json":
            return None
        case int() if kind in ("int", "float", "json") and value.bit_length() > 1000:
            raise bad_value(name, "the number is too large.")
        case int() | float() if kind in ("float", "json", type(value).__name__):
            if math.isfinite(value) and _within(declared, value):
                return float(value) if kind == "float" else value
        case list() | tuple() if kind in ("list", "json") and _within(
            declared, len(value)
        ):
            items = JSON if kind == "json" else declared.items or STR
            return [
                _conform(items, item, f"{name}[{index}]", depth + 1)
                for index, item in enumerate(value)
            ]
        case Mapping() if kind in ("record", "json") and all(map(_is_unicode, value)):
            fields = declared.fields or {}
            if declared.fields is not None:
                try:
                    value = complete(fields, value, "The record")
                except Refused as refusal:
                    raise bad_value(name, refusal.message) from None
            return {
                key: _conform(
                    fields.get(key, JSON), item, f"{name}[{key!r}]", depth + 1
                )
                for key, item in value.items()
            }
    raise _mismatch(declared, value, name)


def _is_unicode(text: object) -> bool:
    try:
        return isinstance(text, str) and (text.isascii() or bool(text.encode()))
    except UnicodeEncodeError:
        return False


def _within(declared: Type, size: float) -> bool:
    low, high = declared.min, declared.max
    return (low is None or size >= low) and (high is None or size <= high)


def plain(value: Any) -> Any:
    """As dicts, lists and scalars. What has no such form is left for `conform` to refuse."""
    try:
        return _plain(value)
    except RecursionError:
        return value


def _plain(value: Any) -> Any:
    match value:
        case Enum():
            return _plain(value.value)
        case str() | int() | float() | None | type():
            return value
        case os.PathLike():
            return os.fspath(value)
        case list() | tuple():
            return [_plain(item) for item in value]
        case Mapping():
            return {
                key.value if isinstance(key, Enum) else key: _plain(item)
                for key, item in value.items()
            }
    if is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value)}
    # Pydantic raises these for a cycle, and for a field that JSON can't hold.
    with suppress(ValueError, TypeError):
        if hasattr(type(value), "__pydantic_serializer__"):
            return value.model_dump(mode="json")
        if hasattr(type(value), "__fields__") and hasattr(value, "json"):  # pydantic 1
            return json.loads(value.json())
    return value


def with_defaults(declared: Type, value: Any) -> Any:
    """A class can't leave a field out, so None stands for its default. In `json` it is null."""
    if value is None and not declared.required and declared.kind != "json":
        return declared.default
    if isinstance(value, list) and declared.kind == "list":
        return [with_defaults(declared.items or STR, item) for item in value]
    if isinstance(value, dict) and declared.fields:
        return {
            key: with_defaults(declared.fields.get(key, STR), item)
            for key, item in value.items()
        }
    return value
