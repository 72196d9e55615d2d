"""A POSIX shell script as its simple commands."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_LANGUAGE = Language(tree_sitter_bash.language())
_STRINGS = ("string", "raw_string", "ansi_c_string")
_BACKTICKS = re.compile(r"\\.|`([^`]*)`")


class Script(NamedTuple):
    commands: list[list[str]]  # the words of each, wherever it is nested
    texts: list[str]  # strings and here-documents, which may be fed to a shell


def parsed(script: str) -> Script:
    source = script.encode(errors="replace")
    root = Parser(_LANGUAGE).parse(source).root_node
    found, nodes = Script([], []), [root]
    for node in nodes:
        nodes += node.named_children
        if node.type == "command":
            found.commands.append(list(map(_unquoted, _words(node))))
        elif node.type in _STRINGS:
            found.texts.append(_unquoted(node))
        elif node.type == "heredoc_body":
            found.texts.append(_text(node))
            for inner in _in_backticks(node):
                found.commands.extend(parsed(inner).commands)
    if root.has_error:  # a shell may run it all the same
        for line in re.split(r"[\n;&|(){}`]", script.replace("\\\n", "")):
            found.commands.append(re.findall(r"""[^\s'",\[\]]+""", line))
    return found


def _words(command: Node) -> Iterator[Node]:
    yield from command.children_by_field_name("name")
    yield from command.children_by_field_name("argument")
    # The parser takes the words after `2>&1` for more of its targets.
    node = command
    while node.parent and node.parent.end_byte == command.end_byte:
        node = node.parent
    if node.parent and node.parent.type == "redirected_statement":
        for redirect in node.parent.children_by_field_name("redirect"):
            yield from redirect.children_by_field_name("destination")[1:]
            yield from redirect.children_by_field_name("argument")


def _in_backticks(body: Node) -> Iterator[str]:
    """The parser sees only `$(…)` in a here-document."""
    siblings = body.parent.children if body.parent else []
    marker = "".join(_text(each) for each in siblings if each.type == "heredoc_start")
    if not re.search(r"""['"\\]""", marker):
        yield from filter(None, _BACKTICKS.findall(_text(body)))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _unquoted(node: Node) -> str:
    text = _text(node)
    if node.type == "ansi_c_string":
        return text[2:-1].replace("\\n", "\n").replace("\\'", "'")
    if re.search(r"""['"\\]""", text):
        with suppress(ValueError):
            return " ".join(shlex.split(text))
    return text
