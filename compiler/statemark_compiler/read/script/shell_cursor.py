"""A position in shell text, from which the script as typed can be rewritten."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

HOLE = "\0"

# Spells new text so that it reaches a position through the quotes around that.
Escape = Callable[[int, str], str]


@dataclass
class Findings:
    """What to change in the script, by position in the script as typed."""

    output: list[str]
    values: set[int]
    # A "(" whose ")" no other follows: "((" there opens subshells, not arithmetic.
    lone_parentheses: set[int] = field(default_factory=set)
    words: set[int] = field(default_factory=set)
    problems: dict[int, str] = field(default_factory=dict)
    integer_names: set[str] = field(default_factory=set)
    associative_names: set[str] = field(default_factory=set)
    indexed_names: set[str] = field(default_factory=set)


class Cursor:
    """`origins` has the position in the script of each character, and of the end."""

    def __init__(
        self, text: str, origins: Sequence[int], escape: Escape, found: Findings
    ):
        self.text, self.origins, self.escape, self.found = text, origins, escape, found
        # Where each character's spelling ends: in a trap, quotes may lie before the next.
        self.ends = origins[1:]
        self.at, self.end = 0, len(text)
        self.spare_delimiter = max(re.findall("END_*", text), default="END") + "_"
        # Indexed once, or nested here-documents would each search the same lines.
        self.line_starts: dict[tuple[bool, str], list[int]] = defaultdict(list)
        for line in re.finditer(r"(?m)^.*", text):
            for dash, content in (False, line[0]), (True, line[0].lstrip("\t")):
                self.line_starts[dash, content].append(line.start())
                if content.endswith(" "):
                    self.line_starts[dash, content.rstrip(" ") + "\n"] += [line.start()]

    def peek(self) -> str:
        return self.text[self.at] if self.at < self.end else ""

    def take(self, expected: str) -> bool:
        present = self.text.startswith(expected, self.at, self.end)
        self.at += len(expected) if present else 0
        return present

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if matched := pattern.match(self.text, self.at, self.end):
            self.at = matched.end()
        return matched

    def line_end(self, start: int) -> int:
        end = self.text.find("\n", start, self.end)
        return self.end if end < 0 else end

    def is_value(self, at: int) -> bool:
        return at < self.end and self.origins[at] in self.found.values

    def rewrite(self, start: int, end: int, text: str) -> None:
        if start < end:
            text = self.escape(start, text)
        for index in range(start, end):
            for at in range(self.origins[index], self.ends[index]):
                self.found.output[at], text = text, ""

    def report(self, holes: Sequence[int], problem: str = "arithmetic") -> None:
        self.found.problems.update((self.origins[at], problem) for at in holes)
