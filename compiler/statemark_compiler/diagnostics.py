"""Errors and warnings, as data."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from statemark.errors import nearest
from statemark.project.warnings import ALLOWABLE, WARNINGS


class Place(NamedTuple):
    file: str
    line: int = 1
    column: int = 1


class Diagnostic(NamedTuple):
    place: Place
    code: str
    message: str
    hint: str | None = None
    path: tuple[str, ...] = ()  # steps that show the problem, if it is about paths
    is_tolerated: bool = False  # an error elsewhere, but a warning in this file

    @property
    def is_error(self) -> bool:
        return self.code not in WARNINGS and not self.is_tolerated

    def to_json(self) -> dict[str, Any]:
        example = f" Path: {' → '.join(self.path)}." if self.path else ""
        return {
            "code": self.code,
            "severity": "error" if self.is_error else "warning",
            **self.place._asdict(),
            "message": _encodable(self.message + example),
            "hint": self.hint and _encodable(self.hint),
            "path": list(self.path),
        }


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def has_errors(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(each.is_error for each in diagnostics)


def suggestion(
    word: str, known: Iterable[str], otherwise: str | None = None
) -> str | None:
    """A "Did you mean" hint for the nearest known word, or else `otherwise`."""
    match = nearest(word, known)
    return f"Did you mean `{match}`?" if match else otherwise


def unknown_allow(code: str) -> tuple[str, str | None]:
    """The message and the hint for an `allow` that lifts nothing."""
    message = f"`{code}` is not a code that `allow` can name, so this has no effect."
    return message, suggestion(code, ALLOWABLE, "Remove it.")


def as_line(diagnostic: dict[str, Any]) -> str:
    """Format a diagnostic's JSON as `file:line:column: …`."""
    line = "{file}:{line}:{column}: {severity}[{code}]: {message}".format(**diagnostic)
    return f"{line} {diagnostic['hint'] or ''}".rstrip()
