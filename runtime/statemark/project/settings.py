"""Reading and checking a settings file."""

import os
import re
import shlex
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import Refused, nearest
from .files import Unreadable, decode, read_bytes

WARNINGS = (
    "unreachable-step",
    "no-exit",
    "unset-value",
    "stale-output",
    "start-mismatch",
    "goto-in-note",
    "summary-as-data",
    "late-detection",
    "dropped-fence",
    "idle-value",
    "constant-rule",
    "hidden-failure",
    "value-as-code",
    "text-as-condition",
    "line-end",
    "older-value",
    "accidental-heading",
    "unknown-interpreter",
)
LOOKALIKES = {
    "“": "a curly quote (U+201C)",
    "”": "a curly quote (U+201D)",
    "„": "a curly quote (U+201E)",
    "‘": "a curly quote (U+2018)",
    "’": "a curly quote (U+2019)",
    "\u00a0": "a no-break space (U+00A0)",
    "\u202f": "a narrow no-break space (U+202F)",
    "\u200b": "a zero-width space (U+200B)",
}


def settings_in(path: Path) -> dict[str, Any] | None:
    """Fields of a `Project`. None for a pyproject.toml that has nothing for statemark."""
    is_shared = path.name == "pyproject.toml"
    try:
        data = read_bytes(path.parent, path.name)
        if is_shared and b"statemark" not in data.replace(b"\0", b""):
            return None
        text = decode(data)
    except Unreadable as error:
        code = (
            error.code if error.code in ("too-large", "bad-encoding") else "bad-config"
        )
        raise _refusal([_problem(path.name, code, error.message, error.line)]) from None
    table = _parse(path.name, text)
    if is_shared:
        tools = table.get("tool")
        if not isinstance(tools, dict) or "statemark" not in tools:
            return None
        table = tools["statemark"]
        if not isinstance(table, dict):
            message = "`tool.statemark` must be a table: [tool.statemark]."
            line = _line_of(text, "statemark", "tool")
            raise _refusal([_problem(path.name, "bad-config", message, line)])

    settings: dict[str, Any] = {}
    known = _SETTINGS
    if path.name == "donna.toml":
        known = known | _DONNA_SETTINGS
        settings |= _DONNA_DEFAULTS
    problems = []
    for key, value in _flatten(table, known):
        line = _line_of(text, key, "tool.statemark" if is_shared else "")
        if key not in known:
            message, hint = f"There is no setting `{key}`.", _advice(key, known)
            problems.append(_problem(path.name, "unknown-key", message, line, hint))
            continue
        try:
            if (converted := known[key](value)) is not None:
                settings[key.replace(".", "_")] = converted
        except ValueError as error:
            problems.append(
                _problem(path.name, "bad-config", f"`{key}` must be {error}.", line)
            )
    workflow_dirs = settings.get("workflow_dirs", ("workflows",))
    if settings.get("state_dir") in (
        settings.get("output_dir", "generated"),
        *workflow_dirs,
    ):
        message = (
            "`state_dir` must be a folder of its own: git ignores all that is in it."
        )
        problems.append(
            _problem(path.name, "bad-config", message, _line_of(text, "state_dir", ""))
        )
    if problems:
        raise _refusal(problems)
    if "session_dir" in settings and "workflow_dirs" not in table:
        settings["workflow_dirs"] = (*workflow_dirs, settings["session_dir"])
    return settings


def _advice(key: str, known: dict[str, Any]) -> str:
    inner = [each.partition(".")[2] for each in known if each.startswith(f"{key}.")]
    if inner:
        return f"`{key}` is a table. Its keys: {', '.join(inner)}."
    if key == "tool":
        return "Only pyproject.toml takes [tool.statemark]. Remove that line."
    match = nearest(key, [*known, *(each.partition(".")[0] for each in known)])
    return f"Did you mean `{match}`?" if match else f"The settings: {', '.join(known)}."


def _parse(file: str, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r" \(at line (\d+), column \d+\)", str(error))
        line = int(place[1]) if place else text.count("\n") + 1
        odd = [
            name
            for char, name in LOOKALIKES.items()
            if char in text.split("\n")[line - 1]
        ]
        hint = f"This line holds {odd[0]}. Type a plain one." if odd else None
        if text.split("\n")[line - 1].lstrip().startswith("```"):
            hint = "Remove the Markdown fence around the settings."
        message = "Not valid TOML: " + str(error).replace(
            place[0] if place else "\0", ""
        )
        raise _refusal(
            [_problem(file, "bad-config", message + ".", line, hint)]
        ) from None


