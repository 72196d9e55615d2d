"""The paths that a script may run or read, going by its text alone."""

import ast
import posixpath
import re
from collections.abc import Iterator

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


def mentions(text: str, is_python: bool, folder: str = "") -> list[str]:
    """Paths from the project's root, most of which will not exist. `folder` holds the script."""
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
        yield from ("GNUmakefile", "makefile", "Makefile")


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
