"""Parsing an expression, and finding the values that it reads."""

import ast
import re
import warnings
from keyword import iskeyword

import libcst
from statemark.model.types import JSON

from ..diagnostics import first_lookalike
from ..model import Expression, KeyPath
from .conditions import set_if
from .inference import Inference
from .types import ExpressionProblem

__all__ = ["ExpressionProblem", "parse"]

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
    source = source.strip()
    _check_size(source)
    try:
        # In parentheses, so that it may span lines.
        tree = libcst.parse_expression(f"({source}\n)")
    except (libcst.ParserSyntaxError, libcst.CSTValidationError):
        raise ExpressionProblem(
            "bad-expression", f"`{source}` is not a valid expression."
        ) from None
    tree = (
        tree.with_changes(lpar=tree.lpar[1:], rpar=tree.rpar[:-1])
        if len(tree.lpar) > 1
        else _bare(tree)
    )
    reads: dict[str, None] = {}
    inference = Inference(lambda name: reads.setdefault(name) or JSON, {})
    inference.visit(tree)
    tests = tuple(dict.fromkeys(inference.tests))
    if name := next((each for each in tests if each in inference.unguarded), None):
        message = f"`{source}` reads `{name}` where `is_set({name})` may be false."
        hint = f"Write `is_set({name}) and …`, or `not is_set({name}) or …`."
        raise ExpressionProblem("unset-in-expression", message, hint)
    return Expression(
        source,
        tuple(reads),
        tests=tests,
        key=key,
        tree=tree,
        set_if_true=set_if(tree, True),
        set_if_false=set_if(tree, False),
        conditions=inference.conditions,
    )


def _bare(tree: libcst.BaseExpression) -> libcst.BaseExpression:
    return (
        tree
        if isinstance(tree, libcst.GeneratorExp | libcst.Tuple)
        else tree.with_changes(lpar=(), rpar=())
    )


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
    """libcst's parser has no limit on depth, so Python's own goes first."""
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
