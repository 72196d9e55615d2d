"""Which arguments of a shell command are a program in another language."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from ...read.script.shell_tree import text_of
from .carried_values import bare, inputs_of
from .readings import Kind


class _Language(NamedTuple):
    """Each text is a pattern for options."""

    kind: Kind
    names: str
    before_code: str = ""
    before_file: str = ""  # the program is elsewhere
    before_word: str = ""
    before_two_words: str = ""


# Unless an option gives the program, it is the first operand of these.
_FILTERS = (
    _Language(Kind.AWK, "[gmn]?awk", "-e|--source", "-f.*|--file.*", "-[vF]"),
    _Language(
        Kind.SED, "g?sed", "-[nErsuz]*e|--expression", "-[nErsuz]*f|--file.*", "-l"
    ),
    _Language(
        Kind.JQ,
        "(go)?jq",
        before_file="-[a-zA-Z]*f[a-zA-Z]*|--from-file",
        before_word="-L|--indent",
        before_two_words="--(arg|argjson|slurpfile|rawfile)",
    ),
)
# The first operand of these is a file. With none, or `-`, they run their input.
_INTERPRETERS = (
    _Language(
        Kind.PYTHON, r"(python|pypy)[\d.]*", "-[A-Za-z]*c", "-[A-Z]*m.*", "-[WX]"
    ),
    _Language(Kind.PERL, "perl", "-[a-z0-9]*[eE]", before_word="-I"),
    _Language(Kind.RUBY, "ruby", "-[a-z]*e", before_word="-[Ir]"),
    _Language(
        Kind.NODE, "node(js)?", "-[ep]|-pe|--eval|--print", before_word="-r|--require"
    ),
)


def inline_programs(
    command: Node, name: str, arguments: list[Node]
) -> Iterator[tuple[Kind, str, Node]]:
    for language in (*_FILTERS, *_INTERPRETERS):
        if re.fullmatch(language.names, name):
            for option, code in _programs(language, command, arguments):
                yield language.kind, f"{name} {option}".strip(), code


def _programs(
    language: _Language, command: Node, arguments: list[Node]
) -> Iterator[tuple[str, Node]]:
    # The sed of macOS takes an empty word after `-i`.
    words = (each for each in arguments if bare(each))
    operands, has_program = [], False
    for word in words:
        text = text_of(word)
        if re.fullmatch(language.before_code, text):
            has_program = True
            if code := next(words, None):
                yield text, code
            if language.kind is Kind.PYTHON:
                return  # the rest are the program's own arguments
        elif re.fullmatch(language.before_file, text):
            return
        elif re.fullmatch(language.before_word, text):
            next(words, None)
        elif re.fullmatch(language.before_two_words, text):
            next(words, None)
            next(words, None)
        elif text == "-" or not text.startswith("-"):
            operands.append(word)
            if language.kind is not Kind.SED:  # its options may follow its files
                break
    if has_program:
        return
    if language in _FILTERS:
        yield from (("", each) for each in operands[:1])
    elif not operands or text_of(operands[0]) == "-":
        yield from (("", each) for each in inputs_of(command))
