"""Find the `[ … ]` tests of a shell script that don't test what they seem to."""

import re
from collections.abc import Iterator, Mapping

from statemark.model.types import Type

from .shell_tree import EXPANDED, HOLE, Command, ShellScript, Word
from .source import Finding, ScriptSource

_ONE_WORD = re.compile(r"""(?:[\w$./\0-]|\$\{\w+\}|"[^"]*"|'[^']*')+""")
_NUMERIC = "Compare whole numbers with `-lt` or `-gt`, and others in a gate's `require` or with `awk`."


def wrong_conditions(
    source: ScriptSource, types: Mapping[str, Type], env: Mapping[str, str]
) -> Iterator[Finding]:
    if not isinstance(source.tree, ShellScript) or not source.is_strict:
        return

    def kind_of(word: Word) -> str:
        """The kind of the value that is the whole word, if one is."""
        name = ""
        if word.text == HOLE and word.values:
            name = source.values.get(word.values[0], "")
        elif word.text == EXPANDED and word.variables:
            read = word.variables[0]
            name = (
                env.get(read.name, "")
                if read.spelling.strip("${}") == read.name
                else ""
            )
        return types[name].kind if name in types else ""

    for command in source.tree.commands:
        if command.program not in ("[", "test", "[["):
            continue
        problem = None
        if _has_redirect_for_operator(command):
            problem = "compares nothing, since `<` and `>` redirect there", _NUMERIC
        for words, operator in _terms(source.text, command):
            kinds = [kind_of(each) for each in words]
            is_number = any(each.text.isdigit() for each in words)
            if operator and (is_number or {"int", "float"} & {*kinds}):
                problem = "compares text, in which 10 is less than 5", _NUMERIC
            elif len(words) == 1 and _is_comparison(words[0].spelling):
                cause = "is always true, since without spaces it is one word"
                problem = cause, "Put a space on each side of the operator."
            elif kinds[-1] == "bool" and _only_tests_length(words):
                cause = "takes `false` for true, since that is not an empty text"
                problem = cause, "Compare the value: `[ VALUE = true ]`."
        if problem:
            message = f"`{source.shown(command.start, command.end)}` {problem[0]}."
            yield Finding("hidden-failure", command.start, message, problem[1])


def _terms(text: str, test: Command) -> Iterator[tuple[list[Word], bool]]:
    """The words of each part between `&&`, `-a` and the like, and whether `<` or `>` joins them."""
    words = test.words if test.kind == "[[" else test.argv[1:]
    term: list[Word] = []
    is_ordered = False
    for word in words:
        between = text[term[-1].end : word.start].strip() if term else ""
        is_joiner = word.spelling in ("-a", "-o", "]")
        if term and (is_joiner or re.search(r"&&|\|\|", between)):
            yield term, is_ordered
            term, is_ordered = [], False
        is_ordered |= word.text in ("<", ">") and len(term) == 1
        is_ordered |= test.kind == "[[" and between in ("<", ">")
        if not is_joiner and word.spelling != "!":
            term.append(word)
    if term:
        yield term, is_ordered


def _has_redirect_for_operator(test: Command) -> bool:
    """Whether `<` or `>` redirects where it was to compare, as in `[ $n > 5 ]` and `test $n > 5`."""
    if test.kind == "[[":
        return False
    files = [each for each in test.redirects if not each.is_to_screen]
    is_inside = any(each.word.start < test.words[-1].start for each in files)
    return is_inside or (bool(files) and len(test.arguments) == 1)


def _is_comparison(spelling: str) -> bool:
    """Whether one word holds a whole comparison, as `$db=prod` does."""
    sides = re.split("[!=]?=", spelling)
    return len(sides) == 2 and all(map(_ONE_WORD.fullmatch, sides))


def _only_tests_length(words: list[Word]) -> bool:
    return [each.text for each in words[:-1]] in ([], ["-n"], ["-z"])
