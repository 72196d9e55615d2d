"""An application's dataclasses, pydantic models and enums as plain values."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

from .types import STR, Type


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
