"""What a script does with a value: whether it could be checking it."""

import ast
import re
import warnings
from collections import defaultdict
from enum import IntEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node

_WORD = re.compile(
    r"statemark_value_\d+_|[A-Za-z_]\w*?(?=statemark_value_|\b)", re.ASCII
)
# The shell and the programs that it starts read these without naming them.
_READ_UNNAMED = re.compile(r"PATH|HOME|IFS|LANG|LC_\w+|TZ|TMPDIR|PYTHON\w+")
_PLAIN_MODULES = {"os", "sys", "re", "json", "math", "pathlib"}
_PASSES_ENVIRONMENT = re.compile(
    r"\b(system|popen|exec\w*|eval|\w*spawn\w*|expandvars|__import__)\b"
    r"|environb?(?!\['|\.get\(')|getenv(?!\(')"
)


class Use(IntEnum):
    """From the least to the most."""

    NONE = 0
    COMMENT = 1
    ASSIGNED = 2
    PRINTED = 3
    USED = 4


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
    from ..read.shell_tree import command_of, descendants, text_of
    from .shell_commands import EVALUATORS, JUMPS, PRINTERS, SETTINGS, TESTS

    uses, nodes = Uses(), list(descendants(root))
    commands = [command_of(node) for node in nodes if node.type == "command"]
    names = {each.name for each in commands}
    builtins = PRINTERS | JUMPS | SETTINGS | TESTS | {"cd"}
    uses.passes_environment = not names <= builtins or "${!" in text_of(root)
    shares_variables = bool(names & EVALUATORS) or any(
        re.match(r"set .*(-[a-z]*a|allexport)", each.text) for each in commands
    )

    def visit(node: "Node", use: Use, target: str | None, is_captured: bool) -> None:
        text, children = text_of(node), node.named_children
        if node.type == "comment":
            uses.add(text, Use.COMMENT)
            return
        if node.type == "variable_assignment" and not shares_variables:
            owner = node.parent.type if node.parent else ""
            if owner not in ("command", "declaration_command"):
                use, target = Use.ASSIGNED, text_of(children[0]).partition("[")[0]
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
                re.fullmatch(r"\d?>\s*(&[12]|/dev/(null|stderr))", text_of(each))
                for each in children[1:]
            )
        # A here-document's own text is in none of its children.
        if not children or node.type == "heredoc_body":
            uses.add(text, use, target)
        for child in children:
            visit(child, use, target, is_captured)

    visit(root, Use.USED, None, False)
    return uses


def python_uses(source: str) -> Uses | None:
    """None if it is not Python that this interpreter reads."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
        code = ast.unparse(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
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
            case ast.Assign([ast.Name(name)]):
                use, target = Use.ASSIGNED, name
            case ast.Call(ast.Name("print"), keywords=keywords) if all(
                each.arg != "file" or "sys.std" in ast.unparse(each)
                for each in keywords
            ):
                use = Use.PRINTED
            case ast.Constant(word) | ast.Name(word):
                uses.add(str(word), use, target)
            case ast.JoinedStr() | ast.FormattedValue():
                pass
            case ast.expr():
                use, target = Use.USED, None  # it may raise, and so refuse
        pending += [(child, use, target) for child in ast.iter_child_nodes(node)]
    return uses
