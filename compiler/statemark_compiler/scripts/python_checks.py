"""Find the failures that a Python script throws away."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from .source import Finding, ScriptSource
from .value_uses import only_remarks

_EXITS = ("sys.exit", "exit", "quit", "os._exit", "SystemExit")
_PREDICATE = re.compile(r"exists|is_?(file|dir)|all|any|bool|(starts|ends)with")
_OUTPUT = {"stdout", "stderr", "stdin", "args", "communicate"}
_GIVE_A_CODE = ("subprocess.run", "subprocess.call", "os.system")
_EXIT = "Add `sys.exit(1)` where it should refuse."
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

    def is_wait_status(code: ast.expr) -> bool:
        sources = names.assigned[code.id] if isinstance(code, ast.Name) else [code]
        return {names.called(each) for each in sources} == {"os.system"}

    excuses = {*_excuses(tree, names)} if source.is_check else set()
    for node in ast.walk(tree):
        cause, hint = "nothing looks at its exit code", _RUN
        match node:
            case ast.Assert(ast.Tuple([_, *_])):
                cause, hint = "a tuple is always true", "Remove the brackets."
            case ast.If(test) if node in excuses:
                message = f"The check passes whatever `{source.shown_node(test)}` is, since its `if` only prints."
                at = source.start_of_line(node.lineno)
                yield Finding("hidden-failure", at, message, _EXIT)
                continue
            case ast.Try([first, *_]) if node in excuses:
                node, cause, hint = first, "its `except` only prints", _EXIT
            case ast.Call(args=[code]) if names.called(
                node
            ) in _EXITS and is_wait_status(code):
                cause = (
                    "`os.system` gives 256 for exit code 1, which `exit` takes for 0"
                )
            case ast.Expr(result) if _is_verdict(result):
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
            case ast.Assign([ast.Name(name)], call) if is_unchecked(
                call, *_GIVE_A_CODE, "subprocess.Popen"
            ) and _drops_code(tree, name, names.called(call)):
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


def _drops_code(tree: ast.Module, name: str, callee: str) -> bool:
    """Whether the script takes at most the output from the process or result of this name."""
    reads, output_reads, has_ended = 0, 0, callee != "subprocess.Popen"
    for node in ast.walk(tree):
        match node:
            case ast.Name(read, ast.Load()) if read == name:
                reads += 1
            case ast.Attribute(ast.Name(read), part) if read == name:
                output_reads += part in _OUTPUT
                has_ended |= part in ("wait", "communicate")
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(read), "wait"))):
                output_reads += read == name
    return has_ended and reads == output_reads and name != "_"


def _excuses(tree: ast.Module, names: Names) -> Iterator[ast.stmt]:
    """A check's last `if` or `try`, where that only prints and nothing else says "no"."""

    def refusals(root: ast.AST) -> int:
        return sum(
            isinstance(node, ast.Assert | ast.Raise)
            or (isinstance(node, ast.keyword) and node.arg == "check")
            or (isinstance(node, ast.Call) and _may_refuse(names.called(node)))
            for node in ast.walk(root)
        )

    body = tree.body
    while body:
        *body, last = body
        match last:
            case ast.If() if only_remarks([last]):
                yield from [] if refusals(tree) else [last]
                return
            case ast.Try(tried, handlers) if any(map(_only_prints, handlers)):
                yield from [last] if refusals(tree) == sum(map(refusals, tried)) else []
                return
            case ast.For(body=body) | ast.With(body=body):
                pass
            case _ if not only_remarks([last]):
                return


def _may_refuse(callee: str) -> bool:
    return callee in _EXITS or bool(re.search("check_|raise_|assert", callee))


def _only_prints(handler: ast.ExceptHandler) -> bool:
    """Whether an `except` only prints. A `pass` for one kind of error says that it is expected."""
    is_narrow = handler.type and ast.unparse(handler.type) != "Exception"
    is_silent = all(isinstance(each, ast.Pass) for each in handler.body)
    return only_remarks(handler.body) and not (is_narrow and is_silent)


def _is_verdict(node: ast.expr | None) -> bool:
    match node:
        case ast.Call(ast.Attribute(attr=name)):
            return bool(_PREDICATE.fullmatch(name)) and name not in ("all", "any")
        case ast.Call(ast.Name(name)):
            return bool(_PREDICATE.fullmatch(name))
    return isinstance(node, ast.Compare) or isinstance(getattr(node, "op", 0), ast.Not)


def _returns_a_refusal(function: ast.FunctionDef) -> bool:
    pending: list[ast.AST] = [*function.body]
    for node in pending:
        match node:
            case ast.Return(ast.Constant(False | 1 | 2)):
                return True
            case ast.Return(result) if _is_verdict(result):
                return True
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                continue
        pending += ast.iter_child_nodes(node)
    return False
