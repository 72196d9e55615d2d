"""Parse a single Jinja tag, apart from the rest of its file."""

import re
from functools import lru_cache

from jinja2 import Environment, TemplateSyntaxError, nodes

from .directives import NAMES

EXTENSIONS = ("jinja2.ext.do", "jinja2.ext.loopcontrols")
RAW_HINT = "To keep braces as typed, put them in a code span or between {% raw %} and {% endraw %}."

_BLOCKS = ("if", "for", "macro", "call", "filter", "with", "block", "autoescape")
_WORD = re.compile(r"\{[{%][-+]?\s*\(*\s*(\w*)")
_INNER = re.compile(
    rf"\{{%[-+]?\s*(else|end(?:set|{'|'.join(_BLOCKS)})(?:\s+\w+)?)\s*[-+]?%\}}"
)
_environment = Environment(extensions=EXTENSIONS)


@lru_cache(maxsize=4096)
def _parse(tag: str) -> nodes.Template | str:
    """The tag's tree, with whatever must stand around it supplied; or what is wrong."""
    word = _first_word(tag) if tag.startswith("{%") else ""
    if _INNER.fullmatch(tag):
        return nodes.Template([])
    if word == "elif":
        tag = "{% if 1 %}" + tag + "{% endif %}"
    elif opens_or_closes(tag) > 0:
        tag += f"{{% end{word} %}}"
    try:
        return _environment.parse(tag)
    except TemplateSyntaxError as error:
        return (
            f"Not valid Jinja: {(error.message or '').partition('. ')[0].rstrip('.')}."
        )
    except (RecursionError, ValueError, SyntaxError):
        return "This expression is nested too deeply or holds too large a number."


def _first_word(tag: str) -> str:
    match = _WORD.match(tag)
    return match[1] if match else ""


def opens_or_closes(tag: str) -> int:
    """1 for a tag that opens a block, -1 for one that ends it, and else 0."""
    word = _first_word(tag) if tag.startswith("{%") else ""
    if word in _BLOCKS or (word == "set" and "=" not in tag.partition("|")[0]):
        return 1
    return -word.startswith("end")


def syntax_problem(tag: str) -> str | None:
    tree = _parse(tag)
    return tree if isinstance(tree, str) else None


def _walk(tree: nodes.Node) -> list[nodes.Node]:
    found = [tree]
    for node in found:
        found.extend(node.iter_child_nodes())
    return found


def names_bound_by(tag: str) -> set[str]:
    tree = _parse(tag)
    names = set()
    for node in [] if isinstance(tree, str) else _walk(tree):
        match node:
            case nodes.Name(name=name, ctx="store" | "param") | nodes.Import(
                target=name
            ):
                names.add(name)
            case nodes.For():
                names.add("loop")
            case nodes.Macro(name=name):
                names |= {name, "caller", "varargs", "kwargs"}
            case nodes.FromImport():
                names |= {
                    each if isinstance(each, str) else each[1] for each in node.names
                }
    return names


def is_jinja(tag: str, bound_names: set[str]) -> bool:
    """Whether braces inside code are Jinja, and not some other tool's."""
    tree = _parse(tag)
    if isinstance(tree, str):
        return False
    if tag.startswith("{%") or _first_word(tag) in bound_names:
        return True
    calls = [node for node in _walk(tree) if isinstance(node, nodes.Call)]
    (output,) = tree.find_all(nodes.Output)
    return isinstance(output.nodes[0], nodes.Call) or any(
        _root(call) in {*NAMES, "donna", *bound_names} for call in calls
    )


def _root(call: nodes.Call) -> str:
    node = call.node
    while isinstance(node, nodes.Getattr):
        node = node.node
    return node.name if isinstance(node, nodes.Name) else ""
