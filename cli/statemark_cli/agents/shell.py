"""Which statemark commands a shell script may run. Any unknown program may be a wrapper."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_PROGRAM = re.compile(r"statemark(_cli(\.main)?|@\S*)?")
_LOOKED_UP = re.compile(r"(\$\(|`)[^\n]*\bstatemark\b[^/\n]*[)`]")  # $(which statemark)
_SHELL = re.compile(r"(ba|z|da|k|fi|s)?sh|su|script|expect")
_POWERSHELL = re.compile(r"pwsh|powershell|invoke-expression|iex|cmd")
_HAS_ITS_SCRIPT = re.compile(r"-[a-z]*c[a-z]*|--command(=.*)?|.*\.\w*sh", re.DOTALL)
# These take their arguments as text, and run none.
_QUOTES = re.compile(
    r"echo|printf|[ef]?grep|rg|ag|ack|sed|awk|jq|cat|tee|git|gh|glab|hg|jj|curl|man|which"
    r"|findstr|sls|(write|select|set|add|out)-\w+"
)
_OPTION = re.compile(r"^--?[\w-]+=")


def calls_in(script: str, *, is_powershell: bool = False) -> list[list[str]]:
    """The arguments of each call of statemark."""
    calls: list[list[str]] = []
    scripts = [(script, is_powershell)]
    for text, dialect in scripts:
        if "statemark" not in text.lower():
            continue
        commands, texts = _read(text, dialect)
        inner: list[tuple[str, bool]] = []
        for words in commands:
            calls += _calls_of(words)
            inner += _scripts_of(words, texts)
        scripts += [each for each in dict.fromkeys(inner) if each not in scripts]
    return calls


def _read(script: str, is_powershell: bool) -> tuple[list[list[str]], list[str]]:
    if is_powershell:
        return list(powershell_commands(script)), []

    commands, texts = parsed(script)
    # As in `echo statemark resolve | sh`.
    echoed = [" ".join(words[1:]) for words in commands if words[:1] == ["echo"]]
    return commands, texts + echoed


def _program(word: str) -> str:
    """Windows has backslashes and `.exe`, and neither it nor macOS minds the case."""
    return re.split(r"[/\\]", word)[-1].lower().removesuffix(".exe")


def _programs(words: list[str]) -> Iterator[tuple[int, str]]:
    """Each word that may be run, up to a program that only quotes the rest."""
    for at, word in enumerate(words):
        is_value = at and words[at - 1].startswith("-") and words[at - 1] != "--"
        if _QUOTES.fullmatch(name := _program(word)) and not is_value:
            return
        yield at, name


def _calls_of(words: list[str]) -> Iterator[list[str]]:
    for at, name in _programs(words):
        is_statemark = _PROGRAM.fullmatch(name) or _LOOKED_UP.fullmatch(words[at])
        if is_statemark and not _OPTION.match(words[at]) and words[at + 1 :]:
            yield words[at + 1 :]


def _scripts_of(words: list[str], texts: list[str]) -> Iterator[tuple[str, bool]]:
    """What the command may run as a script, and whether that is PowerShell."""
    is_powershell = False
    for at, name in _programs(words):
        if _PROGRAM.fullmatch(name) and (not at or words[at - 1] in ("run", "-m")):
            return  # its own arguments are text
        if at and len(words[at].split(maxsplit=1)) > 1:
            yield _OPTION.sub("", words[at]), is_powershell
        if _POWERSHELL.fullmatch(name):
            is_powershell = True
        elif _SHELL.fullmatch(name) and not any(
            map(_HAS_ITS_SCRIPT.fullmatch, words[at + 1 :])
        ):
            yield from ((text, False) for text in texts)  # it reads its standard input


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


_TOKEN = re.compile(
    r"""(?P<space>`\r?\n|[^\S\n]|,|<\#.*?\#>|(?<![^\s;|&(){}])\#[^\n]*)
    |@'\r?\n(?P<literal_block>.*?)\r?\n'@
    |@"\r?\n(?P<block>.*?)\r?\n"@
    |'(?P<literal>(?:''|[^'])*)'
    |"(?P<text>(?:`.|""|\$\([^()]*\)|[^"`])*+)"
    |(?P<operator>[\n;|&(){}])
    |`?(?P<letter>.)""",
    re.DOTALL | re.VERBOSE,
)
_SUBEXPRESSION = re.compile(r"`.|\$\(([^()]*)\)", re.DOTALL)
_ASSIGNMENT = re.compile(r"^(\[[\w.\[\]]+\])?\$[\w:.]+ ?\+?= ?")
# `-ArgumentList @('a', 'b')` is no command of its own.
_ARRAY = re.compile(r"(?<= )@\((\s*['\"][^()]*)\)")
_START_PROCESS = re.compile(r"start-process|saps|start", re.IGNORECASE)


def powershell_commands(script: str) -> Iterator[list[str]]:
    words: list[str] = []
    is_within_word = False
    for token in _TOKEN.finditer(_ARRAY.sub(r"\1", script)):
        kind = token.lastgroup or ""
        text = token[kind]
        if kind == "operator":
            yield _plain(words)
            words = []
        elif kind != "space":
            if kind in ("text", "block"):
                for inner in filter(None, _SUBEXPRESSION.findall(text)):
                    yield from powershell_commands(inner)
            words.append(words.pop() + text if is_within_word else text)
        is_within_word = kind not in ("operator", "space")
    yield _plain(words)


def _plain(words: list[str]) -> list[str]:
    """Without what stands before the program: `$x =`, `return`, a dot or `Start-Process`."""
    for length in (1, 2, 3):
        if _ASSIGNMENT.fullmatch(" ".join(words[:length])):
            words = words[length:]
            break
    words = [_ASSIGNMENT.sub("", first) for first in words[:1]] + words[1:]
    if words[:1] in (["."], ["return"]):
        return words[1:]
    if words and _START_PROCESS.fullmatch(words[0]):
        program, *arguments = [each for each in words[1:] if each[:1] != "-"] or [""]
        return [program, *" ".join(arguments).split()]
    return words
