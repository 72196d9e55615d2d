"""Find where a Python script reads a value's text a second time, as something else."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from .readings import HOLE_WORD, Kind, Reading

_RUNS_PYTHON = ("eval", "exec")
_RUNS_A_SHELL = (
    *("os.system", "os.popen", "subprocess.getoutput", "subprocess.getstatusoutput"),
    "asyncio.create_subprocess_shell",
)
# What these give still holds the text of their object and arguments.
_KEEPS_TEXT = (
    *("str", "format", "join", "replace", "strip", "lstrip", "rstrip", "lower"),
    *("upper", "dedent", "Path"),
)
_QUOTERS = ("shlex.quote", "shlex.join", "pipes.quote")


def python_readings(tree: ast.Module, holes: Collection[str]) -> Iterator[Reading]:
    names = _Names(tree)
    for node in ast.walk(tree):
        for kind, reader, text in _readers(node, names):
            parts = names.parts(text)
            # A value that is all of a command or a template is plainly meant to be one.
            is_whole = all(HOLE_WORD.fullmatch(each) for each in parts)
            if is_whole and len({*parts}) == 1 and kind is not Kind.PYTHON_CODE:
                continue
            own = " ".join(_spelling(each) for each in _pieces(text, names))
            for hole in HOLE_WORD.findall(" ".join(parts)):
                if hole in holes:
                    yield Reading(kind, reader, hole, text.lineno - 1, hole in own)


class _Names:
    """What a script's names stand for. Scopes and the order of lines are not considered."""

    def __init__(self, tree: ast.Module) -> None:
        self.imported: dict[str, str] = {}
        self.assigned: dict[str, list[ast.expr]] = defaultdict(list)
        for node in ast.walk(tree):
            match node:
                case ast.Import(aliases) | ast.ImportFrom(names=aliases):
                    prefix = f"{node.module}." if hasattr(node, "module") else ""
                    for each in aliases:
                        self.imported[each.asname or each.name] = prefix + each.name
                case (
                    ast.Assign([ast.Name(name), *_], value)
                    | ast.AugAssign(ast.Name(name), value=value)
                    | ast.AnnAssign(ast.Name(name), value=ast.expr() as value)
                    | ast.NamedExpr(ast.Name(name), value)
                    | ast.For(ast.Name(name), value)
                ):
                    self.assigned[name].append(value)

    def called(self, node: ast.expr) -> str:
        """The full name of the function that `node` calls, if it has one."""
        match node:
            case ast.Call(ast.Name(name)):
                return self.imported.get(name, name)
            case ast.Call(ast.Attribute(ast.Name(owner), name)):
                return f"{self.imported.get(owner, owner)}.{name}"
            case ast.Call(ast.Attribute(attr=name)):
                return f".{name}"
        return ""

    def parts(self, text: ast.expr) -> list[str]:
        """The literals and holes that a text is made of, also by way of variables."""
        found, seen = [], set()
        pending = [text]
        for node in pending:
            for piece in _pieces(node, self):
                if not (isinstance(piece, ast.Name) and piece.id in self.assigned):
                    found.append(_spelling(piece))
                elif piece.id not in seen:
                    seen.add(piece.id)
                    given = self.assigned[piece.id]
                    # As after `name = shlex.quote(name)`.
                    if not any(self.called(each) in _QUOTERS for each in given):
                        pending += given
        return found


def _spelling(piece: ast.Name | ast.Constant) -> str:
    return piece.id if isinstance(piece, ast.Name) else str(piece.value)


def _pieces(text: ast.expr, names: _Names) -> Iterator[ast.Name | ast.Constant]:
    pending = [text]
    for node in pending:
        match node:
            case ast.Name() | ast.Constant():
                yield node
            case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
                pending += [left, right]
            case ast.JoinedStr(inner) | ast.Tuple(inner) | ast.List(inner):
                pending += inner
            case ast.FormattedValue(value):
                pending.append(value)
            case ast.Call(callee, arguments, keywords):
                name = names.called(node)
                if name.rpartition(".")[2] in _KEEPS_TEXT and name not in _QUOTERS:
                    pending += [*arguments, *(each.value for each in keywords)]
                    if isinstance(callee, ast.Attribute):
                        pending.append(callee.value)


def _readers(node: ast.AST, names: _Names) -> Iterator[tuple[Kind, str, ast.expr]]:
    match node:
        case ast.BinOp(text, ast.Mod()):
            yield Kind.PYTHON_FORMAT, "%", text
        case ast.Call(ast.Attribute(text, "format" | "format_map" as method)):
            yield Kind.PYTHON_FORMAT, f".{method}", text
        case ast.Call(_, arguments, keywords):
            name, options = names.called(node), {k.arg: k.value for k in keywords}
            first = arguments[0] if arguments else options.get("args")
            if first and name in _RUNS_PYTHON:
                yield Kind.PYTHON_CODE, name, first
            elif first and name in _RUNS_A_SHELL:
                yield Kind.PYTHON_SHELL, name, first
            elif first and name.startswith("subprocess."):
                code = _shell_code(first, options.get("shell"))
                if code:
                    yield Kind.PYTHON_SHELL, name, code


def _shell_code(command: ast.expr, shell: ast.expr | None) -> ast.expr | None:
    match command, shell:
        case ast.List([code, *_]), ast.Constant(True):
            return code
        case _, ast.Constant(True):
            return command
        case ast.List([ast.Constant(program), ast.Constant(option), code, *_]), _:
            if re.fullmatch(
                r"(.*/)?(ba|da|z|k)?sh -[a-z]*c", f"{program!s} {option!s}"
            ):
                return code
    return None