def _flatten(table: dict[str, Any], known: dict[str, Any]) -> list[tuple[str, Any]]:
    pairs = []
    for key, value in table.items():
        if isinstance(value, dict) and any(
            each.startswith(f"{key}.") for each in known
        ):
            pairs += [(f"{key}.{inner}", each) for inner, each in value.items()]
        else:
            pairs.append((key, value))
    return pairs


def _line_of(text: str, key: str, table: str) -> int:
    lines = text.split("\n")
    word = re.compile(rf"(?<![\w-]){re.escape(key.rpartition('.')[2])}(?![\w-])")
    first = next((n for n, line in enumerate(lines) if table in line), 0)
    starts = (
        n
        for n in range(first, len(lines))
        if word.search(lines[n].partition("=")[0].partition("#")[0])
    )
    return next(starts, first) + 1


def _problem(
    file: str, code: str, message: str, line: int, hint: str | None = None
) -> dict[str, Any]:
    place = {"file": file, "line": line, "column": 1}
    return {
        "code": code,
        "severity": "error",
        **place,
        "message": message,
        "hint": hint,
    }


def _refusal(problems: list[dict[str, Any]]) -> Refused:
    lines = (
        f"{each['file']}:{each['line']}: {each['message']} {each['hint'] or ''}"
        for each in problems
    )
    return Refused("bad-settings", "\n".join(line.rstrip() for line in lines), problems)


def _expect(holds: object, value: Any, wanted: str) -> Any:
    if not holds:
        raise ValueError(wanted)
    return value


def _text(value: Any) -> str:
    return str(
        _expect(isinstance(value, str) and "\0" not in value, value, "text in quotes")
    )


def _texts(value: Any) -> tuple[str, ...]:
    is_list = isinstance(value, list) and all(isinstance(each, str) for each in value)
    return tuple(
        map(_text, _expect(is_list, value, 'a list of texts, such as ["a", "b"]'))
    )


def _folder(value: Any) -> str:
    folder = os.path.normpath(
        _text(value).replace("\\", "/").removeprefix("@/")
    ).replace(os.sep, "/")
    is_inside = not os.path.isabs(folder) and folder.split("/")[0] != ".."
    return str(
        _expect(is_inside, folder, "inside the project, and relative to its root")
    )


def _own_folder(value: Any) -> str:
    return str(
        _expect(
            _folder(value) != ".",
            _folder(value),
            "a folder of its own, not empty or the root",
        )
    )


def _count(value: Any) -> int:
    return int(
        _expect(
            type(value) is int and value > 0,
            value,
            "a whole number above 0, with no quotes",
        )
    )


def _flag(value: Any) -> bool:
    return bool(_expect(isinstance(value, bool), value, "true or false"))


def _command(value: Any) -> tuple[str, ...]:
    try:
        return (
            tuple(shlex.split(_text(value)))
            if isinstance(value, str)
            else _texts(value)
        )
    except ValueError:
        raise ValueError(
            "a command, as text with its quotes closed or as a list of words"
        ) from None


def _warnings(value: Any) -> tuple[str, ...]:
    for code in _texts(value):
        match = nearest(code, WARNINGS)
        hint = f"did you mean `{match}`?" if match else "errors can't be allowed"
        _expect(
            code in WARNINGS,
            code,
            f"a list of warning codes, and `{code}` is none ({hint})",
        )
    return _texts(value)


_SETTINGS: dict[str, Callable[[Any], Any]] = {
    "workflow_dirs": lambda value: tuple(dict.fromkeys(map(_folder, _texts(value)))),
    "output_dir": _own_folder,
    "state_dir": _own_folder,
    "vendor_runtime": _flag,
    "allow": _warnings,
    "max_shown": _count,
    "max_automatic_steps": _count,
    "notify": _command,
    "journal.cmd": _command,
    "temporal.address": _text,
    "temporal.namespace": _text,
    "temporal.task_queue": _text,
    "temporal.tls": _flag,
    "temporal.tls_ca": _text,
    "temporal.tls_cert": _text,
    "temporal.tls_key": _text,
    "temporal.shared_dir": _text,
}
_DONNA_DEFAULTS = {
    "session_dir": ".session/donna",
    "defaults_tail_section_kind": "text",
}
_DONNA_SETTINGS: dict[str, Callable[[Any], Any]] = {
    "version": lambda value: _expect(value == 1, None, "1"),
    "session_dir": _own_folder,
    "defaults.tail_section_kind": _text,
    "defaults.primary_section_kind": lambda _: None,
    "defaults.primary_section_id": lambda _: None,
}
