"""The heap's data in the store, checked as it is read."""

from collections.abc import Callable, Iterator, Sequence
from hashlib import blake2b
from typing import Any

from ..engine.heap import DIGEST_SIZE, Key
from ..errors import Refused


def seal(data: bytes) -> bytes:
    return data + blake2b(data, digest_size=DIGEST_SIZE).digest()


def unseal(sealed: bytes | None) -> bytes | None:
    """The data, unless it has changed since it was sealed."""
    data = (sealed or b"")[:-DIGEST_SIZE]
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
        digest = blake2b(digest_size=DIGEST_SIZE)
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
