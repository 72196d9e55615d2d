"""Find what a script wrongly takes for granted: its folder, a variable, or its interpreter."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches

from ..diagnostics import suggestion
from .shell_tree import ASSIGNERS, ShellScript
from .source import SHELLS, Finding, ScriptSource

_JAVASCRIPT = ("node", "nodejs", "deno", "bun", "tsx", "ts-node", "zx")
# Programs that are named as their language is, and run a file that they are given.
_INTERPRETERS = (
    *SHELLS,
    *_JAVASCRIPT,
    *("python", "csh", "tcsh", "fish", "nu", "ruby", "perl", "raku", "php", "lua"),
    *("luajit", "pwsh", "tclsh", "expect", "julia", "elixir", "groovy", "scala"),
    *("swift", "racket", "guile", "osascript"),
)
_CUT_TO_FOLDER = re.compile(r"\$\{(0|BASH_SOURCE(\[0\])?)(%/\*|(:[aA])?:h)\}")
_OWN_FILE = re.compile(r"\$\{?(0|BASH_SOURCE)\b")
# It takes in comments and strings too, so as to pass over them.
_IN_JAVASCRIPT = re.compile(
    r"""//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
    r"|(?P<folder>\b__dirname\b|\bimport\.meta\.dir(?:name)?\b"
    r"|\bdirname\((?:__filename|[\w.]*fileURLToPath\(import\.meta\.url\))\))"
)
_SET_THEIR_ARGUMENTS = {*ASSIGNERS, "read", "mapfile", "readarray", "getopts", "printf"}
_USUAL_VARIABLES = {
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "PWD", "OLDPWD", "LANG", "TERM"),
    *("TMPDIR", "EDITOR", "HOSTNAME", "UID", "RANDOM", "SECONDS", "LINENO", "REPLY"),
    *("CI", "TZ", "LINES", "COLUMNS", "GROUPS", "OPTARG", "IFS"),
}
_UNFILLED = re.compile(
    r"""\$\{\{ *var\(["'](?P<called>\w+)["'][^{}]*\}\}|(?<!\$)\{\{ *(?P<bare>\w+) *\}\}"""
)


def unknown_interpreter(source: ScriptSource, marked: str) -> tuple[str, str] | None:
    """A message and a hint, if probably no program will run a fence that is marked so."""
    if source.text.startswith("#!") or source.language in _INTERPRETERS:
        return None
    message = f"`{marked}` is no known interpreter, and this script has no `#!` line, so it may not be run."
    hint = suggestion(marked, ("bash", "shell", "python", "javascript", "ruby"))
    advice = "Mark the fence `bash statemark script`, or start the script with `#!/usr/bin/env PROGRAM`."
    return message, hint or advice


def own_folder(source: ScriptSource) -> Iterator[Finding]:
    found, root = [], '"$PWD"'
    if isinstance(source.tree, ShellScript):
        for _, at, spelling in source.tree.variables:
            found += [(at, spelling)] if _CUT_TO_FOLDER.fullmatch(spelling) else []
        for command in source.tree.commands:
            code = source.text[command.start : command.end]
            if command.program == "dirname" and _OWN_FILE.search(code):
                found.append((command.start, source.shown(command.start, command.end)))
    elif source.tree:
        found, root = list(_own_folder_in_python(source, source.tree)), "Path.cwd()"
    elif source.language in _JAVASCRIPT:
        matches = _IN_JAVASCRIPT.finditer(source.text)
        found = [(each.start(), each[0]) for each in matches if each["folder"]]
        root = "process.cwd()"
    for at, code in sorted(found)[:1]:
        message = f"`{code}` is a temporary folder, not the project, and what is written there is lost."
        hint = f"A script starts in the project's root. Use a relative path, or {root}."
        yield Finding("script-folder", at, message, hint)


def _own_folder_in_python(
    source: ScriptSource, tree: ast.Module
) -> Iterator[tuple[int, str]]:
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(path, "parent" | "parents" | "with_name") | ast.Call(
                ast.Attribute(attr="dirname") | ast.Name("dirname"), [path]
            ):
                if any(getattr(n, "id", "") == "__file__" for n in ast.walk(path)):
                    yield source.start_of_line(node.lineno), source.shown_node(node)


def values_as_variables(
    source: ScriptSource,
    values: Collection[str],
    env: Mapping[str, str],
    outputs: Collection[str],
) -> Iterator[Finding]:
    """Where a shell script reads a variable that it never sets, and that is named like a value."""
    if not isinstance(script := source.tree, ShellScript):
        return
    known = {*env, *_variables_set(script)}
    programs = {each.program for each in script.commands}
    is_sourced = bool(programs & {"source", ".", "eval"})
    # The script's own outputs are rather made from a variable than mistaken for one.
    alike = {each.lower(): each for each in values if each not in outputs}
    unread = {*env} - {each.name for each in script.variables}
    for name, at, spelling in script.variables:
        if name in known or re.match(r"\$\{\w+:?=", spelling):
            known.add(name)
            continue
        known.add(name)
        if name in values and not is_sourced:
            value, key = name, None
        elif name in _USUAL_VARIABLES or spelling.strip("${}") != name:
            continue
        elif source.is_strict:
            key = next(iter(get_close_matches(name, unread, 1, 0.82)), None)
            value = env[key] if key else alike.get(name.lower(), "")
        else:
            continue
        if value:
            message = f"Nothing in this script sets `${name}`, and the workflow's value `{value}` is no variable of that name."
            hint = f'Write {{{{ var("{value}") }}}}, or pass it with env = {{ {name} = "{value}" }}.'
            hint = f"Write `${key}`." if key else hint
            if is_sourced or name != value:
                hint += f" If it is set elsewhere, write `${{{name}:?}}`."
            yield Finding("not-a-variable", at, message, hint)


def _variables_set(script: ShellScript) -> Iterator[str]:
    for command in script.commands:
        yield from [command.name] if command.kind == "for" else []
        yield from (word.assigns for word in command.all_words)
        if command.program in _SET_THEIR_ARGUMENTS:
            is_printed = command.program == "printf" and "-v" not in command.arguments
            words = [] if is_printed else command.arguments
            yield from (word.partition("=")[0] for word in words)
    for word in script.evaluated:
        yield from re.findall(r"\w+", word.text)


def values_left_as_text(
    source: ScriptSource, values: Collection[str], env: Mapping[str, str]
) -> Iterator[Finding]:
    """Where `{{ name }}` or `${{ var("name") }}` stays as it is typed.

    A script that also takes the value properly is filling in a template of its own.
    """
    taken = {*source.values.values(), *env.values()}
    for found in _UNFILLED.finditer(source.text) if source.is_strict else ():
        name = found["called"] or found["bare"]
        if name in values and (found["called"] or name not in taken):
            message = (
                f"`{found[0]}` stays as it is typed, and is not the value `{name}`."
            )
            hint = f'Write {{{{ var("{name}") }}}}, with no `$` before it.'
            yield Finding("not-a-variable", found.start(), message, hint)
