"""A large table in the heap, which as one JSON object for each change would take quadratic room.

It is a chain of layers, `[number, changes, earlier]`. Every 16th layer takes in the 15 before
it, every 256th the 255 before it, and so on, which keeps the chain short.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .heap import Heap, Key

_FAN_IN = 16


def merged(heap: "Heap", table: Any) -> dict[str, Any]:
    layers = []
    while _is_layer(table):
        _, changes, key = table
        layers.append(changes)
        table = heap.get(key)
    # Format 1 kept a set as a list.
    whole = table if isinstance(table, dict) else dict.fromkeys(table)
    for changes in reversed(layers):
        whole |= changes
    return whole


def added(heap: "Heap", key: "Key", changes: Mapping[str, Any]) -> "Key":
    top = heap.get(key)
    number = top[0] + 1 if _is_layer(top) else 1
    span = 1
    while number % (span * _FAN_IN) == 0:
        span *= _FAN_IN
    while _is_layer(top) and top[0] > number - span:
        changes, key = top[1] | changes, top[2]
        top = heap.get(key)
    return heap.put([number, changes, key])


def _is_layer(table: Any) -> bool:
    return isinstance(table, list) and bool(table) and isinstance(table[0], int)
