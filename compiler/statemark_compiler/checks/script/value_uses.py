"""What a script does with a value: whether it could be checking it."""

import ast
import re
from collections import defaultdict
from enum import IntEnum
from typing import TYPE_CHECKING

from .python_failures import parse_python

if TYPE_CHECKING:
    from tree_sitter import Node

_WORD = re.compile(
    r"statemark_value_\d+_|[A-Za-z_]\w*?(?=statemark_value_|\b)", re.ASCII
)
# The shell and the programs that it starts read these without naming them.
_READ_UNNAMED = re.compile(r"PATH|HOME|IFS|LANG|LC_\w+|TZ|TMPDIR|PYTHON\w+")
_TO_SCREEN = re.compile(r"[\d&]?>\s*(&[12]|/dev/(null|stderr))")
_MAY_DECIDE = (
    *("variable_assignment", "declaration_command", "unset_command", "test_command"),
    *("compound_statement", "arithmetic_expansion", "function_definition"),
)
_PLAIN_MODULES = {"os", "sys", "re", "json", "math", "pathlib"}
_PASSES_ENVIRONMENT = re.compile(
    r"\b(system|popen|exec\w*|eval|\w*spawn\w*|expandvars|__import__)\b"
    r"|environb?(?!\['|\.get\(')|getenv(?!\(')"
)
_LOGS = re.compile(
    r"(logging|logger|log)\.(debug|info|warning|error)|sys\.std(out|err)\.write"
)


class Use(IntEnum):
    """From the least to the most."""

    NONE = 0
    COMMENT = 1
    ASSIGNED = 2
    UNCALLED = 3
    PRINTED = 4
    REMARKED = 5  # tested by an `if` or `case` that only prints
    USED = 6


class Uses:
    """The most that a script does with each word in it."""

    def __init__(self) -> None:
        self._direct: dict[str, Use] = defaultdict(lambda: Use.NONE)
        self._copies: dict[str, set[str]] = defaultdict(set)
        self.passes_environment = False

    def add(self, text: str, use: Use, copied_to: str | None = None) -> None:
        for word in _WORD.findall(text):
            self._direct[word] = max(self._direct[word], use)
            if copied_to:
                self._copies[word].add(copied_to)

    def of(self, word: str) -> Use:
        holders = [word]
        for holder in holders:
            holders += self._copies[holder].difference(holders)
        if any(map(_READ_UNNAMED.fullmatch, holders)):
            return Use.USED
        return max(self._direct[holder] for holder in holders)

    def of_variable(self, name: str) -> Use:
        """Of a variable in the script's environment."""
        return Use.USED if self.passes_environment else self.of(name)


def shell_uses(root: "Node") -> Uses:
    from ...read.script.shell_tree import command_of, descendants, text_of
    from .shell_commands import EVALUATORS, JUMPS, PRINTERS, SETTINGS, TESTS

    uses, nodes = Uses(), list(descendants(root))
    commands = [command_of(node) for node in nodes if node.type == "command"]
    names = {each.name for each in commands}
    builtins = PRINTERS | JUMPS | SETTINGS | TESTS | {"cd"}
    uses.passes_environment = not names <= builtins or "${!" in text_of(root)
    shares_variables = bool(names & EVALUATORS) or any(
        re.match(r"set .*(-[a-z]*a|allexport)", each.text) for each in commands
    )

    functions = {
        text_of(node.child_by_field_name("name"))
        for node in nodes
        if node.type == "function_definition"
    }

    def only_remarks(choice: "Node") -> bool:
        """Whether no arm of an `if` or `case` does more than print, and no condition has effects."""
        condition = choice.children_by_field_name("condition")
        tests = {each for node in condition for each in (node, *descendants(node))}
        for node in descendants(choice):
            if node.type == "command":
                name = command_of(node).name
                if name in functions or not (node in tests or name in PRINTERS):
                    return False
            elif node.type == "file_redirect":
                if not _TO_SCREEN.fullmatch(text_of(node)):
                    return False
            elif node.type in _MAY_DECIDE and node not in tests:
                return False
        return True

    def visit(node: "Node", use: Use, target: str | None, is_captured: bool) -> None:
        text, children = text_of(node), node.named_children
        if node.type == "comment":
            uses.add(text, Use.COMMENT)
            return
        if node.type == "variable_assignment" and not shares_variables:
            owner = node.parent.type if node.parent else ""
            is_exported = owner == "declaration_command" and re.match(
                r"export|.* -[a-zA-Z]*[xn]", text_of(node.parent)
            )
            if owner != "command" and not is_exported:
                use, target = Use.ASSIGNED, text_of(children[0]).partition("[")[0]
        elif node.type in ("if_statement", "case_statement") and not is_captured:
            use = Use.REMARKED if only_remarks(node) else use
        elif _is_text_in_a_comparison(node):
            text = " ".join(re.findall(r"statemark_value_\d+_", text))
        elif node.type == "command" and not is_captured:
            command = command_of(node)
            if command.name in PRINTERS and "-v" not in command.arguments:
                # `printf %d` fails on what is no number.
                use = Use.USED if re.search(r"%\d*[dif]", text) else Use.PRINTED
        elif node.type == "expansion" and "?" in text:
            use, target = Use.USED, None
        elif node.type.endswith(("_substitution", "arithmetic_expansion")):
            use, target, is_captured = Use.USED, None, True
        elif node.type in ("pipeline", "function_definition"):
            is_captured = True
        elif node.type == "redirected_statement":
            is_captured |= not all(
                _TO_SCREEN.fullmatch(text_of(each)) for each in children[1:]
            )
        # A here-document's own text is in none of its children.
        if not children or node.type == "heredoc_body":
            uses.add(text, use, target)
        for child in children:
            visit(child, use, target, is_captured)

    visit(root, Use.USED, None, False)
    return uses


