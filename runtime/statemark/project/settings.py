"""Reading and checking a settings file."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, cast

from .files import Unreadable, decode, read_bytes, url_scheme

SIZES = ("small", "medium", "large")


def settings_in(path: Path) -> dict[str, Any] | None:
    """Fields of a `Project`. None for a pyproject.toml that has nothing for statemark."""
    import tomllib  # slow to load, and many projects have no settings

    is_shared, text = path.name == "pyproject.toml", ""
    try:
        data = read_bytes(path.parent, path.name)
        if is_shared and b"statemark" not in data.replace(b"\0", b""):
            return None
        text = decode(data)
        table: Any = tomllib.loads(text)
    except (Unreadable, ValueError, RecursionError) as error:
        from .settings_errors import unreadable  # only for a file with a mistake

        raise unreadable(path.name, text, error) from None
    if is_shared:
        tools = table.get("tool")
        if not isinstance(tools, dict) or "statemark" not in tools:
            return None
        table = tools["statemark"]

    known, defaults = _SETTINGS, dict[str, str]()
    if path.name == "donna.toml":

        known, defaults = known | _DONNA_SETTINGS, _DONNA_DEFAULTS
    settings, wanted = _converted(table, known, defaults)
    if wanted:
        from .settings_errors import misfits

        raise misfits(path.name, text, wanted, known)
    if "session_dir" in settings:
        settings.setdefault("workflow_dirs", ("workflows", settings["session_dir"]))
    return settings


def _converted(
    table: Any, known: dict[str, Callable[[Any], Any]], defaults: dict[str, str]
) -> tuple[dict[str, Any], dict[str, str | None]]:
    """The settings, and what each wrong key must be: None if there is no such key."""
    if not isinstance(table, dict):
        return {}, {"tool.statemark": "a table: [tool.statemark]"}
    settings: dict[str, Any] = dict(defaults)
    wanted: dict[str, str | None] = {}
    for key, value in _flatten(table, known):
        try:
            if key not in known:
                wanted[key] = None
            elif (converted := known[key](value)) is not None:
                settings[key.replace(".", "_")] = converted
        except ValueError as error:
            wanted[key] = str(error)
    sources = settings.get("workflow_dirs", ("workflows",))
    if settings.get("state_dir") in (settings.get("output_dir", "generated"), *sources):
        wanted["state_dir"] = "a folder of its own: git ignores all that is in it"
    return settings, wanted


def _flatten(table: dict[str, Any], known: Iterable[str]) -> Iterator[tuple[str, Any]]:
    tables = {each.partition(".")[0] for each in known if "." in each}
    for key, value in table.items():
        if key in tables and isinstance(value, dict):
            yield from ((f"{key}.{inner}", each) for inner, each in value.items())
        else:
            yield key, value


def is_model_name(name: object) -> bool:
    """Whether it can be one argument of an agent's command, and not pass for a flag."""
    return (
        isinstance(name, str)
        and name.isprintable()
        and name.split() == [name]
        and not name.startswith("-")
    )


def is_role_name(name: object) -> bool:
    """Whether it can name a role or a session, and stand before the `=` of `--agent`."""
    return isinstance(name, str) and bool(re.fullmatch(r"\w[\w-]*", name))


# Each of these gives a setting's value, or raises a ValueError that says what it must be.


def _text(value: Any) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("text in quotes")
    return value


def _texts(value: Any) -> tuple[str, ...]:
    if not (isinstance(value, list) and all(isinstance(each, str) for each in value)):
        raise ValueError('a list of texts, such as ["a", "b"]')
    return tuple(map(_text, value))


def _path(value: Any) -> str:
    if url_scheme(path := _text(value)):
        raise ValueError("the path of a folder, not a URL")
    return path


def _folder(value: Any) -> str:
    folder = posixpath.normpath(_path(value).replace("\\", "/").removeprefix("@/"))
    if Path(folder).anchor or folder.split("/")[0] == "..":
        raise ValueError("inside the project, and relative to its root")
    return folder


