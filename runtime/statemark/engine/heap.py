"""Immutable data, kept once under its hash.

A run's state holds keys and not the data, so saving it costs the same however large
its values are and however deep its stack. A key is one of:

    T<text>, J<json>                  short data, which is its own key
    t<length>:<hash>, j<length>:<hash>
"""

import json
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from typing import Any, Protocol

from . import layers

Key = str

_INLINE = 48
DIGEST_SIZE = 16
SMALL_TABLE = 16  # up to this many entries, a table is one JSON object
_dump = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class LongText(Protocol):
    """Text that is read in pieces because it may be too large to hold."""

    def chunks(self) -> Iterator[str]: ...

    def ends(self, size: int) -> tuple[str, str]: ...


class Backing(Protocol):
    def blob(self, key: Key) -> str | LongText: ...


def length(key: Key) -> int:
    """How many characters the data has, as text or JSON."""
    return len(key) - 1 if key[0] in "TJ" else int(key[1 : key.index(":")])


def text_key(text: str, tag: str = "t") -> Key:
    if len(text) <= _INLINE:
        return tag.upper() + text
    digest = blake2b(text.encode(errors="replace"), digest_size=DIGEST_SIZE)
    return f"{tag}{len(text)}:{digest.hexdigest()}"


class Heap:
    """`entries` holds all the data or, with a `backing` store, what is not yet saved."""

    def __init__(self, backing: Backing | None = None) -> None:
        self.entries: dict[Key, str | LongText] = {}
        self.backing = backing

    def put(self, value: object) -> Key:
        text, tag = (value, "t") if isinstance(value, str) else (_dump(value), "j")
        key = text_key(text, tag)
        if key[0] == tag:
            self.entries[key] = text
        return key

    def put_text(self, text: str | LongText) -> Key:
        if isinstance(text, str):
            return self.put(text)
        if self.backing is None:
            return self.put("".join(text.chunks()))
        digest, size = blake2b(digest_size=DIGEST_SIZE), 0
        for chunk in text.chunks():
            digest.update(chunk.encode())
            size += len(chunk)
        key = f"t{size}:{digest.hexdigest()}"
        self.entries[key] = text
        return key

    def get(self, key: Key) -> Any:
        """A fresh copy of the data."""
        text = self.text(key)
        return text if key[0] in "tT" else json.loads(text)

    def text(self, key: Key) -> str:
        entry = self.entry(key)
        return entry if isinstance(entry, str) else "".join(entry.chunks())

    def ends(self, key: Key, size: int) -> tuple[str, str]:
        return ends(self.entry(key), size)

    def entry(self, key: Key) -> str | LongText:
        if key[0] in "TJ":
            return key[1:]
        if self.backing is None or key in self.entries:
            return self.entries[key]
        return self.backing.blob(key)


def ends(text: str | LongText, size: int) -> tuple[str, str]:
    """The first and the last `size` characters."""
    if isinstance(text, str):
        return text[:size], text[max(len(text) - size, 0) :]
    return text.ends(size)


def read_table(heap: Heap, key: Key) -> dict[str, Any]:
    table = heap.get(key)
    return table if isinstance(table, dict) else layers.merged(heap, table)


def updated(
    heap: Heap, key: Key, whole: Mapping[str, Any], changes: Mapping[str, Any]
) -> Key:
    """The table at `key` with these changes. `whole` is what that comes to."""
    is_small = len(whole) <= SMALL_TABLE
    return heap.put(whole) if is_small else layers.added(heap, key, changes)
