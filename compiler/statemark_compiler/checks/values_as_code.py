"""The warning for a value that a shell script reads as something other than text."""

import re
from collections.abc import Mapping

from statemark.model.types import Type

from ..model import Document, Origin, ScriptSource

_VAR = '{{ var("NAME") }}'
# By the name of a `Kind`: what the text is read as, and a hint.
_READ_AS = {
    "CODE": (
        "code",
        f"""Write the command out, or assign it first, v={_VAR}, and put '"$v"' in the code, in single quotes.""",
    ),
    "TRAP": (
        "code",
        f"""Put the handler in single quotes: trap 'tool "{_VAR}"' EXIT.""",
    ),
    "PROGRAM": (
        "code",
        f"""Pass it as an argument after the code, as in sh -c 'tool "$1"' sh {_VAR}.""",
    ),
    "REMOTE": (
        "code",
        f"""Quote it for the remote shell, in bash: ssh host "tool $(printf %q {_VAR})".""",
    ),
    "INPUT": (
        "code",
        f"""Pass it as an argument, as in sh -s -- {_VAR} <<'END', and read "$1".""",
    ),
    "FORMAT": (
        "a format, in which `%` and `\\` are special",
        f"Give it as an argument: printf '%s\\n' {_VAR}.",
    ),
    "ARITHMETIC": (
        "arithmetic, which can run commands",
        'Declare it as "int", or test it with [ … ].',
    ),
    "NAME": (
        "a variable's name, whose subscript can run commands",
        f"Use a fixed name, or a key of an array made with `declare -A`: table[{_VAR}].",
    ),
}


def values_as_code(document: Document, types: Mapping[str, Type]) -> None:
    for origin in document.origins.values():
        if (script := origin.script) and script.language == "shell":
            holes = [
                word
                for word, (name, _) in script.values.items()
                if name in types and not _is_plain(types[name])
            ]
            if holes:
                _check_script(document, origin, script, holes)


def _is_plain(of: Type) -> bool:
    """Whether every value of the type means itself, however often it is read."""
    if of.values:
        return all(re.fullmatch(r"[\w./-]+", each) for each in of.values)
    if of.kind == "list" and of.items:
        return _is_plain(of.items)
    return of.kind in ("int", "float", "bool")


def _check_script(
    document: Document, origin: Origin, script: ScriptSource, holes: list[str]
) -> None:
    from ..read.script.shell_tree import parse
    from .script.second_readings import second_readings

    fetches = {each.where for each in origin.mentions if each.use == "script-fetch"}
    refused = {each.where for each in origin.mentions if each.use == "arithmetic"}
    holes = [each for each in holes if script.values[each][1] not in fetches | refused]
    root = parse(script.text)
    reported = set()
    readings = second_readings(root, holes) if root else ()
    for kind, reader, hole, line, is_direct in readings:
        name, place = script.values[hole]
        if (name, line) in reported:
            continue
        reported.add((name, line))
        if not is_direct:
            place = script.place_of_line(line)
        what, hint = _READ_AS[kind.name]
        message = f"`{script.shown(reader)}` reads the text of `{name}` as {what}."
        document.report(
            "value-as-code", origin, place, message, hint.replace("NAME", name)
        )
