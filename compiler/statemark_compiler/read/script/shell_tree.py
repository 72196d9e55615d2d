"""A shell script's commands and control flow, as tree-sitter parses them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_DEEPEST = 100
_JOINERS = ("&&", "||", "|", "|&")
_SIMPLE = (
    "command",
    "test_command",
    "declaration_command",
    "unset_command",
    "variable_assignment",
    "variable_assignments",
)
_LOOPS = ("for_statement", "c_style_for_statement", "while_statement")
_STATEMENTS = (
    *_SIMPLE,
    *_LOOPS,
    *("list", "pipeline", "negated_command", "redirected_statement", "subshell"),
    *("compound_statement", "if_statement", "case_statement", "function_definition"),
)


@dataclass(frozen=True)
class Command:
    """`name` is `=` for an assignment, and `[`, `[[` or `((` for those forms."""

    name: str
    arguments: tuple[str, ...]
    text: str
    line: int  # counted from 0


@dataclass
class Group:
    body: "Body"
    is_subshell: bool


@dataclass
class Choice:
    """An `if` or a `case`."""

    conditions: list["Body"]
    arms: list["Body"]


@dataclass
class Loop:
    condition: "Body"
    body: "Body"


@dataclass
class Function:
    name: str
    body: "Body"


Stage = Command | Group | Choice | Loop | Function


@dataclass
class Pipeline:
    joiner: str  # the `&&` or `||` before it, if any
    stages: list[Stage] = field(default_factory=list)
    is_negated: bool = False


@dataclass
class Statement:
    pipelines: list[Pipeline]
    text: str
    in_background: bool


Body = list[Statement]


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


def parse(source: str) -> Node | None:
    """None if the grammar can't read the script, or it is too deep to walk."""
    code = f"{source}\n".encode()
    while True:
        root = Parser(_language()).parse(code).root_node
        level = [root]
        for _ in range(_DEEPEST):
            level = [child for node in level for child in node.children]
        if level:
            return None
        ends = sorted(_missed_ends(root, code), reverse=True)
        if not ends or code[ends[0] - 1 : ends[0] + 1].count(b";"):
            return None if root.has_error else root
        for end in ends:
            code = code[:end] + b";" + code[end:]


def _missed_ends(root: Node, code: bytes) -> Iterator[int]:
    """Where the grammar runs a command on into the next line, as it may after a long pipe."""
    for node in descendants(root):
        if node.type in ("command", "declaration_command", "file_redirect"):
            words = [each for each in node.children if each.type != "comment"]
            for word, following in pairwise(words):
                gap = code[word.end_byte : following.start_byte + 1]
                if re.match(rb"[ \t]*(#.*)?\n", gap):
                    yield word.end_byte
                    break  # the rest may read quite differently once this is mended


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""


def descendants(node: Node) -> Iterator[Node]:
    for child in node.named_children:
        yield child
        yield from descendants(child)


def body_of(node: Node) -> Body:
    return _statements(node.children)


def _statements(nodes: list[Node]) -> Body:
    return [
        Statement(_pipelines(node), text_of(node), text_of(node.next_sibling) == "&")
        for node in nodes
        if node.type in _STATEMENTS
    ]


def _pipelines(node: Node) -> list[Pipeline]:
    pipelines = [Pipeline("")]
    for part in _flattened(node):
        if part.type in ("&&", "||"):
            pipelines.append(Pipeline(part.type))
        elif part.type == "!":
            pipelines[-1].is_negated = True
        elif part.type in _STATEMENTS:
            pipelines[-1].stages.append(_stage(part))
    return [each for each in pipelines if each.stages]


def _flattened(node: Node) -> Iterator[Node]:
    """Commands and operators in order: around a redirection, the grammar groups them wrongly."""
    if node.type in ("list", "pipeline", "negated_command", "redirected_statement"):
        for child in node.children:
            yield from _flattened(child)
    elif node.type == "heredoc_redirect":
        for child in node.children:
            if child.type in _JOINERS or child.type in _STATEMENTS:
                yield from _flattened(child)
    else:
        yield node


def _stage(node: Node) -> Stage:
    if node.type in _SIMPLE or node.children[0].type == "((":
        return command_of(node)
    if node.type == "if_statement":
        return _if(node)
    if node.type == "case_statement":
        items = [each for each in node.children if each.type == "case_item"]
        return Choice([], [body_of(each) for each in items])
    body = node.children_by_field_name("body")
    if node.type == "function_definition":
        return Function(text_of(node.child_by_field_name("name")), _statements(body))
    if node.type in _LOOPS:
        condition = node.children_by_field_name("condition")
        return Loop(_statements(condition), body_of(body[0]))
    return Group(body_of(node), node.type == "subshell")


def _if(node: Node) -> Choice:
    choice = Choice([], [])
    clauses = [each for each in node.children if each.type.endswith("_clause")]
    for clause in (node, *clauses):
        parts = clause.children
        then = next((at for at, each in enumerate(parts) if each.type == "then"), 0)
        choice.conditions.append(_statements(parts[:then]))
        choice.arms.append(_statements(parts[then:]))
    return choice


def command_of(node: Node) -> Command:
    if node.type == "command":
        name = text_of(node.child_by_field_name("name"))
    elif node.type.startswith("variable_assignment"):
        name = "="
    else:
        name = node.children[0].type
    arguments = tuple(map(text_of, node.children_by_field_name("argument")))
    return Command(name, arguments, text_of(node), node.start_point[0])
