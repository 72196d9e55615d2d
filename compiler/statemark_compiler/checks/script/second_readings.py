"""Find where a shell script reads a value's text a second time, as something else."""

import posixpath
import re
from collections.abc import Collection, Iterator

from tree_sitter import Node

from ...read.script.shell_cursor import HOLE
from ...read.script.shell_tree import descendants, parse, text_of
from ...read.script.shell_words import handler_code
from .carried_values import Carried, bare, inputs_of, words_of
from .inline_programs import inline_programs
from .readings import HOLE_WORD, Kind, Reading

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "ash", "$SHELL", "$BASH")
# These take shell code after `-c`.
_TAKES_CODE = (*_SHELLS, "su", "runuser", "flock", "script")
# These run a command that is among their arguments.
_WRAPPERS = {
    *("sudo", "doas", "env", "exec", "command", "builtin", "time", "timeout", "nice"),
    *("nohup", "setsid", "stdbuf", "xargs", "find", "flock", "chroot", "busybox"),
    *("docker", "podman", "kubectl", "sshpass", "uv", "poetry"),
}
# The options that have a word of their own after them.
_TAKES_WORD = {
    "ssh": "-[a-zA-Z0-9]*[BbcDEeFIiJLlmOoPpQRSWw]",
    "watch": "-n|--interval",
    "read": "-[a-z]*[dinNptu]",
    "mapfile": "-[a-z]*[dnOsuCc]",
    "readarray": "-[a-z]*[dnOsuCc]",
    **dict.fromkeys(_SHELLS, "[-+][a-z]*[oO]"),
}
_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_EXPANDED_AGAIN = ("PS4", "BASH_ENV")


Found = Iterator[tuple[Kind, str, Node]]


def second_readings(root: Node, holes: Collection[str]) -> Iterator[Reading]:
    trees = [(root, 0), *_handlers(root, 0)]
    carried = Carried([tree for tree, _ in trees], holes)
    finder = _Finder(text_of(root))
    for tree, first_line in trees:
        for node in descendants(tree):
            for kind, reader, part in finder.at(node):
                # The holes in a trap's own code are looked up when it runs.
                directly = kind is not Kind.TRAP or _handler(part) is None
                found = list(carried.by(part, directly=directly))
                if kind is Kind.ARITHMETIC:
                    found += _named(part, carried)
                line = first_line + part.start_point[0]
                for hole in found:
                    yield Reading(kind, reader, hole, line, hole in text_of(part))


def _named(part: Node, carried: Carried) -> Iterator[str]:
    """In arithmetic, a variable needs no `$`."""
    if part.type.endswith(("_substitution", "expansion")):
        return
    if not part.named_children:
        for name in re.findall(r"\b[A-Za-z_]\w*\b(?!\s*=(?!=))", text_of(part)):
            if name in carried.variables:
                yield carried.variables[name]
    for child in part.named_children:
        yield from _named(child, carried)


def _handler(word: Node) -> str | None:
    holes = iter(HOLE_WORD.findall(text_of(word)))
    code = handler_code(HOLE_WORD.sub(HOLE, text_of(word)))
    if code is None:
        return None
    return "".join(next(holes) if each.text == HOLE else each.text for each in code)


def _handlers(root: Node, first_line: int) -> Iterator[tuple[Node, int]]:
    for node in descendants(root):
        words = words_of(node) if node.type == "command" else []
        if words and text_of(words[0]) == "trap":
            for word in _operands("trap", words[1:])[:1]:
                if tree := parse(_handler(word) or ""):
                    line = first_line + word.start_point[0]
                    yield tree, line
                    yield from _handlers(tree, line)


def _operands(program: str, arguments: list[Node]) -> list[Node]:
    """The arguments after the options."""
    at = 0
    while at < len(arguments) and (option := text_of(arguments[at])).startswith("-"):
        at += 2 if re.fullmatch(_TAKES_WORD.get(program, ""), option) else 1
        if option == "--":
            break
    return arguments[at:]


class _Finder:
    def __init__(self, source: str) -> None:
        self.associative = _declared(source, "A")
        self.integers = _declared(source, "i")

    def at(self, node: Node) -> Found:
        text, parts = text_of(node), node.named_children
        if node.type == "command":
            yield from _command(node, words_of(node))
        elif node.type in ("declaration_command", "unset_command"):
            yield from _declaration(node)
        elif node.type == "variable_assignment":
            name = text_of(parts[0])
            for value in node.children_by_field_name("value"):
                if name in _EXPANDED_AGAIN:
                    yield Kind.CODE, name, value
                elif name in self.integers:
                    yield Kind.ARITHMETIC, "declare -i", value
        elif node.type == "c_style_for_statement":
            yield from ((Kind.ARITHMETIC, "for (( ))", each) for each in parts[:-1])
        elif parts and node.children[0].type in ("((", "$((", "$["):
            yield from ((Kind.ARITHMETIC, "(( ))", each) for each in parts)
        elif node.type == "subscript" and text_of(parts[0]) not in self.associative:
            yield from ((Kind.ARITHMETIC, text, each) for each in parts[1:])
        elif node.type == "expansion":
            if re.fullmatch(r"\$\{!\w+([-:].*)?\}", text):
                yield Kind.NAME, text, node
            elif text.endswith("@P}"):
                yield Kind.CODE, text, node
            elif re.match(r"\$\{\w+(\[.\])?:(?![-=+?])", text):
                yield from ((Kind.ARITHMETIC, text, each) for each in parts[1:])
        elif node.type == "test_operator" and node.parent:
            operands = [each for each in node.parent.named_children if each != node]
            if text == "-v":
                yield from ((Kind.NAME, text, each) for each in operands)
            elif text in _COMPARISONS and _is_in_double_brackets(node):
                for each in operands:
                    yield Kind.ARITHMETIC, f"[[ {text} ]]", each


