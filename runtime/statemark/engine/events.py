"""A run's log in its public form."""

import json
from typing import Any

from .heap import Heap, length
from .state import Event, Loop

_BOOKKEEPING = ("frame", "counts", "left", "call")
_SHORT, _SHOWN = 200, 60


def public(event: Event, heap: Heap) -> Event:
    """The event without the engine's bookkeeping, and with its short values spelt out."""
    shown = event.copy()
    for key in _BOOKKEEPING:
        shown.pop(key, None)
    if "values" in shown:
        shown["values"] = {
            name: brief(heap, key) for name, key in shown["values"].items()
        }
    return shown


def brief(heap: Heap, key: str) -> Any:
    if length(key) <= _SHORT:
        return heap.get(key)
    return cut(heap.ends(key, _SHOWN)[0], key)


def item_of(heap: Heap, loop: Loop) -> str:
    """The present item of a `for_each`, short enough for a message."""
    left = loop.get("left")
    item = heap.get(left)[0] if left else heap.get(loop["items"])[loop["index"]]
    text = json.dumps(item, ensure_ascii=False)
    return (
        text if len(text) <= _SHOWN else f"item {loop['index'] + 1}: {text[:_SHOWN]}…"
    )


def cut(beginning: str, key: str) -> str:
    return f"{beginning[:_SHOWN]}… ({length(key):,} characters)"
