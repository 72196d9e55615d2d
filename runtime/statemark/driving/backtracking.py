"""Whether `re` is sure to match a pattern against a text in a moment.

`re` tries one way through the pattern after another. Here all the ways are followed, and
counted, up to a limit. That takes the text into account: the usual pattern for an e-mail
address is cubic, which is harmless until the text is long and made for it.

Conditions such as `$` are taken to hold, and atomic groups to give back what they took.
Both only add ways, so the count is never too low.
"""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

# Counting this far takes about as long as starting a Python.
MAX_STEPS = 50_000
# `re` passes over a run such as `[0-9]+` in a tight loop.
CHARACTERS_A_STEP = 20

_parser: Any = vars(re)["_parser"]
_compiler: Any = vars(re)["_compiler"]
_ONE_CHARACTER = ("LITERAL", "NOT_LITERAL", "ANY", "IN")


class _Unsure(Exception):
    pass


class _Count:
    def __init__(self, text: str) -> None:
        self.text, self.steps = text, 0

    def add(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise _Unsure


# A piece of a pattern gives, for a place in the text, the end of each way through it.
_Piece = Callable[[_Count, int], list[int]]
# The flags that each enclosing group turns on and off, outermost first.
_Scopes = tuple[tuple[int, int], ...]


def is_quick(pattern: str, text: str) -> bool:
    try:
        _pieces(pattern)(_Count(text), 0)
    except (_Unsure, RecursionError):
        return False
    return True


@lru_cache(maxsize=256)
def _pieces(pattern: str) -> _Piece:
    return _sequence_of(_parser.parse(pattern), ())


def _sequence_of(tree: Any, scopes: _Scopes) -> _Piece:
    return partial(_sequence, [_piece_of(node, tree.state, scopes) for node in tree])


def _piece_of(node: Any, state: Any, scopes: _Scopes) -> _Piece:
    match str(node[0]), node[1]:
        case kind, _ if kind in _ONE_CHARACTER:
            return _run_of(node, 1, 1, state, scopes)
        case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT", (least, most, body):
            if len(body) == 1 and str(body[0][0]) in _ONE_CHARACTER:
                return _run_of(body[0], least, most, state, scopes)
            return partial(_repeat, _sequence_of(body, scopes), least, most)
        case "SUBPATTERN", (_, on, off, body):
            return _sequence_of(body, (*scopes, (on, off)))
        case "ATOMIC_GROUP", body:
            return _sequence_of(body, scopes)
        case "BRANCH", (_, options):
            return partial(_either, [_sequence_of(each, scopes) for each in options])
        case "ASSERT" | "ASSERT_NOT", (direction, body):
            back = body.getwidth()[0] if direction < 0 else 0
            return partial(_look, _sequence_of(body, scopes), back)
        case "AT", _:
            return partial(_sequence, [])
    raise _Unsure  # a reference to a group, or what a later Python has added


def _run_of(node: Any, least: int, most: int, state: Any, scopes: _Scopes) -> _Piece:
    """`re` itself says which characters belong, under the flags that hold there."""
    tree = _parser.SubPattern(state, [node])
    tree = _parser.SubPattern(state, [(_parser.MAX_REPEAT, (0, most, tree))])
    for on, off in reversed(scopes):
        tree = _parser.SubPattern(state, [(_parser.SUBPATTERN, (None, on, off, tree))])
    longest = _compiler.compile(tree).match

    def run(count: _Count, start: int) -> list[int]:
        end = longest(count.text, start).end()
        count.add((end - start) // CHARACTERS_A_STEP)
        return list(range(start + least, end + 1))

    return run


def _sequence(pieces: list[_Piece], count: _Count, start: int) -> list[int]:
    count.add(1)
    places = [start]
    for piece in pieces:
        if not places:
            break
        count.add(len(places))
        places = [end for place in places for end in piece(count, place)]
    return places


def _either(options: list[_Piece], count: _Count, start: int) -> list[int]:
    return [end for option in options for end in option(count, start)]


def _look(body: _Piece, back: int, count: _Count, start: int) -> list[int]:
    if start >= back:
        body(count, start - back)
    return [start]


def _repeat(
    body: _Piece, least: int, most: int, count: _Count, start: int
) -> list[int]:
    ends, places = [] if least else [start], [start]
    for turn in range(1, most + 1):
        before, places = places, []
        for place in before:
            reached = body(count, place)
            count.add(len(reached))
            if turn >= least:
                ends += reached
            # After a turn that it was free to skip and that took nothing, `re` stops.
            places += (end for end in reached if end > place or turn <= least)
        if not places:
            break
    return ends