def _declared(source: str, option: str) -> set[str]:
    pattern = rf"\b(?:declare|local|typeset)(?: +-\w+){{0,3}} +-\w*{option}\w*([^;\n]*)"
    lists = " ".join(re.findall(pattern, source))
    return set(re.findall(r"(?<= )\w+", lists))


def _is_in_double_brackets(node: Node) -> bool:
    while node.parent and node.type != "test_command":
        node = node.parent
    return node.children[0].type == "[["


def _declaration(node: Node) -> Found:
    name = node.children[0].type
    is_reference = re.match(r"(declare|local|typeset) +-\w*n", text_of(node))
    for part in node.named_children:
        if part.type == "variable_assignment":
            if HOLE_WORD.search(text_of(part.children[0])):
                yield Kind.NAME, name, part.children[0]
            if is_reference:
                yield Kind.NAME, f"{name} -n", part
        elif not re.match(r"""["']?\w+=""", HOLE_WORD.sub("?", text_of(part))):
            yield Kind.NAME, name, part


def _command(node: Node, words: list[Node]) -> Found:
    names = [posixpath.basename(bare(word)) for word in words]
    for at, name in enumerate(names):
        if at == 0 or names[at - 1] in ("command", "builtin"):
            yield from _builtin(name, words[at + 1 :])
        if at == 0 or names[0] in _WRAPPERS:
            yield from _program(node, name, words[at + 1 :])


def _builtin(name: str, arguments: list[Node]) -> Found:
    operands = _operands(name, arguments)
    if name in ("eval", "alias"):
        yield from ((Kind.CODE, name, each) for each in arguments)
    elif name == "trap":
        yield from ((Kind.TRAP, name, each) for each in operands[:1])
    elif name == "let":
        yield from ((Kind.ARITHMETIC, name, each) for each in arguments)
    elif name in ("read", "mapfile", "readarray"):
        yield from ((Kind.NAME, name, each) for each in operands)
    elif name == "printf":
        if arguments[1:] and text_of(arguments[0]) == "-v":
            yield Kind.NAME, "printf -v", arguments[1]
            operands = _operands(name, arguments[2:])
        yield from ((Kind.FORMAT, name, each) for each in operands[:1])


def _program(node: Node, name: str, arguments: list[Node]) -> Found:
    operands = _operands(name, arguments)
    reads_input = False
    if name == "ssh":
        remote = _operands(name, operands[1:])
        yield from ((Kind.REMOTE, name, each) for each in remote)
        words = " ".join(map(bare, remote)).removeprefix("sudo ").split()
        reads_input = not words or (
            words[0] in _SHELLS and (len(words) == 1 or words[1] == "-s")
        )
    elif name == "watch" and not {"-x", "--exec"} & set(map(text_of, arguments)):
        yield from ((Kind.CODE, name, each) for each in operands)
    elif name in (*_SHELLS, "source", "."):
        options = [text_of(each) for each in arguments if each not in operands]
        reads_input = (
            not operands or "-s" in options or bare(operands[0]) == "/dev/stdin"
        )
        if operands and operands[0].type == "process_substitution":
            yield Kind.INPUT, name, operands[0]
    if reads_input:
        yield from ((Kind.INPUT, name, each) for each in inputs_of(node))
    if name in _TAKES_CODE:
        yield from _code_option(name, arguments)
    for kind, reader, code in inline_programs(node, name, arguments):
        if not HOLE_WORD.fullmatch(bare(code)):
            yield kind, reader, code


def _code_option(name: str, arguments: list[Node]) -> Found:
    has_operand_first = name in ("su", "runuser", "flock", "script")
    for at, argument in enumerate(arguments):
        if re.fullmatch("-[a-z]*c|--command", option := text_of(argument)):
            for code in _operands(name, arguments[at + 1 :])[:1]:
                # A value that is all of the code is plainly meant to be a command.
                if not HOLE_WORD.fullmatch(bare(code)):
                    yield Kind.PROGRAM, f"{name} {option}", code
            return
        # Past a script's name or the command that `flock` runs, options are not its own.
        earlier = _operands(name, arguments[: at + 1])
        if (
            earlier
            and not has_operand_first
            or name == "flock"
            and at
            and all(
                re.match(r"[^-\d]", text_of(each))
                for each in arguments[at - 1 : at + 1]
            )
        ):
            return
