"""Lengths of time as people write them."""

import math
import re

LONG_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60}
_UNITS = {name[0]: size for name, size in LONG_UNITS.items()} | {"s": 1}
_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?([dhms]) ?")
WANTED = 'seconds, or text such as "90s", "10m", "48h" or "14d"'


def seconds_in(text: str) -> float | None:
    """None unless it is numbers with units, as in "1h30m"."""
    if not re.fullmatch(f"(?:{_PART.pattern})+", text):
        return None
    seconds = math.fsum(
        float(size) * _UNITS[unit] for size, unit in _PART.findall(text)
    )
    return int(seconds) if seconds.is_integer() else seconds


def spelt(seconds: float) -> str:
    """In the largest unit that leaves no remainder."""
    fitting = (unit for unit, size in _UNITS.items() if seconds and not seconds % size)
    unit = next(fitting, "s")
    return f"{seconds / _UNITS[unit]:.12g}{unit}"
