"""Which value's text a part of a shell script holds, also by way of variables."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from tree_sitter import Node

from ...read.script.shell_tree import descendants, text_of
from .readings import HOLE_WORD

# These print what they are given. What any other program prints is not known.
_ECHOES = ("echo", "printf", "cat")
# A length, a quoted form, or other text in the variable's place.
_NOT_ITS_TEXT = re.compile(r"\$\{#|\$\{\w+(\[.\])?@Q\}|\$\{!\w+\[")


def words_of(command: Node) -> list[Node]:
    return command.children_by_field_name("name") + command.children_by_field_name(
        "argument"
    )


def bare(node: Node) -> str:
    return text_of(node).strip("'\"")


class Carried:
    """A value is known by its hole's word. The order of commands is not considered."""

    def __init__(self, roots: Iterable[Node], holes: Collection[str]) -> None:
        self.holes = holes
        self.variables: dict[str, str] = {}
        nodes = [node for root in roots for node in descendants(root)]
        self.functions = {
            text_of(node.child_by_field_name("name")): node
            for node in nodes
            if node.type == "function_definition"
        }
        flows_to = defaultdict(list)
        for node in nodes:
            for variable, given in self._assignments(node):
                for source in self._sources(given):
                    flows_to[source].append(variable)
        pending = [(hole, hole) for hole in holes]
        while pending:
            source, hole = pending.pop()
            for variable in flows_to.pop(source, ()):
                self.variables.setdefault(variable, hole)
                pending.append((variable, hole))

    def by(self, node: Node, *, directly: bool = True) -> Iterator[str]:
        for source in self._sources(node):
            if source in self.variables:
                yield self.variables[source]
            elif directly and source in self.holes:
                yield source

    def _assignments(self, node: Node) -> Iterator[tuple[str, Node]]:
        if node.type in ("variable_assignment", "for_statement"):
            name = text_of(node.named_children[0]).partition("[")[0]
            yield from ((name, each) for each in node.children_by_field_name("value"))
        elif node.type == "command" and (words := words_of(node)):
            name = text_of(words[0])
            if name in self.functions:
                for number, word in enumerate(words[1:], 1):
                    yield from ((f"{name} {key}", word) for key in (number, "@", "*"))
            elif name in ("read", "mapfile", "readarray"):
                for given in inputs_of(node):
                    yield from ((text_of(word), given) for word in words[1:])

    def _sources(self, node: Node) -> Iterator[str]:
        """The holes and variables whose text is part of what `node` gives."""
        text = text_of(node)
        if node.type == "arithmetic_expansion" or node.type == "comment":
            return
        if node.type in ("expansion", "simple_expansion"):
            if _NOT_ITS_TEXT.match(text):
                return
            if name := re.match(r"\$\{?!?(\w+?(?=statemark_value_)|\w+|[@*])", text):
                yield _scoped(name[1], node)
        if node.type == "command":
            yield from self._printed(node)
        elif node.type == "declaration_command":
            if re.match(r"\w+ -\w*f", text):
                for function in self.functions.values():
                    yield from HOLE_WORD.findall(text_of(function))
        elif node.type == "pipeline" or _is_keyed_item(node):
            yield from self._sources(node.named_children[-1])
        elif node.type != "subscript" and node.type != "file_redirect":
            own = node.text or b""
            for child in reversed(node.named_children):
                start, end = (at - node.start_byte for at in child.byte_range)
                own = own[:start] + b" " + own[end:]
                yield from self._sources(child)
            yield from HOLE_WORD.findall(own.decode())

    def _printed(self, command: Node) -> Iterator[str]:
        words = words_of(command)
        name = text_of(words[0]) if words else ""
        if name in _ECHOES and not (name == "printf" and "%q" in text_of(command)):
            given = command.children_by_field_name("redirect")
            for each in given if name == "cat" else words[1:]:
                yield from self._sources(each)


def inputs_of(command: Node) -> Iterator[Node]:
    """The here-documents, here-strings and earlier stage that a command reads."""
    redirects = command.children_by_field_name("redirect")
    node = command
    while parent := node.parent:
        if parent.type == "redirected_statement":
            redirects += parent.children_by_field_name("redirect")
        elif parent.type == "pipeline":
            if earlier := node.prev_named_sibling:
                yield earlier
                break
            if parent.parent and parent.parent.type == "heredoc_redirect":
                redirects.append(parent.parent)  # as in `cat <<END | sh`
        elif parent.type != "list" or node.next_named_sibling:
            break
        node = parent
    for redirect in redirects:
        if redirect.type == "herestring_redirect":
            yield redirect
        yield from (each for each in redirect.children if each.type == "heredoc_body")


def _is_keyed_item(node: Node) -> bool:
    """As in `table=([key]=item)`."""
    is_item = node.parent is not None and node.parent.type == "array"
    return is_item and node.type == "concatenation" and text_of(node).startswith("[")


def _scoped(name: str, node: Node) -> str:
    """A function's arguments are its own."""
    if not (name.isdigit() or name in "@*"):
        return name
    while node.parent and node.type != "function_definition":
        node = node.parent
    return f"{text_of(node.child_by_field_name('name'))} {name}"
