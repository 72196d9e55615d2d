"""Immutable data, kept once under its hash.

A run's state holds keys and not the data, so saving it costs the same however large
its values are and however deep its stack. A key is one of:

    T<text>, J<json>                  short data, which is its own key
    t<length>:<hash>, j<length>:<hash>
"""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from .errors import Refused

try:  # the very function that hashlib gives, without the milliseconds of loading OpenSSL
    from _blake2 import blake2b
except ImportError:
    from hashlib import blake2b

__all__ = [
    "Backing",
    "Blob",
    "Heap",
    "Key",
    "LongText",
    "blake2b",
    "ends",
    "length",
    "seal",
    "text_key",
    "unseal",
]

Key = str

_INLINE = 48
_DIGEST_SIZE = 16
_dump = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class LongText(Protocol):
    """Text that is read in pieces because it may be too large to hold."""

    def chunks(self) -> Iterator[str]: ...

    def ends(self, size: int) -> tuple[str, str]: ...


class Backing(Protocol):
    def blob(self, key: Key) -> LongText: ...


def length(key: Key) -> int:
    """How many characters the data has, as text or JSON."""
    return len(key) - 1 if key[0] in "TJ" else int(key[1 : key.index(":")])


def text_key(text: str, tag: str = "t") -> Key:
    if len(text) <= _INLINE:
        return tag.upper() + text
    digest = blake2b(text.encode(errors="replace"), digest_size=_DIGEST_SIZE)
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
        digest, size = blake2b(digest_size=_DIGEST_SIZE), 0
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
        entry = self._entry(key)
        return entry if isinstance(entry, str) else "".join(entry.chunks())

    def ends(self, key: Key, size: int) -> tuple[str, str]:
        return ends(self._entry(key), size)

    def _entry(self, key: Key) -> str | LongText:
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


def seal(data: bytes) -> bytes:
    return data + blake2b(data, digest_size=_DIGEST_SIZE).digest()


def unseal(sealed: bytes | None) -> bytes | None:
    """The data, unless it has changed since it was sealed."""
    data = (sealed or b"")[:-_DIGEST_SIZE]
    return data if seal(data) == sealed else None


class Blob:
    """Text in numbered parts. Whenever all of it is read, it must match its key."""

    def __init__(
        self,
        key: Key,
        query: Callable[..., list[Any]],
        damaged: Callable[[str], Refused],
    ) -> None:
        self.key, self._query, self._damaged = key, query, damaged

    def _parts(self, order: Sequence[int]) -> Iterator[str]:
        sql = "SELECT text FROM blobs WHERE key = ? AND part = ?"
        for part in order:
            rows = self._query(sql, self.key, part)
            if not rows or not isinstance(rows[0][0], str):
                raise self._damaged("part of a value is missing")
            yield rows[0][0]

    def _count(self) -> int:
        sql = "SELECT count(*), max(part) FROM blobs WHERE key = ?"
        rows = self._query(sql, self.key)
        if not rows or rows[0][1] != rows[0][0] - 1:
            raise self._damaged("a value is missing")
        return int(rows[0][0])

    def chunks(self) -> Iterator[str]:
        digest = blake2b(digest_size=_DIGEST_SIZE)
        for chunk in self._parts(range(self._count())):
            digest.update(chunk.encode())
            yield chunk
        if not self.key.endswith(digest.hexdigest()):
            raise self._damaged("a value is not what was saved")

    def ends(self, size: int) -> tuple[str, str]:
        head = tail = ""
        parts = range(self._count())
        if len(parts) == 1:
            head = tail = "".join(self.chunks())
        else:
            forward, backward = self._parts(parts), self._parts(parts[::-1])
            while len(head) < size and (chunk := next(forward, None)) is not None:
                head += chunk
            while len(tail) < size and (chunk := next(backward, None)) is not None:
                tail = chunk + tail
        return head[:size], tail[max(len(tail) - size, 0) :]
