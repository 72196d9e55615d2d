"""Where a script compares a value, untrimmed, with a text that ends in no line end."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from ...model import ScriptSource
from .python_failures import parse_python

if TYPE_CHECKING:
    from tree_sitter import Node

_EQUALITY = ("=", "==", "!=")
# Bash takes no line end after a number, except between `[[` and `]]`.
_NUMERIC = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_VARIABLE = re.compile(r'"?\$\{?(\w+)\}?"?')
# Empty, open at its end, ending in a line end, or not known until the script runs.
_MAY_MATCH = re.compile(r"""(^["']{2}|\*|(\\n|\n)["']|\$\{?\w+\}?"?)\Z""")


class Comparison(NamedTuple):
    line: int  # counted from 0
    name: str
    is_variable: bool


def exact_comparisons(
    script: ScriptSource, words: Mapping[str, str], variables: Mapping[str, str]
) -> Iterator[Comparison]:
    """`words` and `variables` give the value of each hole and environment variable to follow."""
    if script.language == "python" and (tree := parse_python(script.text)):
        yield from _in_python(tree, words, variables)
    elif script.language == "shell":
        from ...read.script.shell_tree import parse

        if root := parse(script.text):
            yield from _in_shell(root, words, variables)


def _in_shell(
    root: "Node", words: Mapping[str, str], variables: Mapping[str, str]
) -> Iterator[Comparison]:
    from ...read.script.shell_tree import descendants, text_of

    nodes = list(descendants(root))
    assignments = [
        text_of(node).partition("=")[::2]
        for node in nodes
        if node.type == "variable_assignment"
    ]
    times = Counter(variable for variable, _ in assignments)
    held = {each: name for each, name in variables.items() if not times[each]}

    def value_of(word: str, is_split: bool) -> str | None:
        is_quoted = word.startswith(('"', "'"))
        if variable := _VARIABLE.fullmatch(word):
            return held.get(variable[1]) if is_quoted or not is_split else None
        return words.get(word[1:-1]) if is_quoted else None

    for variable, word in assignments:
        if times[variable] == 1 and (name := value_of(word, False)):
            held[variable] = name
    for node in nodes:
        for one, other, is_split in _shell_pairs(node):
            name = value_of(text_of(one), is_split)
            if name and not (value_of(other, is_split) or _MAY_MATCH.search(other)):
                yield Comparison(one.start_point[0], name, "$" in text_of(one))


def _shell_pairs(node: "Node") -> Iterator[tuple["Node", str, bool]]:
    """A word, what it is compared with, and whether the shell splits it if it has no quotes."""
    from ...read.script.shell_tree import text_of

    parts = node.children
    if node.type == "case_statement":
        for item in parts:
            for pattern in item.children_by_field_name("value"):
                yield parts[1], text_of(pattern), False
    elif node.type == "binary_expression" or (
        node.type == "command" and text_of(parts[0]) in ("test", "[")
    ):
        test = node
        while test.type.endswith("_expression") and test.parent:
            test = test.parent
        if test.type in ("test_command", "command"):
            is_split = not text_of(test).startswith("[[")
            for left, operator, right in zip(parts, parts[1:], parts[2:], strict=False):
                if text_of(operator) in _EQUALITY + (_NUMERIC if is_split else ()):
                    # The grammar joins the `!` of `[ ! a = b ]` to `a`.
                    one = left.children[-1] if left.type == "unary_expression" else left
                    yield one, text_of(right), is_split
                    yield right, text_of(one), is_split


def _in_python(
    tree: ast.Module, words: Mapping[str, str], variables: Mapping[str, str]
) -> Iterator[Comparison]:
    nodes, held = list(ast.walk(tree)), dict(words)
    times = Counter(
        node.id
        for node in nodes
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    )

    def value_of(node: ast.expr) -> str | None:
        match node:
            case ast.Name(word):
                return held.get(word)
            case ast.Constant(str(word)):
                return words.get(word)
            case ast.Subscript(owner, ast.Constant(str(variable))) | ast.Call(
                owner, [ast.Constant(str(variable)), *_]
            ) if re.fullmatch(r"(os\.)?(environ(\.get)?|getenv)", ast.unparse(owner)):
                return variables.get(variable)
        return None

    def cannot_match(node: ast.expr) -> bool:
        match node:
            case ast.Constant(str(text)):
                return text[-1:] not in ("", "\n") and text not in words
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return bool(items) and all(map(cannot_match, items))
        return False

    for node in nodes:
        match node:
            case ast.Assign([ast.Name(variable)], value) if times[variable] == 1:
                if name := value_of(value):
                    held[variable] = name
    for node in nodes:
        pairs = []
        match node:
            case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
                pairs = [(left, right), (right, left)]
            case ast.Compare(left, [ast.In() | ast.NotIn()], [right]):
                pairs = [(left, right)]
            case ast.Match(subject, cases):
                patterns = (each for case in cases for each in ast.walk(case.pattern))
                pairs = [
                    (subject, each.value)
                    for each in patterns
                    if isinstance(each, ast.MatchValue)
                ]
        for one, other in pairs:
            if (name := value_of(one)) and cannot_match(other):
                yield Comparison(one.lineno - 1, name, False)