def _is_text_in_a_comparison(node: "Node") -> bool:
    """As `db` is in `[ db != prod ]`, which lacks its `$`."""
    parent = node.parent
    if node.type != "word" or not parent or not parent.parent:
        return False
    return parent.parent.text is not None and (
        parent.parent.text.startswith(b"[")
        and any(each.type in ("=", "==", "!=") for each in parent.children)
    )


def _only_remarks(body: list[ast.stmt]) -> bool:
    def is_remark(node: ast.stmt) -> bool:
        match node:
            case ast.If(_, then, otherwise):
                return _only_remarks(then + otherwise)
            case ast.Expr(ast.Call() as call):
                return _prints(call)
        return isinstance(node, ast.Pass)

    return all(map(is_remark, body))


def _prints(call: ast.Call) -> bool:
    callee = ast.unparse(call.func)
    return (callee == "print" or bool(_LOGS.fullmatch(callee))) and all(
        each.arg != "file" or "sys.std" in ast.unparse(each) for each in call.keywords
    )


def python_uses(source: str) -> Uses | None:
    """None if it is not Python that this interpreter reads."""
    if not (tree := parse_python(source)):
        return None
    try:
        code = ast.unparse(tree)
    except (ValueError, RecursionError):
        return None
    named = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    uses = Uses()
    uses.add(source, Use.COMMENT)
    uses.passes_environment = bool(_PASSES_ENVIRONMENT.search(code))
    pending: list[tuple[ast.AST, Use, str | None]] = [(tree, Use.USED, None)]
    for node, use, target in pending:
        match node:
            case ast.Expr(ast.Constant()):
                continue  # a docstring
            case ast.Import(names):
                modules = {each.name.partition(".")[0] for each in names}
                uses.passes_environment |= not modules <= _PLAIN_MODULES
            case ast.ImportFrom(module):
                uses.passes_environment |= module not in _PLAIN_MODULES
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                use, target = Use.ASSIGNED, name
            case ast.FunctionDef(name, decorator_list=[]) if (
                node in tree.body and name not in named and not name.startswith("test")
            ):
                uses.add(ast.unparse(node), Use.UNCALLED)
                continue
            case ast.If() if _only_remarks([node]):
                use = Use.REMARKED
            case (
                ast.Compare() | ast.BoolOp() | ast.UnaryOp() | ast.List() | ast.Tuple()
            ) if (use is Use.REMARKED):
                pass
            case ast.Call() if _prints(node):
                use = Use.PRINTED
            case ast.Constant(word) | ast.Name(word):
                uses.add(str(word), use, target)
            case ast.JoinedStr() | ast.FormattedValue():
                pass
            case ast.expr():
                use, target = Use.USED, None  # it may raise, and so refuse
        pending += [(child, use, target) for child in ast.iter_child_nodes(node)]
    return uses
