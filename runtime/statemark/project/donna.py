"""The settings that only a `donna.toml` has."""

from collections.abc import Callable
from typing import Any

Reader = Callable[[Any], Any]

DEFAULTS = {"session_dir": ".session/donna", "defaults_tail_section_kind": "text"}


def settings(text: Reader, own_folder: Reader) -> dict[str, Reader]:
    return {
        "version": _version,
        "session_dir": own_folder,
        "defaults.tail_section_kind": text,
        "defaults.primary_section_kind": lambda _: None,
        "defaults.primary_section_id": lambda _: None,
    }


def _version(value: Any) -> None:
    if value != 1:
        raise ValueError("1")
