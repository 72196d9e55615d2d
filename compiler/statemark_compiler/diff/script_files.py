"""Find the changed files that a guarded script runs or reads, going by the script's text."""

import ast
import fnmatch
import posixpath
import re
import shlex
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from statemark.migration.risk.dependencies import Goal, Version
from statemark.model.script import Script
from statemark.model.text import Absolute

from .revision import RevisionFiles

_DOCUMENT = re.compile(
    r"(?i:.*\.(md|markdown|rst|adoc))"
    r"|(README|CHANGELOG|CHANGES|HISTORY|NEWS|LICEN[CS]E|AUTHORS)(\.txt)?"
)
_SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".mk")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


class FileChange(NamedTuple):
    path: str
    is_removed: bool
    reason: str


class NamedFiles:
    """Follows file names in the old revision. A script that names a new file has itself changed."""

    def __init__(self, files: RevisionFiles) -> None:
        self.files = files
        self._named_by = cache(self._read_names)
        self._has_changed = cache(files.has_changed)

    def changes(self, version: Version) -> Iterator[FileChange]:
        seen: set[str] = set()
        for user, paths, goal in _commands(version):
            pending = [(path, "") for path in self._existing(paths)]
            for path, through in pending:
                if path in seen:
                    continue
                seen.add(path)
                pending += [(each, through or path) for each in self._named_by(path)]
                if self._has_changed(path):
                    words = goal.seen_from(version.name)
                    reason = f"{words} uses it" if user in words else f"{user} uses it"
                    reason += f" through `{through}`" * bool(through)
                    reason += f", and feeds {words}" * (user not in words)
                    is_removed = not (self.files.root / path).is_file()
                    yield FileChange(path, is_removed, reason)

    def _existing(self, paths: list[str]) -> list[str]:
        return [
            path
            for pattern in paths
            for path in self._matches(pattern)
            if self.files.exists(path)
            and not _DOCUMENT.fullmatch(posixpath.basename(path))
        ]

    def _matches(self, pattern: str) -> list[str]:
        """Expand a glob, but only one that names a folder: `*.py` alone would take in the project."""
        folder, name = posixpath.split(pattern)
        if "*" not in name or not folder:
            return [pattern]
        inside = (
            each for each in self.files.blobs if posixpath.dirname(each) == folder
        )
        return fnmatch.filter(inside, pattern)

    def _read_names(self, path: str) -> list[str]:
        """What a script file names in its turn. A file of data names nothing."""
        text = self.files.read(path).decode("utf-8-sig", errors="replace")
        folder, name = posixpath.split(path)
        first_line = text.partition("\n")[0] if text.startswith("#!") else ""
        is_python = name.endswith(".py") or "python" in first_line
        is_shell = name.endswith(_SHELL_SUFFIXES) or name in _MAKEFILES
        if not (is_python or is_shell or first_line):
            return []
        return self._existing(paths_in(text, is_python, folder))


def _commands(version: Version) -> Iterator[tuple[str, list[str], Goal]]:
    """Each script and fetch command that matters: whose it is, what it names, what it feeds."""
    workflow, found = version.workflow, version.feeders
    tables = [(workflow.inputs, found.values), (workflow.outputs, found.outputs)]
    for step in workflow.steps.values():
        if step.id in found.working:
            tables.append((step.outputs, found.values))
            if script := getattr(step, "script", None):
                yield f"`{step.id}`", _named_in(script), found.working[step.id]
        if step.undoes and (script := getattr(step, "script", None)):
            words = f"the undo of `{step.undoes}`"
            yield words, _named_in(script), Goal(version.name, words)
    for table, feeding in tables:
        for name in (each for each in table if each in feeding):
            for inner in table[name].walk():
                if inner.fetch:
                    paths = paths_in(shlex.join(inner.fetch), is_python=False)
                    yield f"the `fetch` of `{name}`", paths, feeding[name]


def _named_in(script: Script) -> list[str]:
    def spelt(piece: object) -> str:
        if not isinstance(piece, Absolute):
            return piece if isinstance(piece, str) else "_"
        return repr(piece.path) if piece.form in ("word", "value") else piece.path

    text = "".join(map(spelt, script))
    interpreter = text.partition("\n")[0] if text[:2] == "#!" else script.interpreter
    return paths_in(text, is_python="python" in interpreter)


