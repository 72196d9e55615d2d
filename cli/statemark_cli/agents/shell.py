"""Which statemark commands a shell script runs."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from .powershell import powershell_commands

_PROGRAM = re.compile(r"statemark(_cli(\.main)?|@.*)?")
_SHELL = re.compile(r"(ba|z|da|k)?sh|script|su")
_POWERSHELL = re.compile(r"pwsh|powershell|invoke-expression|iex|cmd")
_COMMAND = re.compile(r"[-/]c(ommand)?", re.IGNORECASE)
_WRAPPER = re.compile(
    r"python[\d.]*|py|wsl|uvx?|pipx|poetry|pdm|pipenv|hatch|pixi|conda|env|sudo|exec|command|time"
    r"|timeout|nohup|nice|setsid|stdbuf|unbuffer|xargs|if|then|elif|else|while|until|do|[!{]"
)
_FILLER = re.compile(r"-.*|\w+=.*|[\d.]+[smh]?|run|tool|/dev/null", re.DOTALL)
_OPERATORS = "();&|`\n"
_HERE_DOCUMENT = re.compile(
    r"^([^\n]*?)(?<!<)<<-?[ \t]*\\?(['\"]?)(\w+)\2([^\n]*)\n(.*?)^\t*\3$",
    re.DOTALL | re.MULTILINE,
)
_QUOTE_OR_COMMENT = re.compile(
    r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*""", re.DOTALL
)
_SUBSTITUTION = re.compile(r"\\.|\$\(([^()]*)\)|`([^`]*)`")


def calls_in(script: str, *, is_powershell: bool = False) -> list[list[str]]:
    """The arguments of each call of statemark."""
    if "statemark" not in script.lower():
        return []
    split = powershell_commands if is_powershell else _simple_commands
    return [call for words in split(script) for call in _calls_of(words)]


def _program(word: str) -> str:
    """Windows has backslashes and `.exe`, and neither it nor macOS minds the case."""
    return re.split(r"[/\\]", word)[-1].lower().removesuffix(".exe")


def _simple_commands(script: str) -> Iterator[list[str]]:
    nested: list[str] = []

    def without_body(match: re.Match[str]) -> str:
        line = match[1] + match[4]
        if any(map(_SHELL.fullmatch, map(_program, line.split()[:1]))):
            nested.append(match[5])
        return line

    def without_comment(match: re.Match[str]) -> str:
        if match[0].startswith('"'):
            nested.extend(map("".join, _SUBSTITUTION.findall(match[0])))
        return "" if match[0].startswith(("#", "\\\n")) else match[0]

    script = _HERE_DOCUMENT.sub(without_body, script)
    script = _QUOTE_OR_COMMENT.sub(without_comment, script)
    lexer = shlex.shlex(script, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.commenters, lexer.whitespace_split = " \t\r", "", True
    words: list[str] = []
    with suppress(ValueError):  # a quote that is never closed
        for word in lexer:
            if word and not word.strip(_OPERATORS):
                yield words
                words = []
            else:
                words.append(word)
    yield words
    for each in filter(None, nested):
        yield from _simple_commands(each)


def _calls_of(words: list[str]) -> Iterator[list[str]]:
    for position, word in enumerate(words):
        name, rest = _program(word), words[position + 1 :]
        previous = words[position - 1] if position else ""
        if _FILLER.fullmatch(word):
            continue
        if _PROGRAM.fullmatch(name):
            yield rest
        elif name == "eval":
            yield from calls_in(" ".join(rest))
        elif _POWERSHELL.fullmatch(name):
            starts = (
                at + 1 for at, each in enumerate(rest) if _COMMAND.fullmatch(each)
            )
            yield from calls_in(" ".join(rest[next(starts, 0) :]), is_powershell=True)
        elif _SHELL.fullmatch(name):
            for option, value in pairwise(rest):
                if re.fullmatch(r"-\w*c|--command", option):
                    yield from calls_in(value)
            for option in rest:
                if option.startswith("--command="):
                    yield from calls_in(option.partition("=")[2])
        # After a wrapper's option, a word may be its value and not the program.
        is_value = previous.startswith("-") and previous not in ("--", "-m")
        if not (is_value or name == "script" or _WRAPPER.fullmatch(name)):
            return
