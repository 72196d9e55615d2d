"""Bounds on a template's work. Jinja's sandbox limits what it touches, not how much."""

import re
from collections.abc import Iterable, Iterator, Mapping, MappingView, Sequence, Sized
from typing import Any

from statemark.project.files import MAX_FILE_SIZE

from .directives import RUN_TIME
from .tracing import TemplateProblem

_TOTAL = 150_000_000  # in characters handled
_PER_OPERATION = 150
_PER_ITEM = 30
_LARGEST_NUMBER_BITS = 4096
_PADDING = {"center", "ljust", "rjust", "zfill", "batch", "slice", "to_bytes"}
_PER_PART = {
    "indent",
    "expandtabs",
    "wordwrap",
    "tojson",
    "join",
    "translate",
    "urlize",
}
_FORMATTING = {"format", "format_map", "%"}


def too_much() -> TemplateProblem:
    message = "The template does more work than the limit allows (about a million operations, or 10 MB in one value)."
    return TemplateProblem(message, code="too-large")


def steering() -> TemplateProblem:
    message = "A run-time value can be inserted, but can't steer a template or pass through a filter."
    hint = "Templates run once, in the compiler. Decide with a `branch` step, or compute with a `set` step."
    return TemplateProblem(message, hint, "runtime-template")


class Budget:
    def __init__(self) -> None:
        self.left = _TOTAL

    def spend(self, amount: int = _PER_OPERATION) -> None:
        self.left -= amount
        if self.left < 0:
            raise too_much()

    def each(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self.spend()
            yield item

    def weigh(self, value: object, *, inspects: bool = False) -> int:
        """Pay for a value's size. `inspects` says that its content will matter."""
        size, pending = 0, [value]
        while pending:
            match item := pending.pop():
                case str() if inspects and RUN_TIME in item:
                    raise steering()
                case str() | bytes():
                    size += len(item)
                case int() if item.bit_length() > _LARGEST_NUMBER_BITS:
                    raise too_much()
                case Mapping():
                    pending += item.items()
                case Sequence() | MappingView() | set():
                    size += _PER_ITEM * len(item)
                    pending += item if size <= MAX_FILE_SIZE else ()  # type: ignore[arg-type]
            if size > MAX_FILE_SIZE:
                raise too_much()
        self.spend(size)
        return size

    def foresee(self, operation: str, operands: Sequence[Any]) -> None:
        """Refuse beforehand an operation whose result would be far larger than its operands."""
        numbers = [abs(each) for each in operands if isinstance(each, int)]
        sizes = [len(each) for each in operands if isinstance(each, Sized)]
        expected = 0
        if operation == "**" and len(numbers) == 2 and numbers[0] > 1:
            expected = (
                numbers[0].bit_length()
                * numbers[1]
                * MAX_FILE_SIZE
                // _LARGEST_NUMBER_BITS
            )
        elif operation == "round":
            expected = max(numbers[-1:], default=0) * 10_000 * (len(operands) > 1)
        elif operation == "*" and sizes and numbers:
            expected = sizes[0] * numbers[0]
        elif operation in _PADDING:
            expected = max(numbers, default=0) * _PER_ITEM
        elif operation == "replace" and len(sizes) >= 3:
            expected = str(operands[0]).count(str(operands[1])) * sizes[2]
        elif operation in _PER_PART and len(operands) > 1:
            first = operands[0]
            parts = (
                first.count("\n") + 1
                if operation == "indent" and isinstance(first, str)
                else self.weigh(first)
            )
            others = [self.weigh(each) for each in operands[1:]]
            if operation == "join":
                parts, others = sizes[0] if sizes else 1, sizes[1:]
            expected = parts * max(
                [*others, *(numbers if operation != "wordwrap" else ()), 1]
            )
        elif operation in _FORMATTING and isinstance(operands[0], str):
            fields = re.findall(r"%[^a-zA-Z%]*|\{[^}]*", operands[0])
            widths = [
                int(each[:12])
                for field in fields
                for each in re.findall("[0-9]+", field)
            ]
            # A width from an argument.
            if any("*" in field or "{" in field[1:] for field in fields):
                widths += map(int, re.findall("[0-9]{1,12}", repr(operands[1:])))
            expected = sum(widths) + len(fields) * max(
                [self.weigh(operands[1:]), *widths]
            )
        if expected > MAX_FILE_SIZE:
            raise too_much()
