"""Find what a script wrongly takes for granted: its folder, a variable, its interpreter or what a test compares."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches

from statemark.model.types import Type

from ..diagnostics import suggestion
from .shell_tree import ASSIGNERS, EXPANDED, HOLE, Command, ShellScript, Word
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


_ONE_WORD = re.compile(r"""(?:[\w$./\0-]|\$\{\w+\}|"[^"]*"|'[^']*')+""")
_NUMERIC = "Compare whole numbers with `-lt` or `-gt`, and others in a gate's `require` or with `awk`."


def wrong_conditions(
    source: ScriptSource, types: Mapping[str, Type], env: Mapping[str, str]
) -> Iterator[Finding]:
    if not isinstance(source.tree, ShellScript) or not source.is_strict:
        return

    def kind_of(word: Word) -> str:
        """The kind of the value that is the whole word, if one is."""
        name = ""
        if word.text == HOLE and word.values:
            name = source.values.get(word.values[0], "")
        elif word.text == EXPANDED and word.variables:
            read = word.variables[0]
            name = (
                env.get(read.name, "")
                if read.spelling.strip("${}") == read.name
                else ""
            )
        return types[name].kind if name in types else ""

    for command in source.tree.commands:
        if command.program not in ("[", "test", "[["):
            continue
        problem = None
        if _has_redirect_for_operator(command):
            problem = "compares nothing, since `<` and `>` redirect there", _NUMERIC
        for words, operator in _terms(source.text, command):
            kinds = [kind_of(each) for each in words]
            is_number = any(each.text.isdigit() for each in words)
            if operator and (is_number or {"int", "float"} & {*kinds}):
                problem = "compares text, in which 10 is less than 5", _NUMERIC
            elif len(words) == 1 and _is_comparison(words[0].spelling):
                cause = "is always true, since without spaces it is one word"
                problem = cause, "Put a space on each side of the operator."
            elif kinds[-1] == "bool" and _only_tests_length(words):
                cause = "takes `false` for true, since that is not an empty text"
                problem = cause, "Compare the value: `[ VALUE = true ]`."
        if problem:
            message = f"`{source.shown(command.start, command.end)}` {problem[0]}."
            yield Finding("hidden-failure", command.start, message, problem[1])


def _terms(text: str, test: Command) -> Iterator[tuple[list[Word], bool]]:
    """The words of each part between `&&`, `-a` and the like, and whether `<` or `>` joins them."""
    words = test.words if test.kind == "[[" else test.argv[1:]
    term: list[Word] = []
    is_ordered = False
    for word in words:
        between = text[term[-1].end : word.start].strip() if term else ""
        is_joiner = word.spelling in ("-a", "-o", "]")
        if term and (is_joiner or re.search(r"&&|\|\|", between)):
            yield term, is_ordered
            term, is_ordered = [], False
        is_ordered |= word.text in ("<", ">") and len(term) == 1
        is_ordered |= test.kind == "[[" and between in ("<", ">")
        if not is_joiner and word.spelling != "!":
            term.append(word)
    if term:
        yield term, is_ordered


def _has_redirect_for_operator(test: Command) -> bool:
    """Whether `<` or `>` redirects where it was to compare, as in `[ $n > 5 ]` and `test $n > 5`."""
    if test.kind == "[[":
        return False
    files = [each for each in test.redirects if not each.is_to_screen]
    is_inside = any(each.word.start < test.words[-1].start for each in files)
    return is_inside or (bool(files) and len(test.arguments) == 1)


def _is_comparison(spelling: str) -> bool:
    """Whether one word holds a whole comparison, as `$db=prod` does."""
    sides = re.split("[!=]?=", spelling)
    return len(sides) == 2 and all(map(_ONE_WORD.fullmatch, sides))


def _only_tests_length(words: list[Word]) -> bool:
    return [each.text for each in words[:-1]] in ([], ["-n"], ["-z"])
