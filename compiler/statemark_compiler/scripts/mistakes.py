"""Find what a script wrongly takes for granted: its folder, a variable, or its interpreter."""

import ast
import re
from collections.abc import Collection, Iterator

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
    source: ScriptSource, values: Collection[str], env: Collection[str]
) -> Iterator[Finding]:
    """Where a shell script reads `$name`, which it never sets, and `name` is one of `values`."""
    if not isinstance(script := source.tree, ShellScript):
        return
    known = set(env)
    for command in script.commands:
        if command.program in ("source", ".", "eval"):
            return  # It may set any variable.
        known |= {command.name} if command.kind == "for" else set()
        known |= {word.assigns for word in command.all_words}
        if command.program in _SET_THEIR_ARGUMENTS:
            is_printed = command.program == "printf" and "-v" not in command.arguments
            words = [] if is_printed else command.arguments
            known |= {word.partition("=")[0] for word in words}
    for word in script.evaluated:
        known |= {*re.findall(r"\w+", word.text)}
    for name, at, spelling in script.variables:
        if name in values and name not in known:
            known.add(name)
            if not re.match(r"\$\{\w+:?=", spelling):
                message = f"`{name}` is a value of the workflow and no variable of this script, so `${name}` is empty."
                hint = f'Write {{{{ var("{name}") }}}}, or pass it with env = {{ {name} = "{name}" }}.'
                yield Finding("not-a-variable", at, message, hint)
