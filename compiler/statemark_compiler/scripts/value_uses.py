"""What a script does with each value: whether it could be checking it."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum

from .shell_tree import (
    ASSIGNERS,
    JUMPS,
    PRINTERS,
    TESTS,
    Body,
    Command,
    ShellScript,
    Word,
    commands_in,
)
from .source import PYTHON_HOLE

# The shell and the programs that it starts read these without naming them.
_READ_UNNAMED = re.compile(r"PATH|HOME|IFS|LANG|LC_\w+|TZ|TMPDIR|PYTHON\w+")
_BUILTINS = {*ASSIGNERS, *JUMPS, *PRINTERS, *TESTS, "", "cd", "false", "set", "read"}
_PLAIN_MODULES = {"os", "sys", "re", "json", "math", "pathlib"}
_PASSES_ENVIRONMENT = re.compile(
    r"\b(system|popen|exec\w*|eval|\w*spawn\w*|expandvars|__import__)\b"
    r"|environb?(?!\['|\.get\(')|getenv(?!\(')"
)
_LOGS = re.compile(
    r"(logging|logger|log)\.(debug|info|warning|error)|sys\.std(out|err)\.write"
)


class Use(IntEnum):
    """What a script does with a value, from the least to the most."""

    NONE = 0  # it is absent, or only in a comment
    ASSIGNED = 1
    UNCALLED = 2
    PRINTED = 3
    REMARKED = 4  # tested by an `if` or `case` that only prints
    USED = 5


class Uses:
    """The most that a script does with each value, by its position, and with each variable."""

    def __init__(self) -> None:
        self._direct: dict[int | str, Use] = defaultdict(lambda: Use.NONE)
        self._copies: dict[int | str, set[str]] = defaultdict(set)
        self.passes_environment = False

    def add(
        self, holders: Iterable[int | str], use: Use, copied_to: str | None = None
    ) -> None:
        for holder in holders:
            self._direct[holder] = max(self._direct[holder], use)
            if copied_to:
                self._copies[holder].add(copied_to)

    def of(self, first: int | str) -> Use:
        holders = [first]
        for holder in holders:
            holders += self._copies[holder].difference(holders)
        if any(_READ_UNNAMED.fullmatch(str(holder)) for holder in holders):
            return Use.USED
        return max(self._direct[holder] for holder in holders)

    def of_variable(self, name: str) -> Use:
        """The use of a variable in the script's environment."""
        return Use.USED if self.passes_environment else self.of(name)


def uses_in(tree: ShellScript | ast.Module) -> Uses:
    return _shell_uses(tree) if isinstance(tree, ShellScript) else _python_uses(tree)


def _shell_uses(script: ShellScript) -> Uses:
    uses, functions = Uses(), script.functions
    programs = {each.program for each in script.commands if each.kind == "simple"}
    uses.passes_environment = not programs <= _BUILTINS or "${!" in script.text
    shares_variables = bool(programs & {"source", ".", "eval"}) or bool(
        re.search(r"\bset .*(-[a-z]*a|allexport)|\$\{!", script.text)
    )
    idle: dict[Command, Use] = {}
    _find_idle(script.body, idle)
    # A function in a condition may end the script.
    idle = {each: use for each, use in idle.items() if each.program not in functions}
    for word in script.evaluated + script.keys:
        uses.add([*_holders(word), *re.findall(r"\w+", word.text)], Use.USED)
    for command in script.commands:
        is_exported = command.program == "export" or command.declares("[xn]")
        only_assigns = command.program in ("", *ASSIGNERS) and not is_exported
        if is_exported:
            uses.add(command.arguments, Use.USED)
        for word in command.all_words:
            # `${v:?}` fails on an empty text.
            if any("?" in each.spelling for each in word.variables):
                uses.add(_holders(word), Use.USED)
            elif word.assigns and only_assigns and not shares_variables:
                uses.add(_holders(word), Use.ASSIGNED, word.assigns)
            else:
                uses.add(_holders(word), idle.get(command, Use.USED))
    return uses


def _holders(word: Word) -> list[int | str]:
    return [*word.values, *(each.name for each in word.variables)]


def _find_idle(body: Body, idle: dict[Command, Use]) -> None:
    """Add the commands that only print to the screen, and those that only choose what to print."""
    for statement in body:
        for command, *piped in (each.commands for each in statement.pipelines):
            if piped or command.kind == "function":
                continue
            if not all(each.is_to_screen for each in command.redirects):
                continue
            for inner in command.bodies:
                _find_idle(inner, idle)
            # `printf %d` fails on what is no number.
            is_parsed = re.match(r"-v|.*%\d*[dif]", "".join(command.arguments[:1]))
            arms = (each for arm in command.bodies for each in commands_in(arm))
            if command.program in PRINTERS and not is_parsed:
                idle[command] = Use.PRINTED
            elif command.kind in ("if", "case") and all(each in idle for each in arms):
                tests = (c for each in command.conditions for c in commands_in(each))
                idle.update(dict.fromkeys([command, *tests], Use.REMARKED))


def _python_words(text: str) -> list[int | str]:
    names = re.findall(r"\w+", PYTHON_HOLE.sub(" ", text))
    return [*map(int, PYTHON_HOLE.findall(text)), *names]


def only_remarks(body: list[ast.stmt]) -> bool:
    def is_remark(node: ast.stmt) -> bool:
        match node:
            case ast.If(_, then, otherwise):
                return only_remarks(then + otherwise)
            case ast.Expr(ast.Call() as call):
                return _prints(call)
        return isinstance(node, ast.Pass)

    return all(map(is_remark, body))


def _prints(call: ast.Call) -> bool:
    callee = ast.unparse(call.func)
    return (callee == "print" or bool(_LOGS.fullmatch(callee))) and all(
        each.arg != "file" or "sys.std" in ast.unparse(each) for each in call.keywords
    )


def _python_uses(tree: ast.Module) -> Uses:
    named = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    uses = Uses()
    uses.passes_environment = bool(_PASSES_ENVIRONMENT.search(ast.unparse(tree)))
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
                uses.add(_python_words(ast.unparse(node)), Use.UNCALLED)
                continue
            case ast.If() if only_remarks([node]):
                use = Use.REMARKED
            case (
                ast.Compare() | ast.BoolOp() | ast.UnaryOp() | ast.List() | ast.Tuple()
            ) if (use is Use.REMARKED):
                pass
            case ast.Call() if _prints(node):
                use = Use.PRINTED
            case ast.Constant(word) | ast.Name(word):
                uses.add(_python_words(str(word)), use, target)
            case ast.JoinedStr() | ast.FormattedValue():
                pass
            case ast.expr():
                use, target = Use.USED, None  # it may raise, and so refuse
        pending += [(child, use, target) for child in ast.iter_child_nodes(node)]
    return uses