def _own_folder(value: Any) -> str:
    if (folder := _folder(value)) == ".":
        raise ValueError("a folder of its own, not empty or the root")
    return folder


def _state_folder(value: Any) -> str:
    if url_scheme(_text(value)):
        advice = "To share runs between machines, use Temporal: see docs/reference/temporal.md"
        raise ValueError(f"a local folder, not a URL. {advice}")
    return _own_folder(value)


def _count(value: Any) -> int:
    if type(value) is not int or value < 1:
        raise ValueError("a whole number above 0, with no quotes")
    return value


def _flag(value: Any) -> bool:
    if type(value) is not bool:
        raise ValueError("true or false")
    return value


def _vendoring(value: Any) -> bool | str:
    if type(value) is not bool and value != "minimal":
        raise ValueError('true, false or "minimal"')
    return cast("bool | str", value)


def _command(value: Any) -> tuple[str, ...]:
    try:
        return _texts(shlex.split(value) if isinstance(value, str) else value)
    except ValueError:
        wanted = "a command, as text with its quotes closed or as a list of words"
        raise ValueError(wanted) from None


def _products(value: Any) -> tuple[str, ...]:
    is_list = isinstance(value, list) and value
    if not is_list or any(each not in ("python", "diagrams") for each in value):
        raise ValueError('["python"], ["diagrams"] or ["python", "diagrams"]')
    return tuple(value)


def _version(value: Any) -> None:
    if value != 1:
        raise ValueError("1")


def _models(value: Any) -> dict[str, dict[str, str]]:
    if not isinstance(value, dict) or not all(
        isinstance(each, dict) for each in value.values()
    ):
        raise ValueError(
            'a table for each agent, such as [models.claude] with small = "haiku"'
        )
    for agent, names in value.items():
        for size, name in names.items():
            if size not in SIZES:
                raise ValueError(
                    f"about small, medium and large, but [models.{agent}] has `{size}`"
                )
            if not is_model_name(name):
                raise ValueError(
                    f"names of models in quotes, and `{size}` in [models.{agent}] is none"
                )
    return value


def _roles(value: Any) -> dict[str, tuple[str, ...]]:
    if isinstance(value, dict) and all(map(is_role_name, value)):
        roles = {role: _command(command) for role, command in value.items()}
        if all(roles.values()):
            return roles
    raise ValueError('a table with an agent for each role, such as reviewer = "codex"')


_SETTINGS: dict[str, Callable[[Any], Any]] = {
    "workflow_dirs": lambda value: tuple(dict.fromkeys(map(_folder, _texts(value)))),
    "output_dir": _own_folder,
    "state_dir": _state_folder,
    "emit": _products,
    "vendor_runtime": _vendoring,
    "allow": _texts,
    "max_shown": _count,
    "max_automatic_steps": _count,
    "notify": _command,
    "models": _models,
    "roles": _roles,
    "worktree.copy": lambda value: tuple(map(_own_folder, _texts(value))),
    "worktree.setup": _text,
    "journal.cmd": _command,
    "temporal.address": _text,
    "temporal.namespace": _text,
    "temporal.task_queue": _text,
    "temporal.tls": _flag,
    "temporal.tls_ca": _text,
    "temporal.tls_cert": _text,
    "temporal.tls_key": _text,
    "temporal.shared_dir": _path,
}
# Only a donna.toml has these.
_DONNA_SETTINGS: dict[str, Callable[[Any], Any]] = {
    "version": _version,
    "session_dir": _own_folder,
    "defaults.tail_section_kind": _text,
    "defaults.primary_section_kind": lambda _: None,
    "defaults.primary_section_id": lambda _: None,
}
_DONNA_DEFAULTS = {
    "session_dir": ".session/donna",
    "defaults_tail_section_kind": "text",
}
