"""Parse an expression: refuse what is outside the subset, infer its type and write its Python."""

import ast
import re
import warnings
from collections.abc import Mapping
from keyword import iskeyword

import libcst
from statemark.model.types import JSON, STR, Type
from statemark.project.toml_errors import first_lookalike

from ..model import Expression, KeyPath, Operand
from .inference import Inference, code_of, set_if, truth_operands
from .types import ExpressionProblem, parameters_of, without_tuples

_LONGEST = 20_000
_DEEPEST = 40
_OWN_KEYWORDS = (
    "and",
    "or",
    "not",
    "in",
    "is",
    "if",
    "else",
    "for",
    "True",
    "False",
    "None",
)
_HABITS = {
    r"&&|\|\||!(?!=)": "Write `and`, `or` and `not` for `&&`, `||` and `!`.",
    r"[=!]==": "Compare with `==` or `!=`.",
    r"(?<![=!<>])=(?!=)": "Compare with `==`.",
    r"\$[\w{]": "Write a value's bare name, with no `$` or braces.",
    r"\?.*:": "Write `a if condition else b`.",
    r"\s-(eq|ne|[gl][te])\s": "Compare with `==`, `!=`, `<`, `<=`, `>` or `>=`.",
    r"([<>=+*-]|\b(and|or|not|in))$": "Something is missing at its end.",
}


def parse(source: str, key: KeyPath) -> Expression:
    """Parse an expression, and find the values that it reads. Raises `ExpressionProblem`."""
    source = source.strip()
    _check_size(source)
    try:
        # In parentheses, so that it may span lines.
        tree = libcst.parse_expression(f"({source}\n)")
    except (libcst.ParserSyntaxError, libcst.CSTValidationError):
        raise ExpressionProblem(
            "bad-expression", f"`{source}` is not a valid expression."
        ) from None
    if len(tree.lpar) > 1 or not isinstance(tree, libcst.GeneratorExp | libcst.Tuple):
        tree = tree.with_changes(lpar=tree.lpar[1:], rpar=tree.rpar[:-1])
    reads: dict[str, None] = {}
    inference = Inference(lambda name: reads.setdefault(name) or JSON, {})
    inference.visit(tree)
    tests = tuple(dict.fromkeys(inference.tests))
    if name := next((each for each in tests if each in inference.unguarded), None):
        message = f"`{source}` reads `{name}` where `is_set({name})` may be false."
        hint = f"Write `is_set({name}) and …`, or `not is_set({name}) or …`."
        raise ExpressionProblem("unset-in-expression", message, hint)
    expression = Expression(
        source,
        tuple(reads),
        tests=tests,
        key=key,
        tree=tree,
        set_if_true=set_if(tree, True),
        set_if_false=set_if(tree, False),
    )
    _record_operands(expression, inference)
    return expression


def infer(expression: Expression, types: Mapping[str, Type]) -> None:
    """Fill in the expression's type and its Python, given the types of the values."""
    inference = Inference(types.__getitem__, parameters_of(expression))
    expression.type = None
    expression.code, of = inference.visit(expression.tree)
    expression.type, expression.is_dynamic = without_tuples(of), inference.is_dynamic
    _record_operands(expression, inference)


def _record_operands(expression: Expression, inference: Inference) -> None:
    def operand(node: libcst.BaseExpression) -> Operand:
        root = node
        while isinstance(root, libcst.Subscript):
            root = root.value
        value = root.value if isinstance(root, libcst.Name) else None
        return Operand(code_of(node), inference.types[node], value)

    expression.inner_operands = list(map(operand, inference.conditions))
    for code, of, value, _ in map(operand, inference.lists):
        if of.kind == "list":
            expression.inner_operands.append(
                Operand(code, of.items or STR, value, True)
            )
    expression.outer_operands = list(map(operand, truth_operands(expression.tree)))


def _syntax_hint(source: str) -> str:
    if lookalike := first_lookalike(source):
        return f"It holds {lookalike[1]}."
    code = re.sub(r"'[^']*'|\"[^\"]*\"", "''", source)
    if taken := [
        word
        for word in re.findall(r"\w+", code)
        if iskeyword(word) and word not in _OWN_KEYWORDS
    ]:
        return f"`{taken[0]}` is a keyword of Python. If it names a value, rename that value."
    return next(
        (hint for habit, hint in _HABITS.items() if re.search(habit, code)),
        "Text needs quotes of its own inside the expression: \"'like this'\".",
    )


def _check_size(source: str) -> None:
    """Check the syntax and the depth with Python's own parser, since libcst's has no limit."""
    too_large = ExpressionProblem(
        "too-large",
        f"An expression has at most {_LONGEST:,} characters and {_DEEPEST} levels.",
    )
    if len(source) > _LONGEST:
        raise too_large
    try:
        with warnings.catch_warnings(action="ignore"):
            level: list[ast.AST] = [
                ast.parse(f"({source}\n)" if "\n" in source else source, mode="eval")
            ]
    except (RecursionError, MemoryError):
        raise too_large from None
    except (SyntaxError, ValueError) as error:
        reason = getattr(error, "msg", str(error))
        if "too many nested" in reason:
            raise too_large from None
        hint = _syntax_hint(source)
        raise ExpressionProblem(
            "bad-expression", f"`{source}` is not a valid expression: {reason}.", hint
        ) from None
    # To libcst, a long chain of `and` or `or` is as deep as it is long.
    chains = (node for node in ast.walk(level[0]) if isinstance(node, ast.BoolOp))
    if any(len(chain.values) > 2 * _DEEPEST for chain in chains):
        raise too_large
    for _ in range(_DEEPEST):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise too_large
