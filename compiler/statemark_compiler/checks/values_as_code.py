"""The warning for a value that a script reads as something other than text."""

import re
from collections.abc import Iterable, Mapping

from statemark.model.types import Type

from ..model import Document, Origin, ScriptSource
from .script.python_failures import parse_python
from .script.python_readings import python_readings
from .script.readings import Kind, Reading

_VAR = '{{ var("NAME") }}'
# What the text is read as, and a hint.
_READ_AS = {
    Kind.CODE: (
        "code",
        f"""Write the command out, or assign it first, v={_VAR}, and put '"$v"' in the code, in single quotes.""",
    ),
    Kind.TRAP: (
        "code",
        f"""Put the handler in single quotes: trap 'tool "{_VAR}"' EXIT.""",
    ),
    Kind.PROGRAM: (
        "code",
        f"""Pass it as an argument after the code, as in sh -c 'tool "$1"' sh {_VAR}.""",
    ),
    Kind.REMOTE: (
        "code",
        f"""Quote it for the remote shell, in bash: ssh host "tool $(printf %q {_VAR})".""",
    ),
    Kind.INPUT: (
        "code",
        f"""Pass it as an argument, as in sh -s -- {_VAR} <<'END', and read "$1".""",
    ),
    Kind.FORMAT: (
        "a format, in which `%` and `\\` are special",
        f"Give it as an argument: printf '%s\\n' {_VAR}.",
    ),
    Kind.ARITHMETIC: (
        "arithmetic, which can run commands",
        'Declare it as "int", or test it with [ … ].',
    ),
    Kind.NAME: (
        "a variable's name, whose subscript can run commands",
        f"Use a fixed name, or a key of an array made with `declare -A`: table[{_VAR}].",
    ),
    Kind.AWK: (
        "code",
        f"""Pass it in the environment: v={_VAR} awk '{{print ENVIRON["v"]}}'. `awk -v` is safe too, but reads `\\` as an escape.""",
    ),
    Kind.SED: (
        "code, in which `/`, `&` and `\\` are special",
        f"""sed takes no values. Use v={_VAR} perl -pe 's/TAG/$ENV{{v}}/'.""",
    ),
    Kind.JQ: ("code", f"Pass it as a variable: jq --arg v {_VAR} '.key = $v'."),
    Kind.PYTHON: (
        "code",
        f"Pass it as an argument: python3 -c 'import sys; print(sys.argv[1])' {_VAR}.",
    ),
    Kind.PERL: (
        "code",
        f"Pass it in the environment: v={_VAR} perl -e 'print $ENV{{v}}'.",
    ),
    Kind.RUBY: (
        "code",
        f"""Pass it in the environment: v={_VAR} ruby -e 'puts ENV["v"]'.""",
    ),
    Kind.NODE: (
        "code",
        f"Pass it in the environment: v={_VAR} node -e 'console.log(process.env.v)'.",
    ),
    Kind.PYTHON_CODE: (
        "code",
        f"Write the code out with {_VAR} in it, or read data with `json.loads`.",
    ),
    Kind.PYTHON_SHELL: (
        "shell code",
        f"""Give a list of arguments and no shell: subprocess.run(["tool", {_VAR}], check=True). Or use `shlex.quote`.""",
    ),
    Kind.PYTHON_FORMAT: (
        "a format, in which braces or `%` are special",
        f"""Give it as an argument: "{{}}".format({_VAR}), or "%s" % {_VAR}.""",
    ),
}


def values_as_code(document: Document, types: Mapping[str, Type]) -> None:
    for origin in document.origins.values():
        if (script := origin.script) and script.language:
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


def _readings(script: ScriptSource, holes: list[str]) -> Iterable[Reading]:
    if script.language == "python":
        tree = parse_python(script.text)
        return python_readings(tree, holes) if tree else ()
    from ..read.script.shell_tree import parse
    from .script.second_readings import second_readings

    root = parse(script.text)
    return second_readings(root, holes) if root else ()


def _check_script(
    document: Document, origin: Origin, script: ScriptSource, holes: list[str]
) -> None:
    mentions = (*origin.mentions, *origin.verified)
    fetches = {each.where for each in mentions if each.use == "script-fetch"}
    refused = {each.where for each in mentions if each.use == "arithmetic"}
    holes = [each for each in holes if script.values[each][1] not in fetches | refused]
    reported = set()
    for kind, reader, hole, line, is_direct in _readings(script, holes):
        name, place = script.values[hole]
        if (name, line) in reported:
            continue
        reported.add((name, line))
        if not is_direct:
            place = script.place_of_line(line)
        what, hint = _READ_AS[kind]
        message = f"`{script.shown(reader)}` reads the text of `{name}` as {what}."
        document.report(
            "value-as-code", origin, place, message, hint.replace("NAME", name)
        )
