"""The compiler's warnings as a generated module keeps them, so that `start` needs no compiler to show them."""

import json
import re

from .headers import Header, header_of, sections_of

_WARNING = re.compile(r'^# warning: (".*")$', re.MULTILINE)
_LINE = re.compile(r"(.*?):(\d+):")
_LINE_IN_SECTION = re.compile(r"(.*?):section (\d+)\+(\d+):")


def with_warnings(body: str, warnings: list[str], sources: dict[str, str]) -> str:
    placed = (_placed_in_section(each, sources) for each in warnings)
    # No `#` may begin a comment that a formatter or a type checker would obey.
    quoted = (json.dumps(each).replace("#", "\\u0023") for each in placed)
    lines = "".join(f"\n# warning: {each}\n" for each in quoted)
    return f"{body}\n{lines}" if lines else body


def _placed_in_section(warning: str, sources: dict[str, str]) -> str:
    """Count its line from the heading above, so that an edit elsewhere does not move it."""
    match = _LINE.match(warning)
    if not match or match[1] not in sources:
        return warning
    line, sections = int(match[2]), sections_of([sources[match[1]]])
    passed = 0
    while passed < len(sections) - 1 and line > sections[passed].lines:
        line -= sections[passed].lines
        passed += 1
    return f"{match[1]}:section {passed}+{line}:{warning[match.end() :]}"


def warnings_in(text: str) -> list[str]:
    warnings = [json.loads(each) for each in _WARNING.findall(text)]
    header = header_of(text) if warnings else None
    return [_placed_in_file(each, header) for each in warnings] if header else warnings


def _placed_in_file(warning: str, header: Header) -> str:
    match = _LINE_IN_SECTION.match(warning)
    if not match or match[1] not in header.sources:
        return warning
    source = header.sources.index(match[1]) + 1
    sizes = [each.lines for each in header.sections if each.source == source]
    line = sum(sizes[: int(match[2])]) + int(match[3])
    return f"{match[1]}:{line}:{warning[match.end() :]}"
