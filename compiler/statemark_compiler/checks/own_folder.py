"""The warning for a script that takes the folder of its own file for the project."""

import ast
import re
from collections.abc import Iterator

from ..model import Document, ScriptSource
from .script.python_failures import parse_python

_OWN_FILE = r"\$(0|\{0\}|BASH_SOURCE\b|\{BASH_SOURCE\b)"
_CUT_TO_FOLDER = re.compile(r"\$\{(0|BASH_SOURCE(\[0\])?)(%/\*|(:[aA])?:h)\}")
_IN_JAVASCRIPT = re.compile(
    r"""//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
    r"|(?P<folder>\b__dirname\b|\bimport\.meta\.dir(?:name)?\b"
    r"|\bdirname\((?:__filename|[\w.]*fileURLToPath\(import\.meta\.url\))\))"
)
_JAVASCRIPT = re.compile(r"\b(node|nodejs|deno|bun|tsx|ts-node|zx)\b")

# Each with its line, counted from 0.
Found = Iterator[tuple[int, str]]


def own_folder(document: Document) -> None:
    for name, origin in document.origins.items():
        if not (script := origin.script):
            continue
        if script.language == "shell":
            found, root = _in_shell(script.text), '"$PWD"'
        elif script.language == "python":
            found, root = _in_python(script.text), "Path.cwd()"
        elif _is_javascript(document, name, script):
            found, root = _in_javascript(script.text), "process.cwd()"
        else:
            continue
        if first := min(found, default=None):
            line, code = first
            message = f"`{script.shown(code)}` is a temporary folder, not the project, and what is written there is lost."
            hint = f"A script starts in the project's root. Use a relative path, or {root}."
            place = script.place_of_line(line)
            document.report("script-folder", origin, place, message, hint)


def _is_javascript(document: Document, step: str, source: ScriptSource) -> bool:
    if source.text.startswith("#!"):
        return bool(_JAVASCRIPT.search(source.text.partition("\n")[0]))
    script = getattr(document.workflow.steps.get(step), "script", None)
    return bool(script and _JAVASCRIPT.match(script.interpreter))


def _in_shell(source: str) -> Found:
    if not re.search(r"\$\{?(0|BASH_SOURCE)", source):
        return  # as in most scripts, so the grammar need not load
    from ..read.script.shell_tree import descendants, parse, text_of

    root = parse(source)
    for node in descendants(root) if root else ():
        text = text_of(node)
        is_cut = node.type == "expansion" and _CUT_TO_FOLDER.fullmatch(text)
        is_dirname = node.type == "command" and re.match(r"dirname\s", text)
        parts = map(text_of, descendants(node)) if is_dirname else ()
        if is_cut or any(re.match(_OWN_FILE, each) for each in parts):
            yield node.start_point[0], text


def _in_python(source: str) -> Found:
    tree = parse_python(source) if "__file__" in source else None
    for node in ast.walk(tree) if tree else ():
        match node:
            case ast.Attribute(path, "parent" | "parents" | "with_name") | ast.Call(
                ast.Attribute(attr="dirname") | ast.Name("dirname"), [path]
            ):
                names = (each for each in ast.walk(path) if isinstance(each, ast.Name))
                if any(each.id == "__file__" for each in names):
                    yield node.lineno - 1, ast.get_source_segment(source, node) or ""


def _in_javascript(source: str) -> Found:
    """The pattern takes in comments and strings too, so as to pass over them."""
    for match in _IN_JAVASCRIPT.finditer(source):
        if match["folder"]:
            yield source.count("\n", 0, match.start()), match["folder"]
