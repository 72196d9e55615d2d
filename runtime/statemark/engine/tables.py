"""Tables in the heap that grow by a few entries at a time, such as a call's values.

A small table is one JSON object. A large one would take quadratic room that way, so it is
a chain of layers, `[number, changes, earlier]`. Every 16th layer takes in the 15 before
it, every 256th the 255 before it, and so on, which keeps the chain short.
"""

from collections.abc import Mapping
from typing import Any

from .heap import Heap, Key

_SMALL = _FAN_IN = 16


def read_table(heap: Heap, key: Key) -> dict[str, Any]:
    layers = []
    while _is_layer(table := heap.get(key)):
        _, changes, key = table
        layers.append(changes)
    # Format 1 kept a set as a list.
    merged = table if isinstance(table, dict) else dict.fromkeys(table)
    for changes in reversed(layers):
        merged |= changes
    return merged


def updated(
    heap: Heap, key: Key, whole: Mapping[str, Any], changes: Mapping[str, Any]
) -> Key:
    """The table at `key` with these changes. `whole` is what that comes to."""
    if len(whole) <= _SMALL:
        return heap.put(whole)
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
