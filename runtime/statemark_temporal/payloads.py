"""Getting data through Temporal's payloads: compressed, or else by way of a shared folder."""

import asyncio
import json
import re
import zlib
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

from statemark import Refused
from statemark.project.atomic_write import write_atomically
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

# Temporal's limit is 2 MB. This leaves room for what travels alongside.
MAX_PAYLOAD = 1_500_000
_WORTH_COMPRESSING = 4096
# A history may hold 50 MB, and 64 branches may each have a payload both ways.
_WORTH_SHARING = 100_000
_COMPRESSED, _ON_DISK = b"statemark/zlib-1", b"statemark/file-1"
ADVICE = "Set `shared_dir` under [temporal] to a folder that all workers and clients share, or pass a path or a ref."


def size_of(data: object, has_shared_dir: bool = False) -> int:
    """The most bytes that the data takes in a message."""
    text = json.dumps(data).encode()
    if has_shared_dir or len(text) < _WORTH_SHARING:
        return min(len(text), _WORTH_SHARING)
    return len(zlib.compress(text, 1))


def fits(data: object) -> bool:
    """Whether the data can travel with no shared folder."""
    return size_of(data) < MAX_PAYLOAD


def too_large(what: str) -> Refused:
    return Refused(
        "too-large",
        f"{what} is too large for a Temporal payload ({MAX_PAYLOAD / 1e6} MB compressed). {ADVICE}",
    )


class Codec(PayloadCodec):
    def __init__(self, shared_dir: Path | None) -> None:
        self.shared_dir = shared_dir

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            (
                each
                if each.ByteSize() < _WORTH_COMPRESSING
                else await asyncio.to_thread(self._pack, each)
            )
            for each in payloads
        ]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        ours = (_COMPRESSED, _ON_DISK)
        return [
            (
                await asyncio.to_thread(self._unpack, each)
                if each.metadata.get("encoding") in ours
                else each
            )
            for each in payloads
        ]

    def _pack(self, payload: Payload) -> Payload:
        data = zlib.compress(payload.SerializeToString(), 1)
        if len(data) < _WORTH_SHARING or self.shared_dir is None:
            return Payload(metadata={"encoding": _COMPRESSED}, data=data)
        name = sha256(data).hexdigest()
        # The history will point here for good.
        write_atomically({self.shared_dir / name: data}, durable=True)
        return Payload(metadata={"encoding": _ON_DISK}, data=name.encode())

    def _unpack(self, payload: Payload) -> Payload:
        data = payload.data
        if payload.metadata["encoding"] == _ON_DISK:
            name = data.decode()
            if not (
                self.shared_dir
                and re.fullmatch("[0-9a-f]{64}", name)
                and (self.shared_dir / name).is_file()
            ):
                raise Refused(
                    "store-failed",
                    f"The shared folder lacks the file {name}. Is `shared_dir` the same everywhere?",
                )
            data = (self.shared_dir / name).read_bytes()
        return Payload.FromString(zlib.decompress(data))