_WORD = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s;&|()<>"'])+"""
# Quoted text is matched first, so that a `#` or `>` inside it is passed over.
_NOT_READ = re.compile(
    rf"""(?P<quoted>"[^"\n]*"|'[^'\n]*')
    | (?<!\S)\#.*
    | >[>|]?[ \t]*{_WORD}
    | (?:^|(?<=[;&|({{]))[ \t]*(?:echo|printf|tee|touch|rm|git[ ]add)
      (?:[ \t]+(?:"[^"`(\n]*"|'[^'\n]*'|[^\s;&|()<>"'`])+)*
      (?=[ \t]*(?:$|[;&)>\#]|\|\|))""",
    re.VERBOSE | re.MULTILINE,
)
_QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'""")
_PATH = re.compile(r"(?:[\w$@./+*-]|\\ )+")
_ROOT = re.compile(r"^(?:@|\$\w+|\$\{\w+\})?/")
_FOLDER = re.compile(rf"(?:(?:\b(?:cd|pushd)|\s-C)[ \t]+|\b\w+=)({_WORD})")
_MODULE = re.compile(r"\s-m\s*([\w.]+)")
_INLINE_IMPORT = re.compile(r"\bfrom +[\w.]+ +import +[\w, ]+|\bimport +[\w., ]+")
_MAKE = re.compile(r"(?<![\w./-])make(?![\w./-])")
_WRITERS = ("write_text", "write_bytes", "touch", "unlink", "print")


def paths_in(text: str, is_python: bool, folder: str = "") -> list[str]:
    """The paths that a script may use, most of which will not exist. `folder` holds the script."""
    tree = _parse(text) if is_python else None
    folders = ["", folder]
    if tree:
        names = list(_in_python(tree, folder))
    else:
        text = _NOT_READ.sub(lambda found: found["quoted"] or " ", text)
        names = list(_in_commands(text, folder))
        folders += [_ROOT.sub("", each.strip("\"'")) for each in _FOLDER.findall(text)]
    paths = (
        posixpath.normpath(posixpath.join(base, _ROOT.sub("", name)))
        for name in dict.fromkeys(names)
        for base in dict.fromkeys(folders)
    )
    return list(dict.fromkeys(paths))


def _parse(text: str) -> ast.Module | None:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _in_commands(text: str, folder: str) -> Iterator[str]:
    yield from (double or single for double, single in _QUOTED.findall(text))
    yield from (word.replace("\\ ", " ") for word in _PATH.findall(text))
    for module in _MODULE.findall(text):
        yield from _module_files(f"{module}.__main__")
    for statement in _INLINE_IMPORT.findall(text):
        if tree := _parse(statement):
            yield from _in_python(tree, folder)
    if _MAKE.search(text):
        yield from _MAKEFILES


def _in_python(tree: ast.Module, folder: str) -> Iterator[str]:
    pending: list[ast.AST] = [tree]
    for node in pending:
        match node:
            case ast.Import(names):
                for alias in names:
                    yield from _module_files(alias.name)
            case ast.ImportFrom(module, names, level):
                base = posixpath.join(folder, *[".."] * (level - 1)) if level else None
                for alias in names:
                    dotted = ".".join(filter(None, (module, alias.name)))
                    yield from _module_files(dotted, base)
            case ast.Expr(ast.Constant()):
                pass  # a docstring
            case ast.Call() if _only_writes(node):
                # What is written may have been read on the spot.
                pending += [each for each in node.args if isinstance(each, ast.Call)]
            case ast.Constant(str(text)):
                yield text
                yield from _PATH.findall(text)
            case _:
                if len(parts := _path_parts(node)) > 1:
                    yield posixpath.join(*parts)
                pending += ast.iter_child_nodes(node)


def _path_parts(node: ast.AST) -> list[str]:
    """The fixed parts of `Path("a") / "b"` or of `os.path.join("a", "b")`."""
    parts, pending = [], [node]
    while pending:
        match pending.pop():
            case ast.Constant(str(text)):
                parts.append(text)
            case ast.BinOp(left, ast.Div(), right):
                pending += [right, left]
            case ast.Call(_, arguments):
                pending += reversed(arguments)
    return parts


def _only_writes(call: ast.Call) -> bool:
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
    if name != "open":
        return name in _WRITERS
    given = [*call.args, *(each.value for each in call.keywords if each.arg == "mode")]
    return any(
        isinstance(each, ast.Constant) and re.fullmatch("[wax][bt]?", str(each.value))
        for each in given
    )


def _module_files(dotted: str, base: str | None = None) -> Iterator[str]:
    """The files of the module and of the packages above it."""
    parts = dotted.split(".")
    for root in ("", "src") if base is None else (base,):
        for size in range(1, len(parts) + 1):
            path = posixpath.join(root, *parts[:size])
            yield from (f"{path}.py", f"{path}/__init__.py")
