"""Parse a config block, and find the line of each of its keys."""

import json
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from statemark.project.toml_errors import (
    Mistake,
    first_lookalike,
    or_lookalike,
    toml_mistake,
)

from ..diagnostics import Diagnostic, Place
from ..model import KeyPath
from .markdown import Lines
from .sections import Fence

_TOKEN = re.compile(
    r'''"""(?:[^"\\]|\\.|"(?!""))*+"{3,5}|\'\'\'.*?\'{3,5}|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*'|'''
    r"""\#[^\n]*|[\[\]{}=:,.\n]|[^\s\[\]{}=:,.#"']+""",
    re.DOTALL,
)
_DEEPEST = 110


class BadConfig(Exception):
    def __init__(self, diagnostic: Diagnostic) -> None:
        self.diagnostic = diagnostic


class Config:
    """A parsed TOML, JSON or YAML block. Raises `BadConfig`."""

    def __init__(self, fence: Fence, content: str) -> None:
        self.fence, self.content = fence, content
        parse = {"toml": self._toml, "json": self._json}.get(fence.language, self._yaml)
        try:
            data = _plain(parse() if content.strip() else {}, 0)
        except RecursionError:
            raise self._error(
                0, 0, "The config block is nested too deeply.", code="too-large"
            ) from None
        except ValueError as error:
            raise self._error(0, 0, f"Can't read the config block: {error}.") from None
        if not isinstance(data, dict):
            raise self._error(0, 0, "A config block holds keys with values.")
        self.data: dict[str, Any] = data

    def _error(
        self, line: int, column: int, message: str, code: str = "bad-config"
    ) -> BadConfig:
        mistake = or_lookalike(self.content, Mistake(line, column, message))
        return self._reported(mistake, code)

    def _reported(self, mistake: Mistake, code: str = "bad-config") -> BadConfig:
        place = self.fence.place_at(mistake.line, mistake.column)
        return BadConfig(Diagnostic(place, code, mistake.message, mistake.hint))

    def _toml(self) -> Any:
        try:
            return tomllib.loads(self.content)
        except tomllib.TOMLDecodeError as error:
            raise self._reported(toml_mistake(self.content, error)) from None

    def _json(self) -> Any:
        repeated: list[str] = []

        def noting_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            uses = Counter(key for key, _ in pairs)
            repeated.extend(key for key in uses if uses[key] > 1)
            return dict(pairs)

        try:
            data = json.loads(self.content, object_pairs_hook=noting_repeats)
        except json.JSONDecodeError as error:
            raise self._error(
                error.lineno - 1, error.colno - 1, f"Not valid JSON: {error.msg}."
            ) from None
        if repeated:
            raise self._given_twice(repeated[0])
        return data

    def _given_twice(self, key: str) -> BadConfig:
        seen, place = set(), (0, 0)
        for path, offset in _key_offsets(self.content):
            if path in seen and path[-1:] == (key,):
                place = Lines(self.content).position(offset)
                break
            seen.add(path)
        return self._error(*place, f"The key `{key}` is given twice.")

    def _yaml(self) -> Any:
        import yaml  # slow to import, and most config blocks are TOML

        try:
            # First, as it bounds what aliases expand to.
            self._places = self._yaml_places(
                yaml.compose(self.content, yaml.SafeLoader)
            )
            return yaml.safe_load(self.content) or {}
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            line, column = (mark.line, mark.column) if mark else (0, 0)
            raise self._error(
                line, column, f"Not valid YAML: {getattr(error, 'problem', error)}."
            ) from None
        except (LookupError, AttributeError, TypeError):  # from a tag such as !!bool
            raise ValueError("a YAML tag does not fit its value") from None

    def _yaml_places(self, root: Any) -> dict[KeyPath, tuple[int, int]]:
        places: dict[KeyPath, tuple[int, int]] = {}
        pending: list[tuple[KeyPath, Any]] = [((), root)] if root else []
        while pending:
            path, node = pending.pop()
            children: list[tuple[str | int, Any, Any]] = []
            if node.id == "mapping":
                children = [(str(key.value), key, value) for key, value in node.value]
            elif node.id == "sequence":
                children = [(at, item, item) for at, item in enumerate(node.value)]
            for name, key, value in children:
                line, column = key.start_mark.line, key.start_mark.column
                if len(places) > 10 * len(self.content) or len(path) > _DEEPEST:
                    raise self._error(
                        line,
                        column,
                        "YAML aliases expand past the limit.",
                        code="too-large",
                    )
                # YAML would take these as part of the text, and so hide them.
                plain = [
                    each.value
                    for each in (key, value)
                    if each.id == "scalar" and not each.style
                ]
                if (*path, name) in places or any(
                    first_lookalike(text[:1] + text[-1:]) for text in plain
                ):
                    raise self._error(line, column, f"The key `{name}` is given twice.")
                places[(*path, name)] = (line, column)
                pending.append(((*path, name), value))
        return places

    @cached_property
    def _places(self) -> dict[KeyPath, tuple[int, int]]:
        lines = Lines(self.content)
        places: dict[KeyPath, tuple[int, int]] = {}
        for path, offset in _key_offsets(self.content):
            for size in range(1, len(path) + 1):
                places.setdefault(path[:size], lines.position(offset))
        return places

    def locate(self, path: KeyPath) -> Place | None:
        """The place of a key, or of the nearest one above it."""
        found = (self._places.get(path[:size]) for size in range(len(path), 0, -1))
        place = next(filter(None, found), None)
        return self.fence.place_at(*place) if place else None


def _plain(value: Any, depth: int) -> Any:
    """The data with text for keys, as YAML has numbers there too."""
    if depth > _DEEPEST:
        raise RecursionError
    if isinstance(value, dict):
        return {
            unicodedata.normalize("NFC", _plain(str(key), depth)): _plain(
                item, depth + 1
            )
            for key, item in value.items()
        }
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        raise ValueError("it holds half of a surrogate pair")
    return (
        [_plain(item, depth + 1) for item in value]
        if isinstance(value, list)
        else value
    )


def _key_offsets(content: str) -> Iterator[tuple[KeyPath, int]]:
    """The path and offset of each key and list item, in TOML or JSON that is known to be valid."""
    table: KeyPath = ()
    counts: dict[KeyPath, int] = {}
    # Each open bracket: its path, and for a list the index of the present item.
    brackets: list[tuple[KeyPath, int | None]] = []
    words: list[str] = []
    start, header = 0, 0
    value_of: KeyPath | None = () if content.lstrip().startswith("{") else None
    for match in _TOKEN.finditer(content):
        token = match[0]
        base, index = brackets[-1] if brackets else (table, None)
        if token[0] == "#" or token == "." or (token == "\n" and brackets):
            continue
        if token in ",\n":
            value_of, header = None, 0
            if index is not None:
                brackets[-1] = (base, index + 1)
        elif token in "]}" and brackets:
            value_of = brackets.pop()[0]
        elif value_of is None and index is not None:
            value_of = (*base, index)
            yield value_of, match.start()
        elif value_of is None:
            if token == "[":
                header += 1
            elif token == "]" and words:
                table, words = tuple(words), []
                if header == 2:
                    counts[table] = counts.get(table, -1) + 1
                    table = (*table, counts[table])
                yield table, start
            elif token in "=:":
                value_of, words = (*base, *words), []
                yield value_of, start
            elif token != "]":
                start = start if words else match.start()
                words.append(unicodedata.normalize("NFC", token.strip("\"'")))
            continue
        if token in "[{" and value_of is not None:
            brackets.append((value_of, 0 if token == "[" else None))
            value_of = None
