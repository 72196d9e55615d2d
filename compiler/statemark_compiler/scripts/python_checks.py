"""Find the failures that a Python script throws away."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from .source import Finding, ScriptSource

_GIVE_A_CODE = ("subprocess.run", "subprocess.call", "os.system")
_RUN = "Use `subprocess.run(..., check=True)`, or `check=False` if it may fail."


class Names:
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


def hidden_failures(source: ScriptSource, tree: ast.Module) -> Iterator[Finding]:
    names = Names(tree)
    # What a step's helper returns need not be a verdict. What its `main` returns is one.
    verdicts = {
        node.name
        for node in tree.body
        if isinstance(node, ast.FunctionDef) and _returns_a_refusal(node)
        if source.is_check or node.name == "main"
    }
    looks_at_codes = "returncode" in source.text

    def is_unchecked(call: ast.expr, *callees: str) -> bool:
        # An explicit `check=False` says that the program may fail.
        keywords = {each.arg for each in getattr(call, "keywords", ())}
        return names.called(call) in callees and not keywords & {"check", None}

    for node in ast.walk(tree):
        cause, hint = "nothing looks at its exit code", _RUN
        match node:
            case ast.Assert(ast.Tuple([_, *_])):
                cause, hint = "a tuple is always true", "Remove the brackets."
            case ast.Expr(ast.Compare()):
                cause, hint = "nothing uses its result", "Put `assert` before it."
            case ast.Expr(ast.Call(ast.Name(name))) if name in verdicts:
                cause = "nothing uses what it returns"
                hint = "Test the result, or give an exit code to `sys.exit`."
            case ast.Expr(
                ast.Call(ast.Attribute(call, "wait" | "communicate"))
            ) if is_unchecked(call, "subprocess.Popen"):
                pass
            case ast.Expr(call) if is_unchecked(call, *_GIVE_A_CODE):
                pass
            case ast.Call() if is_unchecked(node, "subprocess.getoutput"):
                pass
            case ast.Attribute(call, "read") if is_unchecked(call, "os.popen"):
                pass
            case ast.Attribute(call, "stdout") if is_unchecked(call, "subprocess.run"):
                pass
            case ast.Assign(value=call) if is_unchecked(call, "subprocess.run"):
                if looks_at_codes:
                    continue
            case _:
                continue
        message = (
            f"The script goes on although `{source.shown_node(node)}` fails: {cause}."
        )
        yield Finding(
            "hidden-failure", source.start_of_line(node.lineno), message, hint
        )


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
