"""Find the checks in a Python script whose result is thrown away."""

import ast
import warnings
from collections.abc import Iterator
from typing import NamedTuple

_UNCHECKED_RUNS = ("subprocess.run", "subprocess.call", "os.system")


class Dropped(NamedTuple):
    line: int  # counted from 0
    code: str
    cause: str
    hint: str


def parse_python(source: str) -> ast.Module | None:
    """None if it is not Python that this interpreter reads."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def dropped_results(tree: ast.Module) -> Iterator[Dropped]:
    verdicts = {
        node.name
        for node in tree.body
        if isinstance(node, ast.FunctionDef) and _returns_a_refusal(node)
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt) and (found := _why_dropped(node, verdicts)):
            yield Dropped(node.lineno - 1, ast.unparse(node), *found)


def _why_dropped(node: ast.stmt, verdicts: set[str]) -> tuple[str, str] | None:
    match node:
        case ast.Assert(ast.Tuple([_, *_])):
            return "a tuple is always true", "Remove the brackets."
        case ast.Expr(ast.Compare()):
            return "nothing uses its result", "Put `assert` before it."
        case ast.Expr(ast.Call(ast.Name(name))) if name in verdicts:
            hint = "Test the result, or give an exit code to `sys.exit`."
            return "nothing uses what it returns", hint
        case ast.Expr(ast.Call(callee, keywords=keywords)):
            # An explicit `check=False` says that the program is no check.
            is_decided = any(each.arg in ("check", None) for each in keywords)
            if ast.unparse(callee) in _UNCHECKED_RUNS and not is_decided:
                hint = "Use `subprocess.run(..., check=True)`."
                return "nothing looks at its exit code", hint
    return None


def _returns_a_refusal(function: ast.FunctionDef) -> bool:
    pending: list[ast.AST] = [*function.body]
    for node in pending:
        match node:
            case ast.Return(ast.Constant(False | 1 | 2) | ast.Compare()):
                return True
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                continue
        pending += ast.iter_child_nodes(node)
    return False
