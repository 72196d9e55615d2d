"""Finding JSON objects, and the answer, among whatever else an agent prints."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from statemark import Transient

_START = re.compile(r"""\{\s*(?:"|'?(?:choice|outputs)'?\s*:)""")
_TO_A_BRACE = re.compile(r'(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+([{}])', re.DOTALL)
# No valid object holds this, so it ends a log line that was cut short.
_NEXT_RECORD = re.compile(r"[^:,\[\s]\s*+(?<=\n)(?=\{)")
_ANSWER_KEY = re.compile(
    r"""["']choice["']\s*:|\{\s*(?:choice|["']?outputs["']?)\s*:"""
)
_CUT_IN_ITS_KEY = re.compile(r'\{\s*"(c|ch|cho|choi|choic|choice"?)?\s*\Z')


class _Found(NamedTuple):
    start: int
    end: int
    value: dict[str, Any]


def objects_in(printed: str) -> Iterator[dict[str, Any]]:
    """The outermost JSON objects, whatever words or fences stand around them."""
    return (each.value for each in _whole_objects(printed))


def _whole_objects(printed: str) -> Iterator[_Found]:
    """A broken one is skipped with all that it holds."""
    end = record = 0
    while opening := _START.search(printed, end):
        start = opening.start()
        if record <= start:
            following = _NEXT_RECORD.search(printed, start)
            record = following.end() if following else len(printed)
        end = _closing(printed, start, record) or record
        try:
            yield _Found(start, end, json.loads(printed[start:end]))
        except (ValueError, RecursionError):
            if _ANSWER_KEY.search(printed[start:end]):  # it may quote lines of JSON
                end = _closing(printed, start, len(printed)) or len(printed)


def _closing(printed: str, at: int, limit: int) -> int | None:
    depth = 0
    while brace := _TO_A_BRACE.match(printed, at, limit):
        at = brace.end()
        depth += 1 if brace[1] == "{" else -1
        if not depth:
            return at
    return None


def find_answer(printed: str, note: Callable[[str], None] = lambda _: None) -> object:
    """All of it if that is JSON, or else the last object with a `choice`, if that is beyond doubt."""
    try:
        return json.loads(printed)
    except (ValueError, RecursionError):
        objects = list(_whole_objects(printed))
    answers = [each for each in objects if "choice" in each.value]
    after = _words_after(printed, answers[-1].end if answers else 0, objects)
    ending = f"It ended: {printed[-200:]!r}." if printed else "It was empty."
    if _ANSWER_KEY.search(after) or _CUT_IN_ITS_KEY.search(after):
        raise Transient(f"the output's last answer is not valid JSON. {ending}")
    if not answers:
        raise Transient(f"the output held no JSON object with a `choice`. {ending}")
    last = answers[-1]
    if others := [each for each in answers if _said(each) != _said(last)]:
        # After a draft the last one stands, but a remark may mention another answer.
        is_in_a_sentence = re.search(r"\w", after.partition("\n")[0])
        is_lesser = not _begins_a_line(printed, last) and any(
            _begins_a_line(printed, each) for each in others
        )
        if is_in_a_sentence or is_lesser:
            raise Transient(
                "the output held answers that differ. Print one, on a line of its own."
            )
        note("The agent printed answers that differ. The last was taken.")
    return last.value


def _words_after(printed: str, at: int, objects: list[_Found]) -> str:
    parts = []
    for each in objects:
        if each.start >= at:
            parts.append(printed[at : each.start])
            at = each.end
    return "".join([*parts, printed[at:]])


def _said(answer: _Found) -> tuple[object, object]:
    return answer.value["choice"], answer.value.get("outputs") or {}


def _begins_a_line(printed: str, found: _Found) -> bool:
    at = found.start
    while at and printed[at - 1] in " \t`":
        at -= 1
    return not at or printed[at - 1] in "\r\n"
