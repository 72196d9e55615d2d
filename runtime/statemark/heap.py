"""Where the first release offered these."""

from hashlib import blake2b

from .engine.heap import Backing, Heap, Key, LongText, ends, length, text_key
from .store.blobs import Blob, seal, unseal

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
